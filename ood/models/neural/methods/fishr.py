"""Fishr: Rame, Dancette and Cord (2022), Eq 4, on the last layer and with its moving average, as in DomainBed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field

from ood.models.neural.baselines import Penalized
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from torch import Tensor


class Fishr(Penalized):
    """How much the variance of the rows' gradients differs between environments, as a mean over the weights.

    Each environment's variances are smoothed by ``ema``. That needs a batch of no fewer rows than there are
    environments; in a smaller one they seldom come back, and only the batch counts.
    """

    per_replica = (*Penalized.per_replica, "ema")

    ema: float = Field(0.95, ge=0, lt=1)

    def penalty(self, batch: Batch) -> Tensor:
        variances = gradient_variances(batch)
        if batch.groups.size == batch.n_environments:
            ema, present = batch.setting(self, "ema")[:, None, None], batch.groups.counts[..., None] > 0
            before = batch.state.setdefault("variances", variances.new_zeros(variances.shape))
            # Dividing the average by 1 − ema keeps the gradient's size independent of ema.
            variances = variances + ema * before
            before.copy_(variances.detach().where(present, before))
        return batch.variance(variances, self.min_rows)


def gradient_variances(batch: Batch) -> Tensor:
    """(replicas, environments, weights and biases). A row's gradient is ∂loss/∂output times the features."""
    import torch

    slopes = batch.task.family.loss_gradient(batch.outputs, batch.target[..., None])
    slopes, features = batch.groups.padded(slopes).mT, batch.groups.padded(batch.features)
    rows = batch.groups.counts.clamp(min=1)[..., None, None]

    def means(first: Tensor, second: Tensor) -> Tensor:
        return torch.cat([first @ second, first.sum(dim=3, keepdim=True)], dim=3) / rows

    return (means(slopes * slopes, features * features) - means(slopes, features).square()).flatten(2)
