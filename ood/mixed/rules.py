"""This module gives points and weights for expectations under a standard normal vector."""

from __future__ import annotations

from functools import cache
from itertools import product

import numpy as np

from ood.core.prediction import normal_rule


@cache
def rule(dimensions: int, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return about ``nodes`` points (points, dimensions) and their log weights. Every rule is exact for quadratics.

    The rule is a product of Gauss–Hermite rules if each axis gets three points or more. Otherwise it has mirrored
    Sobol points with their covariance corrected, or two points per axis if there is no room for those.
    """
    each = int(nodes ** (1 / dimensions) + 1e-9)
    if each >= 3:
        line, weights = normal_rule(each)
        grid = np.array(list(product(range(each), repeat=dimensions)))
        return line[grid], np.log(weights)[grid].sum(axis=1)
    half = np.sqrt(dimensions) * np.eye(dimensions)
    if nodes >= 4 * dimensions:
        from scipy.special import ndtri
        from scipy.stats import qmc

        half = ndtri(qmc.Sobol(dimensions, seed=0).random_base2(int(np.log2(nodes // 2))))
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half]), np.full(2 * len(half), -np.log(2 * len(half)))
