"""MMD: Li, Pan, Wang and Kot (2018), with the biased estimate of Gretton et al. (2012), Eq 5."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import Field, PositiveFloat

from ood.models.neural.baselines import Penalized
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from torch import Tensor

_CACHED = 2**16  # pairs of rows
_UNDERFLOW = -80.0  # exp is slow below this, and zero to any purpose


class MMD(Penalized):
    """The squared maximum mean discrepancy between two environments' features, averaged over the pairs.

    The kernel is Σ exp(−γ‖z − z'‖²) over ``gammas``, which are DomainBed's.
    """

    gammas: tuple[PositiveFloat, ...] = Field((0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0), min_length=1)

    def penalty(self, batch: Batch) -> Tensor:
        import torch

        z, counts = batch.features, batch.groups.counts
        counted = (counts >= self.min_rows).to(z.dtype)
        rows = (z.detach(), batch.environment, batch.groups.spread(counted / counts.clamp(min=1)), counted.sum(dim=1))
        size = max(_CACHED // z.shape[1] ** 2, 1) if z.is_cpu else len(z)
        found = [self._with_gradient(*part) for part in zip(*(each.split(size) for each in rows), strict=True)]
        value, gradient = map(torch.cat, zip(*found, strict=True))
        return value + ((z - z.detach()) * gradient).sum(dim=(1, 2))

    def _with_gradient(self, z: Tensor, environment: Tensor, share: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
        """Autograd would keep a matrix for each γ. This keeps their sum, and its derivative."""
        import torch

        z = z - z.mean(dim=1, keepdim=True)
        lengths = z.square().sum(dim=2, keepdim=True)
        distances = (lengths + lengths.mT).baddbmm_(z, z.mT, alpha=-2).clamp_(min=0)
        distances.diagonal(dim1=1, dim2=2).zero_()
        kernel, slope, term = torch.zeros_like(distances), torch.zeros_like(distances), torch.empty_like(distances)
        for gamma in self.gammas:
            torch.mul(distances, -gamma, out=term).clamp_(min=_UNDERFLOW).exp_()
            kernel += term
            slope.add_(term, alpha=-gamma)
        # The sum over pairs of environments counts a mean within one n − 1 times, and subtracts each mean across.
        n = count[:, None, None]
        weights = torch.eq(environment[:, :, None], environment[:, None, :], out=term).mul_(n).sub_(1)
        weights.mul_(share[:, :, None] * 2 / (n * (n - 1)).clamp(min=1)).mul_(share[:, None, :])
        slope.mul_(weights).diagonal(dim1=1, dim2=2).zero_()
        gradient = (slope.sum(dim=2, keepdim=True) * z).baddbmm_(slope, z, beta=4, alpha=-4)
        return kernel.mul_(weights).sum(dim=(1, 2)), gradient
