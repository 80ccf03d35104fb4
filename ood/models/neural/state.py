"""The training loop holds this state between steps, and a checkpoint saves it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from ood.core import DivergenceError
from ood.models.neural.network import Network
from ood.models.neural.recipe import Recipe
from ood.models.neural.rows import SplitTensors


@dataclass
class TrainingState:
    """The network's first replica is trained for ``model``, and any further ones for ``others``."""

    model: Recipe
    network: Network
    train: SplitTensors
    val: SplitTensors | None
    step: int = 0
    state: dict[str, Tensor] = field(default_factory=dict)
    """What objectives keep from step to step, as ``batch.state``."""
    checkpoint: Path | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    others: Sequence[Recipe] = ()
    errors: dict[int, DivergenceError] = field(default_factory=dict)
    """The error of each replica that has diverged."""

    def __post_init__(self) -> None:
        self.models, self.device = [self.model, *self.others], self.network.offset.device
        self.epoch_steps = 0
        """How many steps of the current epoch are done."""
        self.epoch_total = torch.zeros(len(self.models), device=self.device, dtype=torch.float64)
        """The sum of each replica's objective over those steps."""
