"""What a checkpoint keeps of a trainer, and going on from it."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

import torch

from ood.core import DivergenceError
from ood.core.progress import say
from ood.models.checkpoint import Checkpoint
from ood.models.neural.optimizers import Optimizer
from ood.models.neural.randomness import random_state, set_random_state
from ood.models.neural.trainable import TrainingState


def checkpoint_of(trainer: TrainingState, path: Path) -> Checkpoint:
    first, *others = ({"target": m.target(), "settings": m.settings(), "seed": m.seed} for m in trainer.models)
    owner = {**first, "rows": zlib.crc32(trainer.train.target.cpu().numpy().tobytes())}
    defaults = type(trainer.model).model_construct().settings()  # type: ignore[attr-defined]
    return Checkpoint(path, owner | ({"others": others} if others else {}), defaults)


def save(checkpoint: Checkpoint, trainer: TrainingState, optimizer: Optimizer, batches: list[Any]) -> None:
    """``batches`` is the state of each replica's generator before it drew the epoch that is not complete yet."""
    first, *others = (
        {"batches": state, "curves": model.curves, "summary": model.summary}
        for model, state in zip(trainer.models, batches, strict=True)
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
    values, arrays = saved
    tensors = {group: {name: torch.from_numpy(a) for name, a in named.items()} for group, named in arrays.items()}
    trainer.step, trainer.epoch_steps = values["step"], values.get("epoch_steps", 0)
    if "epoch" in tensors:
        trainer.epoch_total.copy_(tensors.pop("epoch")["total"])
    if (state := tensors.pop("random", None)) and trainer.model._draws_in_torch:
        set_random_state(state)
    trainer.errors.update({index: DivergenceError(message) for index, message in values.get("errors", [])})
    for model, rng, own in zip(trainer.models, rngs, [values, *values.get("others", [])], strict=True):
        rng.bit_generator.state = own["batches"]
        model.curves.update(own["curves"])
        model.summary.update(own["summary"])
    trainer.network.load_state_dict(tensors.pop("network"))
    for group, kept in (("best", trainer.best_weights), ("state", trainer.state)):
        kept.update({name: tensor.to(trainer.device) for name, tensor in tensors.pop(group, {}).items()})
    moments = {int(group.removeprefix("adam")): named for group, named in tensors.items()}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": moments})
    done = len(trainer.model.curves.get("train_objective", []))
    further = f" and {trainer.epoch_steps:,} more steps" * bool(trainer.epoch_steps)
    say(f"Resuming after epoch {done} of {trainer.model.epochs}{further}.")
    return done
