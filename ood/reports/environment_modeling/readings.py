"""This report shows which method has the least risk in the tradeoff simulation, by noise scale and reading."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.reports.environment_modeling.tradeoff import REGIMES, excess_risks
from ood.reports.report import MethodsReport, Results, over_seeds
from ood.reports.style import TEXT_WIDTH, figure
from ood.reports.tables import write_scores

if TYPE_CHECKING:
    import pandas as pd

_REGIME, _NOISE = "data.misspecified", "data.sigma_noise"


class ReadingsMap(MethodsReport):
    """Each cell is a method's excess over the Bayes risk. A frame marks those within ``margin`` of a column's best."""

    margin: float = 0.02

    def draw(self, results: Results, folder: Path) -> None:
        runs = excess_risks(results)
        runs["excess over Bayes"] = runs["value"]
        keys, view = [_REGIME, _NOISE, "method"], self.views(results)[-1]
        metrics = dict.fromkeys(["risk", "excess over Bayes"], "risk")
        write_scores(folder / "table", results.title, results.notes, runs, keys, metrics, within=keys[:2])
        summary = over_seeds(runs[runs["method"].isin(view.methods)], keys)
        methods = sorted(
            summary["method"].unique(), key=lambda name: (not name.startswith("NGMM"), name.split(",")[-1])
        )
        key = (
            f"Each cell is the risk above the Bayes predictor's on the same rows, in nats, as the mean over "
            f"{summary['seeds'].max()} seeds. "
            f"The least in a column is bold, and those within {self.margin:g} of it are framed."
        )
        with figure(folder / "figure", results.title, [key + view.note, *results.notes], (TEXT_WIDTH, 3.0)) as canvas:
            regimes = summary.groupby(_REGIME)
            panels = canvas.subplots(1, len(regimes), sharey=True, squeeze=False)[0]
            for axes, (regime, regime_rows) in zip(panels, regimes, strict=True):
                image = self._cells(
                    axes, regime_rows.pivot(index="method", columns=_NOISE, values="mean").reindex(methods)
                )
                axes.set(title=REGIMES[bool(regime)], xlabel="standard deviation of the noise in y")
            canvas.colorbar(image, ax=panels, label="excess risk (nats)", shrink=0.8)

    def _cells(self, axes: Any, means: pd.DataFrame) -> Any:
        from matplotlib.colors import LogNorm
        from matplotlib.patches import Rectangle

        image = axes.imshow(means.clip(lower=1e-3), cmap="YlOrBr", norm=LogNorm(1e-3, 3), aspect="auto")
        for (row, column), value in np.ndenumerate(means.to_numpy()):
            best = means.iloc[:, column].min()
            font = {"color": "white" if value > 0.3 else "black", "weight": "bold" if value == best else "normal"}
            axes.text(
                column,
                row,
                "missing" if np.isnan(value) else f"{value:.3f}",
                ha="center",
                va="center",
                size=7.5,
                **font,
            )
            if value <= best + self.margin:
                axes.add_patch(
                    Rectangle((column - 0.45, row - 0.42), 0.9, 0.84, fill=False, edgecolor="#0072B2", lw=0.7)
                )
        axes.set_xticks(range(means.shape[1]), [f"{scale:g}" for scale in means.columns])
        axes.set_yticks(range(len(means)), means.index)
        axes.grid(visible=False)
        return image
