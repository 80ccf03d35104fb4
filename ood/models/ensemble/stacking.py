"""The members' weights and the spread of the errors, from predictions at held-out sites alone."""

from __future__ import annotations

from statistics import NormalDist

import numpy as np

from ood.core import Family
from ood.mixed import Sites

_RESAMPLES, _WORST_SITE = 24, 2.0
_LEVEL = 0.9


def stacking_weights(
    means: np.ndarray,
    y: np.ndarray,
    family: Family,
    weights: np.ndarray,
    sites: Sites,
    prior: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Weights on the simplex for ``means`` (members, rows, outputs) of ``y`` (rows, outputs).

    They minimise the squared Pearson residuals relative to those of ``prior``, plus the squared distance from it over
    the number of sites. No site with numbers counts for more than twice the mean loss, and the answer is a mean over
    resampled sites: otherwise one odd site would decide.
    """
    from scipy.optimize import nnls

    usual = np.tensordot(prior, means, 1)
    scale = 1.0 if family.is_gaussian else np.sqrt(usual if family.outputs > 1 else family.variance(usual))
    errors = (means - y) / scale
    own = sites.sum((np.tensordot(prior, errors, 1) ** 2).sum(axis=1)) / sites.sizes
    if not family.has_classes:
        most = _WORST_SITE * np.average(own[sites.index], weights=weights)
        weights = weights * np.divide(most, own, out=np.ones(sites.count), where=own > most)[sites.index]
    found, pull = [], np.eye(len(prior)) / np.sqrt(sites.count)
    for _ in range(_RESAMPLES):
        rooted = (errors * np.sqrt(weights * rng.exponential(size=sites.count)[sites.index])[:, None]).reshape(
            len(prior), -1
        )
        products = rooted @ rooted.T
        values, vectors = np.linalg.eigh(products / ((prior @ products @ prior) or 1.0))
        system = np.vstack([np.sqrt(values.clip(min=0))[:, None] * vectors.T, pull, np.full(len(prior), 1e3)])
        found.append(nnls(system, np.concatenate([np.zeros(len(prior)), pull @ prior, [1e3]]), maxiter=1000)[0])
    return np.asarray(np.sum(found, axis=0) / np.sum(found))


def calibration_line(mean: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An intercept and a slope for the mean, halfway to those of the held-out rows: an average is often too timid."""
    centre = np.average(mean, weights=weights)
    excess = (weights @ ((mean - centre) * (y - mean))) / ((weights @ (mean - centre) ** 2) or 1.0)
    excess = float(np.clip(excess / 2, -0.5, 0.25))
    return np.array([-excess * centre, 1 + excess])


def spread_features(mean: np.ndarray, disagreement: np.ndarray) -> np.ndarray:
    """What a row's error may depend on: its standardised prediction, and how far apart the members are."""
    return np.column_stack([np.ones(len(mean)), np.tanh(mean / 2), np.tanh(mean / 2) ** 2, np.log(disagreement + 0.02)])


def fit_spread(features: np.ndarray, errors: np.ndarray, weights: np.ndarray, sites: int) -> np.ndarray:
    """The coefficients of the log standard deviation, such that normal intervals hold 90% of the held-out rows.

    They come from a ridge regression of the absolute errors with a log link.
    """
    size, weights = np.abs(errors) + 1e-6, weights / weights.sum()
    coefficients = np.append(np.log(weights @ size), np.zeros(features.shape[1] - 1))
    penalty = np.append(0.0, np.full(features.shape[1] - 1, 0.5 / sites + 10 / len(size)))
    curvature = (features.T * weights) @ features + np.diag(penalty)
    for _ in range(20):
        residuals = (size * np.exp(-features @ coefficients) - 1).clip(max=5)
        coefficients += np.linalg.solve(curvature, features.T @ (weights * residuals) - penalty * coefficients)
    ratio = np.quantile(size * np.exp(-features @ coefficients), _LEVEL, weights=weights, method="inverted_cdf")
    coefficients[0] += np.log(ratio / NormalDist().inv_cdf((1 + _LEVEL) / 2))
    return coefficients
