"""This report sets the boosting paper's bounds on the number of rounds beside the measured rounds."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ood.reports.report import Report, Results
from ood.reports.style import TEXT_WIDTH, figure, legend_below, method_styles
from ood.reports.tables import in_words, write_table

_GOALS = {
    "alpha": ("sufficiency ≤ α", "Theorem 5.1", "Theorem B.3"),
    "beta": ("H(U | Ŷ) ≤ β", "Corollary 5.1", "Corollary B.1"),
}
_CURVES = {
    "predictive_information": "predictive information, I(Y; Ŷ)",
    "sufficiency": "sufficiency, I(Y; E | Ŷ)",
    "confounder_uncertainty": "uncertainty of the confounder, H(U | Ŷ)",
    "gain": "a tree's new information",
}


class RoundBounds(Report):
    """``table`` and ``figure`` have the bounds and the measured rounds. ``checks_figure`` has the curves."""

    boosters: tuple[str, ...] = ("XGBoost", "CatBoost")

    def draw(self, results: Results, folder: Path) -> None:
        split, alpha, beta = results.runs.iloc[0][["eval.split", "eval.alpha", "eval.beta"]]
        opening = (
            f"The goals are α = {alpha:g} and β = {beta:g} nats, on {in_words(split)}. The bounds need γ, the least "
            "new information of a tree, which is either measured or taken from Theorem B.2."
        )
        self._table(results, folder, split, opening)
        notes = [f"{opening} Each point is one seed.", *results.notes]
        with figure(folder / "figure", results.title, notes, (TEXT_WIDTH, 3.0)) as canvas:
            panels = canvas.subplots(2, sharex=True)
            for axes, goal in zip(panels, _GOALS, strict=True):
                self._bounds(axes, results, split, goal)
            panels[-1].set_xlabel("rounds")
            legend_below(canvas, panels)

        goals = {"sufficiency": alpha, "confounder_uncertainty": beta}
        notes[0] = f"{opening} Each curve is one seed, and dotted lines are the controls' means."
        with figure(folder / "checks_figure", f"{results.title}: our checks", notes, (TEXT_WIDTH, 4.0)) as canvas:
            panels = canvas.subplots(2, 2, sharex=True).ravel()
            for axes, (metric, label) in zip(panels, _CURVES.items(), strict=True):
                for method in results.runs["method"].unique():
                    self._lines(axes, results, split, metric, method)
                if metric in goals:
                    axes.axhline(goals[metric], color="black", linestyle="--", linewidth=0.8, label="goal")
                axes.set(title=label, ylabel="nats", xscale="symlog")
            for axes in panels[2:]:
                axes.set_xlabel("rounds")
            legend_below(canvas, panels, columns=4)

    def _bounds(self, axes: Any, results: Results, split: str, goal: str) -> None:
        """Draw the rounds that each seed took to reach the goal, above the bounds on them."""
        name, section_5, appendix_b = _GOALS[goal]
        rows = {"rounds": "measured rounds", "bound_b_b2": f"{appendix_b}, γ of Theorem B.2"}
        rows |= {"bound_5_b2": f"{section_5}, γ of Theorem B.2"}
        rows |= {"bound_b": f"{appendix_b}, measured γ", "bound_5": f"{section_5}, measured γ"}
        for place, metric in enumerate(rows):
            values = results.values(split, f"{goal}_{metric}", optional=True)
            for index, (method, style) in enumerate(method_styles(self.boosters).items()):
                chosen = values.loc[values["method"] == method, "value"].dropna()
                points = style | {"linestyle": "", "alpha": 0.7, "label": method}
                axes.plot(chosen.clip(lower=1), np.full(len(chosen), place + 0.25 * index - 0.12), **points)
        axes.set_yticks(range(len(rows)), rows.values())
        axes.set(title=f"Rounds until {name}", xscale="log", ylim=(len(rows) - 0.5, -0.5))
        axes.locator_params(axis="x", numticks=8)

    def _lines(self, axes: Any, results: Results, split: str, metric: str, method: str) -> None:
        style = method_styles(results.runs["method"])[method]
        if method in self.boosters:
            curves = results.curve(split, metric)
            for _, chosen in curves[curves["method"] == method].sort_values("round").groupby("seed"):
                axes.plot(chosen["round"], chosen["value"], color=style["color"], linewidth=0.6, label=method)
            return
        finals = results.values(split, metric, optional=True)
        if not np.isnan(mean := finals.loc[finals["method"] == method, "value"].mean()):
            axes.axhline(mean, linestyle=":", markersize=3.5, clip_on=False, label=method, **style)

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
        notes = [f"{opening} Each cell is the median over seeds, with the range.", *results.notes]
        write_table(folder / "table", results.title, notes, shown, numbers, keys=2, grouped=True)


def _median_and_range(values: Any) -> str:
    known = values.dropna()
    if not len(known):
        return "none"
    low, median, high = (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in known.quantile([0, 0.5, 1]))
    absent = len(values) - len(known)
    cell = f"{median} ({low} to {high})"
    return f"{cell}; none in {absent} of {len(values)} seeds" if absent else cell
