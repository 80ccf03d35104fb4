"""The outcome is a whole number from 0 up."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ood.core.arrays import Array, library, log_factorial
from ood.core.families.base import Family
from ood.core.prediction import Poisson


class Count(Family):
    """The target is Poisson, and η is the logarithm of its mean."""

    name, unit, support = "poisson", "log rate", "a whole number from 0 up"
    losses = ("deviance", "mse", "mae", "nll")
    objectives: ClassVar = {"xgboost": "count:poisson", "catboost": "Poisson"}

    def valid(self, y: Array) -> Array:
        return (y >= 0) & (y == y.round())

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, 1e-12))

    def mean(self, eta: Array) -> Array:
        # A far node may overflow. Its weight is zero either way, but infinity would make the gradient NaN.
        return library(eta).exp(eta.clip(max=600.0 if eta.itemsize == 8 else 70.0))

    def variance(self, mean: Array) -> Array:
        return mean

    def log_prob(self, eta: Array, y: Array, noise: Any = 1.0) -> Array:
        return y * eta - self.mean(eta) - log_factorial(y)

    def loss(self, eta: Array, y: Array) -> Array:
        """Return half the deviance."""
        return eta.exp() - y * eta + y.xlogy(y) - y

    def tree_curvature(self, curvature: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.maximum(curvature, y / 2)  # a rate far below its count would step without bound

    def start(self, y: np.ndarray) -> float:
        return float(np.log(max(y.mean(), 1 / len(y))))

    def predict(self, eta: np.ndarray, variance: Any = None, spread: Any = 0.0) -> Poisson:
        return Poisson(eta.ravel(), spread**0.5)

    def linear_model(self, l2: float, rows: float, max_iter: int) -> Any:
        from sklearn.linear_model import PoissonRegressor

        return PoissonRegressor(alpha=l2 / rows, max_iter=max_iter)
