"""This module wraps GPBoost, which is a peer in the benchmark."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field

from ood.core import Categorical, Gaussian, Model, Prediction, Split
from ood.core.errors import require
from ood.core.threads import available_threads
from ood.models.preprocessing import table

_PATIENCE = 30


class GPBoost(Model):
    """These are Sigrist's boosted trees with a random intercept per site. Each row is predicted at a new site.

    With ``val``, it chooses its number of rounds there.
    """

    package = "gpboost"
    tasks = ("regression", "binary")
    input_kinds = ("table",)
    needs_environments = True

    n_estimators: int = Field(600, ge=1)
    max_depth: int = Field(4, ge=1)
    learning_rate: float = Field(0.05, gt=0)
    reg_lambda: float = Field(1.0, ge=0)

    _booster: Any = None

    def check_installed(self) -> None:
        require("gpboost", extra="bench")

    def settled(self, growth: float = 1.0) -> Self:
        return self.changed(n_estimators=round(self.summary["rounds"] * growth**0.25))

    def _fit(self, train: Split, val: Split | None) -> None:
        import gpboost

        is_gaussian = self.task.family.is_gaussian
        self.arrays["unit"] = np.array([train.target.mean(), train.target.std() or 1.0] if is_gaussian else [0.0, 1.0])
        (origin, unit), threads = self.arrays["unit"], available_threads()
        likelihood = "gaussian" if is_gaussian else "bernoulli_logit"
        effects = gpboost.GPModel(group_data=train.environment, likelihood=likelihood, num_parallel_threads=threads)
        rows, stopping = gpboost.Dataset(table(train.inputs), (train.target - origin) / unit), {}
        if val is not None:
            effects.set_prediction_data(group_data_pred=-1 - val.environment)
            held = gpboost.Dataset(table(val.inputs), (val.target - origin) / unit, reference=rows)
            stopping = {"valid_sets": held, "early_stopping_rounds": _PATIENCE, "verbose_eval": False}
        settings = {"max_depth": self.max_depth, "num_leaves": 2**self.max_depth, "learning_rate": self.learning_rate}
        settings |= {"lambda_l2": self.reg_lambda, "min_data_in_leaf": 10, "verbose": -1, "num_threads": threads}
        metric = {"metric": "mse" if is_gaussian else "binary_logloss"}
        self._booster = gpboost.train(settings | metric, rows, self.n_estimators, gp_model=effects, **stopping)
        self.summary["rounds"] = self._booster.best_iteration or self.n_estimators

    def _predict(self, inputs: np.ndarray) -> Prediction:
        new = {"group_data_pred": np.full(len(inputs), -1), "num_iteration": int(self.summary["rounds"])}
        response = self._booster.predict(table(inputs), predict_var=True, pred_latent=False, **new)
        mean, (origin, unit) = response["response_mean"], self.arrays["unit"]
        if self.task.family.is_gaussian:
            return Gaussian(origin + unit * mean, unit**2 * response["response_var"])
        return Categorical(np.log(np.column_stack([1 - mean, mean]).clip(min=1e-12)))

    def _save(self, folder: Path) -> None:
        self._booster.save_model(str(folder / "booster.json"))

    def _load(self, folder: Path) -> None:
        import gpboost

        self._booster = gpboost.Booster(model_file=str(folder / "booster.json"))
