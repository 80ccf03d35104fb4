"""This report sets clustering against error: Figure 3 of the boosting paper, and the numbers behind C1 to C4."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood.reports.report import MethodsReport, Results, View
from ood.reports.style import TEXT_WIDTH, figure, legend_below, method_styles
from ood.reports.tables import write_scores

if TYPE_CHECKING:
    import pandas as pd

_CROWD = 300  # points, above which they are drawn small and faint
_KEY = (
    "Each point is one run. The adjusted Rand index (ARI) compares clusters of the training rows' leaves with the "
    "true environments, and the error is that on shifted rows."
)


class ClustersAndError(MethodsReport):
    """Each run is a point: each of ``indices`` on the training rows against the MSE under the shift.

    ``series`` names two values of a key, whose points are hollow and filled. ``by`` are further keys of the table.
    The caption gives the rank correlation for each method that has several settings.
    """

    indices: dict[str, str]
    """This maps each metric to its label."""
    paper_indices: tuple[str, ...] = ()
    """The paper has a panel for these metrics only."""
    by: tuple[str, ...] = ()
    series: tuple[str, dict[str, bool | int | float | str]] | None = None

    def draw(self, results: Results, folder: Path) -> None:
        scores = {label: ("train", metric) for metric, label in self.indices.items()}
        scores |= {"NMI": ("train", "nmi"), "training MSE": ("train", "mse")}
        scores |= {"ID MSE": ("test_id", "mse"), "OOD MSE": ("test_ood", "mse")}
        runs, within = results.table(scores), []
        if self.series:
            runs["inputs"] = runs[self.series[0]].map({value: name for name, value in self.series[1].items()})
            within = ["inputs"]
        else:
            runs = runs.iloc[runs.groupby("method", sort=False).ngroup().argsort(kind="stable")]
        notes = [*self._correlations(runs), *results.notes]
        metrics = {label: metric for label, (_, metric) in scores.items()}
        write_scores(folder / "table", results.title, notes, runs, [*within, "method", *self.by], metrics, 2, within)
        for view in self.views(results):
            drawn = runs[runs["method"].isin(view.methods)]
            self._figure(folder / view.name, view, [_KEY + view.note, *self._correlations(drawn), *view.notes], drawn)

    def _figure(self, path: Path, view: View, notes: list[str], runs: pd.DataFrame) -> None:
        indices = self.paper_indices if view.is_papers and self.paper_indices else self.indices
        with figure(path, view.title, notes, (TEXT_WIDTH, 2.3 if view.is_papers else 3.0)) as canvas:
            panels = canvas.subplots(1, len(indices), sharex=True, sharey=True, squeeze=False)[0]
            for axes, index in zip(panels, indices, strict=True):
                for method, style in method_styles(view.methods).items():
                    size = {"alpha": 0.5, "markersize": 2.5} if len(runs) > _CROWD else {"markersize": 5}
                    self._points(axes, runs[runs["method"] == method], method, self.indices[index], style | size)
                axes.set(xlabel=self.indices[index], yscale="log")
            panels[0].set_ylabel("MSE under the shift")
            legend_below(canvas, panels, columns=3 if self.series else 4)

    def _points(self, axes: Any, runs: pd.DataFrame, method: str, index: str, style: dict[str, Any]) -> None:
        style = style | {"linestyle": ""}
        if not self.series:
            axes.plot(runs[index], runs["OOD MSE"], label=method, **style)
            return
        for number, (inputs, part) in enumerate(runs.groupby("inputs", sort=False)):
            style["fillstyle"] = "full" if number else "none"
            axes.plot(part[index], part["OOD MSE"], label=f"{method}, given {inputs}", **style)

    def _correlations(self, runs: pd.DataFrame) -> list[str]:
        """Return a note on the correlation over a method's settings. It is taken within a seed, as seeds differ."""
        import pandas as pd

        label, summaries = next(iter(self.indices.values())), []
        for method, method_runs in runs.groupby("method", sort=False):
            seeds = [part[[label, "OOD MSE"]] for _, part in method_runs.groupby("seed") if len(part) > 2]
            values = pd.Series([part.corr("spearman").iloc[0, 1] for part in seeds], dtype=float).dropna()
            if len(values):
                summaries.append(f"{method} {values.mean():.2f} ({values.min():.2f} to {values.max():.2f})")
        opening = f"Spearman's correlation of {label} and OOD MSE over the settings, as mean and range over seeds"
        return [f"{opening}: {', '.join(summaries)}."] if summaries else []
