"""SWAD takes the mean of the weights after every step in the valley of the validation loss.

It follows Cha et al. (2021), "SWAD: Domain generalization by seeking flat minima", Algorithm 2, and its constants.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from ood.models.neural.state import TrainingState

OPTIMUM_PATIENCE, OVERFIT_PATIENCE, TOLERANCE = 3, 6, 1.3


def valley(losses: Sequence[float]) -> range:
    """Return the epochs to average, counted from 0.

    They start where the loss is the least of ``OPTIMUM_PATIENCE`` epochs, and end before ``OVERFIT_PATIENCE`` in a row
    exceed ``TOLERANCE`` times the mean of those. A loss that is still falling gives the last epoch.
    """
    start = next((at for at, loss in enumerate(losses) if loss <= min(losses[at : at + OPTIMUM_PATIENCE])), 0)
    window = losses[start : start + OPTIMUM_PATIENCE]
    level = sum(window) / len(window)
    limit = level + (TOLERANCE - 1) * abs(level)  # a log density may be negative
    late = range(start + 1, len(losses) - OVERFIT_PATIENCE + 1)
    return range(start, next((at for at in late if min(losses[at : at + OVERFIT_PATIENCE]) > limit), len(losses)))


def add_step(trainer: TrainingState, epoch: int, share: float) -> None:
    """Add the weights to their epoch's mean. The trainer's state keeps each epoch's, so a checkpoint does too."""
    for name, value in _floats(trainer).items():
        if (key := f"mean {epoch} {name}") not in trainer.state:
            trainer.state[key] = value.new_zeros(value.shape)
        trainer.state[key].add_(value, alpha=share)


def finish(trainer: TrainingState) -> None:
    """Give each replica its mean. Batch normalisation's statistics are averaged like the weights."""
    for index, model in enumerate(trainer.models):
        epochs = valley(model.curves["val_loss"])
        replica = index if len(trainer.models) > 1 else ...  # a lone network's layers may have no replica axis
        for name, value in _floats(trainer).items():
            value[replica] = sum(trainer.state[f"mean {epoch} {name}"][replica] for epoch in epochs) / len(epochs)
        model.summary.update(first_averaged_epoch=epochs.start + 1, selected_epoch=epochs.stop)


def _floats(trainer: TrainingState) -> dict[str, Tensor]:
    named = [*trainer.network.named_parameters(), *trainer.network.backbone.named_buffers("backbone")]
    return {name: value.detach() for name, value in named if value.is_floating_point()}
