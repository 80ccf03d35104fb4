"""This module writes a trainer's state to a checkpoint, and restores it."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

import torch

from ood.core import DivergenceError
from ood.core.progress import say
from ood.migrations.checkpoints import with_later_values
from ood.models.checkpoint import Checkpoint
from ood.models.neural.optimizers import Optimizer
from ood.models.neural.randomness import random_state, set_random_state
from ood.models.neural.state import TrainingState


def checkpoint_of(trainer: TrainingState, path: Path) -> Checkpoint:
    """Return the checkpoint at this path, which belongs to the trainer's models and training targets."""
    first, *others = (
        {"target": model.target(), "settings": model.settings(), "seed": model.seed} for model in trainer.models
    )
    owner = {**first, "rows": zlib.crc32(trainer.train.target.cpu().numpy().tobytes())}
    defaults = type(trainer.model).model_construct().settings()
    return Checkpoint(path, owner | ({"others": others} if others else {}), defaults)


def save(checkpoint: Checkpoint, trainer: TrainingState, optimizer: Optimizer, rng_states: list[Any]) -> None:
    """Write the checkpoint. ``rng_states`` are those of the replicas' generators before they drew the current epoch."""
    first, *others = (
        {"batches": state, "curves": model.curves, "summary": model.summary}
        for model, state in zip(trainer.models, rng_states, strict=True)
    )
    errors = [[index, str(error)] for index, error in trainer.errors.items()]
    tensors = {"network": trainer.network.state_dict(), "best": trainer.best_weights, "state": trainer.state}
    tensors |= {f"adam{index}": moments for index, moments in optimizer.state_dict()["state"].items()}
    tensors |= {"epoch": {"total": trainer.epoch_total}, "random": random_state()}
    checkpoint.write(
        {"step": trainer.step, "epoch_steps": trainer.epoch_steps, **first, "others": others, "errors": errors},
        {group: {name: t.detach().cpu().numpy() for name, t in named.items()} for group, named in tensors.items()},
    )


def resume(checkpoint: Checkpoint, trainer: TrainingState, optimizer: Optimizer, rngs: list[Any]) -> int:
    """Restore what ``save`` wrote, if anything, and return the number of whole epochs done."""
    if (saved := checkpoint.read()) is None:
        return 0
    values, arrays = with_later_values(saved[0]), saved[1]
    tensors = {group: {name: torch.from_numpy(a) for name, a in named.items()} for group, named in arrays.items()}
    trainer.step, trainer.epoch_steps = values["step"], values["epoch_steps"]
    if "epoch" in tensors:
        trainer.epoch_total.copy_(tensors.pop("epoch")["total"])
    if (state := tensors.pop("random", None)) and trainer.model._draws_in_torch:
        set_random_state(state)
    trainer.errors.update({index: DivergenceError(message) for index, message in values["errors"]})
    for model, rng, replica in zip(trainer.models, rngs, [values, *values["others"]], strict=True):
        rng.bit_generator.state = replica["batches"]
        model.curves.update(replica["curves"])
        model.summary.update(replica["summary"])
    trainer.network.load_state_dict(tensors.pop("network"))
    for group, kept in (("best", trainer.best_weights), ("state", trainer.state)):
        kept.update({name: tensor.to(trainer.device) for name, tensor in tensors.pop(group, {}).items()})
    moments = {int(group.removeprefix("adam")): named for group, named in tensors.items()}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
    done = len(trainer.model.curves.get("train_objective", []))
    further = f" and {trainer.epoch_steps:,} more steps" if trainer.epoch_steps else ""
    say(f"Resuming after epoch {done} of {trainer.model.epochs}{further}.")
    return done
