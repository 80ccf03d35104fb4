"""The outcome is one of two classes."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ood.core.arrays import Array, library, log_sigmoid, sigmoid
from ood.core.families.multiclass import Classes


class Binary(Classes):
    """The target is Bernoulli, and η is the logit of class 1."""

    name = "bernoulli"
    objectives: ClassVar = {"xgboost": "binary:logistic", "catboost": "Logloss"}

    def __init__(self, classes: int = 2) -> None:
        super().__init__(2)
        self.support = "0 or 1"

    def from_link(self, values: np.ndarray) -> np.ndarray:
        return np.diff(values)

    def log_probabilities(self, eta: Array) -> Array:
        one = log_sigmoid(eta)
        return library(eta).concatenate([one - eta, one], axis=-1)

    def mean(self, eta: Array) -> Array:
        return sigmoid(eta)

    def log_prob(self, eta: Array, y: Array, noise: Any = 1.0) -> Array:
        return log_sigmoid((2 * y - 1) * eta)

    def loss(self, eta: Array, y: Array) -> Array:
        return eta.new_zeros(()).logaddexp((1 - 2 * y) * eta)
