"""This module holds the one rule that turns comparisons over seeds into a verdict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ood.reports.report import half_width

Verdict = Literal["reproduced", "not reproduced", "no difference", "inconclusive", "not run"]
Relation = Literal["better", "much better", "level", "no worse"]

FEWEST_SEEDS = 3
RULE = (
    "A claim is a set of comparisons between a subject and its rivals. The advantage is how much better the subject "
    "scores, paired by seed, with a 95% t interval. Each metric has one margin, within which two scores count as "
    "equal. The paper's words decide where the advantage must lie: above 0 for *better*, above the margin for *much "
    "better*, within ± the margin for *level*, and above − the margin for *no worse*.",
    "reproduced: every comparison's interval lies there.",
    "not reproduced: some comparison's interval lies wholly elsewhere.",
    "no difference: where the paper finds one side better, some comparison's interval lies within ± the margin, and "
    "none speaks more strongly against the claim. This is an equivalence test.",
    f"inconclusive: none of these, or fewer than {FEWEST_SEEDS} seeds.",
    "not run: some of the runs are missing, or exist only on a subset or a stand-in.",
)
WIDENING = (
    "A claim with many comparisons would often fail one by chance. So a 95% interval that does not support its claim "
    "is widened for the number of the claim's comparisons (Bonferroni), and the wider one decides. Each verdict is "
    "shown with the comparison that is least in the claim's favour, and with the interval that decided it."
)
MARGINS = (
    "Neither paper says how small a difference is none, so the margins are ours, and are a matter of judgement. They "
    "were fixed after runs of 3 to 10 seeds had been seen, and before the larger runs were read. Some experiments with "
    "inconclusive verdicts then got more seeds, up to 50, and the intervals do not allow for those further looks. An "
    "advantage that is certain counts as *better* even if it is smaller than the margin."
)
WORST_FIRST: tuple[Verdict, ...] = ("not reproduced", "no difference", "inconclusive", "reproduced")


@dataclass(frozen=True)
class Contrast:
    """A contrast compares a claim's subject with one rival in one cell. Each array has a value per seed."""

    subject: str
    rival: str
    where: str
    ours: np.ndarray
    theirs: np.ndarray
    advantage: np.ndarray
    relation: Relation = "better"
    margin: float = 0.0

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        return t_interval(self.advantage, level)

    @property
    def region(self) -> tuple[float, float]:
        """Return the limits between which the claim puts the advantage."""
        low = {"better": 0.0, "much better": self.margin}.get(self.relation, -self.margin)
        return low, self.margin if self.relation == "level" else np.inf

    def deciding_level(self, among: int) -> float:
        """Return the level of the interval that decides: 95% if that supports the claim, and else Bonferroni's."""
        (least, most), (low, high) = self.region, self.interval()
        return 0.95 if least < low and high < most else 1 - 0.05 / among

    def verdict(self, among: int = 1) -> Verdict:
        """Return this comparison's verdict. ``among`` is the number of its claim's comparisons."""
        if len(self.advantage) < FEWEST_SEEDS:
            return "inconclusive"
        (least, most), (low, high) = self.region, self.interval(self.deciding_level(among))
        if least < low and high < most:
            return "reproduced"
        if self.relation in ("better", "much better") and -self.margin < low and high < self.margin:
            return "no difference"
        return "not reproduced" if high < least or most < low else "inconclusive"

    @property
    def room(self) -> float:
        """Return how far the mean advantage lies inside its region, in units of the margin."""
        (least, most), mean = self.region, self.advantage.mean() if len(self.advantage) else -np.inf
        return float(min(mean - least, most - mean) / (self.margin or 1.0))


def judge(comparisons: Sequence[Contrast]) -> tuple[Verdict, Contrast]:
    """Return a claim's verdict, and the comparison that is least in the claim's favour."""
    weakest = min(comparisons, key=lambda each: (WORST_FIRST.index(each.verdict(len(comparisons))), each.room))
    return weakest.verdict(len(comparisons)), weakest


def t_interval(values: np.ndarray, level: float = 0.95) -> tuple[float, float]:
    """Return the t interval of the mean, which is NaN for fewer than two values."""
    if len(values) < 2:
        return np.nan, np.nan
    half = half_width(values.std(ddof=1), len(values), level)
    return float(values.mean() - half), float(values.mean() + half)
