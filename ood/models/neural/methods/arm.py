"""This module holds ARM-CML (Zhang et al. 2021, Eq 1 and §4.2), with a context that joins the features."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ood.core import Prediction, Split
from ood.models.neural.baselines import ERM
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from torch import Tensor

    from ood.mixed.segments import Segments


class ARM(ERM):
    """An adapter corrects the outputs, given a linear map of the mean features of an environment's unlabelled rows.

    In training that mean is over the environment's rows in the batch, and in prediction over all that are given.
    """

    needs_environments = True

    context_size: int = Field(8, ge=1)
    adapter_size: int = Field(32, ge=1)

    @property
    def reads_context(self) -> bool:
        return True

    @property
    def is_linear(self) -> bool:
        return False

    def helpers(self, features: Callable[[], int], rngs: list[np.random.Generator]) -> dict[str, Any]:
        from ood.models.neural.backbones import MLP, StackedLinear

        context = StackedLinear(features(), self.context_size, rngs)
        return {
            "context": context,
            "adapter": MLP([features() + self.context_size], [self.adapter_size], self.width, rngs),
        }

    def objective(self, batch: Batch) -> Tensor:
        return super().objective(self._adapted(batch))

    def watched_losses(self, batch: Batch) -> Tensor:
        return self._adapted(batch).losses

    def _adapted(self, batch: Batch) -> Batch:
        return replace(batch, outputs=batch.outputs + _correction(batch.helpers, batch.features, batch.groups))

    def outputs(self, inputs: np.ndarray, environment: Any = None) -> np.ndarray:
        """Return the adapted outputs. Without ``environment``, each row is an environment of its own."""
        import torch

        from ood.mixed.segments import Segments

        network, plain = self._network, super().outputs(inputs)
        names, codes = np.unique(np.arange(len(inputs)) if environment is None else environment, return_inverse=True)
        groups = Segments(network.tensor(codes[None]), len(names))
        with torch.no_grad(), network.arithmetic():
            correction = _correction(network.helpers, network.tensor(self._embed(inputs)[None]), groups)
        return np.asarray(plain + correction[0].double().cpu().numpy() * self.arrays["target_scale"])

    def predict_in(self, inputs: Any, environment: Any, new: bool = False) -> Prediction:
        return self._distribution(self.outputs(self._checked(inputs), np.asarray(environment).astype(str)))

    def _training_outputs(self, train: Split) -> np.ndarray:
        return self.outputs(train.inputs, train.environment)


def _correction(helpers: Mapping[str, Any], features: Tensor, groups: Segments) -> Tensor:
    import torch

    context = groups.spread(helpers["context"](groups.mean(features)))
    return helpers["adapter"].with_features(torch.cat([features, context], dim=2))[0]
