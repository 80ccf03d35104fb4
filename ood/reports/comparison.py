"""This module has the report for most tables: one metric by method."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from ood.reports.report import WITH_INTERVALS, MethodsReport, Results, over_seeds
from ood.reports.style import COLUMN_WIDTH, TEXT_WIDTH, dot_rows, figure, legend_below
from ood.reports.tables import MEAN_AND_SD, in_words, mean_and_sd, score_cells, setting_text, write_table

if TYPE_CHECKING:
    import pandas as pd


class MethodComparison(MethodsReport):
    """The table has a row per method and value of the ``by`` keys. The figure has a panel per value of those keys.

    ``reported`` gives a paper's mean and standard deviation per method, which stand beside ours. ``groups`` names
    the values of the first key, and ``label`` the axis.
    """

    metric: str
    split: str = "test_ood"
    environment: str = "all"
    by: tuple[str, ...] = ()
    log: bool = False
    groups: dict[bool | int | float | str, str] = Field(default_factory=dict)
    label: str = ""
    reported: dict[str, tuple[float, float]] = Field(default_factory=dict)

    def draw(self, results: Results, folder: Path) -> None:
        keys = [*self.by, "method"]
        summary = over_seeds(results.values(self.split, self.metric, self.environment), keys)
        if self.groups:
            summary[keys[0]] = [self.groups.get(value, value) for value in summary[keys[0]]]
            summary = summary.sort_values(keys[0], kind="stable", ignore_index=True)
        shown = summary[keys].rename(columns=lambda key: "setting" if self.groups and key == keys[0] else in_words(key))
        shown[self._label] = score_cells(summary, self.metric, self.by)
        shown["seeds"] = summary["seeds"]
        if self.reported and results.comparable:
            published = [self.reported.get(method) for method in summary["method"]]
            shown["published"] = [mean_and_sd(*pair, digits=2) if pair else "" for pair in published]
            summary["paper"] = [pair[0] if pair else np.nan for pair in published]
        numbers = summary.assign(metric=self.metric)
        write_table(folder / "table", results.title, [MEAN_AND_SD, *results.notes], shown, numbers, len(keys))
        for view in self.views(results):
            drawn = summary[summary["method"].isin(view.methods)].rename(columns={"paper": "published"})
            notes = [f"{WITH_INTERVALS}{view.note}", *view.notes]
            self._figure(folder / view.name, view.title, notes, drawn, view.methods, view.is_papers)

    @property
    def _label(self) -> str:
        place = in_words(self.split) if self.environment == "all" else f"{in_words(self.split)}, {self.environment}"
        return self.label or f"{in_words(self.metric)} on {place}"

    def _figure(
        self, path: Path, title: str, notes: list[str], summary: pd.DataFrame, methods: list[str], is_narrow: bool
    ) -> None:
        groups = list(summary.groupby(list(self.by), sort=False, dropna=False)) if self.by else [((), summary)]
        columns = 1 if is_narrow or len(groups) == 1 else 2
        rows = max(-(-len(groups) // columns), 1)
        size = (COLUMN_WIDTH if is_narrow else TEXT_WIDTH, 0.6 + rows * (0.3 + 0.21 * len(methods)))
        with figure(path, title, notes, size) as canvas:
            panels = canvas.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
            for axes, (values, group) in zip(panels, groups, strict=False):
                dot_rows(axes, methods, group)
                for row in group.dropna(subset="mean").itertuples():
                    place, text = (row.mean, methods.index(row.method)), f"{row.mean:,.4g}"
                    axes.annotate(text, place, (0, 3), textcoords="offset points", ha="center", fontsize=7)
                axes.set(title=self._heading(values), xscale="log" if self.log else "linear")
                axes.set_ylim(top=-0.9)
                axes.margins(x=0.1)
            for axes in panels[len(groups) :]:
                axes.axis("off")
            for axes in panels[max(len(groups) - columns, 0) : len(groups)]:
                axes.set_xlabel(self._label)
                axes.tick_params(labelbottom=True)
            legend_below(canvas, panels)

    def _heading(self, values: tuple[object, ...]) -> str:
        parts = [f"{in_words(key)} = {setting_text(value)}" for key, value in zip(self.by, values, strict=True)]
        if self.groups:
            parts[0] = str(values[0])
        return ", ".join(parts)
