"""This report shows a grid search: the scores along the grid, and the value that validation rows select."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ood.reports.report import WITH_INTERVALS, MethodsReport, Results, over_seeds
from ood.reports.style import TEXT_WIDTH, figure, legend_below, method_styles
from ood.reports.tables import MEAN_AND_SD, in_words, mean_and_sd, score_cells, write_numbers, write_table

if TYPE_CHECKING:
    import pandas as pd


class GridSearch(MethodsReport):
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
        rows = [self._row(method, runs, test) for method, runs in val.groupby("method", sort=False)]
        shown, numbers = (pd.DataFrame(part) for part in zip(*rows, strict=True))
        shown.insert(2, f"test {in_words(self.metric)}", score_cells(numbers, self.metric))
        rule = f"Each seed selects the {self.symbol} with the least {in_words(self.loss)} on its validation rows."
        write_table(folder / "table", results.title, [rule, MEAN_AND_SD, *results.notes], shown, numbers)

        curves = {
            (self.loss, "val"): over_seeds(val, ["method", self.key]),
            (self.metric, "test_ood"): over_seeds(test, ["method", self.key]),
        }
        grid = pd.concat(curve.assign(score=" on ".join(score)) for score, curve in curves.items())
        write_numbers(folder / "grid", results.notes, grid)
        for view in self.views(results):
            notes = [f"{WITH_INTERVALS} {rule}{view.note}", *view.notes]
            with figure(folder / view.name, view.title, notes, (TEXT_WIDTH, 2.5)) as canvas:
                panels = canvas.subplots(1, 2)
                for axes, (score, curve) in zip(panels, curves.items(), strict=True):
                    self._curves(axes, curve[curve["method"].isin(view.methods)])
                    axis = "penalty weight λ" if self.symbol == "λ" else self.symbol
                    axes.set(xscale="log", xlabel=axis, ylabel=" on ".join(map(in_words, score)))
                legend_below(canvas, panels, columns=4)

    def _row(self, method: str, val: pd.DataFrame, test: pd.DataFrame) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return a method's row of the table, as text and as numbers."""
        chosen = test.loc[val.dropna(subset="value").groupby("seed")["value"].idxmin()]
        paper = self.reported.get(method, np.nan)
        at_paper = test.loc[(test["method"] == method) & (test[self.key] == paper), "value"]
        counts = chosen[self.key].value_counts().sort_index()
        shown = {
            "method": method,
            f"selected {self.symbol} (seeds)": ", ".join(f"{value:g} ({seeds})" for value, seeds in counts.items()),
            f"published {self.symbol}": "" if np.isnan(paper) else f"{paper:g}",
            f"test {in_words(self.metric)} at the published {self.symbol}": (
                "" if np.isnan(paper) else mean_and_sd(at_paper.mean(), at_paper.std())
            ),
        }
        numbers = {
            "method": method,
            "selected": " ".join(f"{value:g}" for value in chosen[self.key].dropna()),
            "metric": self.metric,
            "mean": chosen["value"].mean(),
            "sd": chosen["value"].std(),
            "seeds": len(chosen),
            "paper_value": paper,
            "mean_at_paper_value": at_paper.mean(),
        }
        return shown, numbers

    def _curves(self, axes: Any, summary: pd.DataFrame) -> None:
        for method, style in method_styles(summary["method"]).items():
            rows = summary[summary["method"] == method].sort_values(self.key)
            if rows[self.key].isna().all():
                axes.axhline(rows["mean"].iloc[0], label=f"{method}, which has no {self.symbol}", **style)
                continue
            axes.errorbar(rows[self.key], rows["mean"], rows["interval"], label=method, elinewidth=0.5, ms=3, **style)
            if len(paper := rows[rows[self.key] == self.reported.get(method)]):
                ring = {"fillstyle": "none", "markersize": 8, "zorder": 5, "label": f"published {self.symbol}"}
                axes.plot(paper[self.key], paper["mean"], "ko", **ring)
