"""This module measures how far a number or a count lies from its prediction at a new site.

An error is the sum of its site's level and of the row's own part. A few sites say little about the variance τ² of the
levels, so intervals integrate over it. The prior is the reference prior 1 / (τ² + v), where v is the error variance of
a site's measured level. For K sites that plainly differ this gives Student's t with K − 1 degrees of freedom, and for
sites that are alike it adds little.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ood.core import Family, Gaussian, Poisson, Prediction, Split
from ood.core.prediction import Student, StudentPoisson
from ood.core.scores import site_weights
from ood.mixed.terms import Sites

_LOG_STEP, _LOG_REACH = 0.1, 16.0  # the grid of log τ² has this step, and ends so far above the levels' own spread
_TAILS = np.linspace(1e-6, 1.25, 126)
_DISPERSION_ROWS, _LEAST_KEPT = 3000, 0.01


@dataclass(frozen=True)
class HeldOutPredictions:
    """These are the targets and predicted means, with any offset, of rows that their fits had not seen."""

    family: Family
    mean: np.ndarray
    y: np.ndarray
    sites: Sites
    """Its weights are the sampling weights."""
    site_folds: np.ndarray | None = None
    """This holds each site's fold, if each fold was predicted from the others."""

    @classmethod
    def of(cls, rows: Split, mean: np.ndarray, row_folds: np.ndarray | None = None) -> HeldOutPredictions:
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        rows, mean, counted = rows[weights > 0], mean[weights > 0], weights > 0
        sites, site_folds = Sites(rows.environment_index(), len(rows.environments()), weights[counted]), None
        if row_folds is not None:
            site_folds = np.zeros(sites.count, int)
            site_folds[sites.index] = row_folds[counted]
        return cls(rows.task.family, mean, rows.target, sites, site_folds)

    @property
    def row_weights(self) -> np.ndarray:
        """Return each row's share in a mean over sites."""
        shares = site_weights(np.bincount(self.sites.index)) / self.sites.sizes
        return np.asarray(shares[self.sites.index] * self.sites.weights)

    @property
    def effective_rows(self) -> np.ndarray:
        """Return Kish's effective number of rows at each site."""
        return np.asarray(self.sites.sizes**2 / self.sites.sum(self.sites.weights))

    def measured_levels(self) -> np.ndarray:
        """Return each site's mean error, or for counts the logarithm of observed over expected."""
        if self.family.is_gaussian:
            return np.asarray(self.sites.sum(self.y - self.mean) / self.sites.sizes)
        return np.asarray(np.log((self._effective_total(self.y) + 0.5) / (self._effective_total(self.mean) + 0.5)))

    def levels(self) -> np.ndarray:
        """Return the levels as a fit to all sites would leave them.

        A fit without a high fold lies low, and so exaggerates that fold's level: by half, if there are three.
        """
        levels = self.measured_levels()
        if self.site_folds is None:
            return levels
        return np.asarray(levels - np.bincount(self.site_folds, levels - levels.mean())[self.site_folds] / len(levels))

    def shifted(self, levels: np.ndarray) -> HeldOutPredictions:
        """Return the rows with each site's predictions raised by this level."""
        row_levels = levels[self.sites.index]
        return replace(self, mean=self.mean + row_levels if self.family.is_gaussian else self.mean * np.exp(row_levels))

    @property
    def kept_shares(self) -> np.ndarray:
        """Return the share of each row's error variance that is left when its site's mean error is taken off."""
        assert self.sites.weights is not None
        leverages = self.sites.weights / self.sites.sizes[self.sites.index]
        return np.asarray(1 - 2 * leverages + 1 / self.effective_rows[self.sites.index])

    def within_errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return which rows of a regression have company at their site, and their errors without its level."""
        rows = self.kept_shares > _LEAST_KEPT
        return rows, (self.y - self.shifted(self.measured_levels()).mean)[rows] / np.sqrt(self.kept_shares[rows])

    def within_variance(self) -> float:
        """Return the variance of the errors within a site. For counts, it is that of the log rate.

        Single rows cannot tell their own part from their site's, so then each part is taken to be half.
        """
        weights, kept_share = self.row_weights, float(self.row_weights @ self.kept_shares)
        if not self.family.is_gaussian:
            if kept_share <= _LEAST_KEPT:
                return _overdispersion(self.mean, self.y, weights) / 2
            return _overdispersion(self.shifted(self.measured_levels()).mean, self.y, weights) / kept_share
        if kept_share <= _LEAST_KEPT:
            variance = weights @ (self.y - self.mean) ** 2 / 2
        else:
            rows, errors = self.within_errors()
            variance = np.average(errors**2, weights=weights[rows])
        return float(max(variance, 1e-12 * (self.y.var() or 1.0)))

    def level_variances(self, within: float) -> np.ndarray:
        """Return the error variance of each site's measured level."""
        variances = within / self.effective_rows
        return variances if self.family.is_gaussian else variances + 1 / (self._effective_total(self.y) + 0.5)

    def _effective_total(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self.sites.sum(values) / self.sites.sizes * self.effective_rows)


@dataclass(frozen=True)
class NewSiteError:
    """This describes the error of a prediction at a new site, in the target's unit or for counts in log rates."""

    within: float
    """This is the variance within a site."""
    between: float
    """This is the variance among the sites that were seen."""
    interval_variance: float
    tail: float
    """These two give the whole error as a ``Student`` distribution."""

    @classmethod
    def fit(cls, held: HeldOutPredictions) -> NewSiteError:
        from scipy.special import ndtri, stdtrit

        within, levels, sites = held.within_variance(), held.levels(), held.sites.count
        freedom = max(float((held.effective_rows - 1).sum()), 10.0)
        shared = within * float(stdtrit(freedom, 0.95) / ndtri(0.95)) ** 2
        if held.family.is_gaussian:  # counts' levels average below zero even when their means are right
            shared += float(np.average(levels, weights=site_weights(np.bincount(held.sites.index)))) ** 2
        if sites == 1:
            return cls(within, 0.0, shared, 0.0)
        variances, chances, mean_variances, likeliest = _between_posterior(levels, held.level_variances(within))
        narrow, usual, wide = _half_widths(shared + variances + mean_variances, chances, np.array([0.8, 0.9, 0.95]))
        tail = np.interp(wide / narrow, stdtrit(1 / _TAILS, 0.975) / stdtrit(1 / _TAILS, 0.9), _TAILS)
        return cls(within, likeliest * (1 - 1 / sites), float(usual / ndtri(0.95)) ** 2, float(tail))

    def spread(self, prediction: Prediction, variance_scale: np.ndarray | float, is_known: bool) -> Prediction:
        """Return a prediction with the same mean and with these errors, at a new site or at a known one.

        A regression's own variance is multiplied by ``variance_scale``. A count at a known site keeps the doubt about
        its intercept, and gains the overdispersion within sites.
        """
        if isinstance(prediction, Gaussian):
            return Student(prediction.mean, prediction.variance * variance_scale, 0.0 if is_known else self.tail)
        assert isinstance(prediction, Poisson)
        variance = self.within + (prediction.sigma**2 if is_known else self.between)
        log_rate = prediction.log_rate + (prediction.sigma**2 - variance) / 2
        if is_known:
            return StudentPoisson(log_rate, np.sqrt(variance))
        return StudentPoisson(log_rate, np.sqrt(variance), self.interval_variance - variance, self.tail)


def _between_posterior(levels: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return a grid of τ², its posterior, the error variance of the mean level at each point, and the likeliest τ²."""
    typical = float(np.median(errors))
    variances = np.exp(np.arange(np.log(typical) - 7, np.log(levels.var() + typical) + _LOG_REACH, _LOG_STEP))
    log_likelihoods, mean_variances = np.empty((2, len(variances)))
    for place, variance in enumerate(variances):
        precisions = 1 / (variance + errors)
        mean_variances[place] = 1 / precisions.sum()
        deviations = levels - precisions @ levels * mean_variances[place]
        log_determinant = np.log(precisions).sum() + np.log(mean_variances[place])
        log_likelihoods[place] = (log_determinant - precisions @ deviations**2) / 2
    chances = np.exp(log_likelihoods - log_likelihoods.max()) * variances / (variances + typical)
    return variances, chances / chances.sum(), mean_variances, float(variances[log_likelihoods.argmax()])


def _half_widths(variances: np.ndarray, chances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the half-widths of the central intervals of a mixture of centred normal distributions, by bisection."""
    from scipy.special import ndtr

    deviations = np.sqrt(variances)
    low, high = np.full(len(levels), deviations.min() / 10), np.full(len(levels), deviations.max() * 10)
    for _ in range(40):
        middle = np.sqrt(low * high)
        is_short = ndtr(middle[:, None] / deviations) @ chances < (1 + levels) / 2
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return high


def _overdispersion(mean: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """Return the variance of a normal log rate under which counts with these means are likeliest."""
    from scipy.optimize import minimize_scalar

    rows = slice(None, None, 1 + len(y) // _DISPERSION_ROWS)
    log_mean = np.log(mean[rows].clip(min=1e-12))

    def loss(sigma: float) -> float:
        return float(-weights[rows] @ Poisson(log_mean - sigma**2 / 2, sigma).log_prob(y[rows]))

    return float(minimize_scalar(loss, bounds=(0.0, 3.0), method="bounded", options={"xatol": 0.005}).x ** 2)
