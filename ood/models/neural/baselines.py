"""This module has ERM, the invariance penalties and GroupDRO."""

from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from pydantic import Field

from ood.core import DataInfo, Split
from ood.models.neural import objectives
from ood.models.neural.model import NeuralModel
from ood.models.neural.objectives import Batch
from ood.models.preprocessing import residual_variance

if TYPE_CHECKING:
    from torch import Tensor


class PointNetwork(NeuralModel):
    """This network has no random effects. In regression it predicts ``variance``, or that of its training residuals."""

    variance: float | None = Field(None, gt=0)

    def unused_on(self, data: DataInfo) -> dict[str, str]:
        unused = super().unused_on(data)
        return unused if data.task.family.is_gaussian else unused | {"variance": "this is not a regression"}

    def _finish(self, train: Split) -> None:
        if self.task.family.is_gaussian:
            variance = self.variance or residual_variance(train.target, self._training_outputs(train))
            self.arrays["variance"] = np.asarray(variance)

    def _training_outputs(self, train: Split) -> np.ndarray:
        return self.outputs(train.inputs)


class ERM(PointNetwork):
    """Empirical risk minimisation puts equal weight on each row, or on each environment in the batch."""

    weighting: Literal["rows", "environments"] = "rows"

    def objective(self, batch: Batch) -> Tensor:
        return objectives.empirical_risk(batch, self.weighting)


class Penalized(PointNetwork):
    """This minimises ERM's risk plus λ times ``penalty``. At λ = 0 and without warm-up it is ERM, step for step."""

    needs_environments = True
    per_replica: ClassVar[tuple[str, ...]] = ("penalty_weight", "warmup_steps")

    weighting: Literal["rows", "environments"] = "rows"
    penalty_weight: float = Field(1.0, ge=0)
    warmup_steps: int = Field(0, ge=0)
    warmup_weight: float = Field(0.0, ge=0)
    reset_optimizer: bool = False
    rescale: bool = False
    single_rows: Literal["keep", "skip"] = "keep"

    @abstractmethod
    def penalty(self, batch: Batch) -> Tensor:
        """Return the penalty, one value per replica."""

    @property
    def min_rows(self) -> int:
        """The rows that an environment needs in a batch to enter the penalty."""
        return 1 if self.single_rows == "keep" else 2

    def objective(self, batch: Batch) -> Tensor:
        risk, penalty = objectives.empirical_risk(batch, self.weighting), batch.log("penalty", self.penalty(batch))
        weight = self._weight(batch)
        if not isinstance(weight, float | int):
            total = risk + weight * penalty
            return total / weight.clamp(min=1.0) if self.rescale else total
        # Without a weight the penalty is left out, unless a helper has to get a gradient from it.
        total = risk + weight * penalty if weight or batch.helpers else risk
        return total / max(weight, 1.0) if self.rescale else total

    def _weight(self, batch: Batch) -> Tensor | float:
        """Return λ at this step: one number, or one per replica if those of a stack differ."""
        if "warmup_steps" in batch.varied:
            is_warm = batch.varied["warmup_steps"] <= batch.step
            return batch.setting(self, "penalty_weight").where(is_warm, self.warmup_weight)
        if batch.step < self.warmup_steps:
            return self.warmup_weight
        return batch.varied.get("penalty_weight", self.penalty_weight)

    def phase(self, step: int) -> int:
        return step >= self.warmup_steps

    def restarts_optimizer(self, step: int) -> bool:
        return self.reset_optimizer and step == self.warmup_steps

    def unused_settings(self) -> dict[str, str]:
        return {} if self.warmup_steps else dict.fromkeys(("warmup_weight", "reset_optimizer"), "warmup_steps is 0")


class IRM(Penalized):
    """Invariant risk minimisation (IRMv1) penalises the gain from rescaling the outputs in each environment."""

    estimator: Literal["squared", "split"] = "squared"

    def penalty(self, batch: Batch) -> Tensor:
        return objectives.irm_penalty(batch, self.estimator, self.min_rows)


class VaREx(Penalized):
    """Variance risk extrapolation penalises the variance of the environments' risks."""

    root: bool = False

    def penalty(self, batch: Batch) -> Tensor:
        return objectives.varex_penalty(batch, self.root, self.min_rows)


class CLoVE(Penalized):
    """CLoVE penalises the calibration error in each environment."""

    tasks = ("binary", "multiclass")

    kernel_width: float = Field(0.4, gt=0)
    root: bool = False

    def penalty(self, batch: Batch) -> Tensor:
        return objectives.clove_penalty(batch, self.kernel_width, self.root, self.min_rows)


class Sufficient(Penalized):
    """This penalises what the environment still says about the target, given the prediction."""

    kernel_width: float = Field(0.5, gt=0)

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | {"single_rows": "the penalty takes pairs of rows"}

    def penalty(self, batch: Batch) -> Tensor:
        return objectives.sufficiency_penalty(batch, self.kernel_width)


class GroupDRO(PointNetwork):
    """Group distributionally robust optimisation shifts weight to the environments with the highest risk."""

    needs_environments = True
    per_replica = ("step_size",)

    step_size: float = Field(0.01, ge=0)

    def objective(self, batch: Batch) -> Tensor:
        return objectives.group_dro(batch, batch.varied.get("step_size", self.step_size))
