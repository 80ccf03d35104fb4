"""This report shows the error against the size of the shift, as the left of the boosting paper's Figure C5 does."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.reports.report import MethodsReport, Results, View, over_seeds
from ood.reports.style import COLUMN_WIDTH, TEXT_WIDTH, figure, legend_below, method_styles
from ood.reports.tables import write_scores

if TYPE_CHECKING:
    import pandas as pd

_SHIFT = "data.shift"
_KEYS = ["method", _SHIFT]
_SUPPORT = "within the training support"
_SCORES = {"ID MSE": ("test_id", "mse"), "OOD MSE": ("test_ood", "mse"), _SUPPORT: ("test_ood", "confounder_support")}
_AXIS = "shift of the confounder's means"
_KEY = (
    "ID is the error on new rows without the shift, and OOD that with it. Errors are geometric means over seeds, with "
    "95% t intervals."
)


class ShiftCurves(MethodsReport):
    """This shows the MSE without and with the shift. The checks add the share of confounders that training covers."""

    def draw(self, results: Results, folder: Path) -> None:
        runs, metrics = results.table(_SCORES), {label: metric for label, (_, metric) in _SCORES.items()}
        write_scores(folder / "table", results.title, results.notes, runs, _KEYS, metrics, 2, [_SHIFT])
        for view in self.views(results):
            draw = _one_panel if view.is_papers else _three_panels
            draw(folder / view.name, view, [_KEY + view.note, *view.notes], runs)


def _one_panel(path: Path, view: View, notes: list[str], runs: pd.DataFrame) -> None:
    with figure(path, view.title, notes, (COLUMN_WIDTH, 2.9)) as canvas:
        axes = canvas.subplots()
        for method, style in method_styles(view.methods).items():
            method_runs = runs[runs["method"] == method]
            _curve(axes, method_runs, "OOD MSE", style | {"label": method})
            _curve(axes, method_runs, "ID MSE", style | {"linestyle": "--", "fillstyle": "none"})
        axes.set(xlabel=_AXIS, ylabel="MSE", yscale="log")
        lines = [axes.plot([], [], color="black", linestyle=line)[0] for line in ("-", "--")]
        axes.legend(lines, ["OOD", "ID"], loc="center right")
        legend_below(canvas, [axes], columns=1)


def _three_panels(path: Path, view: View, notes: list[str], runs: pd.DataFrame) -> None:
    with figure(path, view.title, notes, (TEXT_WIDTH, 2.5)) as canvas:
        panels = canvas.subplots(1, 3, sharex=True)
        panels[1].sharey(panels[0])
        for axes, score in zip(panels, _SCORES, strict=True):
            for method, style in method_styles(view.methods).items():
                _curve(axes, runs[runs["method"] == method], score, style | {"label": method})
            axes.set_ylabel("share of test confounders\nin the training support" if score == _SUPPORT else score)
        panels[0].set_yscale("log")
        panels[1].set_xlabel(_AXIS)
        legend_below(canvas, panels, columns=3)


def _curve(axes: Any, runs: pd.DataFrame, score: str, style: dict[str, Any]) -> None:
    is_error = score != _SUPPORT
    summary = over_seeds(runs.assign(value=np.log(runs[score]) if is_error else runs[score]), _KEYS).sort_values(_SHIFT)
    mean, low, high = (summary["mean"] + side * summary["interval"].fillna(0) for side in (0, -1, 1))
    if is_error:
        mean, low, high = np.exp(mean), np.exp(low), np.exp(high)
    axes.errorbar(summary[_SHIFT], mean, [mean - low, high - mean], elinewidth=0.5, markersize=3.5, **style)
