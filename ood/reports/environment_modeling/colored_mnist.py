"""This report shows the gap to the Bayes accuracy in each test environment: the environment paper's Figure 4."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.data.vision.colored_mnist import TEST_ENVIRONMENTS, environment_names
from ood.reports.report import WITH_INTERVALS, MethodsReport, Results, View, over_seeds
from ood.reports.style import TEXT_WIDTH, figure, legend_below, method_styles
from ood.reports.tables import MEAN_AND_SD, score_cells, write_table

if TYPE_CHECKING:
    import pandas as pd

_TITLES = {"spurious": "Spurious colour: it does not affect the label", "causal": "Causal colour: it affects the label"}
_GAP = "The gap is the Bayes predictor's accuracy on the same rows, less the method's; lower is better."
_REGIMES = (
    "With a spurious colour, the five test environments are draws from one distribution. A causal colour changes "
    "P(y = 1) by ±r, and training has r = 0.10, 0.15 and 0.20."
)


class BayesGap(MethodsReport):
    """The gap is the Bayes predictor's accuracy less each method's. The runs need the metric ``bayes_accuracy``."""

    def draw(self, results: Results, folder: Path) -> None:
        import pandas as pd

        regimes = [regime for regime in _TITLES if regime in set(results.runs["data.regime"])]
        gaps = (
            _gaps(results, regime, split, environment_names(regime)[index])
            for regime in regimes
            for split, indices in TEST_ENVIRONMENTS.items()
            for index in indices
        )
        summary = pd.concat(gaps, ignore_index=True)
        cells = summary.assign(cell=score_cells(summary, "error", ["environment"]))
        cells["environment"] = cells["environment"].map(_environment_label)
        cells["Bayes accuracy"] = cells.groupby("environment")["bayes"].transform("mean").map("{:.3f}".format)
        shown = cells.pivot_table("cell", ["regime", "environment", "Bayes accuracy"], "method", "first", sort=False)
        notes = [f"{_GAP} {MEAN_AND_SD} {_REGIMES}", *results.notes]
        write_table(folder / "table", results.title, notes, shown.reset_index(), summary, keys=3, grouped=True)

        for view in self.views(results):
            notes = [f"{_GAP} {WITH_INTERVALS} {_REGIMES}{view.note}", *view.notes]
            with figure(folder / view.name, view.title, notes, (TEXT_WIDTH, 0.4 + 1.7 * len(regimes))) as canvas:
                panels = canvas.subplots(len(regimes), sharey=True, squeeze=False)[:, 0]
                for axes, regime in zip(panels, regimes, strict=True):
                    _bars(axes, view, summary[summary["regime"] == regime])
                    axes.set(title=_TITLES[regime], ylabel="gap to the Bayes accuracy")
                panels[-1].set_xlabel("test environment")
                legend_below(canvas, panels)


def _bars(axes: Any, view: View, summary: pd.DataFrame) -> None:
    width = 0.8 / len(view.methods)
    for index, (method, style) in enumerate(method_styles(view.methods).items()):
        rows = summary[summary["method"] == method]
        centres = np.arange(len(rows)) - 0.4 + (index + 0.5) * width
        fill = {"facecolor": "white", "hatch": "//////"} if "fillstyle" in style else {"facecolor": style["color"]}
        bars = fill | {"edgecolor": style["color"], "linewidth": 0.5, "error_kw": {"elinewidth": 0.6}}
        axes.bar(centres, rows["mean"], 0.92 * width, yerr=rows["interval"], label=view.label(method), **bars)
    ticks = [
        _environment_label(environment) + (" (as in training)" if split == "test_id" else "")
        for environment, split in zip(rows["environment"], rows["split"], strict=True)
    ]
    axes.set_xticks(range(len(rows)), ticks)
    axes.grid(axis="x", visible=False)


def _gaps(results: Results, regime: str, split: str, environment: str) -> pd.DataFrame:
    accuracy, bayes = (
        results.values(split, name, environment, optional=True) for name in ("accuracy", "bayes_accuracy")
    )
    in_regime = accuracy["data.regime"] == regime
    summary = over_seeds(accuracy.assign(value=bayes["value"] - accuracy["value"])[in_regime], ["method"])
    summary["bayes"] = over_seeds(bayes[in_regime], ["method"])["mean"]
    for position, (name, value) in enumerate({"regime": regime, "split": split, "environment": environment}.items()):
        summary.insert(position, name, value)
    return summary


def _environment_label(environment: str) -> str:
    """Return "r = …" for a causal environment, and for a spurious one its number among the test environments."""
    spurious = [environment_names("spurious")[index] for indices in TEST_ENVIRONMENTS.values() for index in indices]
    if environment in spurious:
        return f"draw {spurious.index(environment) + 1}"
    return environment.replace("r", "r = ").replace("-", "−")
