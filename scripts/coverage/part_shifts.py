"""This part checks how often the tests in the report of ``ood compare`` raise a false alarm."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ood.comparison import shifts
from ood.comparison.findings import ALARM_LEVEL
from ood.comparison.intervals import BySite
from ood.comparison.ranking import OPTIMISM, gaps
from scripts.coverage.comparisons import QuickRidge, cross_validated, draw, folds_of
from scripts.coverage.grid import Check, StudyDesign, alarm

TITLE = "The tests of `ood compare`"
ABOUT = (
    "The sites' populations are alike, though their sizes, sampling, exposures or times of enrolment differ. Each "
    "test is counted at p ≤ 0.05 (sufficiency with 19 shuffles), and the report's alarms together at their own level."
    " Where the features differ, only concept shift is counted, and with drift the test of time is not."
)

CELLS = {
    StudyDesign("regression", 2, 40, 0.0): 100,
    StudyDesign("regression", 3, 40, 0.0): 150,
    StudyDesign("regression", 12, 30, 0.0, ("weights",)): 150,
    StudyDesign("regression", 6, 100, 0.0, ("drift",)): 150,
    StudyDesign("regression", 12, 30, 0.0, ("features differ",)): 150,
    StudyDesign("binary", 4, 150, 0.0, ("rare", "weights")): 150,
    StudyDesign("binary", 12, 60, 0.0, ("persons",)): 150,
    StudyDesign("binary", 200, 4, 0.0): 60,
    StudyDesign("count", 12, 30, 0.0, ("exposure", "overdispersed")): 150,
}
QUICK = {StudyDesign("binary", 4, 30, 0.0, ("weights",)): 20}


def trial(design: StudyDesign, rng: np.random.Generator) -> Iterator[Check]:
    study, seed = draw(design, rng), int(rng.integers(10**6))
    folds = folds_of(study)
    scored, rows = cross_validated(QuickRidge(3), study.rows, folds, contrasts=True), study.rows[folds.tested]
    assert scored.random is not None
    single = shifts.one_row_each(rows, seed)
    time = None if study.time is None else study.time[folds.tested][single]
    p_values = {"concept shift": shifts.concept_shift(rows[single], scored.random[single], seed, time).p_value}
    if "features differ" not in design.traits:
        by_name = gaps(scored, "nll" if rows.task.classes else "deviance", rows, BySite.of(rows))
        p_values |= {
            "covariate shift": shifts.feature_shift(rows[single], seed, time).p_value,
            "label shift": shifts.label_shift(rows[single], seed, time).p_value,
            "new sites are worse": by_name.get("site_gap", by_name[OPTIMISM]).p_value,
            "sufficiency": shifts.sufficiency(scored.new_site[single], rows[single], 19, seed)["sufficiency_p"],
        }
        is_raised = any(p_value <= ALARM_LEVEL for p_value in p_values.values())
        if p_values["sufficiency"] <= 0.05:  # the first 19 of the chosen method's 199 shuffles leave it possible
            longer = shifts.sufficiency(scored.new_site[single], rows[single], 199, seed)
            is_raised |= longer["sufficiency_p"] <= ALARM_LEVEL
        yield alarm("any alarm", is_raised)
    for name, p_value in p_values.items():
        yield alarm(name, np.nan if np.isnan(p_value) else p_value <= 0.05)
