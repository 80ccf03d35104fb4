"""Deep CORAL: Sun and Saenko (2016), Eq 1 to 3, in DomainBed's form, which aligns the means too."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ood.models.neural.baselines import Penalized
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from torch import Tensor


class CORAL(Penalized):
    """The mean squared difference between two environments' feature means, plus that between their covariances.

    It is averaged over the pairs of environments that have two rows or more in the batch.
    """

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | {"single_rows": "a covariance takes two rows"}

    def penalty(self, batch: Batch) -> Tensor:
        from ood.models.neural.gradients import with_gradient

        groups, rows = batch.groups, batch.groups.counts
        counted = (rows >= 2).to(batch.outputs.dtype)[..., None, None]
        count, rows = counted.sum(dim=1, keepdim=True).clamp(min=1), rows.clamp(min=2)[..., None, None]
        features = groups.padded(batch.features)  # (replicas, environments, rows, features)
        z, width = features.detach(), features.shape[3]
        means = z.sum(dim=2, keepdim=True) / rows
        centred = (
            z - means if batch.in_blocks else (z - means) * groups.padded(batch.losses.new_ones(*batch.target.shape, 1))
        )
        covariances = (centred.mT @ centred).div_(rows - 1)
        for moment in (means, covariances):
            moment.mul_(counted).sub_(moment.sum(dim=1, keepdim=True) / count).mul_(counted)
        # The mean over pairs is 2 / (n − 1) times the sum of squares about the environments' mean.
        scale = 2 / (count - 1).clamp(min=1) / width
        value = means.square().sum(dim=(1, 2, 3)) + covariances.flatten(1).norm(dim=1).square() / width
        gradient = (centred @ covariances.mul_(4 * scale / width / (rows - 1))).add_(means * (2 * scale / rows))
        return with_gradient(value * scale.flatten(), features, gradient)
