"""Risk against the number of labels from the new environment."""

from __future__ import annotations

from pathlib import Path

from ood.core.scores import after_labels
from ood.reports.report import Results, ScaledReport, over_seeds
from ood.reports.style import figure, series_style
from ood.reports.tables import write_scores


class AdaptationCurves(ScaledReport):
    """A curve per method, and a panel per value of the key ``by``, from runs with ``eval=adaptation``."""

    metric: str = "risk"
    by: str

    def draw(self, results: Results, folder: Path) -> None:
        split, counts = results.runs["eval.split"].iloc[0], sorted(results.runs["eval.labels"].iloc[0])
        runs = results.table({f"k = {count}": (split, after_labels(self.metric, count)) for count in counts})
        columns, keys = [f"k = {count}" for count in counts], [self.by, "method"]
        write_scores(folder / "table", results.title, results.notes, runs, keys, columns, digits=4)
        drawn, values = runs[~runs["method"].isin(self.off_scale)], runs[self.by].unique()
        notes = ["Means over seeds." + self.off_scale_note(), *results.notes]
        with figure(folder / "figure", results.title, notes, (2.6 + 3.4 * len(values), 3.6)) as canvas:
            panels = canvas.subplots(1, len(values), sharey=True, squeeze=False)[0]
            for axes, value in zip(panels, values, strict=True):
                for index, (method, method_runs) in enumerate(
                    drawn[drawn[self.by] == value].groupby("method", sort=False)
                ):
                    means = [
                        over_seeds(method_runs.assign(value=method_runs[column]), keys)["mean"].iloc[0]
                        for column in columns
                    ]
                    axes.plot(range(len(counts)), means, label=method, markerfacecolor="none", **series_style(index))
                axes.set_xticks(range(len(counts)), list(map(str, counts)))
                axes.set(
                    title=f"{self.by.rpartition('.')[2]}: {str(value).lower()}", xlabel="k, labels per new environment"
                )
            panels[0].set(ylabel=f"{self.metric} (nats)", yscale="log" if self.metric == "risk" else "linear")
            panels[0].yaxis.get_major_locator().set_params(**{"subs": (1, 2, 5)} if self.metric == "risk" else {})
            canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
