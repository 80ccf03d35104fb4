"""This report lists the terms of the boosting paper's Eq 1 and Eq 2."""

from __future__ import annotations

from pathlib import Path

from ood.reports.report import Report, Results
from ood.reports.tables import in_words, write_scores

_TERMS = {
    "variation": "variation, I(φ; E | Y)",
    "feature_shift": "feature shift, I(φ; E)",
    "label_shift": "label shift, I(Y; E)",
    "concept_shift": "concept shift, I(Y; E | φ)",
    "conditional_informativeness": "conditional informativeness, I(Y; φ | E)",
    "residual": "residual, I(Y; φ | Ŷ)",
    "predictive_information": "Eq 1, left",
    "eq1_right": "Eq 1, right",
    "eq1_gap": "Eq 1, gap",
    "eq1_expected_gap": "I(Y; E) − I(Y; E | φ)",
    "sufficiency": "Eq 2, left",
    "eq2_right": "Eq 2, right",
    "eq2_gap": "Eq 2, gap",
}


class InformationTerms(Report):
    """It writes a table with a row per method."""

    split: str = "test_ood"

    def draw(self, results: Results, folder: Path) -> None:
        runs = results.table({label: (self.split, metric) for metric, label in _TERMS.items()})
        notes = [
            f"Values are nats on the {in_words(self.split)}. With exact values, Eq 1's gap would equal "
            "I(Y; E) − I(Y; E | φ), and Eq 2's would be zero. "
            "What is left over shows the estimators' error.",
            *results.notes,
        ]
        metrics = {label: metric for metric, label in _TERMS.items()}
        write_scores(folder / "table", results.title, notes, runs, ["method"], metrics)
