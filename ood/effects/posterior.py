"""The posterior of each site's effects b under η = fixed + loadings · b, by adaptive quadrature."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ood.core import Categorical, Gaussian, Poisson, Prediction
from ood.effects.responses import Response, log_sigmoid, log_sum_exp
from ood.effects.rules import rule

_NARROW, _NARROW_NODES = 0.4, 12  # a posterior this narrow, in units of η, is so nearly normal that few nodes do
_MOST_STEPS, _MOST_HALVINGS = 60, 40
_REMAINING_GAIN = 1e-4  # nats; the rule does not need the exact mode
_CELLS = 2**21  # of a (rows, nodes, outputs) array


def nodes_for(dimensions: int) -> int:
    """Enough for probabilities to about 1e-6 with one effect, and to 0.01 with many."""
    return 64 if dimensions <= 3 else 256


class Sites:
    """Sums over the rows of each site."""

    def __init__(self, index: np.ndarray, count: int) -> None:
        self.index, self.count = index, count

    @cached_property
    def _matrix(self) -> Any:
        from scipy.sparse import csc_matrix

        rows = len(self.index)
        return csc_matrix((np.ones(rows), self.index, np.arange(rows + 1)), (self.count, rows))

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.index, minlength=self.count)

    def sum(self, values: np.ndarray) -> np.ndarray:
        flat = values.reshape(len(values), prod(values.shape[1:]))
        total = np.bincount(self.index, flat[:, 0], self.count) if flat.shape[1] == 1 else self._matrix @ flat
        return total.reshape(self.count, *values.shape[1:])


@dataclass(frozen=True)
class Terms:
    """A model's part in η."""

    fixed: np.ndarray
    """(rows, outputs)."""
    slopes: np.ndarray | None = None
    """(rows, outputs, slopes): what each random slope multiplies. Their effects follow an intercept per output."""
    intercepts: bool = True
    """False if the slopes are the only effects."""

    def __len__(self) -> int:
        return len(self.fixed)

    def __getitem__(self, rows: np.ndarray | slice) -> Terms:
        return Terms(self.fixed[rows], None if self.slopes is None else self.slopes[rows], self.intercepts)

    @property
    def dimensions(self) -> int:
        return self.loadings.shape[2]

    @cached_property
    def loadings(self) -> np.ndarray:
        """(rows, outputs, effects)."""
        if self.slopes is not None and not self.intercepts:
            return self.slopes
        rows, outputs = self.fixed.shape
        intercepts = np.broadcast_to(np.eye(outputs), (rows, outputs, outputs))
        return intercepts if self.slopes is None else np.concatenate([intercepts, self.slopes], axis=2)

    def eta(self, effects: np.ndarray) -> np.ndarray:
        """(rows, nodes, outputs), from each row's effects (rows, nodes, effects)."""
        return self.fixed[:, None] + (effects if self.slopes is None else effects @ self.loadings.transpose(0, 2, 1))

    def chunks(self, nodes: int) -> Iterator[slice]:
        step = max(1, _CELLS // (nodes * self.dimensions))
        return (slice(start, start + step) for start in range(0, max(len(self), 1), step))


@dataclass(frozen=True)
class Effects:
    """A distribution of the effects for each site, as weighted points."""

    points: np.ndarray
    """(sites, nodes, effects)."""
    log_weights: np.ndarray
    """(sites, nodes)."""

    def __getitem__(self, sites: np.ndarray) -> Effects:
        return Effects(self.points[sites], self.log_weights[sites])

    @cached_property
    def weights(self) -> np.ndarray:
        return np.exp(self.log_weights)

    @cached_property
    def mean(self) -> np.ndarray:
        return (self.weights[..., None] * self.points).sum(axis=1)

    @cached_property
    def covariance(self) -> np.ndarray:
        centred = self.points - self.mean[:, None]
        return np.einsum("sn,sna,snb->sab", self.weights, centred, centred)

    @property
    def variance(self) -> np.ndarray:
        return np.diagonal(self.covariance, axis1=1, axis2=2)

    def followed_by(self, other: Effects) -> Effects:
        """The sites of both. Those with fewer nodes get some of weight zero."""
        nodes = max(self.points.shape[1], other.points.shape[1])
        gaps = [(part, ((0, 0), (0, nodes - part.points.shape[1]))) for part in (self, other)]
        return Effects(
            np.concatenate([np.pad(part.points, (*gap, (0, 0))) for part, gap in gaps]),
            np.concatenate([np.pad(part.log_weights, gap, constant_values=-np.inf) for part, gap in gaps]),
        )

    def predict(self, response: Response, terms: Terms, site: np.ndarray) -> Prediction:
        """Each row's distribution, with the effects of its site integrated out. A count takes them as normal."""
        if not response.task.classes:
            loadings = terms.loadings[:, 0]
            mean = terms.fixed[:, 0] + (loadings * self.mean[site]).sum(axis=1)
            spread = np.einsum("ra,rab,rb->r", loadings, self.covariance[site], loadings).clip(min=0)
            return Gaussian(mean, spread + response.noise**2) if response.is_gaussian else Poisson(mean, spread**0.5)
        parts = []
        for rows in terms.chunks(self.points.shape[1]):
            eta = terms[rows].eta(self.points[site[rows]])
            if response.task.kind == "binary":
                one = log_sigmoid(eta)
                log_p = np.concatenate([one - eta, one], axis=2)
            else:
                log_p = eta - log_sum_exp(eta)[..., None]
            parts.append(log_sum_exp(log_p + self.log_weights[site[rows], :, None], axis=1))
        return Categorical.from_logits(np.concatenate(parts))


@dataclass(frozen=True)
class Prior:
    """Independent normal effects; both arrays are (sites, effects)."""

    mean: np.ndarray
    variance: np.ndarray

    def __getitem__(self, sites: np.ndarray) -> Prior:
        return Prior(self.mean[sites], self.variance[sites])

    def at(self, z: np.ndarray) -> np.ndarray:
        """The effects at standardised points (sites, nodes, effects)."""
        return self.mean[:, None] + np.sqrt(self.variance)[:, None] * z

    def predict(self, response: Response, terms: Terms, site: np.ndarray, nodes: int | None = None) -> Prediction:
        """As ``Effects.predict``. Each row may be a site, so the points are laid out a few rows at a time."""
        dimensions = self.mean.shape[1]
        points, log_weights = rule(dimensions, nodes or nodes_for(dimensions) if response.task.classes else 1)
        parts = []
        for rows in terms.chunks(len(points)):
            present, index = np.unique(site[rows], return_inverse=True)
            effects = Effects(self[present].at(points), np.broadcast_to(log_weights, (len(present), len(points))))
            parts.append(effects.predict(response, terms[rows], index))
        return Prediction.joined(parts)


@dataclass(frozen=True)
class Posterior(Effects):
    log_likelihood: np.ndarray
    """Each site's marginal log-likelihood (Eq 18 of the environment-modeling paper)."""

    def evidence(self, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
        """A measurement of each effect and its error variance, such as would turn the prior into this posterior."""
        variance = self.variance.clip(min=1e-12 * prior.variance)
        precision = (1 / variance - 1 / prior.variance).clip(min=1e-9 / prior.variance)
        return prior.mean + (self.mean - prior.mean) / (variance * precision), 1 / precision


def posterior(
    response: Response,
    terms: Terms,
    y: np.ndarray,
    sites: Sites,
    prior: Prior,
    nodes: int | None = None,
    start: np.ndarray | None = None,
) -> Posterior:
    """The effects given each site's labels. ``start`` is a guess at their means, which saves steps."""
    z, log_weights = place_nodes(response, terms, y, sites, prior, nodes, start)
    points = prior.at(z)
    rows = [response.log_prob(terms[part].eta(points[sites.index[part]]), y[part]) for part in terms.chunks(z.shape[1])]
    log_terms = log_weights + sites.sum(np.concatenate(rows))
    total = log_sum_exp(log_terms)
    return Posterior(points, log_terms - total[:, None], total)


def place_nodes(
    response: Response,
    terms: Terms,
    y: np.ndarray,
    sites: Sites,
    prior: Prior,
    nodes: int | None = None,
    start: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Standardised points about each site's mode, and log weights that integrate its likelihood over the prior.

    A Gaussian response has a normal posterior, for which the smallest rule is exact.
    """
    sd = np.sqrt(prior.variance)
    guess = np.zeros_like(sd) if start is None else (start - prior.mean) / sd.clip(min=1e-12)
    mode, precision = _mode(response, terms, y, sites, prior, guess)
    root = np.linalg.cholesky(np.linalg.inv(precision)) if sd.shape[1] > 1 else precision**-0.5
    if nodes is None:
        narrow = sd.shape[1] == 1 and (sd * root[:, 0]).max() < _NARROW
        nodes = _NARROW_NODES if narrow else nodes_for(sd.shape[1])
    points, log_weights = rule(sd.shape[1], 1 if response.is_gaussian else nodes)
    z = mode[:, None] + points @ root.transpose(0, 2, 1)
    volume = np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    return z, log_weights + volume + ((points**2).sum(axis=1) - (z**2).sum(axis=2)) / 2


def _mode(
    response: Response, terms: Terms, y: np.ndarray, sites: Sites, prior: Prior, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The standardised mode and the curvature there, by Newton's method with a step length per site."""
    sd = np.sqrt(prior.variance)

    def eta(z: np.ndarray) -> np.ndarray:
        return terms.eta((prior.mean + sd * z)[sites.index, None])

    def height(z: np.ndarray) -> np.ndarray:
        return sites.sum(response.log_prob(eta(z), y)[:, 0]) - (z**2).sum(axis=1) / 2

    reached = None
    for _ in range(_MOST_STEPS):
        score, curvature = response.derivatives(eta(z)[:, 0], y)
        if terms.slopes is not None:
            across = terms.loadings.transpose(0, 2, 1)
            score, curvature = (across @ score[..., None])[..., 0], across @ curvature @ terms.loadings
        slope = sd * sites.sum(score) - z
        precision = sd[:, :, None] * sites.sum(curvature) * sd[:, None, :] + np.eye(sd.shape[1])
        step = np.linalg.solve(precision, slope[..., None])[..., 0] if sd.shape[1] > 1 else slope / precision[:, 0]
        if response.is_gaussian or not (step * slope).sum(axis=1).max() > 2 * _REMAINING_GAIN:
            return z + step, precision
        reached = height(z) if reached is None else reached
        for _ in range(_MOST_HALVINGS):
            trial = height(z + step)
            if not (worse := trial < reached - 1e-9 * np.abs(reached)).any():
                break
            step[worse] /= 2
        z, reached = z + step, trial
    return z, precision


def with_noise(response: Response, terms: Terms, y: np.ndarray, site: np.ndarray, effects: Effects) -> Response:
    """One EM step for the Gaussian noise: the expected squared residual under these effects."""
    if not response.is_gaussian:
        return response
    squares = (y - terms.fixed[:, 0] - effects.mean[site, 0]) ** 2 + effects.variance[site, 0]
    return replace(response, noise=float(np.sqrt(max(squares.mean(), 1e-12 * (y.var() or 1.0)))))
