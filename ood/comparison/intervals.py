"""Uncertainty with the site as the unit: rows of one site are no independent evidence about the next."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ood.core.scores import are_stray, site_weights
from ood.core.seeds import stream

_RESAMPLES = 1000
_RANKED_FROM = 19  # sites; with fewer, the outermost errors are not the 5% and 95% points
_LARGE_ROWS, _FEWEST_LARGE = 10, 5


@dataclass(frozen=True)
class Mean:
    value: float
    error: float
    freedom: float

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        from scipy.stats import t

        margin = float(t.ppf((1 + level) / 2, self.freedom)) * self.error
        return self.value - margin, self.value + margin

    @property
    def p_value(self) -> float:
        """Against a true mean of zero or less."""
        from scipy.stats import t

        return float(t.sf(self.value / self.error, self.freedom)) if self.error else float(self.value <= 0)


class BySite:
    """Means of a value per row: within each site, and over sites."""

    def __init__(self, environment: np.ndarray, seed: int = 0, times: np.ndarray | None = None) -> None:
        """Each row counts so many ``times``, also in ``sizes``."""
        self.present, self.index, self.rows = np.unique(environment, return_inverse=True, return_counts=True)
        self.times, self.sizes = times, np.bincount(self.index, times)
        self.weights, self.seed = site_weights(self.sizes), seed

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.index, values if self.times is None else values * self.times) / self.sizes

    @cached_property
    def large(self) -> np.ndarray:
        """The sites whose own error says something: those with 10 rows or more, if there are five such.

        Otherwise all but the stray ones.
        """
        large = self.sizes >= _LARGE_ROWS
        return np.flatnonzero(large if large.sum() >= _FEWEST_LARGE else ~are_stray(self.sizes))

    @cached_property
    def _resampled(self) -> np.ndarray:
        rng, count = stream(self.seed, "scoring", 1), len(self.sizes)
        drawn = np.empty((_RESAMPLES, count), np.float32)
        for row in drawn:
            row[:] = np.bincount(rng.integers(count, size=count), minlength=count) * self.weights
        return drawn / drawn.sum(axis=1, keepdims=True)

    def mean(self, values: np.ndarray) -> Mean:
        """Its error is that over resampled sites. Student's t widens it, as a few sites need."""
        means, effective = self.means(values), max(1 / (self.weights**2).sum(), 2.0)
        value = float(self.weights @ means)
        scale = np.abs(means - value).max() or 1.0
        error = scale * np.std(self._resampled @ ((means - value) / scale).astype(np.float32))
        return Mean(value, float(error * np.sqrt(effective / (effective - 1))), effective - 1)

    def gap(self, by_site: np.ndarray, at_random: np.ndarray) -> Mean:
        """The mean difference of two cross-validations of one method.

        Without shift it comes only from how the rows of two sites agree. That counts once in each site's difference,
        so the variance is twice that of independent sites.
        """
        mean = self.mean(by_site - at_random)
        return replace(mean, error=mean.error * 2**0.5)

    def next_site(self, values: np.ndarray, level: float = 0.9) -> tuple[float, float]:
        """A prediction interval for the mean at one more site like these; NaN with fewer than three.

        With enough sites it lies between their ranks, which assumes no distribution. With fewer it is Student's,
        on the log scale if every mean is positive.
        """
        from scipy.stats import t

        means = self.means(values)[self.large]
        if (count := len(means)) < 3:
            return np.nan, np.nan
        if count >= _RANKED_FROM:
            low, high = np.quantile(means, [(1 - level) / 2, (1 + level) / 2], method="weibull")
            return float(low), float(high)
        scaled = np.log(means) if (positive := (means > 0).all()) else means
        ends = scaled.mean() + t.ppf([(1 - level) / 2, (1 + level) / 2], count - 1) * scaled.std(ddof=1) * np.sqrt(
            1 + 1 / count
        )
        low, high = np.exp(ends) if positive else ends.clip(min=0 if (values >= 0).all() else -np.inf)
        return float(low), float(high)
