"""A grid search: scores along the grid, and the value that validation data selects."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ood.core.tables import write_csv
from ood.reports.report import Results, ScaledReport, over_seeds
from ood.reports.style import figure, series_style
from ood.reports.tables import mean_and_sd, write_table

if TYPE_CHECKING:
    import pandas as pd


class GridSearch(ScaledReport):
    """Each seed takes the value of ``key`` with the least ``loss`` on ``val``; ``metric`` scores it on ``test_ood``.

    Methods without the key are references. ``reported`` gives a paper's value per method.
    """

    metric: str
    loss: str = "nll"
    key: str = "model.penalty_weight"
    symbol: str = "λ"
    reported: dict[str, float] = Field(default_factory=dict)

    def draw(self, results: Results, folder: Path) -> None:
        import pandas as pd

        val, test = results.values("val", self.loss), results.values("test_ood", self.metric)
        curves = {
            f"{self.loss} on val": over_seeds(val, ["method", self.key]),
            f"{self.metric} on test_ood": over_seeds(test, ["method", self.key]),
        }
        rows = [self._row(method, runs, test) for method, runs in val.groupby("method", sort=False)]
        shown, numbers = (pd.DataFrame(part) for part in zip(*rows, strict=True))
        rule = f"Each seed selects the {self.symbol} with the least {self.loss} on val; test rows play no part."
        notes = [f"{rule} Mean ± standard deviation over seeds.", *results.notes]
        write_table(folder / "table", results.title, notes, shown, numbers)
        grid = pd.concat(curve.assign(score=label) for label, curve in curves.items())
        write_csv(grid.round(6).assign(notes=" ".join(results.notes)), folder / "grid.csv")

        notes[0] = f"Means over seeds, with 95% t intervals. Rings mark the paper's {self.symbol}. {rule}"
        notes[0] += self.off_scale_note()
        with figure(folder / "figure", results.title, notes, (9, 3.6)) as canvas:
            panels = canvas.subplots(1, 2)
            for axes, (label, curve) in zip(panels, curves.items(), strict=True):
                self._curves(axes, curve[~curve["method"].isin(self.off_scale)])
                axes.set(xscale="log", xlabel=self.symbol, ylabel=label)
                axes.xaxis.set_major_formatter("{x:g}")
            canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")

    def _row(self, method: str, val: pd.DataFrame, test: pd.DataFrame) -> tuple[dict[str, Any], dict[str, Any]]:
        """A row of the table, as text and as numbers."""
        chosen = test.loc[val.dropna(subset="value").groupby("seed")["value"].idxmin()]
        paper = self.reported.get(method, np.nan)
        at_paper = test.loc[(test["method"] == method) & (test[self.key] == paper), "value"]
        selected = " ".join(f"{value:g}" for value in chosen[self.key].dropna())
        counts = ", ".join(
            f"{value:g} ({count})" for value, count in chosen[self.key].value_counts().sort_index().items()
        )
        mean, sd = chosen["value"].mean(), chosen["value"].std()
        shown = {
            "method": method,
            f"selected {self.symbol} (seeds)": counts,
            f"{self.metric}, test_ood": mean_and_sd(mean, sd),
            f"paper's {self.symbol}": "" if np.isnan(paper) else f"{paper:g}",
            f"{self.metric} there": "" if np.isnan(paper) else mean_and_sd(at_paper.mean(), at_paper.std()),
        }
        numbers = {"method": method, "selected": selected, "metric": self.metric, "mean": mean, "sd": sd}
        return shown, numbers | {"seeds": len(chosen), "paper_value": paper, "mean_at_paper_value": at_paper.mean()}

    def _curves(self, axes: Any, summary: pd.DataFrame) -> None:
        for index, (method, rows) in enumerate(summary.groupby("method", sort=False)):
            style = series_style(index)
            if rows[self.key].isna().all():
                axes.axhline(rows["mean"].iloc[0], color=style["color"], linestyle="--", label=method)
                continue
            rows = rows.sort_values(self.key)
            axes.errorbar(rows[self.key], rows["mean"], rows["interval"], label=method, elinewidth=0.5, **style)
            paper = rows[rows[self.key] == self.reported.get(method)]
            axes.plot(paper[self.key], paper["mean"], "o", color="black", markerfacecolor="none", markersize=10)
