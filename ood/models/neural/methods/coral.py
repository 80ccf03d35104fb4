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
        groups, means = batch.groups, batch.groups.mean(batch.features)
        centred = groups.padded(batch.features - groups.spread(means))
        covariances = centred.mT @ centred / (groups.counts - 1).clamp(min=1)[..., None, None]
        count = (groups.counts >= 2).sum(dim=1)
        # The mean over pairs is 2n / (n − 1) times the variance, which needs no pairs.
        return (batch.variance(means, 2) + batch.variance(covariances, 2)) * 2 * count / (count - 1).clamp(min=1)
