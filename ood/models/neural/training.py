"""The one training loop."""

from __future__ import annotations

import math
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ood.core import DivergenceError
from ood.core.progress import progress, say
from ood.core.seeds import stream
from ood.models.neural.checkpoint import Checkpoint
from ood.models.neural.feeds import Feed, Stream
from ood.models.neural.network import Network
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from ood.models.neural.model import NeuralModel

_BLOW_UP = 100.0  # a fit whose loss ends this many times above an untrained network's has diverged
_WATCHED_ROWS = 8192  # enough to tell that; a pass over all of Camelyon17 takes minutes
_CHECKPOINT_SECONDS = 0.25  # shorter epochs share a checkpoint, or writing would take longer than training


@dataclass
class Rows:
    """A split as the network reads it, with environments numbered from 0."""

    inputs: Feed
    target: Tensor
    environment: Tensor
    n_environments: int

    def thinned(self, most: int) -> Rows:
        """At most so many rows, evenly spaced, if they have to be read in batches; otherwise all."""
        if not isinstance(self.inputs, Stream):
            return self
        rows = slice(None, None, -(-len(self.target) // most))
        inputs = Stream(self.inputs.inputs[rows], self.inputs.device)
        return Rows(inputs, self.target[rows], self.environment[rows], self.n_environments)


@dataclass
class Trainer:
    """Fits ``network`` to the objective of ``model``."""

    model: NeuralModel
    network: Network
    train: Rows
    val: Rows | None
    step: int = 0
    state: dict[str, Tensor] = field(default_factory=dict)
    checkpoint: Path | None = None
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.task, self.learned = self.model.task, dict(self.network.learned)

    def run(self) -> None:
        watched = self.train.thinned(_WATCHED_ROWS)
        untrained = self.mean_loss(watched)
        with _threads(1 if self.network.backbone.single_thread else torch.get_num_threads()):
            self.model.optimize(self)
        trained = self.mean_loss(watched)
        if not trained <= _BLOW_UP * max(untrained, 1.0):
            raise self.diverged(f"the mean loss rose from {untrained:.3g} to {trained:.3g}")

    def adam(self) -> None:
        """Minibatch epochs, ending on the last one or on the one with the best validation loss."""
        model, rng = self.model, stream(self.model.seed, "batches")
        environment = self.train.environment.cpu().numpy()
        optimizer = torch.optim.Adam(
            self.network.parameters(), lr=model.learning_rate, weight_decay=model.weight_decay, fused=True
        )
        done, saved_at = self._resume(optimizer, rng), time.monotonic()
        for epoch in progress(range(done + 1, model.epochs + 1), "epochs", initial=done, total=model.epochs):
            steps = model.batches(environment, rng)
            if epoch == 1:
                model.summary["single_row_share"] = _single_row_share(environment, steps)
            self.record("train_objective", self._epoch(steps, optimizer))
            if self.val is not None:
                self.record("val_loss", self.mean_loss(self.val))
                if model.selection == "best_val" and self._best_epoch() == epoch:
                    self.best_weights = {name: value.clone() for name, value in self.network.state_dict().items()}
            if self.checkpoint and time.monotonic() - saved_at >= _CHECKPOINT_SECONDS:
                self._save(optimizer, rng)
                saved_at = time.monotonic()
        if self.best_weights:
            self.network.load_state_dict(self.best_weights)
        model.summary["selected_epoch"] = self._best_epoch() if self.best_weights else model.epochs

    def _best_epoch(self) -> int:
        return int(np.argmin(self.model.curves["val_loss"])) + 1

    def _checkpoint(self) -> Checkpoint:
        assert self.checkpoint is not None
        model, targets = self.model, self.train.target.cpu().numpy()
        fit = {"target": model.target(), "settings": model.settings(), "seed": model.seed}
        return Checkpoint(self.checkpoint, {**fit, "rows": zlib.crc32(targets.tobytes())})

    def _save(self, optimizer: torch.optim.Optimizer, rng: np.random.Generator) -> None:
        values = {"step": self.step, "batches": rng.bit_generator.state}
        values |= {"curves": self.model.curves, "summary": self.model.summary}
        tensors = {"network": self.network.state_dict(), "best": self.best_weights, "state": self.state}
        tensors |= {f"adam{index}": moments for index, moments in optimizer.state_dict()["state"].items()}
        self._checkpoint().write(values, tensors)

    def _resume(self, optimizer: torch.optim.Optimizer, rng: np.random.Generator) -> int:
        """Restore what ``_save`` wrote, if anything, and return the number of epochs done."""
        saved = self._checkpoint().read() if self.checkpoint else None
        if saved is None:
            return 0
        values, tensors = saved
        self.step, rng.bit_generator.state = values["step"], values["batches"]
        self.model.curves.update(values["curves"])
        self.model.summary.update(values["summary"])
        self.network.load_state_dict(tensors.pop("network"))
        self.best_weights = tensors.pop("best", {})
        self.state.update({name: t.to(self.network.offset.device) for name, t in tensors.pop("state", {}).items()})
        moments = {int(group.removeprefix("adam")): named for group, named in tensors.items()}
        optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
        done = len(self.model.curves["train_objective"])
        say(f"Resuming after epoch {done} of {self.model.epochs}.")
        return done

    def _epoch(self, steps: list[np.ndarray], optimizer: torch.optim.Optimizer) -> float:
        sizes = [len(rows) for rows in steps]
        mean_rows = sum(sizes) / len(sizes)
        total: Any = 0.0
        for rows in progress(self.network.tensor(np.concatenate(steps))[None].split(sizes, dim=1), "steps"):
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
        carries it through the network a chunk at a time. That is exact, in bounded memory. Batch
        normalisation takes its statistics from each chunk, and counts them in the second pass only.
        """
        if not self.network.training:
            self.network.train()
        inputs, size = self.train.inputs, self.model.chunk_size
        chunked = rows.shape[1] > size
        if chunked:
            with torch.no_grad():
                buffers = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
                outputs = torch.cat([self.network(inputs[part]) for part in rows.split(size, dim=1)], dim=1)
                for buffer, before in buffers:
                    buffer.copy_(before)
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
