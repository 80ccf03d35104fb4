"""Clustering against error: Figure 3 of the boosting paper, and the numbers behind its Figures C1 to C4."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from ood.reports.report import Report, Results
from ood.reports.style import booster_style, figure
from ood.reports.tables import write_scores

if TYPE_CHECKING:
    import pandas as pd


class ClustersAndError(Report):
    """A point per run: each of ``indices`` on the training rows against the MSE under the shift.

    ``series`` names the values of a key, which then tell points apart by marker. ``by`` are further keys of the
    table. The figure gives the rank correlation for each method that has several settings.
    """

    indices: dict[str, str]
    """Each metric with its label."""
    by: tuple[str, ...] = ()
    series: tuple[str, dict[str, bool | int | float | str]] | None = None

    def draw(self, results: Results, folder: Path) -> None:
        scores = {label: ("train", metric) for metric, label in self.indices.items()}
        scores |= {"NMI": ("train", "nmi"), "training MSE": ("train", "mse")}
        scores |= {"ID MSE": ("test_id", "mse"), "OOD MSE": ("test_ood", "mse")}
        runs, keys = results.table(scores), ["method", *self.by]
        if self.series:
            runs["inputs"] = runs[self.series[0]].map({value: name for name, value in self.series[1].items()})
            keys.insert(0, "inputs")
        else:
            runs = runs.iloc[runs.groupby("method", sort=False).ngroup().argsort(kind="stable")]
        notes = [*self._correlations(runs), *results.notes]
        write_scores(folder / "table", results.title, notes, runs, keys, list(scores), digits=2)
        faint = {"alpha": 0.45, "markersize": 3, "markeredgewidth": 0} if len(runs) > 300 else {"alpha": 0.8}
        size = (max(7.0, 2 + 3.0 * len(self.indices)), 3.8)
        with figure(folder / "figure", results.title, ["A point per run.", *notes], size) as canvas:
            panels = canvas.subplots(1, len(self.indices), sharey=True, squeeze=False)[0]
            for axes, label in zip(panels, self.indices.values(), strict=True):
                for index, (method, method_runs) in enumerate(runs.groupby("method", sort=False)):
                    groups = method_runs.groupby("inputs", sort=False) if self.series else [("", method_runs)]
                    for number, (inputs, part) in enumerate(groups):
                        style = booster_style(method, index) | (
                            {"markerfacecolor": "none"} if self.series and not number else {}
                        )
                        name = f"{method}; {inputs}" if inputs else method
                        axes.plot(part[label], part["OOD MSE"], linestyle="", label=name, **(style | faint))
                axes.set(xlabel=label, yscale="log", xlim=(-0.04, 1.04))
            panels[0].set_ylabel("MSE under the shift")
            canvas.legend(
                *panels[0].get_legend_handles_labels(), loc="outside right center", fontsize=8, markerscale=1.5
            )

    def _correlations(self, runs: pd.DataFrame) -> list[str]:
        """Over a method's settings within a seed, since seeds differ in how far apart the environments lie."""
        import pandas as pd

        label, summaries = next(iter(self.indices.values())), []
        for method, method_runs in runs.groupby("method", sort=False):
            seeds = [part[[label, "OOD MSE"]] for _, part in method_runs.groupby("seed") if len(part) > 2]
            values = pd.Series([part.corr("spearman").iloc[0, 1] for part in seeds], dtype=float).dropna()
            if len(values):
                summaries.append(f"{method} {values.mean():.2f} ({values.min():.2f} to {values.max():.2f})")
        opening = f"Spearman's correlation of {label} and OOD MSE over the settings, mean and range over seeds"
        return [f"{opening}: {', '.join(summaries)}."] * bool(summaries)
