"""What a checkpoint keeps of a trainer, and going on from it."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, Any

import torch

from ood.core import DivergenceError
from ood.core.progress import say
from ood.models.neural.checkpoint import Checkpoint

if TYPE_CHECKING:
    from ood.models.neural.training import Trainer


def _checkpoint(trainer: Trainer) -> Checkpoint:
    assert trainer.checkpoint is not None
    first, *others = ({"target": m.target(), "settings": m.settings(), "seed": m.seed} for m in trainer.models)
    owner = {**first, "rows": zlib.crc32(trainer.train.target.cpu().numpy().tobytes())}
    return Checkpoint(trainer.checkpoint, owner | ({"others": others} if others else {}))


def save(trainer: Trainer, optimizer: torch.optim.Optimizer, rngs: list[Any]) -> None:
    first, *others = (
        {"batches": rng.bit_generator.state, "curves": model.curves, "summary": model.summary}
        for model, rng in zip(trainer.models, rngs, strict=True)
    )
    errors = [[index, str(error)] for index, error in trainer.errors.items()]
    tensors = {"network": trainer.network.state_dict(), "best": trainer.best_weights, "state": trainer.state}
    tensors |= {f"adam{index}": moments for index, moments in optimizer.state_dict()["state"].items()}
    _checkpoint(trainer).write({"step": trainer.step, **first, "others": others, "errors": errors}, tensors)


def resume(trainer: Trainer, optimizer: torch.optim.Optimizer, rngs: list[Any]) -> int:
    """Restore what ``save`` wrote, if anything, and return the number of epochs done."""
    saved = _checkpoint(trainer).read() if trainer.checkpoint else None
    if saved is None:
        return 0
    values, tensors = saved
    trainer.step = values["step"]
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
    done = len(trainer.model.curves["train_objective"])
    say(f"Resuming after epoch {done} of {trainer.model.epochs}.")
    return done
