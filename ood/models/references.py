"""The two references that every comparison shows."""

from __future__ import annotations

import warnings

import numpy as np
from pydantic import Field

from ood.core import DataInfo, Model, Prediction, Split
from ood.core.progress import say
from ood.models.preprocessing import distribution, fit_scaling, residual_variance, standardize


class Constant(Model):
    """Ignores the inputs: the training mean and variance, class frequencies, or mean count."""

    input_kinds = ("table", "images", "graphs")

    @property
    def is_linear(self) -> bool:
        return True

    def _fit(self, train: Split, val: Split | None) -> None:
        mean = train.target.mean(keepdims=True)
        if self.task.classes:
            self.arrays["output"] = np.log(np.bincount(train.target) / len(train))
        elif self.task.kind == "count":
            self.arrays["output"] = np.log(np.maximum(mean, 1e-12))
        else:
            self.arrays.update(output=mean, variance=residual_variance(train.target, mean))

    def _predict(self, inputs: np.ndarray) -> Prediction:
        return distribution(self.task, np.tile(self.arrays["output"], (len(inputs), 1)), self.arrays)


class Linear(Model):
    """Linear, logistic or Poisson regression on standardised features, with a light ridge penalty."""

    input_kinds = ("table", "images", "graphs")

    l2: float = Field(1.0, gt=0)
    max_iter: int = Field(1000, ge=1)

    @property
    def is_linear(self) -> bool:
        return True

    def unused_on(self, data: DataInfo) -> dict[str, str]:
        return {"max_iter": "least squares is solved directly"} if data.task.kind == "regression" else {}

    def _fit(self, train: Split, val: Split | None) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

        if self.task.classes:
            solver = LogisticRegression(C=1 / self.l2, max_iter=self.max_iter)
        elif self.task.kind == "count":
            solver = PoissonRegressor(alpha=self.l2 / len(train), max_iter=self.max_iter)
        else:
            solver = Ridge(alpha=self.l2)
        self.arrays.update(fit_scaling(train.inputs))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            solver.fit(self._embed(train.inputs), train.target)
        if solver.n_iter_ is not None and np.max(solver.n_iter_) >= self.max_iter:
            say(f"warning: the linear fit stopped before converging. Raise model.max_iter ({self.max_iter}).")
        self.arrays.update(weights=np.atleast_2d(solver.coef_), bias=np.atleast_1d(solver.intercept_))
        if self.task.kind == "regression":
            self.arrays["variance"] = residual_variance(train.target, self._outputs(train.inputs))

    def _outputs(self, inputs: np.ndarray) -> np.ndarray:
        return self._embed(inputs) @ self.arrays["weights"].T + self.arrays["bias"]

    def _predict(self, inputs: np.ndarray) -> Prediction:
        return distribution(self.task, self._outputs(inputs), self.arrays)

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        return standardize(inputs, self.arrays)
