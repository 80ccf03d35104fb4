"""How a network is trained: its batches, optimiser, schedule and augmentation. Importing this imports no torch."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from ood.core import DataInfo
from ood.models.neural import samplers
from ood.models.neural.choice import BackboneChoice

Augmentation = Literal["crop", "flip", "colour", "grey"]


class Recipe(BackboneChoice):
    """The settings of the training loop, which are the same for every objective."""

    epochs: int = Field(20, ge=1)
    batch_size: int = Field(100, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    optimizer: Literal["adam", "adamw", "sgd"] = "adam"
    momentum: float = Field(0.9, ge=0, lt=1)
    """That of SGD, or Adam's β₁."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    schedule_warmup: float = Field(0.0, ge=0, lt=1)
    """The share of the steps over which the learning rate first rises from zero."""
    augment: tuple[Augmentation, ...] = ()
    environments_per_batch: PositiveInt | None = None
    environment_rows: PositiveInt | None = None
    """Each step draws so many rows from every environment, as DomainBed does, in place of ``batch_size``."""
    steps_per_epoch: PositiveInt | None = None
    """With ``environment_rows``. By default an epoch draws as many rows as there are."""
    selection: Literal["last", "best_val", "swad"] = "last"
    divergence_factor: float | None = Field(100.0, gt=1)
    """A fit whose loss ends so many times above an untrained network's has diverged. None: only if it is not finite."""

    @model_validator(mode="after")
    def _check_sampler(self) -> Self:
        if (self.environments_per_batch or 0) > self.batch_size:
            raise ValueError("environments_per_batch exceeds batch_size. Lower the first or raise the second.")
        if self.environment_rows and self.environments_per_batch:
            raise ValueError("environment_rows draws from every environment. Unset it or environments_per_batch.")
        return self

    def batches(self, environment: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """The rows of each step in one epoch."""
        if self.environment_rows:
            return list(samplers.from_each(environment, self.environment_rows, self.steps_per_epoch, rng))
        if self.environments_per_batch is None:
            return samplers.shuffled(len(environment), self.batch_size, rng)
        return samplers.balanced(environment, self.batch_size, self.environments_per_batch, rng)

    def epoch_order(self, environment: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, list[int]]:
        """``batches``, end to end, and the size of each."""
        steps = self.batches(environment, rng)
        return np.concatenate(steps), [len(rows) for rows in steps]

    @property
    def in_blocks(self) -> bool:
        """Whether every batch has an equal block of rows from each environment, in their order."""
        return bool(self.environment_rows) and type(self).batches is Recipe.batches

    def step_sizes(self, sizes: np.ndarray) -> Hashable | None:
        """Given the environments' sizes, what else than the rows decides the steps' sizes; None if chance does."""
        return ()

    @property
    def is_scheduled(self) -> bool:
        return self.schedule != "constant" or self.schedule_warmup > 0

    def rate_share(self, step: int, steps: int) -> float:
        """The share of the learning rate at this step, counted from 0, of so many."""
        if step < (rising := round(self.schedule_warmup * steps)):
            return (step + 1) / rising
        done = (step - rising) / (steps - rising)
        return {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[self.schedule]

    def why_unsupported(self, data: DataInfo) -> str | None:
        if self.selection != "last" and not data.has_val:
            return f"selection={self.selection} needs a val split, and there is none (use selection=last)"
        return super().why_unsupported(data)

    def unused_on(self, data: DataInfo) -> dict[str, str]:
        unused = super().unused_on(data)
        if self.environment_rows:
            unused["batch_size"] = "environment_rows decides the size of a batch"
        else:
            unused["steps_per_epoch"] = "environment_rows is not set"
        if data.inputs != "images":
            unused["augment"] = "the inputs are not images"
        elif self._is_frozen:
            unused["augment"] = "a frozen backbone's features are computed once"
        return unused
