"""Figure 3 of the environment-modeling paper: environment-average risk against α."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.data.simulated.tradeoff import Tradeoff
from ood.reports.report import Results, ScaledReport, over_seeds
from ood.reports.style import figure, series_style
from ood.reports.tables import mean_and_sd, write_table

if TYPE_CHECKING:
    import pandas as pd

_KEYS = ["data.misspecified", "data.alpha", "method"]
REGIMES = {False: ("Well specified", "Eq 40"), True: ("Misspecified", "Eq 45")}


class TradeoffCurves(ScaledReport):
    """The risk in each regime, and below it the excess over the Bayes predictor on the same rows."""

    log: bool = False

    def draw(self, results: Results, folder: Path) -> None:
        runs = excess_risks(results)
        risk, excess = over_seeds(runs.assign(value=runs["risk"]), _KEYS), over_seeds(runs, _KEYS)
        self._table(results, folder, risk.assign(excess=excess["mean"], excess_interval=excess["interval"]))
        notes = ["Means over seeds on unseen environments; below, with 95% t intervals.", *results.notes]
        notes[0] += self.off_scale_note()
        regimes = sorted(set(risk["data.misspecified"]))
        with figure(folder / "figure", results.title, notes, (9, 6)) as canvas:
            panels = canvas.subplots(2, len(regimes), sharex="col", squeeze=False)
            for (top, bottom), regime in zip(panels.T, regimes, strict=True):
                self._curves(top, risk[risk["data.misspecified"] == regime], dodge=0.0)
                # Only the flat reference allows a sideways shift; beside a sloping one it would mislead.
                self._curves(bottom, excess[excess["data.misspecified"] == regime], dodge=0.014)
                alphas = risk.loc[risk["data.misspecified"] == regime, "data.alpha"]
                grid = np.linspace(alphas.min(), alphas.max(), 101)
                top.plot(grid, _bayes(results, regime, grid), "k--", label="Bayes", zorder=4, linewidth=1)
                top.set_title("{} (Bayes: {})".format(*REGIMES[regime]))
                bottom.axhline(0, color="black", linestyle="--", linewidth=1)
                bottom.set_xlabel("α")
                if self.log:
                    bottom.set_yscale("symlog", linthresh=0.01)
                    bottom.set_ylim(bottom=-0.005)
            panels[0, 0].set_ylabel("environment-average risk (nats)")
            panels[1, 0].set_ylabel("excess over Bayes, same rows (nats)" + "\nlinear up to 0.01" * self.log)
            canvas.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center")

    def _curves(self, axes: Any, summary: pd.DataFrame, dodge: float) -> None:
        """Curves often coincide, so the first method is a broad band, and the others' hollow markers lie on it."""
        methods = [method for method in summary["method"].unique() if method not in self.off_scale]
        step = dodge * np.ptp(summary["data.alpha"].to_numpy())
        for index, method in enumerate(methods):
            rows, style = summary[summary["method"] == method].sort_values("data.alpha"), series_style(index)
            alpha = rows["data.alpha"] + step * (index - (len(methods) - 1) / 2)
            if index:
                style |= {"linewidth": 0.8, "markerfacecolor": "none"}
            else:
                style |= (
                    {"linewidth": 2.2, "markersize": 6, "zorder": 5}
                    if dodge
                    else {"linewidth": 7, "alpha": 0.45, "marker": ""}
                )
            axes.errorbar(
                alpha, rows["mean"], rows["interval"] if dodge else None, label=method, elinewidth=0.6, **style
            )

    def _table(self, results: Results, folder: Path, summary: pd.DataFrame) -> None:
        pairs = list(zip(summary["data.misspecified"], summary["data.alpha"], strict=True))
        floor = {pair: _bayes(results, pair[0], np.array([pair[1]]))[0] for pair in set(pairs)}
        summary = summary.assign(bayes=[floor[pair] for pair in pairs])
        cells = summary.assign(
            regime=[REGIMES[regime][0] for regime, _ in pairs],
            α=summary["data.alpha"],
            Bayes=summary["bayes"].map("{:.3f}".format),
            cell=list(map(mean_and_sd, summary["mean"], summary["sd"])),
        )
        shown = cells.pivot(index=["regime", "α", "Bayes"], columns="method", values="cell")
        shown = shown[list(summary["method"].unique())].fillna("").reset_index()
        shown = shown.sort_values(["regime", "α"], ascending=[False, True])
        notes = ["Risk in nats on unseen environments: mean ± standard deviation over seeds.", *results.notes]
        write_table(folder / "table", results.title, notes, shown, summary)


def excess_risks(results: Results) -> pd.DataFrame:
    """Each run's ``risk`` on unseen environments, and as ``value`` that less the Bayes predictor's on the same rows."""
    runs, floors = (results.values("test_ood", metric, "mean") for metric in ("risk", "bayes_risk"))
    return runs.assign(risk=runs["value"], value=runs["value"] - floors["value"])


def _bayes(results: Results, misspecified: bool, alphas: np.ndarray) -> list[float]:
    """Eq 40 or Eq 45 at the scales that the runs used."""
    first = results.runs.iloc[0]
    scales = {name: first[f"data.{name}"] for name in Tradeoff.model_fields if name.startswith("sigma_")}
    return [Tradeoff(alpha=alpha, misspecified=bool(misspecified), **scales).bayes_risk() for alpha in alphas]
