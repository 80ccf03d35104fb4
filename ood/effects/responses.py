"""The distribution of a target given its linear predictor η, whose last axis has an entry per output."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ood.core import Task

_LARGEST_LOG_RATE = 60.0  # a far node may overflow; its weight is zero either way


@dataclass(frozen=True)
class Response:
    """Gaussian with standard deviation ``noise``, Bernoulli, softmax or Poisson, as the task has it."""

    task: Task
    noise: float = 1.0

    @property
    def is_gaussian(self) -> bool:
        return self.task.kind == "regression"

    def log_prob(self, eta: np.ndarray, y: np.ndarray) -> np.ndarray:
        """(rows, nodes), from η (rows, nodes, outputs)."""
        from scipy.special import gammaln

        z, y = eta[..., 0], y[:, None]
        if self.is_gaussian:
            return -0.5 * (((y - z) / self.noise) ** 2 + np.log(2 * np.pi * self.noise**2))
        if self.task.kind == "binary":
            return log_sigmoid((2 * y - 1) * z)
        if self.task.kind == "count":
            return y * z - np.exp(z.clip(max=_LARGEST_LOG_RATE)) - gammaln(y + 1.0)
        return np.take_along_axis(eta, y[..., None], axis=2)[..., 0] - log_sum_exp(eta)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        if self.is_gaussian:
            return eta
        if self.task.kind == "binary":
            return 0.5 + 0.5 * np.tanh(eta / 2)
        if self.task.kind == "count":
            return np.exp(eta.clip(max=_LARGEST_LOG_RATE))
        return np.exp(eta - log_sum_exp(eta)[..., None])

    def statistic(self, y: np.ndarray) -> np.ndarray:
        """What ``mean`` is the mean of, (rows, outputs)."""
        return np.eye(self.task.classes)[y] if self.task.kind == "multiclass" else y[:, None]

    def variance(self, mean: np.ndarray) -> np.ndarray:
        """The derivative of each output's mean in its own η."""
        if self.is_gaussian:
            return np.ones_like(mean)
        return mean if self.task.kind == "count" else mean * (1 - mean)

    def derivatives(self, eta: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient (rows, outputs) of ``log_prob`` in η, and its negative Hessian (rows, outputs, outputs)."""
        mean, dispersion = self.mean(eta), self.noise**2 if self.is_gaussian else 1.0
        if self.task.kind == "multiclass":
            curvature = mean[:, :, None] * (np.eye(self.task.classes) - mean[:, None, :])
        else:
            curvature = self.variance(mean)[..., None]
        return (self.statistic(y) - mean) / dispersion, curvature / dispersion


def log_sigmoid(z: np.ndarray) -> np.ndarray:
    return np.minimum(z, 0) - np.log1p(np.exp(-np.abs(z)))


def log_sum_exp(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """SciPy's takes longer to check its arguments than a boosting round has to spare."""
    if values.shape[axis] <= 8:  # NumPy reduces a short last axis slowly
        parts = np.moveaxis(values, axis, 0)
        top = reduce(np.maximum, parts)
        return np.asarray(np.log(sum(np.exp(part - top) for part in parts)) + top)
    top = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)
