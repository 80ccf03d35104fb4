"""The one training loop, for one model or a stack of replicas."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ood.core import DivergenceError
from ood.core.progress import progress
from ood.core.seeds import stream
from ood.models.neural import averaging
from ood.models.neural.feeds import GraphBatch, Stream, send, take, take_each
from ood.models.neural.objectives import LOGGED, Batch
from ood.models.neural.optimizers import Optimizer, StackOptimizer, lone_optimizer, restart, scale_rates
from ood.models.neural.randomness import random_state, repeating
from ood.models.neural.replay import Replay, is_wanted
from ood.models.neural.resuming import checkpoint_of, resume, save
from ood.models.neural.rows import Read
from ood.models.neural.rows import Rows as Rows
from ood.models.neural.trainable import Trainable, TrainingState

# So many rows are enough to tell that a fit has diverged. A pass over all of Camelyon17 takes minutes.
_WATCHED_ROWS, _WATCHED_IMAGES = 8192, 512
_CHECKPOINT_SECONDS = 0.25  # shorter epochs share a checkpoint, or writing would take longer than training


class Trainer(TrainingState):
    """Fits ``network`` to the objective of ``model``, and its further replicas, if any, to those of ``others``.

    A replica that diverges enters ``errors``, and the others go on. When none is left, the first error is raised.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task, self.learned = self.model.task, dict(self.network.learned)
        settings = {name: [getattr(model, name) for model in self.models] for name in self.model.per_replica}
        self.varied = {name: self.network.tensor(np.array(v)) for name, v in settings.items() if len(set(v)) > 1}
        self.step_chunk = sys.maxsize if self.model.alters_inputs else self.model.chunk_size
        self.helpers = self.network.helper_modules
        self.draws: Tensor | None = None
        """The random numbers of the current epoch, (steps, replicas, numbers)."""
        self.replaying = is_wanted(self.device) and self.model.is_replayable and "warmup_steps" not in self.varied
        self.replays: dict[Hashable, Replay] = {}

    def run(self) -> None:
        watched = self.train.thinned(_WATCHED_IMAGES)
        with self.threads(), self.network.arithmetic():
            if (factor := self.model.divergence_factor) is None:
                return self.model.optimize(self)
            untrained = self.mean_losses(watched, _WATCHED_ROWS)
            self.model.optimize(self)
            trained = self.mean_losses(watched, _WATCHED_ROWS)
            for index, (before, after) in enumerate(zip(untrained, trained, strict=True)):
                if not after <= factor * max(before, 1.0):
                    self._fail(index, f"the mean loss rose from {before:.3g} to {after:.3g}")

    def threads(self) -> AbstractContextManager[None]:
        return _threads(
            1 if self.network.backbone.single_thread and self.model.takes_small_steps else torch.get_num_threads()
        )

    def optimizer(self) -> Optimizer:
        groups = self.network.parameter_groups()
        each = [[model.optimizer_settings(group.get("helper")) | group for group in groups] for model in self.models]
        if len(self.models) > 1:
            return StackOptimizer(self.model.optimizer, each)
        return lone_optimizer(self.model.optimizer, each[0], self.replaying)

    def adam(self) -> None:
        """Minibatch epochs, ending on the last one, the one with the best validation loss, or an average."""
        lead, rngs = self.model, [stream(model.seed, "batches") for model in self.models]
        everyone = self.train.environment.cpu().numpy()
        own = (everyone[start : start + n] for start, n in zip(self.train.starts, self.train.sizes, strict=True))
        distinct: dict[bytes, np.ndarray] = {}
        environments = [distinct.setdefault(each.tobytes(), each) for each in own]
        optimizer, file = self.optimizer(), self.checkpoint and checkpoint_of(self, self.checkpoint)
        done = resume(file, self, optimizer, rngs) if file else 0
        batches = [rng.bit_generator.state for rng in rngs]

        def save_if_due(seconds: float | None = None) -> None:
            if file and file.is_due(seconds):
                save(file, self, optimizer, batches)

        for epoch in progress(range(done + 1, lead.epochs + 1), "epochs", initial=done, total=lead.epochs):
            order, sizes = self._draw(environments, rngs, first=epoch == 1)
            self._record_each("train_objective", self._epoch(order, sizes, optimizer, save_if_due))
            self._record_logged(len(sizes))
            if self.val is not None:
                self._record_each("val_loss", self.mean_losses(self.val))
                if lead.selection == "best_val":
                    self._keep_best(epoch)
            batches = [rng.bit_generator.state for rng in rngs]
            save_if_due(_CHECKPOINT_SECONDS)
        if self.best_weights:
            self.network.load_state_dict(self.best_weights)
        for model in self.models:
            model.summary["selected_epoch"] = _best_epoch(model) if self.best_weights else lead.epochs
        if lead.selection == "swad":
            averaging.finish(self)

    def _draw(self, environments: list[np.ndarray], rngs: list[Any], first: bool) -> tuple[Tensor, list[int]]:
        """An epoch's rows (replicas, rows), and how many each step takes.

        Replicas with like environments and generators, as those of one seed often have, share the work of a draw.
        """
        order, draws, known = [], [], {}
        for index, (model, environment, rng) in enumerate(zip(self.models, environments, rngs, strict=True)):
            key = (id(environment), str(rng.bit_generator.state)) if model._is_built_in else index
            if key not in known:
                rows, sizes = model.epoch_order(environment, rng)
                seen = sizes[:1] if model.in_blocks else sizes
                share = _single_row_share(environment[rows[: sum(seen)]], seen) if first else None
                known[key] = rows, sizes, share, rng.bit_generator.state
            rows, sizes, share, rng.bit_generator.state = known[key]
            if share is not None:
                model.summary["single_row_share"] = share
            order.append(rows)
            if (own := model.draws(len(sizes), rng)) is not None:
                draws.append(own)
        self.draws = self.network.tensor(np.stack(draws, axis=1)) if draws else None
        return torch.from_numpy(np.stack(order)).add_(torch.tensor(self.train.starts)[:, None]), sizes

    def _epoch(
        self,
        order: Tensor,
        sizes: list[int],
        optimizer: Optimizer,
        after_step: Callable[[], None] = lambda: None,
    ) -> list[float]:
        """Each replica's mean objective. On a GPU, the host waits only to read those, and for a checkpoint."""
        split, arranged = self.train, self.train.steps(order, sizes) if max(sizes) <= self.step_chunk else None
        mean_rows, left = sum(sizes) / len(sizes), slice(self.epoch_steps, None)
        on_host, steps = order.split(sizes, dim=1)[left], send(order, self.device).split(sizes, dim=1)[left]
        with closing(self._read_ahead(split, on_host)) as chunks:
            for rows in progress(steps, "steps", initial=self.epoch_steps, total=len(sizes)):
                if restarting := [at for at, model in enumerate(self.models) if model.restarts_optimizer(self.step)]:
                    restart(optimizer, restarting)
                if self.model.is_scheduled:
                    scale_rates(optimizer, self.model.rate_share(self.step, self.model.epochs * len(sizes)))
                step: Callable[..., Tensor] = partial(self._step, optimizer, mean_rows)
                read: list[Any] = [each.contiguous() for each in arranged[self.epoch_steps]] if arranged else []
                if isinstance(split.inputs, Stream):
                    read = [next(chunks) if rows.shape[1] <= self.step_chunk else chunks]
                if self._can_replay(rows.shape[1], read):
                    step = self.replays.setdefault((rows.shape, mean_rows, self.model.phase(self.step)), Replay(step))
                self.epoch_total += step(rows, *read)
                if self.model.selection == "swad":
                    averaging.add_step(self, self.step // len(sizes), 1 / len(sizes))
                self.step, self.epoch_steps = self.step + 1, self.epoch_steps + 1
                after_step()
        means = list((self.epoch_total / len(sizes)).tolist())
        self.epoch_steps = 0
        self.epoch_total.zero_()
        return means

    def _read_ahead(self, split: Rows, steps: Iterable[Tensor]) -> Generator[Any, None, None]:
        """The inputs of each pass through the network that ``backward`` makes in these steps."""
        chunks = (rows.split(min(self.step_chunk, rows.shape[1]), dim=1) for rows in steps)
        yield from take_each(split.inputs, chain.from_iterable(parts * min(len(parts), 2) for parts in chunks))

    def _can_replay(self, rows: int, read: list[Any]) -> bool:
        if not self.replaying:
            return False
        is_usual = self.model.in_blocks or rows == self.model.batch_size
        return is_usual and rows <= self.model.chunk_size and not any(isinstance(x, GraphBatch) for x in read)

    def _step(
        self, optimizer: Optimizer, mean_rows: float, rows: Tensor, inputs: Any = None, *labels: Tensor
    ) -> Tensor:
        optimizer.zero_grad()
        losses = self.backward(rows, mean_rows, inputs, labels=labels)
        optimizer.step()
        return losses

    def backward(
        self, rows: Tensor, mean_rows: float, inputs: Any = None, split: Rows | None = None, labels: Read = ()
    ) -> Tensor:
        """Add the objective's gradient on ``rows`` (replicas, rows) to the parameters, and return its values.

        The rows are those of ``split``, by default ``train``. ``inputs`` are theirs, and ``labels`` their targets and
        environments, if they have been read.

        Beyond ``chunk_size`` rows, a first pass finds the gradient with respect to the outputs, and to the features if
        the objective reads them. A second carries it through the network a chunk at a time. That is exact, in bounded
        memory. Batch normalisation takes its statistics from each chunk, and counts them in the second pass only.
        Dropout draws the same in both.
        ``inputs`` is then an iterator that gives the chunks of both passes.
        """
        if not self.network.training:
            self.network.train()
        split = split or self.train
        feed, size, rows = split.inputs, self.step_chunk, rows if labels else rows.contiguous()
        labels = labels or split.labels(rows)
        batch = self._batch(split, labels, self.network.offset, mean_rows)  # its outputs come after the pass
        batch.in_blocks, batch.draws = (
            self.model.in_blocks,
            None if self.draws is None else self.draws[self.epoch_steps],
        )
        if rows.shape[1] <= size:
            inputs = take(feed, rows) if inputs is None else inputs
            if self.model.alters_inputs and isinstance(numbers := self.network.numbers(inputs), Tensor):
                inputs = self.model.altered(numbers, batch)
            batch.outputs, batch.embed = self.network.with_features(inputs)
            losses = self.model.objective(batch)
            losses.sum().backward()
            return losses.detach()
        parts, leaves, states = rows.split(size, dim=1), list[Tensor](), list[dict[str, Tensor]]()
        chunks = (take(feed, part) for part in parts * 2) if inputs is None else inputs

        def drawing(chunk: Any, index: int) -> Tensor:
            states.append(random_state())
            return self.network(chunk)

        def features(chunk: Any, index: int) -> Tensor:
            with repeating(states[index]):
                return self.network.embed(chunk)

        def first_pass(function: Callable[[Any, int], Tensor], read: Iterable[Any]) -> Tensor:
            with torch.no_grad():
                buffers = [(buffer, buffer.clone()) for buffer in self.network.buffers()]
                leaves.append(torch.cat([function(chunk, index) for index, chunk in enumerate(read)], dim=1))
                for buffer, before in buffers:
                    buffer.copy_(before)
            return leaves[-1].requires_grad_()

        batch.outputs = first_pass(drawing, islice(chunks, len(parts)))
        batch.embed = partial(first_pass, features, (take(feed, part) for part in parts))
        losses = self.model.objective(batch)
        gradients = [torch.zeros_like(leaf) for leaf in leaves]
        for leaf, gradient in zip(leaves, gradients, strict=True):
            leaf.grad = gradient
        losses.sum().backward()
        for state, *own in zip(states, *(gradient.split(size, dim=1) for gradient in gradients), strict=True):
            with repeating(state):
                outputs, embed = self.network.with_features(next(chunks))
            with repeating(state):
                torch.autograd.backward([outputs, embed()] if len(own) > 1 else [outputs], own)
        return losses.detach()

    def all_rows(self, split: Rows) -> Tensor:
        return split.all()

    @torch.no_grad()
    def mean_losses(self, split: Rows, most: int | None = None) -> list[float]:
        """Each replica's mean row loss, without any penalty: the same measure for every objective."""
        rows, chunk, sizes = split.all(), self.model.chunk_size, split.sizes
        if most and len(self.models) > 1:
            rows = rows[:, :: -(-split.size // most)].contiguous()
        embed = partial(self.network.infer, split.inputs, chunk, self.network.embed, rows)
        outputs = self.network.infer(split.inputs, chunk, rows=rows)
        batch = self._batch(split, split.labels(rows), outputs, split.size, embed)
        if most or len(set(sizes)) == 1:
            return list(self.model.watched_losses(batch).mean(dim=1).tolist())
        # The rows with which a shorter replica starts over form an environment apart, and do not count.
        own = torch.arange(split.size, device=self.device) < torch.tensor(sizes, device=self.device)[:, None]
        apart = batch.environment.where(own, split.n_environments)
        losses = self.model.watched_losses(replace(batch, environment=apart, n_environments=split.n_environments + 1))
        return list((losses.where(own, 0).sum(dim=1) / own.sum(dim=1)).tolist())

    def mean_loss(self, split: Rows) -> float:
        return self.mean_losses(split)[0]

    def record(self, curve: str, value: float) -> float:
        """Add a point to a lone model's learning curve."""
        self._record_each(curve, [value])
        return value

    def _record_each(self, curve: str, values: list[float]) -> None:
        for index, (model, value) in enumerate(zip(self.models, values, strict=True)):
            points = model.curves.setdefault(curve, [])
            if not math.isfinite(value):
                self._fail(index, f"{curve} is {value} in epoch {len(points) + 1}")
            points.append(value)

    def _record_logged(self, steps: int) -> None:
        for key, total in self.state.items():
            if key.startswith(LOGGED):
                for model, mean in zip(self.models, (total / steps).tolist(), strict=True):
                    model.curves.setdefault(key.removeprefix(LOGGED), []).append(mean)
                total.zero_()

    def _fail(self, index: int, symptom: str) -> None:
        self.errors.setdefault(index, self.diverged(symptom, index))
        if len(self.errors) == len(self.models):
            raise self.errors[0]

    def diverged(self, symptom: str, replica: int = 0) -> DivergenceError:
        return DivergenceError(
            f"Training diverged: {symptom}. Lower model.learning_rate (now {self.models[replica].learning_rate:g}) "
            "or the penalty weight, if there is one."
        )

    def _keep_best(self, epoch: int) -> None:
        improved = [index for index, model in enumerate(self.models) if _best_epoch(model) == epoch]
        for name, value in self.network.state_dict().items():
            if len(improved) == len(self.models):
                self.best_weights[name] = value.clone()
            elif improved:
                self.best_weights[name][improved] = value[improved]

    def _batch(self, split: Rows, labels: Read, outputs: Tensor, mean_rows: float, embed: Any = None) -> Batch:
        target, environment = labels
        shared = (self.learned, self.state, self.step, mean_rows, self.varied)
        context = None if split.context is None else split.context[environment]
        return Batch(
            self.task, outputs, target, environment, split.n_environments, *shared, context, embed, self.helpers
        )


def _best_epoch(model: Trainable) -> int:
    return int(np.argmin(model.curves["val_loss"])) + 1


def _single_row_share(environment: np.ndarray, sizes: list[int]) -> float:
    """Of the environments present in a batch, the share with one row: there a penalty sees only row noise."""
    step = np.repeat(np.arange(len(sizes)), sizes)
    return float(np.mean(np.unique(step * (environment.max() + 1) + environment, return_counts=True)[1] == 1))


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Adam's moments of a dead unit decay into subnormal numbers, which are many times slower, so those become zero."""
    before, was_flushing = torch.get_num_threads(), sys.float_info.min / 2 == 0
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(was_flushing)
