"""A cell of the grid is a ``StudyDesign``, and each simulated study of it gives some ``Check`` values."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

LOWEST_COVERAGE = {0.95: 0.92, 0.9: 0.86}
"""What an interval of each level must reach. A test may raise 1.6 times its level of false alarms, as 8% is of 5%."""
_EXCESS_ALARMS = 1.6
_ERRORS_ALLOWED = 2.58


@dataclass(frozen=True)
class StudyDesign:
    """This describes a kind of study. Each part of the grid draws its own rows from it."""

    task: str = "binary"
    sites: int = 12
    rows: int = 100
    """The mean number of rows at a site."""
    spread: float = 0.3
    """The standard deviation of the sites' effects."""
    traits: tuple[str, ...] = ()
    """What else holds, in words for the table: ``rare``, ``weights``, ``persons``, ``exposure``, ``overdispersed``."""

    def __str__(self) -> str:
        return ", ".join([self.task, f"{self.sites} × {self.rows}", f"spread {self.spread:g}", *self.traits])


@dataclass(frozen=True)
class Check:
    """This records how one printed statement fared in one simulated study."""

    name: str
    level: float
    """The stated coverage of an interval, or the stated false-alarm rate of a test."""
    rate: float
    """The share of truths covered or of alarms raised. NaN means that the report printed nothing."""
    width: float = np.nan
    error: float = np.nan
    """The estimate less the truth."""


def interval(name: str, lower: Any, upper: Any, truth: Any, estimate: Any = np.nan, level: float = 0.95) -> Check:
    """Return the check of one interval, or of an array of them. An interval with a NaN end was not printed."""
    lower, upper, truth, estimate = np.broadcast_arrays(
        *(np.atleast_1d(np.asarray(values, float)) for values in (lower, upper, truth, estimate))
    )
    printed = ~np.isnan(lower) & ~np.isnan(upper)
    if not printed.any():
        return Check(name, level, np.nan)
    covered = (lower <= truth) & (truth <= upper)
    width = np.median((upper - lower)[printed])
    return Check(name, level, covered[printed].mean(), width, (estimate - truth)[printed].mean())


def alarm(name: str, is_raised: Any, level: float = 0.05) -> Check:
    """Return the check of one test, or of an array of them, where there is nothing to find."""
    return Check(name, level, float(np.mean(is_raised)))


@dataclass(frozen=True)
class Tally:
    """This sums up one statement over the repetitions of one design."""

    design: str
    name: str
    level: float
    repetitions: int
    printed: float
    """The share of the repetitions in which the report made the statement."""
    rate: float
    rate_error: float
    width: float
    """The median width."""
    bias: float

    @property
    def is_test(self) -> bool:
        return self.level < 0.5

    @property
    def holds(self) -> bool:
        """Return whether the rate is within its bound, up to the simulation's error."""
        if not self.printed:
            return True
        if self.is_test:
            return self.rate - _ERRORS_ALLOWED * self.rate_error <= _EXCESS_ALARMS * self.level
        return self.rate + _ERRORS_ALLOWED * self.rate_error >= LOWEST_COVERAGE[self.level]


Trial = Callable[[StudyDesign, np.random.Generator], Iterable[Check]]


def simulate(trial: Trial, design: StudyDesign, repetitions: int) -> list[Tally]:
    """Repeat a trial with seeds that depend on the design alone, and return a summary of each statement."""
    checks: dict[str, list[Check]] = {}
    for repetition in range(repetitions):
        for check in trial(design, np.random.default_rng([zlib.crc32(str(design).encode()), repetition])):
            checks.setdefault(check.name, []).append(check)
    return [_summarize(design, same_name) for same_name in checks.values()]


def _summarize(design: StudyDesign, checks: list[Check]) -> Tally:
    name, level = checks[0].name, checks[0].level
    printed = np.array([(check.rate, check.width, check.error) for check in checks if not np.isnan(check.rate)])
    if not len(printed):
        return Tally(str(design), name, level, len(checks), 0.0, np.nan, np.nan, np.nan, np.nan)
    rates, widths, errors = printed.T
    # Where each repetition is a hit or a miss, the error is the one that a rate at the stated level would have.
    deviation = np.sqrt(level * (1 - level)) if np.isin(rates, (0, 1)).all() else rates.std()
    return Tally(
        str(design),
        name,
        level,
        len(checks),
        printed=len(printed) / len(checks),
        rate=float(rates.mean()),
        rate_error=float(deviation / np.sqrt(len(printed))),
        width=float(np.median(widths)),
        bias=float(errors.mean()),
    )
