"""Scores against the number of trees: Figures C6 to C8 of the boosting paper."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from ood.reports.report import Report, Results, over_seeds
from ood.reports.style import booster_style, figure
from ood.reports.tables import write_scores

if TYPE_CHECKING:
    import pandas as pd

_SPLITS = {"test_id": "ID", "test_ood": "OOD"}
_METRICS = {"accuracy": "accuracy", "predictive_information": "information", "sufficiency": "sufficiency"}


class TreeCurves(Report):
    """Accuracy, predictive information and sufficiency, ID and OOD. Methods that are not ``boosters`` are lines.

    ``published`` gives TableShift's ID and OOD accuracy, which appear only beside runs on the whole official data.
    """

    boosters: tuple[str, ...] = ("XGBoost", "CatBoost")
    published: dict[str, tuple[float, float]] = Field(default_factory=dict)

    def draw(self, results: Results, folder: Path) -> None:
        self._table(results, folder)
        notes = [
            "Means over seeds, with 95% t intervals; information and sufficiency in nats. A curve comes from one fit. "
            "Sufficiency inside the grey band cannot be told from zero (permutation test, 5%).",
            *results.notes,
        ]
        with figure(folder / "figure", results.title, notes, (11, 5.8)) as canvas:
            panels, spare = canvas.subplots(2, 3), None
            for row, (split, side) in zip(panels, _SPLITS.items(), strict=True):
                for axes, (metric, label) in zip(row, _METRICS.items(), strict=True):
                    if results.values(split, metric, optional=True)["value"].isna().all():
                        notes.append(f"There is no panel of {label}, {side}: those rows have one environment.")
                        (spare := axes).axis("off")
                        continue
                    self._panel(axes, results, split, metric)
                    axes.set(title=f"{label}, {side}", xlabel="trees", xscale="symlog")
                    axes.set_xlim(-0.2, 1.3 * max(axes.get_xlim()[1], 1))
            entries = panels[0, 0].get_legend_handles_labels()
            spare.legend(*entries, loc="center") if spare else canvas.legend(*entries, loc="outside right center")

    def _panel(self, axes: Any, results: Results, split: str, metric: str) -> None:
        finals = over_seeds(results.values(split, metric, optional=True), ["method"])
        curves = _summary(results, split, metric)
        for index, (method, mean) in enumerate(zip(finals["method"], finals["mean"], strict=True)):
            if method in self.boosters:
                curve = curves[curves["method"] == method]
                axes.errorbar(
                    curve["round"], curve["mean"], curve["interval"], label=method, **booster_style(method, index)
                )
            else:
                axes.axhline(
                    mean, color=booster_style(method, index)["color"], linestyle="--", linewidth=0.9, label=method
                )
        if metric == "accuracy" and results.comparable and self.published:
            for index, (method, scores) in enumerate(self.published.items()):
                style = booster_style(method, index) | {"marker": "*", "markersize": 9, "linestyle": ""}
                axes.plot(curves["round"].max(), scores[split == "test_ood"], label=f"{method}, TableShift's", **style)
        if metric == "sufficiency":
            null = _summary(results, split, "sufficiency_threshold")
            top = null[null["method"].isin(self.boosters)].groupby("round")["mean"].mean()
            axes.fill_between(top.index, min(axes.get_ylim()[0], 0), top, color="#e2e2e2", zorder=0)

    def _table(self, results: Results, folder: Path) -> None:
        metrics = _METRICS | {"sufficiency_threshold": "its 5% threshold"}
        scores = {f"{label}, {side}": (split, m) for split, side in _SPLITS.items() for m, label in metrics.items()}
        runs, notes = results.table(scores, optional=True), list(results.notes)
        if results.comparable and self.published:
            pairs = ", ".join(f"{name} {one:.3f} and {other:.3f}" for name, (one, other) in self.published.items())
            notes.insert(0, f"TableShift's ID and OOD accuracy, the best of 100 tuning trials: {pairs}.")
        defined = [label for label in scores if runs[label].notna().any()]
        write_scores(folder / "table", results.title, notes, runs, ["method"], defined, digits=4)


def _summary(results: Results, split: str, metric: str) -> pd.DataFrame:
    return over_seeds(results.curve(split, metric), ["method", "round"]).sort_values("round")
