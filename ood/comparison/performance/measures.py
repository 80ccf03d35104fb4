"""One site's measures, each with its variance on the scale on which sites are pooled."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ood.core import Family
from ood.core.metrics import outranked


@dataclass(frozen=True)
class Site:
    """``y`` and ``mean`` are (rows, outputs): numbers, or indicators and probabilities."""

    family: Family
    y: np.ndarray
    mean: np.ndarray
    times: np.ndarray
    """How many rows each stands for."""
    person: np.ndarray | None
    inside: np.ndarray | None
    """Whether the 90% interval holds the row's target."""

    def average(self, values: np.ndarray) -> tuple[float, float]:
        """A mean, and its variance."""
        mean, total = float(np.average(values, weights=self.times)), self.times.sum()
        variance = self.times @ (values - mean) ** 2 / total / (total - 1) if total > 1 else np.nan
        return mean, float(variance * self.clustering(values - mean))

    def clustering(self, influence: np.ndarray) -> float:
        """By how much a person's repeated rows raise the variance of an estimate on which rows have this influence."""
        if self.person is None or not (alone := self.times @ influence**2):
            return 1.0
        person = np.unique(self.person, return_inverse=True)[1]
        sums, times = np.bincount(person, self.times * influence), np.bincount(person, self.times) / np.bincount(person)
        return max(float((sums**2 / times).sum() / alone), 1.0)


Found = tuple[float, float, float]
"""The value; and on the pooling scale, the value and its variance."""
_UNDEFINED: Found = (np.nan, np.nan, np.nan)


def _logit(share: float) -> float:
    return float(np.log(share / (1 - share)))


def _expit(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, -values)))


def auroc(site: Site) -> Found:
    """With DeLong's variance, or Newcombe's where that is zero. Of several classes, each against the rest."""
    areas, influences, everyone = [], [], np.zeros(len(site.y), int)
    for y, score in zip(site.y.T, site.mean.T, strict=True):
        ones, zeros = site.times * y, site.times * (1 - y)
        if (m := ones.sum()) and (n := zeros.sum()):
            placed = np.where(y, outranked(score, everyone, zeros) / n, 1 - outranked(score, everyone, ones) / m)
            areas.append(ones @ placed / m)
            influences.append(
                (placed - areas[-1]) / np.where(y, np.sqrt(m * max(m - 1, 1)), np.sqrt(n * max(n - 1, 1)))
            )
            pairs = m * n
    if not areas:
        return _UNDEFINED
    area, influence = float(np.mean(areas)), np.mean(influences, axis=0)
    own = float(np.clip(area, 0.5 / (pairs + 1), 1 - 0.5 / (pairs + 1)))
    variance = site.times @ influence**2 * site.clustering(influence)
    if variance < 1e-14:
        variance = (
            own * (1 - own) * (1 + (site.times.sum() / 2 - 1) * ((1 - own) / (2 - own) + own / (1 + own))) / pairs
        )
    return area, _logit(own), variance / (own * (1 - own)) ** 2


def observed_expected(site: Site) -> Found:
    """The variance of its logarithm is (1 − the share of events) / events, or that of the counts if they vary more."""
    y, mean = site.y[:, 0], site.mean[:, 0]
    observed, expected = site.times @ y, site.times @ mean
    if not (observed and expected):
        return (0.0 if expected else np.nan), np.nan, np.nan
    influence = y - observed / expected * mean
    if site.family.is_bounded:
        variance = max(1 - observed / site.times.sum(), 0.5 / site.times.sum()) / observed
    else:
        variance = max(1 / observed, site.times @ influence**2 / observed**2)
    return observed / expected, np.log(observed / expected), variance * site.clustering(influence)


def calibration_slope(site: Site) -> Found:
    """That of the logistic or Poisson regression of the target on the predicted logit or log mean."""
    family, y, mean = (
        site.family,
        site.y[:, 0],
        site.mean[:, 0].clip(1e-12, 1 - 1e-12 if site.family.is_bounded else None),
    )
    eta = np.log(mean / (1 - mean)) if family.is_bounded else np.log(mean)
    if np.ptp(eta) < 1e-9 or not np.ptp(y):
        return _UNDEFINED
    design, share = np.column_stack([np.ones(len(y)), eta - eta.mean()]), np.average(y, weights=site.times)
    line = np.array([_logit(share) if family.is_bounded else np.log(share), 0.0])
    for _ in range(40):
        fitted = family.mean(design @ line)
        information = (design.T * (site.times * family.variance(fitted))) @ design
        if np.linalg.det(information) < 1e-12 * information[0, 0] ** 2 or information[0, 0] < 1e-6:
            break
        line += (step := np.linalg.solve(information, design.T @ (site.times * (y - fitted))))
        if np.abs(step).max() < 1e-9:
            influence = design @ (row := np.linalg.inv(information)[1]) * (y - fitted)
            variance = row[1] if family.is_bounded else max(row[1], site.times @ influence**2)
            return line[1], line[1], variance * site.clustering(influence)
    return _UNDEFINED  # the prediction separates the classes


def _on_log_scale(value: float, variance: float) -> Found:
    return (value, np.log(value), variance / value**2) if value > 0 else (value, np.nan, np.nan)


def brier(site: Site) -> Found:
    return _on_log_scale(*site.average(((site.y - site.mean) ** 2).sum(axis=1)))


def rmse(site: Site) -> Found:
    mse, logarithm, variance = brier(site)
    return mse**0.5, logarithm / 2, variance / 4


def r2(site: Site) -> Found:
    """Against the site's own mean. It is pooled as −log(1 − R²)."""
    y = site.y[:, 0]
    errors, spreads = (y - site.mean[:, 0]) ** 2, (y - np.average(y, weights=site.times)) ** 2
    if not np.ptp(y) or not (error := np.average(errors, weights=site.times)):
        return (1.0 if np.ptp(y) else np.nan), np.nan, np.nan
    spread = np.average(spreads, weights=site.times)
    return 1 - error / spread, np.log(spread / error), site.average(errors / error - spreads / spread)[1]


def bias(site: Site) -> Found:
    """The prediction less the target."""
    mean, variance = site.average(site.mean[:, 0] - site.y[:, 0])
    return mean, mean, variance


def coverage(site: Site) -> Found:
    """With the variance that it has if the intervals are right. A site's own would bias the pooling of small sites."""
    assert site.inside is not None
    share = site.average(site.inside)[0]
    return share, share, 0.9 * 0.1 / site.times.sum() * site.clustering(site.inside - share)


@dataclass(frozen=True)
class Measure:
    label: str
    of: Callable[[Site], Found]
    back: Callable[[np.ndarray], np.ndarray]
    """From the pooling scale."""
    scale: str
    ideal: float | None = None


MEASURES = {
    "auroc": Measure("AUROC", auroc, _expit, "logit"),
    "observed_expected": Measure("observed / expected", observed_expected, np.exp, "log", 1.0),
    "calibration_slope": Measure("calibration slope", calibration_slope, np.asarray, "own", 1.0),
    "brier": Measure("Brier score", brier, np.exp, "log"),
    "rmse": Measure("RMSE", rmse, np.exp, "log"),
    "r2": Measure("R²", r2, lambda values: 1 - np.exp(-values), "log(1 − R²)"),
    "bias": Measure("bias", bias, np.asarray, "own", 0.0),
    "coverage": Measure("coverage of 90% intervals", coverage, lambda values: np.clip(values, 0, 1), "own", 0.9),
}


def measures_of(family: Family, has_intervals: bool) -> list[str]:
    if family.has_classes:
        return ["auroc", *["observed_expected", "calibration_slope"] * (family.outputs == 1), "brier"]
    own = ["rmse", "r2", "bias"] if family.is_gaussian else ["observed_expected", "calibration_slope", "rmse"]
    return [*own, *["coverage"] * has_intervals]
