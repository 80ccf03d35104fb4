"""This report shows the terms of the risk by method, and the δ of Eq 59 between two trained representations."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ood.reports.report import MethodsReport, Results, View, over_seeds
from ood.reports.style import TEXT_WIDTH, figure
from ood.reports.tables import mean_and_sd, score_cells, write_table

if TYPE_CHECKING:
    import pandas as pd

_LABELS = {
    "risk": "risk",
    "irreducible_risk": "irreducible",
    "lemma2_gap": "Lemma 2 gap",
    "representation_risk": "representation",
    "predictor_risk": "predictor",
    "specification_error": "specification",
    "estimation_error": "estimation",
    "environment_information": "I(y; e | f)",
    "lost_information": "I(y; x | e, f)",
}
_STACKS = {
    "Risk by its source\n(Lemma 2, Proposition 5)": ("irreducible_risk", "representation_risk", "predictor_risk"),
    "Risk by kind of error\n(Eq 30)": ("irreducible_risk", "specification_error", "estimation_error"),
    "Information that f loses\n(Eq 59)": ("environment_information", "lost_information"),
}
_COLORS = (
    "#BBBBBB",
    "#1F3B73",
    "#7FA7D9",
    "#7A4B12",
    "#E0B36B",
    "#2E6B4F",
    "#9CCFB0",
)  # of the terms, as they are stacked


class RiskTerms(MethodsReport):
    """The runs need ``eval=decomposition``. δ takes each method as f_ind, and ``mixed`` as f_RI."""

    by: str
    groups: dict[bool | int | float | str, str]
    """This gives each value of ``by`` a label."""
    mixed: str = "NGMM"

    def draw(self, results: Results, folder: Path) -> None:
        import pandas as pd

        keys = [self.by, "method"]
        values = {metric: results.values("test_ood", metric, optional=True) for metric in _LABELS}
        values["delta"] = self._delta(values["environment_information"], values["lost_information"])
        terms = {metric: over_seeds(runs, keys) for metric, runs in values.items()}
        shown = terms["risk"][keys].rename(columns={self.by: "setting"})
        shown["setting"] = [self.groups.get(value, value) for value in shown["setting"]]
        for metric, label in _LABELS.items():
            shown[label] = score_cells(terms[metric].assign(sd=np.nan), metric, [self.by])
        shown[f"δ against {self.mixed}"] = list(map(mean_and_sd, terms["delta"]["mean"], terms["delta"]["sd"]))
        notes = [
            f"Values are nats in unseen environments, as means over seeds, and the least risk is bold. "
            "δ (mean ± standard deviation) is positive if "
            f"{self.mixed}'s representation loses less.",
            *results.notes,
        ]
        numbers = pd.concat(summary.assign(metric=metric) for metric, summary in terms.items())
        write_table(
            folder / "table", results.title, notes, shown.sort_values("setting", kind="stable"), numbers, 2, True
        )

        view = self.views(results)[-1]
        notes[0] = f"Values are nats in unseen environments, as means over seeds.{view.note}"
        self._chart(folder / "figure", view, notes, terms)

    def _delta(self, environment: pd.DataFrame, lost: pd.DataFrame) -> pd.DataFrame:
        total = environment.assign(value=environment["value"] + lost["value"])
        mixed = total.loc[total["method"] == self.mixed, [self.by, "seed", "value"]]
        paired = total.merge(mixed, on=[self.by, "seed"], how="left", suffixes=("", "_mixed"))
        return paired.assign(value=paired["value"] - paired["value_mixed"])

    def _chart(self, path: Path, view: View, notes: list[str], terms: dict[str, pd.DataFrame]) -> None:
        runs = terms["risk"]
        groups = list(runs[self.by].unique())
        stacked = list(dict.fromkeys(metric for stack in _STACKS.values() for metric in stack))
        with figure(path, view.title, notes, (TEXT_WIDTH, 0.8 + 1.4 * len(groups))) as canvas:
            panels, handles = canvas.subplots(len(groups), 3, sharex="row", sharey=True, squeeze=False), {}
            for row, group in zip(panels, groups, strict=True):
                is_drawn = (runs[self.by] == group) & runs["method"].isin(view.methods)
                for axes, stack in zip(row, _STACKS.values(), strict=True):
                    left = np.zeros(is_drawn.sum())
                    for metric in stack:
                        widths = terms[metric].loc[is_drawn, "mean"].fillna(0).to_numpy()
                        color = _COLORS[stacked.index(metric)]
                        handles[_LABELS[metric]] = axes.barh(
                            runs.loc[is_drawn, "method"], widths, 0.6, left, color=color
                        )
                        left = left + widths
                    axes.grid(axis="y", visible=False)
                row[0].set_ylabel(self.groups.get(group, group), fontweight="bold")
            for top, bottom, heading in zip(panels[0], panels[-1], _STACKS, strict=True):
                top.set_title(heading)
                bottom.set_xlabel("nats")
            panels[0, 0].invert_yaxis()
            canvas.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=4)
