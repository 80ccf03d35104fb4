"""The boosting paper's bounds on the number of rounds, beside the measured rounds."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ood.reports.report import Report, Results
from ood.reports.style import booster_style, figure
from ood.reports.tables import write_table

_GOALS = {
    "alpha": ("sufficiency ≤ α", "Theorem 5.1", "Theorem B.3"),
    "beta": ("H(U | Ŷ) ≤ β", "Corollary 5.1", "Corollary B.1"),
}
_CURVES = {
    "predictive_information": "I(Y; Ŷ)",
    "sufficiency": "sufficiency, I(Y; E | Ŷ)",
    "confounder_uncertainty": "H(U | Ŷ)",
    "gain": "a tree's new information",
}


class RoundBounds(Report):
    """A table of the constants, the bounds and the measured rounds, and the curves that they come from."""

    boosters: tuple[str, ...] = ("XGBoost", "CatBoost")

    def draw(self, results: Results, folder: Path) -> None:
        first = results.runs.iloc[0]
        split, goals = (
            first["eval.split"],
            {"sufficiency": first["eval.alpha"], "confounder_uncertainty": first["eval.beta"]},
        )
        opening = f"On {split}, with α = {first['eval.alpha']:g} and β = {first['eval.beta']:g} nats."
        self._table(results, folder, split, opening)
        notes = [f"{opening} A line or a point per seed; dashed lines are the controls' means.", *results.notes]
        methods = list(results.runs["method"].unique())
        with figure(folder / "figure", results.title, notes, (11, 8)) as canvas:
            curves, bounds = canvas.subfigures(2, height_ratios=(2.2, 1), squeeze=False)[:, 0]
            panels = curves.subplots(2, 2, sharex=True).ravel()
            for axes, goal in zip(bounds.subplots(1, 2, sharex=True), _GOALS, strict=True):
                self._bounds(axes, results, split, goal)
            for axes, (metric, label) in zip(panels, _CURVES.items(), strict=True):
                for index, method in enumerate(methods):
                    self._lines(axes, results, split, metric, method, booster_style(method, index)["color"])
                if metric in goals:
                    axes.axhline(goals[metric], color="black", linestyle=":")
                    axes.annotate("goal", (0.01, goals[metric]), xycoords=("axes fraction", "data"), va="bottom")
                axes.set(title=label, ylabel="nats", xscale="symlog")
            for axes in panels[2:]:
                axes.set_xlabel("rounds")
            handles, labels = panels[0].get_legend_handles_labels()
            unique = dict(zip(labels, handles, strict=True))
            curves.legend(unique.values(), unique.keys(), loc="outside right center")

    def _bounds(self, axes: Any, results: Results, split: str, goal: str) -> None:
        """The rounds that each seed took to reach the goal, above the bounds on them."""
        name, section_5, appendix_b = _GOALS[goal]
        rows = {"rounds": "measured", "bound_b_b2": f"{appendix_b}, B.2's γ", "bound_5_b2": f"{section_5}, B.2's γ"}
        rows |= {"bound_b": f"{appendix_b}, measured γ", "bound_5": f"{section_5}, measured γ"}
        for place, metric in enumerate(rows):
            values = results.values(split, f"{goal}_{metric}", optional=True)
            for index, method in enumerate(self.boosters):
                chosen = values.loc[values["method"] == method, "value"].dropna()
                style = booster_style(method, index) | {"linestyle": "", "alpha": 0.7}
                axes.plot(chosen.clip(lower=1), np.full(len(chosen), place + 0.25 * index - 0.12), **style)
        axes.set_yticks(range(len(rows)), rows.values())
        axes.set(title=f"rounds until {name}", xlabel="rounds", xscale="log", ylim=(len(rows) - 0.5, -0.5))
        axes.locator_params(axis="x", numticks=4)

    def _lines(self, axes: Any, results: Results, split: str, metric: str, method: str, color: str) -> None:
        if method in self.boosters:
            curves = results.curve(split, metric)
            for _, chosen in curves[curves["method"] == method].sort_values("round").groupby("seed"):
                axes.plot(chosen["round"], chosen["value"], color=color, linewidth=0.8, label=method)
            return
        finals = results.values(split, metric, optional=True)
        if not np.isnan(mean := finals.loc[finals["method"] == method, "value"].mean()):
            axes.axhline(mean, color=color, linestyle="--", linewidth=0.9, label=method)

    def _table(self, results: Results, folder: Path, split: str, opening: str) -> None:
        import pandas as pd

        rows = []
        for goal, (name, section_5, appendix_b) in _GOALS.items():
            quantities = {
                "rounds": "measured rounds",
                "bound_5": section_5,
                "bound_b": appendix_b,
                "bound_5_b2": f"{section_5}, γ from Theorem B.2",
                "bound_b_b2": f"{appendix_b}, γ from Theorem B.2",
                "gamma": "γ, measured (Assumption 5.2)",
                "gamma_b2": "γ from Theorem B.2",
                "gamma_b1": "γ from Lemma B.1",
                "p": "p",
                "delta": "Δ",
            } | ({"c": "c"} if goal == "beta" else {})
            for metric, label in quantities.items():
                values = results.values(split, f"{goal}_{metric}", optional=True)
                values = values[values["method"].isin(self.boosters) & (values["run"] != "")]
                rows.append(values[["method", "seed", "value"]].assign(goal=name, quantity=label))
        numbers = pd.concat(rows)
        cells = numbers.groupby(["goal", "quantity", "method"], sort=False)["value"].agg(_median_and_range)
        shown = cells.unstack(sort=False).reset_index()
        notes = [f"{opening} Median and range over seeds.", *results.notes]
        write_table(folder / "table", results.title, notes, shown, numbers)


def _median_and_range(values: Any) -> str:
    known = values.dropna()
    if not len(known):
        return "none"
    low, median, high = (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in known.quantile([0, 0.5, 1]))
    absent = len(values) - len(known)
    return f"{median} ({low} to {high})" + f"; none in {absent} of {len(values)} seeds" * bool(absent)
