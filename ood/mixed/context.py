"""This module predicts a site's effects from its unlabelled rows, as in Mundlak's (1978) correlated effects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ood.mixed.effects import Prior
from ood.mixed.terms import Sites

FEWEST_SITES = 6
LEAST_EVIDENCE = 3.0
"""A context is used only if it makes the sites' effects likelier by so many nats."""

_MOST_DIRECTIONS = 20
_FARTHEST = 5.0  # standard deviations; neither a row nor a site counts for more
_RIDGE = 0.02  # of a feature's variance; one that is constant within sites has none there
_STRENGTHS = np.geomspace(1e-4, 1e2, 25)  # prior variances of a coefficient, over that of the effect
_CHUNK = 20_000


@dataclass(frozen=True)
class Summary:
    """A summary holds the directions in which sites' feature means differ by more than chance."""

    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray
    """These have the shape (features, directions), and are in units of the spread within a site."""
    between: np.ndarray
    """This is the variance of the sites' true means along each direction."""

    @classmethod
    def fit(cls, features: np.ndarray, sites: Sites) -> Summary | None:
        """Return the summary, or None if the sites are too few or their features do not tell them apart."""
        from scipy.linalg import eigh

        rows, count = len(features), sites.count
        if count < FEWEST_SITES or rows < count + FEWEST_SITES:
            return None
        present = np.maximum(rows - np.isnan(features).sum(axis=0), 1)
        centre = np.nansum(features, axis=0, dtype=float) / present
        parts = np.split(features, range(_CHUNK, rows, _CHUNK))
        scale = np.sqrt(sum(np.nansum((part - centre) ** 2, axis=0) for part in parts) / present)
        if not (width := int((varying := scale > 1e-12 * np.abs(centre)).sum())):
            return None
        scale = np.where(varying, scale, np.inf)
        sizes, sums, products = sites.sizes, 0.0, 0.0
        for part, index in zip(parts, np.split(sites.index, range(_CHUNK, rows, _CHUNK)), strict=True):
            x = _standard(part, centre, scale)
            sums, products = sums + Sites(index, count).sum(x), products + x.T @ x
        among = (np.transpose(sums) / sizes) @ sums
        noise = width / (rows - count)
        within = (products - among) / (rows - count) + (_RIDGE + noise) * np.eye(len(centre))
        ratios, directions = eigh(among / (count - 1), within)
        chance = (1 + np.sqrt(width / (count - 1))) ** 2  # the edge of Marchenko and Pastur's law
        kept = np.flatnonzero(ratios > chance)[::-1][:_MOST_DIRECTIONS]
        typical = (rows - sizes @ sizes / rows) / (count - 1)
        return cls(centre, scale, directions[:, kept], (ratios[kept] - 1) / typical) if len(kept) else None

    def of(self, features: np.ndarray, sites: Sites) -> Prior:
        """Return the posterior of each site's true mean, which is near zero for a small site."""
        parts = np.split(features, range(_CHUNK, len(features), _CHUNK))
        sums = sites.sum(np.concatenate([_standard(p, self.centre, self.scale) @ self.directions for p in parts]))
        variance = self.between / (1 + sites.sizes[:, None] * self.between)
        limit, total = _FARTHEST * np.sqrt(self.between), 1 + self.between
        return Prior((variance * sums).clip(-limit, limit) / np.sqrt(total), variance / total)


def _standard(features: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
    return np.nan_to_num((features - centre) / scale, copy=False).clip(-_FARTHEST, _FARTHEST)


@dataclass(frozen=True)
class Context:
    """This is a Bayesian ridge regression of each effect on the sites' summaries, with a row per effect."""

    origin: np.ndarray
    coefficients: np.ndarray
    uncertainty: np.ndarray
    """This is the coefficients' posterior covariance."""

    @classmethod
    def fit(cls, summaries: Prior, measured: np.ndarray, error: np.ndarray) -> tuple[Context, Prior] | None:
        """Fit to measurements of the training sites' effects and their error variances, each (sites, effects).

        Return the regression and its prediction for each training site when that site is left out, so that the spread
        which remains is that of new sites. Return None if no effect has ``LEAST_EVIDENCE``.
        """
        fits = [_ridge(summaries.mean, *pair) for pair in zip(measured.T, error.T, strict=True)]
        origin, coefficients, uncertainty, means, variances = map(np.array, zip(*fits, strict=True))
        if not coefficients.any():
            return None
        left_out = Prior(means.T, variances.T + summaries.variance @ (coefficients**2).T)
        return cls(origin, coefficients, uncertainty), left_out

    def of(self, summaries: Prior) -> Prior:
        """Return the part of each new site's effects that its summary explains, and the error variance of that part."""
        centred = summaries.mean[:, None] - self.origin
        error_variance = np.einsum("sea,eab,seb->se", centred, self.uncertainty, centred)
        return Prior(
            (centred * self.coefficients).sum(axis=2), error_variance + summaries.variance @ (self.coefficients**2).T
        )


def _ridge(x: np.ndarray, y: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the origin, the coefficients, their covariance, and left-out means and variances; or zeros."""
    from scipy.optimize import minimize_scalar

    trust = 1 / (error + np.median(error))
    spread = max(np.average((y - np.average(y, weights=trust)) ** 2, weights=trust), 1e-300)
    strengths = spread * _STRENGTHS / (x.var(axis=0).max() or 1.0)

    def centred(log_rest: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        w = 1 / (error + spread * np.exp(log_rest))
        return w, x - w @ x / w.sum(), y - w @ y / w.sum()

    def alone(w: np.ndarray, r: np.ndarray) -> float:
        return float(w @ r**2 - np.log(w).sum() + np.log(w.sum())) / 2

    def costs(log_rest: float) -> np.ndarray:
        """Return the negative restricted log-likelihood, for each strength."""
        w, d, r = centred(log_rest)
        values, axes = np.linalg.eigh((d.T * w) @ d)
        stretch = 1 + strengths[:, None] * values.clip(min=0)
        explained = strengths[:, None] * (axes.T @ (d.T @ (w * r))) ** 2 / stretch
        return alone(w, r) + (np.log(stretch) - explained).sum(axis=1) / 2

    options = {"bounds": (-14.0, 2.0), "method": "bounded", "options": {"xatol": 0.02}}
    without = minimize_scalar(lambda rest: alone(*centred(rest)[::2]), **options)
    best = minimize_scalar(lambda rest: costs(rest).min(), **options)
    sites, width = x.shape
    if without.fun - best.fun < LEAST_EVIDENCE:
        return np.zeros(width), np.zeros(width), np.zeros((width, width)), np.zeros(sites), np.zeros(sites)
    w, d, r = centred(best.x)
    covariance = np.linalg.inv((d.T * w) @ d + np.eye(width) / strengths[costs(best.x).argmin()])
    coefficients, error_variance = covariance @ (d.T @ (w * r)), ((d @ covariance) * d).sum(axis=1)
    fitted, free = d @ coefficients, (1 - w * error_variance).clip(min=1e-9)
    return x[0] - d[0], coefficients, covariance, fitted - (r - fitted) * (1 - free) / free, error_variance / free
