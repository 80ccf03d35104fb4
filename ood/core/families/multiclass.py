"""The outcome is one of several classes."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ood.core.arrays import Array, identity, library, log_softmax, pick
from ood.core.families.base import Family
from ood.core.prediction import Categorical, Prediction


class Classes(Family):
    """This holds what two classes and more have in common. Labels run from 0."""

    unit, has_classes, is_bounded, point_score = "log odds", True, True, "error"
    losses, metrics = ("nll", "brier", "error", "auroc", "deviance"), ("accuracy", "auroc", "brier", "ece", "nll")

    def __init__(self, classes: int = 0) -> None:
        super().__init__(classes)
        self.support = f"a class from 0 to {classes - 1}"

    def valid(self, y: Array) -> Array:
        return (y >= 0) & (y == y.round()) & (y < self.classes)

    def encode(self, y: np.ndarray) -> np.ndarray:
        return np.eye(self.classes)[y]

    def link(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean)

    def linear_predictor(self, prediction: Prediction) -> np.ndarray:
        assert isinstance(prediction, Categorical)
        return self.from_link(prediction.log_probabilities.clip(min=-30))

    def log_probabilities(self, eta: Array) -> Array:
        """Return the log probability of each class, on the last axis."""
        return log_softmax(eta)

    def variance(self, mean: Array) -> Array:
        return mean * (1 - mean)

    def predict(self, eta: np.ndarray, variance: Any = None, spread: Any = 0.0) -> Categorical:
        return Categorical.from_logits(eta)

    def linear_model(self, l2: float, rows: float, max_iter: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(C=1 / l2, max_iter=max_iter)


class Multiclass(Classes):
    """The target is categorical, and η has a logit per class."""

    name = "categorical"
    objectives: ClassVar = {"xgboost": "multi:softprob", "catboost": "MultiClass"}

    def __init__(self, classes: int = 0) -> None:
        super().__init__(classes)
        self.outputs = classes

    def mean(self, eta: Array) -> Array:
        return np.exp(log_softmax(eta)) if library(eta) is np else eta.softmax(-1)

    def covariance(self, mean: Array) -> Array:
        return mean[..., None] * (identity(self.classes, mean) - mean[..., None, :])

    def residual(self, y: Array, mean: Array) -> Array:
        return identity(self.classes, mean)[y[..., 0]] - mean

    def log_prob(self, eta: Array, y: Array, noise: Any = 1.0) -> Array:
        return pick(log_softmax(eta), y)

    def tree_curvature(self, curvature: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2 * curvature  # as in XGBoost's own softmax, since the classes' trees step at once
