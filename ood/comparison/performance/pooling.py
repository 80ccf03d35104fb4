"""Random-effects meta-analysis of one estimate per site."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

FEWEST_FOR_A_NEW_SITE = 3


@dataclass(frozen=True)
class Pooled:
    """On the scale of the estimates. What there are too few sites for is NaN."""

    estimate: float
    lower: float
    upper: float
    new_site_lower: float
    new_site_upper: float
    between: float
    """τ², the variance of the sites' true values."""


def pool(estimates: np.ndarray, variances: np.ndarray, level: float = 0.95) -> Pooled:
    """REML, with Hartung and Knapp's interval for the mean, and a prediction interval for a new site's true value.

    Both use Student's t with one degree of freedom less than there are sites, as metafor does.

    Examples
    --------
    >>> round(pool(np.array([0.0, 1.0, 2.0]), np.full(3, 0.1)).between, 6)
    0.9
    """
    from scipy.optimize import minimize_scalar
    from scipy.stats import t

    if (count := len(estimates)) < 2:
        return Pooled(float(estimates[0]) if count else np.nan, *[np.nan] * 5)

    def fitted(between: float) -> tuple[np.ndarray, float, float]:
        weights = 1 / (variances + between)
        mean = float(weights @ estimates / weights.sum())
        return weights, mean, float(weights @ (estimates - mean) ** 2)

    def deviance(deviation: float) -> float:
        weights, _, squares = fitted(deviation**2)
        return float(np.log(weights.sum()) - np.log(weights).sum() + squares)

    most = 2 * float(np.ptp(estimates)) or float(np.sqrt(variances.min()))
    best = minimize_scalar(deviance, bounds=(0, most), method="bounded", options={"xatol": 1e-9 * most}).x
    weights, mean, squares = fitted(between := min((0.0, best), key=deviance) ** 2)
    variance, quantile = squares / (count - 1) / weights.sum(), t.ppf((1 + level) / 2, count - 1)
    margin = float(quantile * np.sqrt(variance))
    wider = float(quantile * np.sqrt(variance + between)) if count >= FEWEST_FOR_A_NEW_SITE else np.nan
    return Pooled(mean, mean - margin, mean + margin, mean - wider, mean + wider, float(between))
