"""The tradeoff simulation of the environment-modeling paper (§5.1)."""

from __future__ import annotations

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ood.core import Benchmark, DataInfo, Gaussian, Split, Task, Truth
from ood.core.seeds import stream
from ood.data.dataset import Dataset, Source


class Tradeoff(Dataset):
    """The inputs are c = e + noise and s = α·e + noise; the target is c + (effect of e) + noise (Eq 31 to 37).

    ``val`` and ``test_id`` are fresh rows of the training environments, a fifth as many as ``train`` has.
    The four ``sigma_`` keys are standard deviations.
    """

    alpha: float = Field(1.0, ge=0)
    misspecified: bool = False
    train_environments: int = Field(50, ge=1)
    test_environments: int = Field(50, ge=1)
    rows_per_environment: int = Field(1000, ge=1)
    sigma_e: float = Field(1.0, gt=0)
    sigma_c: float = Field(1.0, gt=0)
    sigma_u: float = Field(1.0, gt=0)
    sigma_noise: float = Field(1.0, gt=0)

    @model_validator(mode="after")
    def _check_alpha(self) -> Self:
        if self.misspecified and self.alpha > 1:
            raise ValueError(f"The misspecified regime (Eq 37) needs alpha from 0 to 1, not {self.alpha:g}.")
        return self

    def describe(self) -> DataInfo:
        lone = "" if self.train_environments > 1 else "data.train_environments is 1"
        return DataInfo(Task("regression"), no_environments=lone)

    def build(self, source: Source, seed: int) -> Benchmark:
        seen = stream(seed, "data", 0).normal(0, self.sigma_e, self.train_environments)
        unseen = stream(seed, "data", 1).normal(0, self.sigma_e, self.test_environments)
        rows, few = self.rows_per_environment, max(1, self.rows_per_environment // 5)
        splits = {
            "train": self._draw(seen, "seen", rows, stream(seed, "data", 2)),
            "val": self._draw(seen, "seen", few, stream(seed, "data", 3)),
            "test_id": self._draw(seen, "seen", few, stream(seed, "data", 4)),
            "test_ood": self._draw(unseen, "unseen", rows, stream(seed, "data", 5)),
        }
        return Benchmark(splits, "synthetic")

    def bayes_risk(self) -> float:
        """Return the least environment-average risk of any predictor p(y | x): Eq 40, or Eq 45 if misspecified."""
        z = np.linspace(-10, 10, 4001)
        weights = np.exp(-(z**2) / 2)
        effect = self._effect(z * np.hypot(self.sigma_e, self.sigma_c))
        risks = np.log1p(effect**2 * self._posterior_variance() / self.sigma_noise**2) / 2
        return float(weights @ risks / weights.sum())

    def _posterior_variance(self) -> float:
        """Return Var(e | c, s), the V_α of Eq 40."""
        return 1 / (self.sigma_e**-2 + self.sigma_c**-2 + (self.alpha / self.sigma_u) ** 2)

    def _effect(self, c: np.ndarray) -> np.ndarray:
        """Return the coefficient of e in the target (Eq 36 or Eq 41)."""
        if self.misspecified:
            return self.alpha + (1 - self.alpha) * c
        return np.full_like(c, self.alpha)

    def _draw(self, levels: np.ndarray, label: str, rows: int, rng: np.random.Generator) -> Split:
        environment = np.repeat(np.arange(len(levels)), rows)
        e = levels[environment]
        c, s = rng.normal(e, self.sigma_c), rng.normal(self.alpha * e, self.sigma_u)
        effect, variance = self._effect(c), self._posterior_variance()
        posterior_mean = variance * (c / self.sigma_c**2 + self.alpha * s / self.sigma_u**2)
        truth = Truth(
            conditional=Gaussian(c + effect * e, self.sigma_noise**2),
            bayes=Gaussian(c + effect * posterior_mean, self.sigma_noise**2 + effect**2 * variance),
            confounder=e,
            causal=c,
        )
        target = rng.normal(c + effect * e, self.sigma_noise)
        names = tuple(f"{label}_{index:02d}" for index in range(len(levels)))
        return Split(np.column_stack([c, s]), target, environment, Task("regression"), names, truth)
