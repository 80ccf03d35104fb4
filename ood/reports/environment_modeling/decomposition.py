"""The terms of the risk by method, and the δ of Eq 59 between two trained representations."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ood.reports.report import Results, ScaledReport, over_seeds
from ood.reports.style import figure, series_style
from ood.reports.tables import mean_and_sd, write_table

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
    "Lemma 2 and Proposition 5": ("irreducible_risk", "representation_risk", "predictor_risk"),
    "Eq 30": ("irreducible_risk", "specification_error", "estimation_error"),
    "The two terms of Eq 59": ("environment_information", "lost_information"),
}


class RiskTerms(ScaledReport):
    """Reads ``eval=decomposition``. δ takes each method as f_ind, and ``mixed`` as f_RI."""

    by: str
    groups: dict[bool | int | float | str, str]
    """The label of each value of ``by``."""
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
            shown[label] = [mean_and_sd(mean, np.nan) for mean in terms[metric]["mean"]]
        shown[f"δ against {self.mixed}"] = list(map(mean_and_sd, terms["delta"]["mean"], terms["delta"]["sd"]))
        notes = [
            f"Nats on unseen environments, as means over seeds. δ (mean ± standard deviation) is positive if "
            f"{self.mixed}'s representation loses less.",
            *results.notes,
        ]
        numbers = pd.concat(summary.assign(metric=metric) for metric, summary in terms.items())
        write_table(folder / "table", results.title, notes, shown.sort_values("setting", kind="stable"), numbers)

        notes[0] = "Nats on unseen environments, as means over seeds."
        notes[0] += self.off_scale_note()
        self._chart(folder / "figure", results.title, notes, terms)

    def _delta(self, environment: pd.DataFrame, lost: pd.DataFrame) -> pd.DataFrame:
        total = environment.assign(value=environment["value"] + lost["value"])
        mixed = total.loc[total["method"] == self.mixed, [self.by, "seed", "value"]]
        paired = total.merge(mixed, on=[self.by, "seed"], how="left", suffixes=("", "_mixed"))
        return paired.assign(value=paired["value"] - paired["value_mixed"])

    def _chart(self, path: Path, title: str, notes: list[str], terms: dict[str, pd.DataFrame]) -> None:
        runs = terms["risk"]
        groups = list(runs[self.by].unique())
        stacked = list(dict.fromkeys(metric for stack in _STACKS.values() for metric in stack))
        with figure(path, title, notes, (10, 1 + 2.1 * len(groups))) as canvas:
            panels, handles = canvas.subplots(len(groups), 3, sharex="row", sharey=True, squeeze=False), {}
            for row, group in zip(panels, groups, strict=True):
                is_drawn = (runs[self.by] == group) & ~runs["method"].isin(self.off_scale)
                for axes, (name, stack) in zip(row, _STACKS.items(), strict=True):
                    left = np.zeros(is_drawn.sum())
                    for metric in stack:
                        widths = terms[metric].loc[is_drawn, "mean"].fillna(0).to_numpy()
                        color = "#bbbbbb" if metric == stacked[0] else series_style(stacked.index(metric) - 1)["color"]
                        handles[_LABELS[metric]] = axes.barh(
                            runs.loc[is_drawn, "method"], widths, 0.6, left, color=color
                        )
                        left = left + widths
                    axes.set_title(name, fontsize=9)
                    axes.set_xlabel("nats")
                    axes.grid(axis="y", visible=False)
                row[0].set_ylabel(self.groups.get(group, group), fontweight="bold")
            panels[0, 0].invert_yaxis()
            canvas.legend(handles.values(), handles.keys(), loc="outside right center")
