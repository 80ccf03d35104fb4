"""This module gives a target's distribution at a linear predictor η, whose last axis has an entry per output."""

from __future__ import annotations

from dataclasses import dataclass

from ood.core import Task
from ood.core.arrays import Array


@dataclass(frozen=True)
class Response:
    """A response is a task's family, with the standard deviation ``noise`` if that is Gaussian."""

    task: Task
    noise: float = 1.0

    @property
    def is_gaussian(self) -> bool:
        return self.task.family.is_gaussian

    def log_prob(self, eta: Array, y: Array) -> Array:
        """Return the log probabilities (rows, nodes) at η (rows, nodes, outputs)."""
        return self.task.family.log_prob(eta, y[:, None, None], self.noise)[..., 0]

    def derivatives(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """Return the gradient of ``log_prob`` in η, and its negative Hessian (rows, outputs, outputs)."""
        family = self.task.family
        mean = family.mean(eta)
        score, curvature = family.residual(y[:, None], mean), family.covariance(mean)
        return (score / self.noise**2, curvature / self.noise**2) if self.is_gaussian else (score, curvature)
