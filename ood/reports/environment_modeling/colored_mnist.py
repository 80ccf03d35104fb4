"""Figure 4 of the environment-modeling paper: the gap to the Bayes accuracy in each test environment."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ood.data.vision.colored_mnist import TEST_ENVIRONMENTS, environment_names
from ood.reports.report import Results, ScaledReport, over_seeds
from ood.reports.style import figure, series_style
from ood.reports.tables import mean_and_sd, write_table

if TYPE_CHECKING:
    import pandas as pd

_TITLES = {
    "spurious": "Spurious regime: colour has no effect, so the five environments are draws from one distribution",
    "causal": "Causal regime: colour changes P(y = 1) by ±r, and training has r = 0.10, 0.15 and 0.20",
}


class BayesGap(ScaledReport):
    """The Bayes predictor's accuracy on the same rows, less each method's. It needs the metric ``bayes_accuracy``."""

    def draw(self, results: Results, folder: Path) -> None:
        import pandas as pd

        regimes = [regime for regime in _TITLES if regime in set(results.runs["data.regime"])]
        summary = pd.concat(
            _gaps(results, regime, split, environment_names(regime)[index])
            for regime in regimes
            for split, indices in TEST_ENVIRONMENTS.items()
            for index in indices
        )
        cells = summary.assign(cell=list(map(mean_and_sd, summary["mean"], summary["sd"])))
        cells["Bayes accuracy"] = cells.groupby("environment")["bayes"].transform("mean").map("{:.3f}".format)
        shown = cells.pivot_table("cell", ["regime", "environment", "Bayes accuracy"], "method", "first", sort=False)
        note = "Bayes accuracy on the same rows, less the method's"
        notes = [f"{note}: mean ± standard deviation over seeds.", *results.notes]
        write_table(folder / "table", results.title, notes, shown.reset_index(), summary)

        notes[0] = f"{note}: means over seeds, with 95% t intervals."
        notes[0] += self.off_scale_note()
        methods = [method for method in summary["method"].unique() if method not in self.off_scale]
        with figure(folder / "figure", results.title, notes, (9, 0.6 + 2.6 * len(regimes))) as canvas:
            panels = canvas.subplots(len(regimes), sharey=True, squeeze=False)[:, 0]
            for axes, regime in zip(panels, regimes, strict=True):
                for index, method in enumerate(methods):
                    rows = summary[(summary["regime"] == regime) & (summary["method"] == method)]
                    width, color = 0.8 / len(methods), series_style(index)["color"]
                    left = np.arange(len(rows)) - 0.4 + (index + 0.5) * width
                    bars = {"color": color, "label": method, "error_kw": {"elinewidth": 0.7}}
                    axes.bar(left, rows["mean"], width, yerr=rows["interval"], **bars)
                    axes.set_xticks(range(len(rows)), list(map(_tick, rows["environment"], rows["split"])))
                axes.set_title(_TITLES[regime], fontsize=9)
                axes.set_ylabel("gap to the Bayes accuracy")
                axes.grid(axis="x", visible=False)
            canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")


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


def _tick(environment: str, split: str) -> str:
    name = environment.replace("r", "r = ").replace("-", "−").replace("copy", "draw ")
    return name + "\n(as in training)" * (split == "test_id")
