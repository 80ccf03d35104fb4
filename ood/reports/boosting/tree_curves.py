"""This report shows scores against the number of trees, as Figures C6 to C8 of the boosting paper do."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from ood.reports.report import WITH_INTERVALS, Report, Results, over_seeds
from ood.reports.style import TEXT_WIDTH, figure, legend_below, method_styles
from ood.reports.tables import write_scores

if TYPE_CHECKING:
    import pandas as pd

_SPLITS = {"test_id": "ID", "test_ood": "OOD"}
_METRICS = {"accuracy": "accuracy", "predictive_information": "information", "sufficiency": "sufficiency"}
_AXES = {
    "accuracy": "accuracy",
    "predictive_information": "predictive information (nats)",
    "sufficiency": "predictive sufficiency (nats)",
}
_KEY = (
    f"{WITH_INTERVALS} ID rows come from the training environments, and OOD rows from the held-out ones. Predictive "
    "information is I(Y; Ŷ), and predictive sufficiency is I(Y − Ŷ; E | Ŷ). A curve follows one fit."
)


class TreeCurves(Report):
    """``figure`` has the boosters' accuracy, information and sufficiency. ``checks_figure`` adds the other methods.

    ``published`` gives TableShift's ID and OOD accuracy, which appear only beside runs on the whole official data.
    """

    boosters: tuple[str, ...] = ("XGBoost", "CatBoost")
    published: dict[str, tuple[float, float]] = Field(default_factory=dict)

    def draw(self, results: Results, folder: Path) -> None:
        self._table(results, folder)
        with figure(folder / "figure", results.title, [_KEY, *results.notes], (TEXT_WIDTH, 2.1)) as canvas:
            panels = canvas.subplots(1, 3)
            for axes, metric in zip(panels, _METRICS, strict=True):
                for split, side in _SPLITS.items():
                    line = {"linestyle": "--", "fillstyle": "none"} if split == "test_id" else {}
                    self._curves(axes, results, split, metric, f", {side}", line)
            legend_below(canvas, panels)
        notes = [f"{_KEY} Dotted lines are the controls, which have no curve.", *results.notes]
        with figure(folder / "checks_figure", f"{results.title}: our checks", notes, (TEXT_WIDTH, 4.3)) as canvas:
            panels = canvas.subplots(2, 3)
            for row, split in zip(panels, _SPLITS, strict=True):
                for axes, metric in zip(row, _METRICS, strict=True):
                    self._check(axes, results, split, metric)
            legend_below(canvas, panels.flat, columns=4)

    def _curves(self, axes: Any, results: Results, split: str, metric: str, suffix: str, line: dict[str, str]) -> None:
        curves = _summary(results, split, metric)
        for method, style in method_styles(self.boosters).items():
            if len(curve := curves[curves["method"] == method]):
                options = style | line | {"label": method + suffix, "elinewidth": 0.5, "markersize": 3.5}
                axes.errorbar(curve["round"], curve["mean"], curve["interval"], **options)
        axes.set(xlabel="trees", ylabel=_AXES[metric])
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        if len(curves):
            axes.set_xlim(-0.3, 1.4 * max(curves["round"].max(), 1))

    def _check(self, axes: Any, results: Results, split: str, metric: str) -> None:
        finals = over_seeds(results.values(split, metric, optional=True), ["method"]).set_index("method")["mean"]
        axes.set_title(_SPLITS[split])
        if finals.isna().all():
            axes.axis("off")
            text = (
                "Sufficiency is undefined:\nthese rows have\none environment." if metric == "sufficiency" else "missing"
            )
            axes.text(0.5, 0.5, text, ha="center", va="center")
            return
        self._curves(axes, results, split, metric, "", {})
        for method, style in method_styles(finals.index).items():
            if method not in self.boosters:
                axes.axhline(finals[method], label=method, linestyle=":", markersize=3.5, clip_on=False, **style)
        if metric == "accuracy" and results.comparable:
            last = _summary(results, split, metric)["round"].max()
            for method, style in method_styles(self.published).items():
                point = {"color": style["color"], "marker": "x", "markersize": 6, "markeredgewidth": 1.2, "ls": ""}
                axes.plot(last, self.published[method][split == "test_ood"], label=f"{method}, published", **point)
        if metric == "sufficiency":
            null = _summary(results, split, "sufficiency_threshold")
            top = null[null["method"].isin(self.boosters)].groupby("round")["mean"].mean()
            band = {"color": "#e2e2e2", "zorder": 0, "label": "noise (5% permutation test)"}
            axes.fill_between(top.index, min(axes.get_ylim()[0], 0), top, **band)

    def _table(self, results: Results, folder: Path) -> None:
        labels = _METRICS | {"sufficiency_threshold": "noise level of sufficiency"}
        scores = {f"{label}, {side}": (split, m) for split, side in _SPLITS.items() for m, label in labels.items()}
        runs = results.table(scores, optional=True)
        notes = ["Sufficiency below its noise level cannot be told from zero by a 5% permutation test.", *results.notes]
        if results.comparable and self.published:
            pairs = ", ".join(f"{name} {one:.3f} and {other:.3f}" for name, (one, other) in self.published.items())
            notes.insert(0, f"TableShift's ID and OOD accuracy, the best of 100 tuning trials: {pairs}.")
        defined = {label: metric for label, (_, metric) in scores.items() if runs[label].notna().any()}
        write_scores(folder / "table", results.title, notes, runs, ["method"], defined, digits=4)


def _summary(results: Results, split: str, metric: str) -> pd.DataFrame:
    return over_seeds(results.curve(split, metric), ["method", "round"]).sort_values("round")
