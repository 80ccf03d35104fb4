"""This module pools sites in one stage, from each site's likelihood.

The sites' true values are normal with a mean μ and a standard deviation τ. The estimate of μ is that of restricted
maximum likelihood, and both intervals integrate over τ. With s as a typical site's standard error, the interval of
μ has a prior that is flat in asinh(τ / s). That of a new site has Jeffreys' prior τ / (τ² + s²), since it would be
too narrow under one that favours τ = 0. With precise sites, both become Student's exact intervals.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ood.comparison.performance.scales import Scale, Terms
from ood.core.prediction import normal_rule

FEWEST_FOR_AN_INTERVAL, FEWEST_FOR_A_NEW_SITE = 2, 3
_POINTS, _POINT_WEIGHTS = (values[:, None, None] for values in normal_rule(5))
_NODES, _FINE_NODES, _NEGLIGIBLE = 15, 1000, 9.0
_MOST_STEPS, _TOLERANCE = 30, 0.01


@dataclass(frozen=True)
class Likelihoods:
    """These are the sites' log likelihoods of their true values, on the scale of the pooling."""

    terms: Callable[[np.ndarray], Terms]
    """It takes and returns arrays whose last axis is the sites."""
    estimates: np.ndarray
    """Where each has its maximum. That is infinite for a site without events."""
    centre: float
    """A rough common value."""
    unit: float
    """A large difference: 1 on a log or logit scale, and infinite on a scale that has the target's unit."""
    correlation: float = 0.0
    """That of two sites' errors, where they share persons."""
    bias_error: float = 0.0
    """The standard error of a correction that all sites' estimates share."""
    least_worth: float = 1.0
    """The interval of a new site needs a typical site to hold as much information as so many events."""
    reach: np.ndarray | float = 1.0
    """Each site's standard deviation about μ, in units of τ. The root mean square is 1."""
    widening: float = 1.0
    """The factor by which both intervals are widened."""

    @classmethod
    def on(cls, scale: Scale, values: np.ndarray, sizes: np.ndarray, correlation: float = 0.0) -> Likelihoods:
        """Return the quasi-likelihoods of estimates with these effective sizes."""

        def terms(linked: np.ndarray) -> Terms:
            likelihood, score, information = scale.terms(values, linked)
            return sizes * likelihood, sizes * score, sizes * information

        with np.errstate(divide="ignore", invalid="ignore"):
            estimates, centre = scale.link(values), scale.link(sizes @ values / sizes.sum())
        return cls(terms, estimates, float(centre), scale.unit, correlation)


@dataclass(frozen=True)
class Pooled:
    """This is the result, on the scale of the pooling. What the sites cannot support is NaN."""

    estimate: float
    lower: float = np.nan
    upper: float = np.nan
    new_site_lower: float = np.nan
    new_site_upper: float = np.nan
    between: float = np.nan
    """τ², the variance of the sites' true values."""
    reason: str = ""
    """Why an interval is missing."""


def pool(sites: Likelihoods) -> Pooled:
    """Return the mean of the sites' true values, its 95% interval, and the 95% interval of a new site's true value.

    Examples
    --------
    >>> from ood.comparison.performance.scales import NORMAL
    >>> round(pool(Likelihoods.on(NORMAL, np.array([0.0, 1.0, 2.0]), np.full(3, 10.0))).between, 2)
    0.9
    """
    from scipy.interpolate import CubicSpline

    estimates = sites.estimates[np.isfinite(sites.estimates)]
    too_few = "too few sites" if len(estimates) == len(sites.estimates) else "too few sites with events"
    if len(estimates) < FEWEST_FOR_AN_INTERVAL:
        return Pooled(sites.centre, reason=too_few)
    typical_error = sites.terms(np.full(len(sites.estimates), sites.centre))[2].mean() ** -0.5
    spread = max(typical_error, estimates.std(ddof=1))
    largest = min(200 * spread, max(3 * sites.unit, 5 * spread))

    # Narrow the nodes down to where the posterior of τ lies, and then interpolate between them.
    low, high = 0.0, np.arcsinh(largest / typical_error)
    while True:
        nodes = np.linspace(low, high, _NODES)
        given_tau = _given_tau(sites, typical_error * np.sinh(nodes))
        first, last = np.flatnonzero(given_tau[0] >= given_tau[0].max() - _NEGLIGIBLE)[[0, -1]]
        low, high = nodes[max(first - 1, 0)], nodes[min(last + 1, _NODES - 1)]
        if last - first >= _NODES // 2 or high - low < 1e-6:
            break
    fine_nodes = np.linspace(low, high, _FINE_NODES)
    given_tau[0] = np.log(given_tau[0].max() - given_tau[0] + _NEGLIGIBLE)  # it may fall too steeply for a spline
    log_drops, means, log_variances = CubicSpline(nodes, given_tau, axis=1)(fine_nodes)
    best, taus, variances = log_drops.argmin(), typical_error * np.sinh(fine_nodes), np.exp(log_variances)
    posterior = np.exp(np.exp(log_drops[best]) - np.exp(log_drops))
    posterior /= posterior.sum()

    deviations, new_site_deviations = sites.widening * np.sqrt([variances, variances + taus**2])
    pooled = Pooled(
        float(means[best]), *_mixture_interval(posterior, means, deviations), between=float(taus[best] ** 2)
    )
    if len(estimates) < FEWEST_FOR_A_NEW_SITE:
        return replace(pooled, reason=too_few)
    if (sites.unit / typical_error) ** 2 < sites.least_worth:
        return replace(pooled, reason="too few rows per site")
    jeffreys = posterior * np.tanh(fine_nodes)
    lower, upper = _mixture_interval(jeffreys / jeffreys.sum(), means, new_site_deviations)
    return replace(pooled, new_site_lower=lower, new_site_upper=upper)


def _given_tau(sites: Likelihoods, taus: np.ndarray) -> np.ndarray:
    """Return three rows with a column per τ: its log likelihood, and the estimate and the log variance of μ.

    A site's true value is μ + τz. Its z is integrated by Gauss–Hermite quadrature about the mode, and μ by Laplace's
    method. The error that sites share through their persons is left out of the likelihoods and added to μ's variance.
    """
    tau, unshared = taus[:, None] * sites.reach, 1 - sites.correlation
    mean, z = np.full((len(taus), 1), sites.centre), np.zeros((len(taus), len(sites.estimates)))
    is_near = False
    for steps_left in reversed(range(_MOST_STEPS)):
        _, score, information = (term / unshared for term in sites.terms(mean + tau * z))
        curvature = 1 + tau**2 * information
        precisions = information / curvature + 1e-12 * information.mean()
        z_step = (tau * score - z) / curvature
        if is_near:
            points = z + _POINTS / np.sqrt(curvature)
            likelihoods, scores, _ = (term / unshared for term in sites.terms(mean + tau * points))
            log_masses = likelihoods + (_POINTS**2 - points**2) / 2
            masses = _POINT_WEIGHTS * np.exp(log_masses - (peaks := log_masses.max(axis=0)))
            totals = masses.sum(axis=0)
            # The means of the score and of z / τ both give the derivative in μ. This blend is accurate at every τ.
            slopes = (masses * (scores + tau * information * points)).sum(axis=0) / totals / curvature
        else:
            slopes = (score + tau * information * z) / curvature
        precision = precisions.sum(axis=1, keepdims=True)
        mean_step = slopes.sum(axis=1, keepdims=True) / precision
        distance = max((np.abs(mean_step) * np.sqrt(precision)).max(), np.abs(z_step * np.sqrt(curvature)).max())
        if is_near and distance < _TOLERANCE:
            break
        is_near = is_near or distance < 0.3 or steps_left < 10
        mean_step = mean_step.clip(-sites.unit, sites.unit)
        value_step = tau * z_step + mean_step / curvature
        damping = np.maximum(1, np.abs(value_step) / sites.unit)
        mean, z = mean + mean_step, z + (value_step / damping - mean_step) / np.where(tau > 0, tau, np.inf)
    log_likelihood = (peaks + np.log(totals) - np.log(curvature) / 2).sum(axis=1) - np.log(precision[:, 0]) / 2
    shared_error = (precisions / np.sqrt(information + 1e-300)).sum(axis=1) / precision[:, 0]
    variance = 1 / precision[:, 0] + sites.correlation / unshared * shared_error**2 + sites.bias_error**2
    return np.array([log_likelihood, (mean + mean_step)[:, 0], np.log(variance)])


def _mixture_interval(weights: np.ndarray, means: np.ndarray, deviations: np.ndarray) -> tuple[float, float]:
    """Return the central 95% interval of a mixture of normals."""
    from scipy.optimize import brentq
    from scipy.special import ndtr

    ends = (means - 3 * deviations).min(), (means + 3 * deviations).max()

    def quantile(share: float) -> float:
        def excess(value: float) -> float:
            return float(weights @ ndtr((value - means) / deviations) - share)

        return float(brentq(excess, *ends, xtol=1e-9 * deviations.min()))

    return quantile(0.025), quantile(0.975)
