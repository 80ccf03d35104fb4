"""This report shows the environment-average risk against α, as Figure 3 of the environment-modeling paper does."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.data.simulated.tradeoff import Tradeoff
from ood.reports.report import WITH_INTERVALS, MethodsReport, Results, View, over_seeds
from ood.reports.style import TEXT_WIDTH, figure, legend_below, method_styles
from ood.reports.tables import MEAN_AND_SD, score_cells, write_table

if TYPE_CHECKING:
    import pandas as pd

_REGIME, _ALPHA = "data.misspecified", "data.alpha"
_KEYS = [_REGIME, _ALPHA, "method"]
REGIMES = {False: "Well specified", True: "Misspecified"}
_BAYES = {"color": "black", "linestyle": "--", "linewidth": 0.9, "label": "Bayes-optimal", "zorder": 4}
_RISK = (
    "The risk is the KL divergence from the true p(y | x, e) to the prediction, in unseen environments. α is the "
    "strength of the environment's additive effect on y."
)


class TradeoffCurves(MethodsReport):
    """Each regime has a panel of the risk. The checks add the excess over the Bayes predictor on the same rows."""

    log: bool = False

    def draw(self, results: Results, folder: Path) -> None:
        runs = excess_risks(results)
        risk, excess = over_seeds(runs.assign(value=runs["risk"]), _KEYS), over_seeds(runs, _KEYS)
        self._table(results, folder, risk.assign(excess=excess["mean"], excess_interval=excess["interval"]))
        for view in self.views(results):
            self._figure(results, folder / view.name, view, risk, excess)

    def _figure(self, results: Results, path: Path, view: View, risk: pd.DataFrame, excess: pd.DataFrame) -> None:
        key = f"{_RISK} {WITH_INTERVALS}"
        if view.is_papers:
            key += " Where curves coincide, their markers are nested."
        else:
            key += " The lower panels subtract the Bayes predictor's risk on the same rows, and offset the points."
        regimes, rows = sorted(set(risk[_REGIME])), 1 if view.is_papers else 2
        with figure(path, view.title, [key + view.note, *view.notes], (TEXT_WIDTH, 2.4 * rows)) as canvas:
            panels = canvas.subplots(rows, len(regimes), sharex="col", squeeze=False)
            for column, regime in zip(panels.T, regimes, strict=True):
                curves = risk[risk[_REGIME] == regime]
                _curves(column[0], view, curves, offset=0.0)
                grid = np.linspace(curves[_ALPHA].min(), curves[_ALPHA].max(), 101)
                column[0].plot(grid, _bayes(results, regime, grid), **_BAYES)
                column[0].set_title(REGIMES[regime])
                column[-1].set_xlabel("strength α of the additive effect")
                if not view.is_papers:
                    # Only beside a flat reference is an offset harmless.
                    _curves(column[1], view, excess[excess[_REGIME] == regime], offset=0.014)
                    column[1].axhline(0, **_BAYES)
                    if self.log:
                        column[1].set_yscale("symlog", linthresh=0.01)
                        column[1].set_ylim(bottom=-0.005)
            panels[0, 0].set_ylabel("environment-average risk (nats)")
            if not view.is_papers:
                panels[1, 0].set_ylabel("risk above Bayes (nats)" + (",\nlinear up to 0.01" if self.log else ""))
            legend_below(canvas, panels.flat, columns=5 if view.is_papers else 3)

    def _table(self, results: Results, folder: Path, summary: pd.DataFrame) -> None:
        pairs = list(zip(summary[_REGIME], summary[_ALPHA], strict=True))
        floor = {pair: _bayes(results, pair[0], np.array([pair[1]]))[0] for pair in set(pairs)}
        summary = summary.assign(bayes=[floor[pair] for pair in pairs])
        cells = summary.assign(
            regime=summary[_REGIME].map(REGIMES),
            α=summary[_ALPHA],
            Bayes=summary["bayes"].map("{:.3f}".format),
            cell=score_cells(summary, "risk", [_REGIME, _ALPHA]),
        )
        shown = cells.pivot(index=["regime", "α", "Bayes"], columns="method", values="cell")
        shown = shown[list(summary["method"].unique())].fillna("").reset_index()
        shown = shown.sort_values(["regime", "α"], ascending=[False, True])
        notes = [f"{_RISK} It is given in nats. {MEAN_AND_SD}", *results.notes]
        write_table(folder / "table", results.title, notes, shown, summary, keys=3, grouped=True)


def _curves(axes: Any, view: View, summary: pd.DataFrame, offset: float) -> None:
    """Draw a curve per method. In the paper's form each has smaller markers than the last, so none is hidden."""
    step, count = offset * np.ptp(summary[_ALPHA].to_numpy()), len(view.methods)
    sizes = np.linspace(9, 3, count) if view.is_papers else np.full(count, 3.5)
    for index, (method, style) in enumerate(method_styles(view.methods).items()):
        rows = summary[summary["method"] == method].sort_values(_ALPHA)
        alphas = rows[_ALPHA] + step * (index - (count - 1) / 2)
        options = style | {"markersize": sizes[index], "elinewidth": 0.5, "linewidth": 0.8}
        if view.is_papers:
            options |= {"markeredgecolor": "white", "markeredgewidth": 0.3}
            options["markersize"] *= {"^": 1.25, "D": 0.75}.get(style["marker"], 1)  # for their unequal areas
        axes.errorbar(alphas, rows["mean"], rows["interval"], label=view.label(method), **options)


def excess_risks(results: Results) -> pd.DataFrame:
    """Return each run's ``risk`` in unseen environments, and as ``value`` its excess over the Bayes predictor's."""
    runs, floors = (results.values("test_ood", metric, "mean") for metric in ("risk", "bayes_risk"))
    return runs.assign(risk=runs["value"], value=runs["value"] - floors["value"])


def _bayes(results: Results, misspecified: bool, alphas: np.ndarray) -> list[float]:
    """Return the Bayes risk of Eq 40 or Eq 45, at the scales that the runs used."""
    first = results.runs.iloc[0]
    scales = {name: first[f"data.{name}"] for name in Tradeoff.model_fields if name.startswith("sigma_")}
    return [Tradeoff(alpha=alpha, misspecified=bool(misspecified), **scales).bayes_risk() for alpha in alphas]
