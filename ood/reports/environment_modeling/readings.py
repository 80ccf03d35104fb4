"""Which method has the least risk in the tradeoff simulation, by noise scale and by reading of the protocol."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.reports.environment_modeling.tradeoff import REGIMES, excess_risks
from ood.reports.report import Results, ScaledReport, over_seeds
from ood.reports.style import figure
from ood.reports.tables import write_scores

if TYPE_CHECKING:
    import pandas as pd

_REGIME, _NOISE = "data.misspecified", "data.sigma_noise"


class ReadingsMap(ScaledReport):
    """Each method's excess over the Bayes risk. A frame marks those within ``margin`` of a column's best."""

    margin: float = 0.02

    def draw(self, results: Results, folder: Path) -> None:
        runs = excess_risks(results)
        runs["excess over Bayes"] = runs["value"]
        keys = [_REGIME, _NOISE, "method"]
        write_scores(folder / "table", results.title, results.notes, runs, keys, ["risk", "excess over Bayes"])
        summary = over_seeds(runs[~runs["method"].isin(self.off_scale)], keys)
        methods = sorted(
            summary["method"].unique(), key=lambda name: (not name.startswith("NGMM"), name.split(",")[-1])
        )
        key = (
            f"Risk above the Bayes predictor's on the same rows, in nats: means over {summary['seeds'].max()} seeds. "
            f"Bold: the least in its column. Framed: within {self.margin:g} of that."
        )
        with figure(
            folder / "figure", results.title, [key + self.off_scale_note(), *results.notes], (9, 4.4)
        ) as canvas:
            regimes = summary.groupby(_REGIME)
            panels = canvas.subplots(1, len(regimes), sharey=True, squeeze=False)[0]
            for axes, (regime, regime_rows) in zip(panels, regimes, strict=True):
                image = self._cells(
                    axes, regime_rows.pivot(index="method", columns=_NOISE, values="mean").reindex(methods)
                )
                axes.set(title=REGIMES[bool(regime)][0], xlabel="standard deviation of the target's noise")
            canvas.colorbar(image, ax=panels, label="excess risk (nats)", shrink=0.8)

    def _cells(self, axes: Any, means: pd.DataFrame) -> Any:
        from matplotlib.colors import LogNorm
        from matplotlib.patches import Rectangle

        image = axes.imshow(means.clip(lower=1e-3), cmap="YlOrBr", norm=LogNorm(1e-3, 3), aspect="auto")
        for (row, column), value in np.ndenumerate(means.to_numpy()):
            best = means.iloc[:, column].min()
            font = {"color": "white" if value > 0.3 else "black", "weight": "bold" if value == best else "normal"}
            axes.text(column, row, "missing" if np.isnan(value) else f"{value:.3f}", ha="center", va="center", **font)
            if value <= best + self.margin:
                axes.add_patch(Rectangle((column - 0.45, row - 0.42), 0.9, 0.84, fill=False, edgecolor="#0072B2"))
        axes.set_xticks(range(means.shape[1]), [f"{scale:g}" for scale in means.columns])
        axes.set_yticks(range(len(means)), means.index)
        axes.grid(visible=False)
        return image
