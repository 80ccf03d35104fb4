"""This module holds the boosting paper's reference classes, weak learners and Algorithm 1, in nats."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ood.info.measures import mutual_information
from ood.info.variables import numbers


def reference_classes(x: Any, columns: Sequence[int]) -> np.ndarray:
    """Return a number per row, which rows share if they agree in these columns (Definition 3.1)."""
    return np.unique(numbers(x, "x")[:, list(columns)], axis=0, return_inverse=True)[1].ravel()


def weak_learning_margins(y: Any, learner: Any, environment: Any) -> dict[Any, float]:
    """Return for each environment the γ that a learner's output gains on a constant, I(y; h | e) (Definition 5.1).

    With the residuals as ``y`` and one environment, it is the γ of Definition B.1.
    """
    y, learner, environment = map(np.asarray, (y, learner, environment))
    return {
        e: mutual_information(y[environment == e], learner[environment == e]) for e in np.unique(environment).tolist()
    }


def standard_boosting(x: Any, y: Any, step: float = 0.3, gamma: float = 0.0) -> Iterator[tuple[np.ndarray, float]]:
    """Run Algorithm 1 with stumps and squared error, and yield each round's prediction and γ of Definition B.1.

    Fitting the residuals takes the place of reweighting. It ends when the training error no longer falls, or when
    the best stump has less information than ``gamma``.
    """
    x, y = numbers(x, "x"), numbers(y, "y").ravel()
    prediction = np.full(len(y), y.mean())
    while True:
        stump = _best_stump(x, residual := y - prediction)
        if np.square(residual - step * stump).sum() >= np.square(residual).sum() - 1e-12 * len(y) * y.var():
            return
        if (margin := mutual_information(residual, stump > 0)) < gamma > 0:
            return
        yield (prediction := prediction + step * stump), margin


def _best_stump(x: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """Return the output of the stump that explains most of the centred residuals, or zeros if nothing can be cut."""
    order, left = x.argsort(axis=0), np.arange(1, len(x))[:, None]
    ordered = np.take_along_axis(x, order, axis=0)
    gains = residual[order].cumsum(axis=0)[:-1] ** 2 / (left * (len(x) - left)) * (ordered[1:] > ordered[:-1])
    if not gains.any():
        return np.zeros(len(x))
    row, column = np.unravel_index(gains.argmax(), gains.shape)
    below = x[:, column] <= ordered[row, column]
    return np.where(below, residual[below].mean(), residual[~below].mean())
