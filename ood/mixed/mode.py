"""This module finds where each site's posterior peaks, and how wide it is there."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from ood.core.arrays import Array, identity, library
from ood.mixed.response import Response
from ood.mixed.terms import Sites, Terms

_MOST_STEPS, _MOST_HALVINGS = 100, 60
# A step of at most so much in every η goes uphill: along it no family's curvature grows by more than e^1.5.
_SURE_STEP = 0.75
_CRAWLING = 12  # steps; far above its counts, Newton's method lowers a log rate by only 1 in each


def find_mode(
    response: Response,
    terms: Terms,
    y: Array,
    sites: Sites,
    z: Array,
    mean: Array = None,
    sd: Array = None,
    gain: float = 1e-4,
    steps: int | None = None,
) -> tuple[Array, Array]:
    """Run Newton's method from ``z`` (sites, effects), for the effects ``mean + sd * z`` with z standard normal.

    Without ``sd``, the effects are z itself.

    It returns the mode of z, and the Cholesky factor of the covariance that the curvature there implies.

    On arrays it shortens a site's step until that goes uphill, and ends when no site can gain ``gain`` nats more.
    Asking that would make the host wait for a GPU. So on tensors it takes ``steps`` steps, each of which tries many
    lengths at once, and then a plain one. A Gaussian response needs only that.
    """
    unit = identity(z.shape[1], z)

    def eta(points: Array) -> Array:
        return terms.eta((points if sd is None else mean[:, None] + sd[:, None] * points)[sites.index])

    def heights(points: Array) -> Array:
        return sites.sum(response.log_prob(eta(points), y)) - (points**2).sum(axis=2) / 2

    reached = None
    for done in range(_MOST_STEPS):
        score, curvature = response.derivatives(eta(z[:, None])[:, 0], y)
        if terms.slopes is not None:
            across = terms.loadings.mT
            score, curvature = (across @ score[..., None])[..., 0], across @ curvature @ terms.loadings
        score, curvature = sites.sum(score), sites.sum(curvature)
        if sd is not None:
            score, curvature = sd * score, sd[:, :, None] * curvature * sd[:, None, :]
        slope, precision = score - z, curvature + unit
        step = _solve(precision, slope, unit)
        if response.is_gaussian or (done == steps if steps else not ((step * slope).sum(axis=1) > 2 * gain).any()):
            return z + step, _root(precision, unit)
        if steps or done >= _CRAWLING:
            lengths = _lengths(library(z), z.device)
            tried = library(z).nan_to_num(heights(z[:, None] + lengths[:, None] * step[:, None]), nan=-np.inf)
            z = z + step * lengths.take(tried.argmax(axis=1))[:, None]
            continue
        if terms.slopes is None and np.abs(step if sd is None else sd * step).max() < _SURE_STEP:
            z, reached = z + step, None
            continue
        reached = heights(z[:, None])[:, 0] if reached is None else reached
        for _ in range(_MOST_HALVINGS):
            trial = heights((z + step)[:, None])[:, 0]
            if not (worse := trial < reached - 1e-9 * np.abs(reached)).any():
                break
            step[worse] /= 2
        z, reached = z + step, trial
    return z, _root(precision, unit)


@cache
def _lengths(arrays: Any, device: Any) -> Array:
    return arrays.asarray(np.concatenate([[1.0, 0.0], 2.0 ** np.arange(4, -24, -0.5)]), device=device)


def _solve(precision: Array, slope: Array, unit: Array) -> Array:
    if slope.shape[1] == 1:
        return slope / precision[:, 0]
    if library(slope) is np:
        return np.linalg.solve(precision, slope[..., None])[..., 0]
    root = _root(precision, unit)
    return (root @ (root.mT @ slope[..., None]))[..., 0]


def _root(precision: Array, unit: Array) -> Array:
    if precision.shape[1] == 1:
        return precision**-0.5
    if (linalg := library(precision).linalg) is np.linalg:
        return np.linalg.cholesky(np.linalg.inv(precision))
    # These two never wait for a GPU. With the axes reversed, the factor's inverse is the covariance's own factor.
    factor = linalg.cholesky_ex(precision.flip(-2, -1)).L
    return linalg.solve_triangular(factor, unit, upper=False).mT.flip(-2, -1)
