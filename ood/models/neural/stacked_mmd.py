"""This is the penalty of ``methods/mmd.py`` for a stack on the CPU, with its gradient written out.

Autograd would keep a matrix of all pairs of rows for every kernel and replica, and those do not fit in the processor's
cache. Here a few replicas are finished at a time, which halves the time of a step for 60 replicas of 96 rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ood.models.neural.objectives import Batch

_PAIRS_IN_CACHE = 2**15
_UNDERFLOW = -80.0  # exp is slow below this, and zero to any purpose


def stacked_mmd(batch: Batch, gammas: Sequence[float], min_rows: int) -> Tensor:
    """Return Σᵢⱼ wᵢⱼ k(zᵢ, zⱼ) for each replica, where k = Σ exp(−γ‖zᵢ − zⱼ‖²).

    Its gradient with respect to zᵢ is Σⱼ wᵢⱼ sᵢⱼ (zᵢ − zⱼ), where s = −4 Σ γ exp(−γ‖zᵢ − zⱼ‖²).
    """
    features = batch.features.detach()
    features, gamma = features - features.mean(dim=1, keepdim=True), features.new_tensor(gammas)
    lengths, weights = features.square().sum(dim=2, keepdim=True), _pair_weights(batch, min_rows)
    mixture = torch.stack([torch.ones_like(gamma), -4 * gamma])  # from the exponentials to k and s
    replicas_at_once, values, gradients = max(_PAIRS_IN_CACHE // features.shape[1] ** 2, 1), [], []
    for z, length, weight in zip(*(part.split(replicas_at_once) for part in (features, lengths, weights)), strict=True):
        distances = (length + length.mT).baddbmm_(z, z.mT, alpha=-2)
        distances.diagonal(dim1=1, dim2=2).zero_()
        exponentials = (-gamma[:, None] * distances.view(1, -1)).clamp_(_UNDERFLOW, 0).exp_()
        kernel, slope = (mixture @ exponentials).view(2, *distances.shape).mul_(weight)
        values.append(kernel.sum(dim=(1, 2)))
        gradients.append((slope.sum(dim=2, keepdim=True) * z).baddbmm_(slope, z, alpha=-1))
    return _WithGradient.apply(torch.cat(values), batch.features, torch.cat(gradients))


def _pair_weights(batch: Batch, min_rows: int) -> Tensor:
    """Return the weight w of each pair of rows, (replicas, rows, rows).

    In the sum over the pairs of n environments, the kernel's mean within an environment counts n − 1 times, and its
    mean across two counts −1 in each direction.
    """
    replicas = slice(1 if batch.in_blocks else None)  # all replicas' blocks are alike, so one is computed
    counts, environment = batch.groups.counts, batch.environment[replicas]
    counted = (counts >= min_rows).to(batch.outputs.dtype)
    share, n = batch.groups.spread(counted / counts.clamp(min=1))[replicas], counted.sum(dim=1)[replicas, None, None]
    multiples = (environment[:, :, None] == environment[:, None, :]) * n - 1
    weights = multiples * share[:, :, None] * share[:, None, :] * 2 / (n * (n - 1)).clamp(min=1)
    return weights.expand(len(counts), -1, -1)


class _WithGradient(torch.autograd.Function):
    """This makes values (replicas,) a function of the features, with a gradient that is already known."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, features: Tensor, gradient: Tensor) -> Tensor:
        ctx.save_for_backward(gradient)
        return values.clone()

    @staticmethod
    def backward(ctx: Any, *weights: Tensor) -> tuple[None, Tensor, None]:
        (gradient,) = ctx.saved_tensors
        return None, gradient * weights[0][:, None, None], None
