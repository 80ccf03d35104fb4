"""One metric by method: the report for most tables."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import Field

from ood.reports.report import Report, Results, over_seeds
from ood.reports.style import figure, series_style
from ood.reports.tables import mean_and_sd, write_table

if TYPE_CHECKING:
    import pandas as pd


class Comparison(Report):
    """A table and a bar chart with a row per method and value of the ``by`` keys.

    ``reported`` gives a paper's mean and standard deviation per method, which stand beside ours. ``groups`` names
    the values of the first key, which then get a panel each, and ``label`` the axis.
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
        label = f"{self.metric}, {self.split}" + ("" if self.environment == "all" else f", {self.environment}")
        label = self.label or label
        if self.groups:
            summary[keys[0]] = [self.groups.get(value, value) for value in summary[keys[0]]]
            summary = summary.sort_values(keys[0], kind="stable", ignore_index=True)
        shown = summary[keys].assign(**{label: list(map(mean_and_sd, summary["mean"], summary["sd"]))})
        shown["seeds"] = summary["seeds"]
        if self.reported and results.comparable:
            papers = [self.reported.get(method) for method in summary["method"]]
            shown["paper"] = [mean_and_sd(*paper, digits=2) if paper else "" for paper in papers]
            summary["paper"] = [paper[0] if paper else float("nan") for paper in papers]
        notes = ["Mean ± standard deviation over seeds.", *results.notes]
        shown = shown.rename(columns={keys[0]: "setting"} if self.groups else {})
        write_table(folder / "table", results.title, notes, shown, summary.assign(metric=self.metric))
        (self._panels if self.groups else self._chart)(folder / "figure", results.title, notes, summary, label)

    def _panels(self, path: Path, title: str, notes: list[str], summary: pd.DataFrame, label: str) -> None:
        methods, groups = list(summary["method"].unique()), summary.groupby(self.by[0])
        notes = ["Means over seeds, with 95% t intervals.", *notes[1:]]
        with figure(path, title, notes, (1.5 + 3.6 * len(groups), 1.2 + 0.3 * len(methods))) as canvas:
            panels = canvas.subplots(1, len(groups), sharex=True, sharey=True, squeeze=False)[0]
            for axes, (name, group) in zip(panels, groups, strict=True):
                for row in group.dropna(subset="mean").itertuples():
                    place = methods.index(row.method)
                    axes.errorbar(row.mean, place, xerr=row.interval, fmt="o", color="#0072B2", elinewidth=0.9)
                    axes.annotate(
                        f"{row.mean:,.4g}", (row.mean, place), (0, 4), textcoords="offset points", ha="center"
                    )
                axes.set_yticks(range(len(methods)), methods)
                axes.set(
                    title=name, xlabel=label, xscale="log" if self.log else "linear", ylim=(len(methods) - 0.5, -0.8)
                )
                axes.margins(x=0.1)

    def _chart(self, path: Path, title: str, notes: list[str], summary: pd.DataFrame, label: str) -> None:
        rows, methods = range(len(summary)), list(summary["method"].unique())
        names = [", ".join([*(f"{key}={row[key]}" for key in self.by), row["method"]]) for _, row in summary.iterrows()]
        with figure(path, title, notes, (7, 1.1 + 0.38 * len(summary))) as canvas:
            axes = canvas.subplots()
            colors = [series_style(methods.index(method))["color"] for method in summary["method"]]
            axes.barh(rows, summary["mean"].fillna(0), xerr=summary["sd"], color=colors, height=0.6)
            ends = (summary["mean"].fillna(0) + summary["sd"].fillna(0)).to_numpy()
            if "paper" in summary:
                axes.plot(summary["paper"], rows, "kd", markerfacecolor="white", markersize=6, label="paper")
                canvas.legend(loc="outside right center")
                ends = summary.assign(end=ends)[["end", "paper"]].max(axis=1).to_numpy()
            for row, end, mean, sd in zip(rows, ends, summary["mean"], summary["sd"], strict=True):
                axes.annotate(mean_and_sd(mean, sd), (end, row), (8, 0), textcoords="offset points", va="center")
            axes.set_yticks(rows, names)
            axes.set(xlabel=label, ylim=(len(summary) - 0.5, -0.5))
            axes.set_xscale("log" if self.log else "linear")
            axes.margins(x=0.22)
            axes.grid(axis="y", visible=False)
