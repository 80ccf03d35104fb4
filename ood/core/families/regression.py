"""The outcome is a real number."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ood.core.arrays import Array, library
from ood.core.families.base import Family
from ood.core.prediction import Gaussian


class Regression(Family):
    """The target is normal, and η is its mean."""

    name, is_gaussian, training_score = "gaussian", True, "mse"
    objectives: ClassVar = {"xgboost": "reg:squarederror", "catboost": "RMSE"}

    def link(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def variance(self, mean: Array) -> Array:
        return library(mean).ones_like(mean)

    def log_prob(self, eta: Array, y: Array, noise: Any = 1.0) -> Array:
        log = np.log if isinstance(noise, float | int) else library(noise).log
        return -0.5 * (((y - eta) / noise) ** 2 + log(2 * np.pi * noise**2))

    def loss(self, eta: Array, y: Array) -> Array:
        return (eta - y).square()

    def loss_gradient(self, eta: Array, y: Array) -> Array:
        return 2 * (eta - y)

    def predict(self, eta: np.ndarray, variance: Any = None, spread: Any = 0.0) -> Gaussian:
        return Gaussian(eta.ravel(), spread + variance)

    def linear_model(self, l2: float, rows: float, max_iter: int) -> Any:
        from sklearn.linear_model import Ridge

        return Ridge(alpha=l2)
