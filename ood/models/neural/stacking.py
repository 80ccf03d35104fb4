"""The replicas of a sweep are trained as one network, with batched matrix products."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch

from ood.core import DivergenceError, Split
from ood.models.neural.backbones import MLP
from ood.models.neural.network import Network
from ood.models.neural.recipe import Recipe
from ood.models.neural.stacked_mlp import Workspace
from ood.models.neural.training import Trainer


def form_stacks(models: Sequence[Recipe], splits: Sequence[tuple[Split, Split | None]]) -> list[list[int]]:
    """Return the positions of the models in each stack. A model that suits no other is in none."""
    stacks: dict[Hashable, list[int]] = {}
    for index, (model, (train, val)) in enumerate(zip(models, splits, strict=True)):
        key = (model.stack_key(), model.device, _shape_of_data(model, train, val))
        if None not in key:
            stacks.setdefault(key, []).append(index)
    return [members for members in stacks.values() if len(members) > 1]


def _shape_of_data(model: Recipe, train: Split, val: Split | None) -> Hashable | None:
    """Return what the data of a stack's replicas must share, or None if such data cannot be stacked."""
    if not (isinstance(train.inputs, np.ndarray) or model._is_frozen):
        return None
    steps = model.step_sizes(np.unique(train.environment, return_counts=True)[1])
    counts = () if model.steps_per_epoch and model.environment_rows else (len(train), val and len(val))
    sizes = (train.inputs.shape[1:], train.inputs.dtype, len(train.environments()), val is None, counts)
    return None if steps is None else (train.task, *sizes, steps)


def train_stack(
    trainer: Trainer, networks: Sequence[Network], optimize: Callable[[Trainer], None]
) -> dict[int, DivergenceError]:
    """Train these lone networks as the replicas of the trainer's, and return the errors of those that diverged."""
    stack, states = trainer.network, [network.state_dict() for network in networks]
    stack.load_state_dict({name: torch.cat([state[name] for state in states]) for name in states[0]})
    if trainer.device.type == "cpu" and not stack.mixed and trainer.model._is_built_in:
        for module in stack.modules():
            if type(module) is MLP:
                module.workspace = Workspace()
    try:
        trainer.run(optimize)
    except DivergenceError:
        if len(trainer.errors) < len(networks):
            raise
    trained = stack.state_dict()
    for index, network in enumerate(networks):
        network.load_state_dict({name: value[[index]] for name, value in trained.items()})
    return trainer.errors
