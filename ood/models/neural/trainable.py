"""What the training loop needs of a model, and what it holds between steps."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor

from ood.core import DivergenceError, Split, Task
from ood.models.neural.network import Network
from ood.models.neural.objectives import Batch
from ood.models.neural.rows import Rows


class Trainable(Protocol):
    """``NeuralModel`` is one, and describes each member."""

    per_replica: ClassVar[tuple[str, ...]]
    seed: int
    epochs: int
    batch_size: int
    chunk_size: int
    learning_rate: float
    weight_decay: float
    environment_rows: int | None
    divergence_factor: float | None
    _network: Any
    _fitted_on_host: bool

    @property
    def task(self) -> Task: ...
    @property
    def curves(self) -> dict[str, list[float]]: ...
    @property
    def summary(self) -> dict[str, float]: ...
    @property
    def selection(self) -> str: ...
    @property
    def is_replayable(self) -> bool: ...
    @property
    def takes_small_steps(self) -> bool: ...
    @property
    def optimizer(self) -> str: ...
    @property
    def steps_per_epoch(self) -> int | None: ...
    @property
    def in_blocks(self) -> bool: ...
    @property
    def is_scheduled(self) -> bool: ...
    @property
    def alters_inputs(self) -> bool: ...
    @property
    def _is_built_in(self) -> bool: ...
    @property
    def _is_frozen(self) -> bool: ...
    @property
    def _draws_in_torch(self) -> bool: ...
    @classmethod
    def target(cls) -> str: ...
    def settings(self) -> dict[str, Any]: ...
    def objective(self, batch: Batch) -> Tensor: ...
    def watched_losses(self, batch: Batch) -> Tensor: ...
    def optimize(self, trainer: Any) -> None: ...
    def epoch_order(self, environment: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, list[int]]: ...
    def step_sizes(self, sizes: np.ndarray) -> Hashable | None: ...
    def rate_share(self, step: int, steps: int) -> float: ...
    def optimizer_settings(self, helper: str | None) -> dict[str, float]: ...
    def draws(self, steps: int, rng: np.random.Generator) -> np.ndarray | None: ...
    def altered(self, inputs: Tensor, batch: Batch) -> Tensor: ...
    def phase(self, step: int) -> int: ...
    def restarts_optimizer(self, step: int) -> bool: ...
    def _rows(self, split: Split) -> Rows: ...
    def _build(self, replicas: int = 1) -> Network: ...


@dataclass
class TrainingState:
    model: Trainable
    network: Network
    train: Rows
    val: Rows | None
    step: int = 0
    state: dict[str, Tensor] = field(default_factory=dict)
    checkpoint: Path | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    others: Sequence[Trainable] = ()
    errors: dict[int, DivergenceError] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.models, self.device = [self.model, *self.others], self.network.offset.device
        # How far the current epoch has come, and the sum of each replica's objective over those steps.
        self.epoch_steps, self.epoch_total = 0, torch.zeros(len(self.models), device=self.device, dtype=torch.float64)
