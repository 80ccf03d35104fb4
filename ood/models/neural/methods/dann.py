"""DANN follows Ganin et al. (2016), Eq 10 and 13 to 15, with one class of the adversary per training environment."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, PositiveInt

from ood.core import Split
from ood.models.neural.baselines import Penalized
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from torch import Tensor


class DANN(Penalized):
    """An adversary learns the environment from the features, whose gradient is reversed.

    Both take a step on every batch. The adversary has an optimiser of its own; the penalty is its cross-entropy.
    """

    per_replica = (*Penalized.per_replica, "adversary_learning_rate", "adversary_weight_decay")

    adversary_hidden: tuple[PositiveInt, ...] = (32,)
    adversary_learning_rate: float = Field(1e-3, gt=0)
    adversary_weight_decay: float = Field(0.0, ge=0)
    adversary_momentum: float = Field(0.5, ge=0, lt=1)

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | {"single_rows": "the adversary reads every row"}

    def _fit_preprocessing(self, train: Split) -> None:
        super()._fit_preprocessing(train)
        self.arrays["environments"] = np.asarray(len(train.environments()))

    def helpers(self, features: Callable[[], int], rngs: list[np.random.Generator]) -> dict[str, Any]:
        from ood.models.neural.backbones import MLP

        return {"adversary": MLP([features()], self.adversary_hidden, int(self.arrays["environments"]), rngs)}

    def optimizer_settings(self, helper: str | None) -> dict[str, float]:
        if helper is None:
            return super().optimizer_settings(helper)
        rates = {"lr": self.adversary_learning_rate, "weight_decay": self.adversary_weight_decay}
        return rates | {"momentum": self.adversary_momentum}

    def penalty(self, batch: Batch) -> Tensor:
        logits, _ = batch.helpers["adversary"].with_features(reverse_gradient(batch.features))
        log_probabilities = logits.mT.log_softmax(dim=1)  # (replicas, environments, rows)
        return -log_probabilities.gather(1, batch.environment[:, None]).mean(dim=(1, 2))


def reverse_gradient(z: Tensor) -> Tensor:
    """Return z with the sign of its gradient reversed, as 2·z − z in which the first z is a constant."""
    return z.lerp(z.detach(), 2.0)
