"""The neural generalized mixed model: a network plus a normal intercept per environment."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ood.core import Categorical, DataInfo, Gaussian, Poisson, Prediction, Split
from ood.models.neural import samplers
from ood.models.neural.model import NeuralModel
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from torch import Tensor

    from ood.models.neural.training import Trainer

FAMILY = {"regression": "gaussian", "binary": "bernoulli", "count": "poisson"}
_ADAM_ONLY = ("epochs", "batch_size", "learning_rate", "precision")


class NGMM(NeuralModel):
    """Trained by marginal likelihood (Eq 17); predicts with the intercept integrated out (Eq 13).

    ``likelihood="batch"`` groups the rows of a shuffled batch, which comes close to the row-wise risk of Eq 8.
    ``likelihood="environment"`` is Eq 17 exactly. With ``hidden=()`` as well the model is a classical GLMM,
    and is fitted to convergence.
    """

    tasks = ("regression", "binary", "count")
    needs_environments = True

    likelihood: Literal["batch", "environment"] = "batch"
    integration: Literal["quadrature", "ode"] = "quadrature"
    nodes: int = Field(64, ge=3, le=300)
    ode_limit: float = Field(10.0, gt=0)
    ode_steps: int = Field(32, ge=1)
    initial_sigma: float = Field(1.0, gt=0)

    @model_validator(mode="after")
    def _check_likelihood(self) -> Self:
        if self.likelihood == "environment" and self.environments_per_batch is not None:
            raise ValueError("likelihood=environment takes whole environments. Unset environments_per_batch.")
        if self.classical and (self.weight_decay or self.selection != "last"):
            raise ValueError("A classical GLMM is a maximum-likelihood fit. Unset weight_decay and selection.")
        return self

    @property
    def classical(self) -> bool:
        return not self.hidden and self.likelihood == "environment"

    @property
    def sigma(self) -> float:
        """The standard deviation of the intercept, on the scale of the linear predictor."""
        return self._scale("log_sigma")

    @property
    def noise(self) -> float:
        """The Gaussian family's standard deviation within an environment."""
        return self._scale("log_noise")

    def _scale(self, name: str) -> float:
        return float(self._network.learned[name].double().exp().item() * self.arrays["target_scale"])

    def unused_on(self, data: DataInfo) -> dict[str, str]:
        unused = super().unused_on(data)
        if self.classical:
            unused |= dict.fromkeys(_ADAM_ONLY, "a classical GLMM is fitted to convergence, in float64")
        if self.integration != "ode":
            unused |= dict.fromkeys(("ode_limit", "ode_steps"), "integration is not ode")
        if data.task.kind == "regression":
            keys = ("integration", "nodes", "ode_limit", "ode_steps")
            unused |= dict.fromkeys(keys, "the Gaussian likelihood has a closed form")
        return unused

    def learned(self) -> dict[str, float]:
        sigma = {"log_sigma": float(np.log(self.initial_sigma))}
        return sigma | {"log_noise": 0.0} if self.task.kind == "regression" else sigma

    def batches(self, environment: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        if self.likelihood == "environment":
            return samplers.whole_environments(environment, self.batch_size, rng)
        return super().batches(environment, rng)

    def step_sizes(self, sizes: np.ndarray) -> Hashable | None:
        if self.likelihood == "batch":
            return super().step_sizes(sizes)
        return None if np.ptp(sizes) else int(sizes[0])

    @property
    def takes_small_steps(self) -> bool:
        return not self.classical

    def stack_key(self) -> Hashable | None:
        return None if self.classical else super().stack_key()

    def objective(self, batch: Batch) -> Tensor:
        """−Σ_e log q(y_e | x_e) (Eq 17 and 18), per row."""
        from ood.mixed import integrals
        from ood.mixed.families import FAMILIES

        eta, sigma = batch.outputs[..., 0], batch.learned["log_sigma"].exp()
        if self.likelihood == "environment" and self.task.kind != "regression":
            eta, sigma = eta.double(), sigma.double()  # nodes are weighed by small differences of long sums
        terms = (eta, batch.target.to(eta.dtype), batch.groups, sigma)
        if self.task.kind == "regression":
            values = integrals.gaussian(*terms, batch.learned["log_noise"].exp())
        elif self.integration == "ode":
            values = integrals.ode(*terms, FAMILIES[FAMILY[self.task.kind]], self.ode_limit, self.ode_steps)
        else:
            # Asking whether the modes have converged would make the host wait for a GPU.
            easy = self.likelihood == "batch" and self.task.kind == "binary"
            steps = (integrals.EASY_MODE_STEPS if easy else integrals.HARD_MODE_STEPS) if eta.is_cuda else None
            values = integrals.adaptive(*terms, FAMILIES[FAMILY[self.task.kind]], self.nodes, steps)
        # Dividing by the step's own size would give a small environment the weight of a large one.
        return -values.sum(dim=1) / batch.mean_rows

    def optimize(self, trainer: Trainer) -> None:
        if self.classical:
            from ood.mixed.families import FAMILIES
            from ood.models.neural.convergence import fit_by_newton, fit_to_convergence

            family = FAMILIES.get(FAMILY[self.task.kind]) if self._is_built_in and self.integration != "ode" else None
            if family is None or not fit_by_newton(trainer, family, self.nodes):
                fit_to_convergence(trainer)
        else:
            trainer.adam()

    def _precision(self) -> str:
        return "float64" if self.classical else self.precision

    def _finish(self, train: Split) -> None:
        self.summary["sigma"] = self.sigma
        if self.task.kind == "regression":
            self.summary["noise"] = self.noise

    def _distribution(self, outputs: np.ndarray) -> Prediction:
        eta = outputs[:, 0]
        if self.task.kind == "regression":
            return Gaussian(eta, self.sigma**2 + self.noise**2)
        if self.task.kind == "count":
            return Poisson(eta, self.sigma)
        import torch

        from ood.mixed.integrals import marginal_logit

        parts = torch.from_numpy(eta).split(self.chunk_size)
        return Categorical.from_logits(torch.cat([marginal_logit(p, self.sigma, self.nodes) for p in parts]).numpy())

    def coefficients(self) -> tuple[np.ndarray, float]:
        """The slopes and the intercept of a model without hidden layers, in the units of the data."""
        if self.hidden or "feature_mean" not in self.arrays:
            raise AttributeError("Only a model with hidden=() that was fitted to a table has coefficients.")
        weights = self._network.backbone.head.weight.detach().double().cpu().numpy().ravel()
        slopes = weights * self.arrays["target_scale"] / self.arrays["feature_scale"]
        centre = self.arrays["feature_mean"]
        return slopes, float(self.outputs(centre[None])[0, 0] - slopes @ centre)
