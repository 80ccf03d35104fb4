"""The one training loop."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ood.core import DivergenceError
from ood.core.progress import progress
from ood.core.seeds import stream
from ood.models.neural.network import Network
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from ood.models.neural.model import NeuralModel

_BLOW_UP = 100.0  # a fit whose loss ends this many times above an untrained network's has diverged


@dataclass
class Rows:
    """A split as tensors on the network's device, with environments numbered from 0."""

    inputs: Tensor
    target: Tensor
    environment: Tensor
    n_environments: int


@dataclass
class Trainer:
    """Fits ``network`` to the objective of ``model``."""

    model: NeuralModel
    network: Network
    train: Rows
    val: Rows | None
    step: int = 0
    state: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.task, self.learned = self.model.task, dict(self.network.learned)

    def run(self) -> None:
        untrained = self.mean_loss(self.train)
        with _threads(1 if self.network.backbone.single_thread else torch.get_num_threads()):
            self.model.optimize(self)
        trained = self.mean_loss(self.train)
        if not trained <= _BLOW_UP * max(untrained, 1.0):
            raise self.diverged(f"the mean loss rose from {untrained:.3g} to {trained:.3g}")

    def adam(self) -> None:
        """Minibatch epochs, ending on the last one or on the one with the best validation loss."""
        model, rng = self.model, stream(self.model.seed, "batches")
        environment = self.train.environment.cpu().numpy()
        optimizer = torch.optim.Adam(
            self.network.parameters(), lr=model.learning_rate, weight_decay=model.weight_decay, fused=True
        )
        best: tuple[float, int, dict[str, Tensor]] | None = None
        for epoch in progress(range(1, model.epochs + 1), "epochs"):
            steps = model.batches(environment, rng)
            if epoch == 1:
                model.summary["single_row_share"] = _single_row_share(environment, steps)
            self.record("train_objective", self._epoch(steps, optimizer))
            if self.val is not None:
                loss = self.record("val_loss", self.mean_loss(self.val))
                if model.selection == "best_val" and (best is None or loss < best[0]):
                    best = (loss, epoch, {name: value.clone() for name, value in self.network.state_dict().items()})
        if best is not None:
            self.network.load_state_dict(best[2])
        model.summary["selected_epoch"] = model.epochs if best is None else best[1]

    def _epoch(self, steps: list[np.ndarray], optimizer: torch.optim.Optimizer) -> float:
        sizes = [len(rows) for rows in steps]
        mean_rows = sum(sizes) / len(sizes)
        total: Any = 0.0
        for rows in self.network.tensor(np.concatenate(steps))[None].split(sizes, dim=1):
            if self.model.restarts_optimizer(self.step):
                optimizer.state.clear()
            optimizer.zero_grad()
            total += self.backward(rows, mean_rows)
            optimizer.step()
            self.step += 1
        return float(total) / len(steps)

    def backward(self, rows: Tensor, mean_rows: float) -> Tensor:
        """Add the objective's gradient on ``rows`` (replicas, rows) to the parameters, and return its value.

        Beyond ``chunk_size`` rows, a first pass finds the gradient with respect to the outputs and a second
        carries it through the network a chunk at a time. That is exact, in bounded memory.
        """
        if not self.network.training:
            self.network.train()
        inputs, size = self.train.inputs, self.model.chunk_size
        chunked = rows.shape[1] > size
        if chunked:
            with torch.no_grad():
                outputs = torch.cat([self.network(inputs[part]) for part in rows.split(size, dim=1)], dim=1)
            outputs.requires_grad_()
        else:
            outputs = self.network(inputs[rows])
        loss = self.model.objective(self._batch(self.train, rows, outputs, mean_rows)).sum()
        loss.backward()
        if chunked:
            assert outputs.grad is not None
            for part, gradient in zip(rows.split(size, dim=1), outputs.grad.split(size, dim=1), strict=True):
                self.network(inputs[part]).backward(gradient)
        return loss.detach()

    def all_rows(self, split: Rows) -> Tensor:
        return torch.arange(len(split.target), device=split.target.device)[None]

    @torch.no_grad()
    def mean_loss(self, split: Rows) -> float:
        """The mean row loss, without any penalty: the same measure for every objective."""
        outputs = self.network.infer(split.inputs, self.model.chunk_size)
        return self._batch(split, self.all_rows(split), outputs, len(split.target)).losses.mean().item()

    def record(self, curve: str, value: float) -> float:
        """Add a point to a learning curve."""
        points = self.model.curves.setdefault(curve, [])
        if not math.isfinite(value):
            raise self.diverged(f"{curve} is {value} in epoch {len(points) + 1}")
        points.append(value)
        return value

    def diverged(self, symptom: str) -> DivergenceError:
        return DivergenceError(
            f"Training diverged: {symptom}. Lower model.learning_rate (now {self.model.learning_rate:g}) "
            "or the penalty weight, if there is one."
        )

    def _batch(self, split: Rows, rows: Tensor, outputs: Tensor, mean_rows: float) -> Batch:
        return Batch(
            self.task,
            outputs,
            split.target[rows],
            split.environment[rows],
            split.n_environments,
            self.learned,
            self.state,
            self.step,
            mean_rows,
        )


def _single_row_share(environment: np.ndarray, steps: list[np.ndarray]) -> float:
    """Of the environments present in a batch, the share with one row: there a penalty sees only row noise."""
    step = np.repeat(np.arange(len(steps)), [len(rows) for rows in steps])
    _, counts = np.unique(step * (environment.max() + 1) + environment[np.concatenate(steps)], return_counts=True)
    return float(np.mean(counts == 1))


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
