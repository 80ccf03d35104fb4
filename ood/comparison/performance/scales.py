"""A scale says how a measure's variance depends on its value, and on which link the sites are pooled.

An estimate of a true value θ from a site of effective size n has the variance ``variance(θ) / n``. That gives the site
a quasi-likelihood (Wedderburn, 1974), which stays valid at the ends of the range, as for a site without events.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

Terms = tuple[np.ndarray, np.ndarray, np.ndarray]
"""A log likelihood, its first derivative, and its negative second derivative."""
_TAIL = 0.025


class Scale(ABC):
    """The base of the scales."""

    unit = 1.0
    """A large difference on the link. A Newton step goes no further."""

    @abstractmethod
    def link(self, values: np.ndarray) -> np.ndarray:
        """Return the values on the scale of the pooling."""

    @abstractmethod
    def back(self, linked: np.ndarray) -> np.ndarray:
        """Invert the link."""

    @abstractmethod
    def variance(self, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Return the variance function at the true values, without bias, from estimates with these variances."""

    @abstractmethod
    def terms(self, values: np.ndarray, linked: np.ndarray) -> Terms:
        """Return the quasi-likelihood of estimates of size 1, at these true values on the link."""

    @abstractmethod
    def interval(self, values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the 95% interval of each estimate."""


class NormalScale(Scale):
    """The variance is the same at every value."""

    unit = np.inf

    def link(self, values: np.ndarray) -> np.ndarray:
        return values

    def back(self, linked: np.ndarray) -> np.ndarray:
        return linked

    def variance(self, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.ones_like(values)

    def terms(self, values: np.ndarray, linked: np.ndarray) -> Terms:
        residuals = values - linked
        return -(residuals**2) / 2, residuals, np.ones_like(residuals)

    def interval(self, values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margins = special.ndtri(1 - _TAIL) / np.sqrt(sizes)
        return values - margins, values + margins


class PoissonScale(Scale):
    """The variance is proportional to the value, as that of a count is. The interval is Jeffreys'."""

    def link(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(values))

    def back(self, linked: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp(linked))

    def variance(self, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return values

    def terms(self, values: np.ndarray, linked: np.ndarray) -> Terms:
        means = np.exp(np.minimum(linked, 300))
        return values * linked - means, values - means, means

    def interval(self, values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lower, upper = (special.gammaincinv(values * sizes + 0.5, share) / sizes for share in (_TAIL, 1 - _TAIL))
        return np.minimum(lower, values), upper


class GammaScale(PoissonScale):
    """The standard deviation is proportional to the value, as that of a mean square is."""

    def variance(self, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.asarray(np.maximum(values**2 - errors, values**2 / 10))

    def terms(self, values: np.ndarray, linked: np.ndarray) -> Terms:
        ratios = values * np.exp(np.minimum(-linked, 300))
        return -ratios - linked, ratios - 1, ratios

    def interval(self, values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.maximum(sizes, 0.1)  # below that, the upper end overflows
        lower, upper = (values * sizes / special.gammaincinv(sizes, share) for share in (1 - _TAIL, _TAIL))
        return np.minimum(lower, values), upper


class BinomialScale(Scale):
    """The variance is that of a share. The interval is Jeffreys'."""

    def link(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(special.logit(values))

    def back(self, linked: np.ndarray) -> np.ndarray:
        return np.asarray(special.expit(linked))

    def variance(self, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.asarray(values * (1 - values) + errors)

    def terms(self, values: np.ndarray, linked: np.ndarray) -> Terms:
        linked = linked.clip(-30, 30)
        odds = np.exp(linked)
        shares = odds / (1 + odds)
        return values * linked - np.log1p(odds), values - shares, shares / (1 + odds)

    def interval(self, values: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hits, misses = values * sizes + 0.5, (1 - values) * sizes + 0.5
        lower, upper = (special.betaincinv(hits, misses, share) for share in (_TAIL, 1 - _TAIL))
        return np.minimum(lower, values), np.maximum(upper, values)


NORMAL, POISSON, GAMMA, BINOMIAL = NormalScale(), PoissonScale(), GammaScale(), BinomialScale()
