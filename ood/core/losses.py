"""Each row's loss, by the name of the metric that is its mean."""

from __future__ import annotations

from typing import Literal

import numpy as np

from ood.core.benchmark import Task
from ood.core.prediction import Categorical, Prediction

Loss = Literal["nll", "mse", "mae", "brier", "error"]


def losses_of(task: Task) -> tuple[Loss, ...]:
    """Those that suit a task, the usual one first."""
    return ("nll", "brier", "error") if task.classes else ("mse", "mae", "nll")


def row_losses(name: Loss, prediction: Prediction, y: np.ndarray) -> np.ndarray:
    if name == "nll":
        return -prediction.log_prob(y)
    if name == "error":
        return (prediction.point() != y).astype(float)
    if name == "brier":
        assert isinstance(prediction, Categorical)
        errors = (prediction.probabilities - np.eye(prediction.log_probabilities.shape[1])[y]) ** 2
        return errors[:, 1] if errors.shape[1] == 2 else errors.sum(axis=1)
    return np.abs(prediction.point() - y) ** (2 if name == "mse" else 1)


def site_weights(sizes: np.ndarray, full: int = 30) -> np.ndarray:
    """Every site counts alike, except that one with fewer than ``full`` rows counts in proportion to its rows."""
    weights = np.minimum(sizes, full)
    return weights / weights.sum()


def over_sites(losses: np.ndarray, environment: np.ndarray) -> float:
    """The mean of the sites' mean losses, by ``site_weights``."""
    _, site, sizes = np.unique(environment, return_inverse=True, return_counts=True)
    return float(site_weights(sizes) @ (np.bincount(site, losses) / sizes))
