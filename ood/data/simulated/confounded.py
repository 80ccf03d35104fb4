"""The two linear simulations of the boosting paper (§6), with hidden confounders."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from ood.core import Benchmark, DataInfo, Gaussian, GaussianMixture, Split, Task, Truth
from ood.core.seeds import stream
from ood.data.dataset import Dataset, Source


class _LinearConfounding(Dataset):
    """Each confounder U is normal about its environment's mean, and has one proxy U + noise.

    The target is the first proxy, plus ``effects`` · U, plus noise. ``test_ood`` adds ``shift`` to every mean.
    """

    effects: ClassVar[tuple[float, ...]]

    environments: int = Field(10, ge=1)
    rows_per_environment: int = Field(500, ge=1)
    shift: float = 0.2
    mean_range: float = Field(50.0, gt=0)
    confounder_sd: tuple[float, float] = (0.5, 0.6)
    noise: float = Field(0.5, gt=0)

    @model_validator(mode="after")
    def _check_spread(self) -> Self:
        if not 0 < self.confounder_sd[0] <= self.confounder_sd[1]:
            raise ValueError("confounder_sd is a range of standard deviations: give [low,high] with 0 < low <= high.")
        return self

    @abstractmethod
    def _observed(self) -> int:
        """Return how many of the proxies are inputs."""

    def describe(self) -> DataInfo:
        return DataInfo(Task("regression"), no_environments="" if self.environments > 1 else "data.environments is 1")

    def build(self, source: Source, seed: int) -> Benchmark:
        rng, shape = stream(seed, "data"), (self.environments, len(self.effects))
        means, spreads = (
            rng.uniform(-self.mean_range, self.mean_range, shape),
            rng.uniform(*self.confounder_sd, shape),
        )
        means = means[means[:, 0].argsort()]
        splits = {
            name: self._draw(means, spreads, "env", stream(seed, "data", index))
            for index, name in enumerate(("train", "val", "test_id"))
        }
        splits["test_ood"] = self._draw(means + self.shift, spreads, "shifted", stream(seed, "data", 3))
        return Benchmark(splits, "synthetic")

    def _draw(self, means: np.ndarray, spreads: np.ndarray, label: str, rng: np.random.Generator) -> Split:
        environment = np.repeat(np.arange(self.environments), self.rows_per_environment)
        hidden = rng.normal(means[environment], spreads[environment])
        proxies = rng.normal(hidden, self.noise)
        target = rng.normal(proxies[:, 0] + hidden @ self.effects, self.noise)
        bayes = self._posterior(proxies, means, spreads)
        true_component = (np.arange(len(target)), environment)
        truth = Truth(Gaussian(bayes.means[true_component], bayes.variances[true_component]), bayes, hidden)
        names = tuple(f"{label}_{index}" for index in range(self.environments))
        return Split(proxies[:, : self._observed()], target, environment, Task("regression"), names, truth)

    def _posterior(self, proxies: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> GaussianMixture:
        """Return p(y | x) with one component p(y | x, e) per environment."""
        seen = np.arange(len(self.effects)) < self._observed()
        total, gap = spreads**2 + self.noise**2, proxies[:, None] - means
        gain, effects = seen * spreads**2 / total, np.array(self.effects)
        log_weights = (-0.5 * seen * (np.log(total) + gap**2 / total)).sum(axis=2)
        return GaussianMixture(
            means=proxies[:, :1] + (means + gain * gap) @ effects,
            variances=((1 - gain) * spreads**2) @ effects**2 + self.noise**2,
            log_weights=log_weights - np.logaddexp.reduce(log_weights, axis=1, keepdims=True),
        )


class Confounded(_LinearConfounding):
    """Synthetic experiment 1: X = U + noise and Y = X − 3U + noise."""

    effects = (-3.0,)

    def _observed(self) -> int:
        return 1


class TwoConfounders(_LinearConfounding):
    """Synthetic experiment 2: Y = X − 3U₁ + 2U₂ + noise. With ``proxy`` the inputs include S = U₂ + noise."""

    effects = (-3.0, 2.0)

    rows_per_environment: int = Field(50, ge=1)
    proxy: bool = True

    def _observed(self) -> int:
        return 2 if self.proxy else 1
