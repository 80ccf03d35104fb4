"""MMD: Li, Pan, Wang and Kot (2018), with the biased estimate of Gretton et al. (2012), Eq 5."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field, PositiveFloat

from ood.models.neural.baselines import Penalized
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from torch import Tensor

_CACHED = 2**15  # pairs of rows
_UNDERFLOW = -80.0  # exp is slow below this, and zero to any purpose


class MMD(Penalized):
    """The squared maximum mean discrepancy between two environments' features, averaged over the pairs.

    The kernel is Σ exp(−γ‖z − z'‖²) over ``gammas``, which are DomainBed's.
    """

    gammas: tuple[PositiveFloat, ...] = Field((0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0), min_length=1)

    def penalty(self, batch: Batch) -> Tensor:
        import torch

        from ood.models.neural.gradients import with_gradient

        z = batch.features.detach()
        z, gammas = z - z.mean(dim=1, keepdim=True), torch.cat([z.new_full((1,), each) for each in self.gammas])
        lengths, weights = z.square().sum(dim=2, keepdim=True), self._weights(batch)
        mixture = torch.stack([torch.ones_like(gammas), -4 * gammas])
        size, values, gradients = max(_CACHED // z.shape[1] ** 2, 1) if z.is_cpu else len(z), [], []
        for part, length, weight in zip(*(each.split(size) for each in (z, lengths, weights)), strict=True):
            distances = (length + length.mT).baddbmm_(part, part.mT, alpha=-2)
            distances.diagonal(dim1=1, dim2=2).zero_()
            terms = (-gammas[:, None] * distances.view(1, -1)).clamp_(_UNDERFLOW, 0).exp_()
            kernel, slope = (mixture @ terms).view(2, *distances.shape).mul_(weight)
            values.append(kernel.sum(dim=(1, 2)))
            gradients.append((slope.sum(dim=2, keepdim=True) * part).baddbmm_(slope, part, alpha=-1))
        return with_gradient(torch.cat(values), batch.features, torch.cat(gradients))

    def _weights(self, batch: Batch) -> Tensor:
        """Of each pair of rows. Over pairs of n environments, a mean within one counts n − 1 times, one across −1."""
        own = slice(1 if batch.in_blocks else None)  # all replicas' blocks are alike
        counts, environment = batch.groups.counts, batch.environment[own]
        counted = (counts >= self.min_rows).to(batch.outputs.dtype)
        share, n = batch.groups.spread(counted / counts.clamp(min=1))[own], counted.sum(dim=1)[own, None, None]
        signs = (environment[:, :, None] == environment[:, None, :]) * n - 1
        weights = signs * share[:, :, None] * share[:, None, :] * 2 / (n * (n - 1)).clamp(min=1)
        return weights.expand(len(counts), -1, -1)
