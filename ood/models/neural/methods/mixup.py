"""Inter-domain Mixup: Zhang et al. (2018), §2, between rows of different environments as in Yan et al. (2020)."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from ood.models.neural.baselines import PointNetwork
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from torch import Tensor


class Mixup(PointNetwork):
    """Trains on λ·x + (1 − λ)·x' with the loss λ·loss(y) + (1 − λ)·loss(y'), where each step draws λ from Beta(α, α).

    x' is of another environment, unless one fills over half the batch. Graphs cannot be added, so their features are.
    """

    needs_environments = True
    per_replica = ("alpha",)

    alpha: float = Field(0.2, gt=0)

    @property
    def is_replayable(self) -> bool:
        return False

    @property
    def alters_inputs(self) -> bool:
        return bool(self._row_shape)

    def draws(self, steps: int, rng: np.random.Generator) -> np.ndarray:
        return np.column_stack([rng.beta(self.alpha, self.alpha, steps), rng.random(steps)])

    def altered(self, inputs: Tensor, batch: Batch) -> Tensor:
        return _mixed(inputs, *_pairing(batch))

    def objective(self, batch: Batch) -> Tensor:
        partner, share = _pairing(batch)
        outputs = batch.outputs if self.alters_inputs else _mixed(batch.outputs, partner, share)  # the head is linear
        own, other = (replace(batch, outputs=outputs, target=y) for y in (batch.target, batch.target.take(partner)))
        return other.losses.mean(dim=1).lerp(own.losses.mean(dim=1), share)


def _pairing(batch: Batch) -> tuple[Tensor, Tensor]:
    """Each row's partner among the rows of all replicas, and λ.

    With the rows in a ring, sorted by environment, the partner lies a random distance on, beyond the largest of them.
    """
    import torch

    assert batch.draws is not None
    (replicas, rows), device = batch.environment.shape, batch.environment.device
    least = batch.groups.counts.amax(dim=1).clamp(max=rows // 2)
    distance = least + (batch.draws[:, 1] * (rows - 2 * least + 1)).long()
    partner = (torch.arange(rows, device=device) + distance[:, None]) % rows
    if not batch.in_blocks:
        order = batch.environment.argsort(dim=1, stable=True)
        partner = torch.empty_like(order).scatter_(1, order, order.gather(1, partner))
    return partner + rows * torch.arange(replicas, device=device)[:, None], batch.draws[:, 0]


def _mixed(values: Tensor, partner: Tensor, share: Tensor) -> Tensor:
    others = values.flatten(0, 1).index_select(0, partner.flatten()).view_as(values)
    return others.lerp(values, share.view(-1, *[1] * (values.ndim - 1)))
