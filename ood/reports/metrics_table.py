"""This report shows several metrics by method, as both papers' Table 1 and the Camelyon17 figure do."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ood.core import Component
from ood.reports.report import WITH_INTERVALS, MethodsReport, Results, View, counted, over_seeds
from ood.reports.style import TEXT_WIDTH, dot_rows, figure, legend_below
from ood.reports.tables import MEAN_AND_SD, in_words, score_cells, write_numbers, write_shown

if TYPE_CHECKING:
    import pandas as pd

_MOST_PANELS_IN_A_ROW = 4


class ScoredRows(Component):
    """This says where a score is measured."""

    split: str = "test_ood"
    environment: str = "all"


class MetricsTable(MethodsReport):
    """The table has a row per group and method and a column per metric. The figure shows the same as dot plots.

    The groups are the values of the key ``by``, or else the labels of ``cells``. ``reported`` gives a paper's mean
    and standard deviation by group, method and metric; they appear only beside runs on the whole official data.
    """

    metrics: dict[str, str]
    """This maps each metric to its label."""
    by: str | None = None
    cells: dict[str, ScoredRows] = Field(default_factory=lambda: {"test_ood": ScoredRows()})
    reported: dict[str, dict[str, dict[str, tuple[float, float]]]] = Field(default_factory=dict)
    paper_metrics: dict[str, str] = Field(default_factory=dict)
    """These are the paper's columns with its labels. The other metrics appear in the checks only."""
    paper_digits: int = 3
    paper_percent: tuple[str, ...] = ()
    """The paper gives these metrics in percent."""
    paper_note: str = ""
    """This text explains the paper's columns in their caption."""
    checks_note: str = ""
    """This text explains ``metrics`` in their caption."""

    def draw(self, results: Results, folder: Path) -> None:
        import pandas as pd

        summary = pd.concat(
            (self._summary(results, label, metric) for label in self.cells for metric in self.metrics),
            ignore_index=True,
        )
        reported = self.reported if results.comparable else {}
        summary[["paper", "paper_sd"]] = [
            reported.get(str(group), {}).get(method, {}).get(metric, (np.nan, np.nan))
            for group, method, metric in zip(summary["group"], summary["method"], summary["metric"], strict=True)
        ]
        write_numbers(folder / "table", [MEAN_AND_SD, *results.notes], summary)
        for view in self.views(results):
            scores, metrics, digits, notes = summary.copy(), self.metrics, 3, list(view.notes)
            if view.is_papers:
                metrics, digits = self.paper_metrics or self.metrics, self.paper_digits
                scores.loc[scores["metric"].isin(self.paper_percent), ["mean", "sd", "interval"]] *= 100
                scores.loc[scores["metric"].isin(self.paper_percent), ["paper", "paper_sd"]] *= 100
            if note := self.paper_note if view.is_papers else self.checks_note:
                notes.insert(0, note)
            in_table = view.methods if view.is_papers else list(scores["method"].unique())
            table_path = folder / view.name.replace("figure", "table")
            self._table(table_path, view, notes, scores, in_table, metrics, digits)
            _figure(folder / view.name, view, notes, scores[scores["method"].isin(view.methods)], metrics)

    def _summary(self, results: Results, label: str, metric: str) -> pd.DataFrame:
        values = results.values(self.cells[label].split, metric, self.cells[label].environment, optional=True)
        summary = over_seeds(values, [self.by, "method"] if self.by else ["method"])
        group = summary.pop(self.by).astype(str) if self.by else label
        if self.by and len(self.cells) > 1:
            group = group + f", {label}"
        summary.insert(0, "group", group)
        summary.insert(2, "metric", metric)
        return summary

    def _table(
        self,
        path: Path,
        view: View,
        notes: list[str],
        scores: pd.DataFrame,
        methods: list[str],
        metrics: dict[str, str],
        digits: int,
    ) -> None:
        """Write a row of our scores for each method, and below it a row of the published ones if there are any."""
        import pandas as pd

        scores = scores[scores["method"].isin(methods)]
        cells: dict[tuple[str, str, str], dict[str, Any]] = {}
        for metric, label in metrics.items():
            ours = scores[scores["metric"] == metric]
            published = ours.assign(mean=ours["paper"], sd=ours["paper_sd"]).dropna(subset="mean")
            for source, part in (("ours", ours), ("published", published)):
                texts = score_cells(part, metric, ["group"], digits)
                for group, method, text in zip(part["group"], part["method"], texts, strict=True):
                    cells.setdefault((group, method, source), {})[label] = text
        groups, has_published = list(scores["group"].unique()), any(key[2] == "published" for key in cells)
        rows = []
        for group, method, source in sorted(cells, key=lambda key: (groups.index(key[0]), methods.index(key[1]))):
            keys = {in_words(self.by or "tested on"): in_words(group)} if len(groups) > 1 else {}
            keys["method"] = view.label(method) if source == "ours" else ""
            if has_published:
                keys["source"] = source
            rows.append(keys | {label: cells[group, method, source].get(label, "") for label in metrics.values()})
        low, high = scores.groupby(["group", "method"])["seeds"].max().agg(["min", "max"])
        seeds = f"We ran {counted(low, 'seed')}." if low == high else f"We ran {low} to {high} seeds per row."
        write_shown(path, view.title, [MEAN_AND_SD, seeds, *notes], pd.DataFrame(rows), len(keys), len(groups) > 1)


def _figure(path: Path, view: View, notes: list[str], scores: pd.DataFrame, metrics: dict[str, str]) -> None:
    groups, labels = list(scores["group"].unique()), [view.label(method) for method in view.methods]
    scores = scores.assign(method=scores["method"].map(view.label), published=scores["paper"])
    rows_per_group = -(-len(metrics) // _MOST_PANELS_IN_A_ROW)
    columns, rows = -(-len(metrics) // rows_per_group), len(groups) * rows_per_group
    size = (TEXT_WIDTH, 0.3 + rows * (0.55 + 0.13 * len(labels)))
    with figure(path, view.title, [f"{WITH_INTERVALS}{view.note}", *notes], size) as canvas:
        panels = canvas.subplots(rows, columns, sharey=True, squeeze=False)
        for group_panels, group in zip(panels.reshape(len(groups), -1), groups, strict=True):
            if len(groups) > 1:
                group_panels[0].set_ylabel(textwrap.fill(in_words(group), 16), fontweight="bold")
            for axes, (metric, label) in zip(group_panels, metrics.items(), strict=False):
                dot_rows(axes, labels, scores[(scores["group"] == group) & (scores["metric"] == metric)])
                axes.set_xlabel(textwrap.fill(label, 84 // columns))
                axes.locator_params(axis="x", nbins=3)
            for axes in group_panels[len(metrics) :]:
                axes.axis("off")
        legend_below(canvas, panels.flat)
