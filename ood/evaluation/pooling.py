"""This module estimates p(y | f) by pooling the true conditionals of rows with a like f. It needs no label."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, logsumexp

from ood.core import Categorical, DataError, Gaussian, GaussianMixture, Prediction

_TAILS = 7.0  # standard deviations that the grid reaches beyond each mean
_MAX_GRID = 20_000
_FEWEST_FOR_A_TREND = 10


@dataclass(frozen=True)
class PoolingLoss:
    """This is what pooling loses, as means over rows in nats."""

    lost: float
    """KL(p ‖ p(y | f)): what the rows' own conditionals p say about y beyond f."""
    misread: float
    """KL(p(y | f) ‖ q), if a prediction q was given."""


def pool(truth: Prediction, representation: np.ndarray, groups: np.ndarray, q: Prediction | None = None) -> PoolingLoss:
    """Pool ``truth`` over rows of one group whose scalar ``representation`` falls in one quantile bin.

    A bin's width would pass for lost information. For a continuous target, each bin's linear trend in f is therefore
    taken off y, which changes no information given f and lets n^(1/3) bins do. Classes get n^(1/2) bins.
    """
    lost = misread = 0.0
    for rows in _cells(representation, groups, 1 / 2 if isinstance(truth, Categorical) else 1 / 3):
        cell_truth = truth[rows]
        if isinstance(cell_truth, Categorical):
            log_p = cell_truth.log_probabilities
            log_q = q[rows].log_probabilities if isinstance(q, Categorical) else None
        else:
            log_p, log_q = _on_a_grid(cell_truth, None if q is None else q[rows], representation[rows])
        mixture = np.exp(logsumexp(log_p, axis=0)) / len(rows)
        entropy = len(rows) * entr(mixture).sum()
        lost += entropy - entr(np.exp(log_p)).sum()
        if log_q is not None:
            misread -= entropy + log_q.sum(axis=0)[mixture > 0] @ mixture[mixture > 0]
    return PoolingLoss(lost / len(truth), misread / len(truth))


def components(prediction: Prediction) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the means, variances and weights of a normal or a mixture of normals, each (rows, components)."""
    if isinstance(prediction, GaussianMixture):
        return prediction.means, prediction.variances, np.exp(prediction.log_weights)
    if isinstance(prediction, Gaussian):
        return prediction.mean[:, None], np.asarray(prediction.variance)[:, None], np.ones((len(prediction), 1))
    raise DataError(f"The decomposition cannot pool a {type(prediction).__name__} truth. Use eval=standard.")


def _cells(values: np.ndarray, groups: np.ndarray, exponent: float) -> Iterator[np.ndarray]:
    """Yield the rows of each group's bins. Equal values share a bin."""
    order = np.lexsort((values, groups))
    for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        ordered, bins = values[rows], max(1, round(len(rows) ** exponent))
        edges = ordered[np.arange(1, bins) * len(rows) // bins]
        cuts = np.unique([ordered.searchsorted(edges, "left"), ordered.searchsorted(edges, "right")])
        # An edge that is not a tie is cut on both sides, and would sit in a bin of its own.
        cuts = cuts[np.diff(cuts, prepend=-2) > 1]
        yield from (cell for cell in np.split(rows, cuts) if len(cell))


def _on_a_grid(truth: Prediction, q: Prediction | None, f: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the log probabilities (rows, points) of y less its trend in f, under the truth and under q."""
    means, variances, weights = components(truth)
    trend, centred = np.zeros(len(f)), f - f.mean()
    if len(f) >= _FEWEST_FOR_A_TREND and np.ptp(f) > 0:
        trend = centred * (centred @ truth.point()) / (centred @ centred)
    matters = weights > 1e-12
    shifted, sd = (means - trend[:, None])[matters], np.sqrt(variances[matters])
    low, high, step = (shifted - _TAILS * sd).min(), (shifted + _TAILS * sd).max(), sd.min() / 1.5
    if (high - low) / step > _MAX_GRID:
        raise DataError("The true noise is too small beside the target's range to decompose. Use eval=standard.")
    grid = np.arange(low, high, step)

    def log_mass(prediction: Prediction) -> np.ndarray:
        return np.column_stack([prediction.log_prob(point + trend) for point in grid]) + np.log(step)

    return log_mass(truth), None if q is None else log_mass(q)
