"""Several metrics by method: Table 1 and Figure 5 of the environment-modeling paper."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ood.core import Component
from ood.reports.report import Report, Results, over_seeds
from ood.reports.style import figure, series_style
from ood.reports.tables import mean_and_sd, write_table

if TYPE_CHECKING:
    import pandas as pd

_WIDEST = 6  # panels


class Cell(Component):
    """Where a score is measured."""

    split: str = "test_ood"
    environment: str = "all"


class MetricsTable(Report):
    """A row per group and method and a column per metric, and the same numbers as a grid of dot plots.

    The groups are the values of the key ``by``, or else the labels of ``cells``. ``reported`` gives a paper's mean
    and standard deviation by group, method and metric; they appear only beside runs on the whole official data.
    """

    metrics: dict[str, str]
    """Each metric with its label."""
    by: str | None = None
    cells: dict[str, Cell] = Field(default_factory=lambda: {"test_ood": Cell()})
    reported: dict[str, dict[str, dict[str, tuple[float, float]]]] = Field(default_factory=dict)

    def draw(self, results: Results, folder: Path) -> None:
        import pandas as pd

        summary = pd.concat(
            self._summary(results, label, cell, metric) for label, cell in self.cells.items() for metric in self.metrics
        )
        reported = self.reported if results.comparable else {}
        papers = [
            reported.get(str(group), {}).get(method, {}).get(metric, (np.nan, np.nan))
            for group, method, metric in zip(summary["group"], summary["method"], summary["metric"], strict=True)
        ]
        summary[["paper", "paper_sd"]] = papers
        notes = ["Mean ± standard deviation over seeds." + " In brackets: the paper." * bool(reported), *results.notes]
        write_table(folder / "table", results.title, notes, self._shown(summary), summary)
        notes[0] = "Means over seeds, with 95% t intervals."
        groups, methods = list(summary["group"].unique()), list(summary["method"].unique())
        lines = -(-len(self.metrics) // _WIDEST)  # per group
        columns = -(-len(self.metrics) // lines)
        size = (max(7.0, 1.5 + 1.8 * columns), 0.7 + len(groups) * lines * (0.6 + 0.22 * len(methods)))
        with figure(folder / "figure", results.title, notes, size) as canvas:
            panels = canvas.subplots(len(groups) * lines, columns, sharey=True, squeeze=False)
            for row, group in zip(panels.reshape(len(groups), -1), groups, strict=True):
                row[0].set_ylabel(group, fontweight="bold")
                for axes, (metric, label) in zip(row, self.metrics.items(), strict=False):
                    _dots(axes, summary[(summary["group"] == group) & (summary["metric"] == metric)], methods)
                    axes.set_xlabel(label)
                for axes in row[len(self.metrics) :]:
                    axes.axis("off")
            if reported:
                canvas.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center")

    def _summary(self, results: Results, label: str, cell: Cell, metric: str) -> pd.DataFrame:
        values = results.values(cell.split, metric, cell.environment, optional=True)
        summary = over_seeds(values, [self.by, "method"] if self.by else ["method"])
        group = summary.pop(self.by).astype(str) if self.by else label
        if self.by and len(self.cells) > 1:
            group = group + f", {label}"
        summary.insert(0, "group", group)
        summary.insert(2, "metric", metric)
        return summary

    def _shown(self, summary: pd.DataFrame) -> pd.DataFrame:
        import pandas as pd

        rows = []
        for group in summary["group"].unique():
            for method, part in summary[summary["group"] == group].groupby("method", sort=False):
                row = {self.by or "tested on": group, "method": method}
                for score in part.itertuples():
                    paper = "" if np.isnan(score.paper) else f" ({mean_and_sd(score.paper, score.paper_sd)})"
                    row[self.metrics[score.metric]] = mean_and_sd(score.mean, score.sd) + paper
                rows.append(row | {"seeds": part["seeds"].max()})
        return pd.DataFrame(rows)


def _dots(axes: Any, summary: pd.DataFrame, methods: list[str]) -> None:
    positions = [methods.index(method) for method in summary["method"]]
    for position, mean, interval in zip(positions, summary["mean"], summary["interval"], strict=True):
        axes.errorbar(mean, position, xerr=interval, elinewidth=0.9, **series_style(position))
    if summary["paper"].notna().any():
        axes.plot(summary["paper"], positions, "kd", markerfacecolor="none", label="paper", zorder=4)
    axes.set_yticks(range(len(methods)), methods)
    axes.set_ylim(len(methods) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=4)
