"""Training the replicas of a sweep as one network with batched matrix products."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np
import torch

from ood.core import DivergenceError, Split
from ood.models.neural.backbones import MLP
from ood.models.neural.rows import Rows
from ood.models.neural.stacked_mlp import Workspace
from ood.models.neural.trainable import Trainable
from ood.models.neural.training import Trainer


def shape_of(model: Trainable, train: Split, val: Split | None) -> Hashable | None:
    """What the data of a stack's replicas must share; None if such data cannot be stacked."""
    if not (isinstance(train.inputs, np.ndarray) or model._is_frozen):
        return None
    steps = model.step_sizes(np.unique(train.environment, return_counts=True)[1])
    counts = () if model.steps_per_epoch and model.environment_rows else (len(train), val and len(val))
    sizes = (train.inputs.shape[1:], train.inputs.dtype, len(train.environments()), val is None, counts)
    return None if steps is None else (train.task, *sizes, steps)


def train_stack(
    models: Sequence[Trainable], splits: Sequence[tuple[Split, Split | None]], checkpoint: Path | None
) -> dict[int, DivergenceError]:
    """Train prepared models, each on its own pair of splits, and return the errors of those that diverged."""
    lead, known = models[0], {}
    for model, (train, val) in zip(models, splits, strict=True):
        if (key := (id(train), id(val))) not in known:  # like settings prepare the same rows alike
            known[key] = [model._rows(split) for split in (train, val) if split is not None]
    train_rows, *val_rows = map(Rows.stacked, zip(*(known[id(t), id(v)] for t, v in splits), strict=True))
    known.clear()
    network, states = lead._build(replicas=len(models)), [model._network.state_dict() for model in models]
    network.load_state_dict({name: torch.cat([state[name] for state in states]) for name in states[0]})
    if network.offset.device.type == "cpu" and not network.mixed and lead._is_built_in:
        for module in network.modules():
            if type(module) is MLP:
                module.workspace = Workspace()
    trainer = Trainer(lead, network, train_rows, next(iter(val_rows), None), checkpoint=checkpoint, others=models[1:])
    try:
        trainer.run()
    except DivergenceError:
        if len(trainer.errors) < len(models):
            raise
    trained = network.state_dict()
    for index, model in enumerate(models):
        model._network.load_state_dict({name: value[[index]] for name, value in trained.items()})
    return trainer.errors
