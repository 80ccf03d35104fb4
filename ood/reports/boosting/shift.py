"""Error against the size of the shift: the left of Figure C5 of the boosting paper."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ood.reports.report import Results, ScaledReport, over_seeds
from ood.reports.style import figure, series_style
from ood.reports.tables import write_scores

_KEYS = ["method", "data.shift"]
_SCORES = {
    "ID MSE": ("test_id", "mse"),
    "OOD MSE": ("test_ood", "mse"),
    "within the training support": ("test_ood", "confounder_support"),
}


class ShiftCurves(ScaledReport):
    """The MSE without and with the shift, and the share of shifted confounders within the training support."""

    def draw(self, results: Results, folder: Path) -> None:
        runs = results.table(_SCORES)
        write_scores(folder / "table", results.title, results.notes, runs, _KEYS, list(_SCORES), digits=2)
        runs = runs[~runs["method"].isin(self.off_scale)]
        notes = [
            "Means over seeds, geometric for the errors, with 95% t intervals." + self.off_scale_note(),
            *results.notes,
        ]
        with figure(folder / "figure", results.title, notes, (11, 3.6)) as canvas:
            panels = canvas.subplots(1, 3, sharex=True)
            panels[1].sharey(panels[0])
            for axes, label in zip(panels, _SCORES, strict=True):
                is_error = label.endswith("MSE")
                values = np.log(runs[label]) if is_error else runs[label]
                summary = over_seeds(runs.assign(value=values), _KEYS).sort_values("data.shift")
                for index, method in enumerate(runs["method"].unique()):
                    curve = summary[summary["method"] == method]
                    ends = np.array([curve["mean"] + side * curve["interval"] for side in (-1, 1)])
                    mean, ends = (np.exp(each) if is_error else each for each in (curve["mean"].to_numpy(), ends))
                    style = series_style(index) | {"elinewidth": 0.7, "capsize": 2}
                    axes.errorbar(curve["data.shift"], mean, np.abs(ends - mean), label=method, **style)
                axes.set(xlabel="shift of the confounder's means", ylabel=label)
            panels[0].set_yscale("log")
            canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", fontsize=8)
