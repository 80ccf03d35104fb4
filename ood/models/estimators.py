"""NGMM as scikit-learn estimators."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ood.core import Categorical, ConfigError, DataError, Prediction, Split, Task
from ood.core.device import Device
from ood.core.errors import choices
from ood.models.neural.ngmm import FAMILY, NGMM

_INPUT_CHECKS = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "ensure_min_features": 0}
_MIN_EPOCHS, _MIN_STEPS = 20, 500


@dataclass(eq=False, repr=False)  # only for the __init__ that scikit-learn reads the parameters from
class _NGMMEstimator(BaseEstimator):
    """The parameters are those of ``ood.models.neural.ngmm.NGMM``.

    ``epochs=None`` trains for 20 epochs, or as many more as a small table needs to reach 500 steps.

    Attributes:
        sigma_: The standard deviation of the intercept.
        coef_, intercept_: With ``hidden=()``, a vector and a number in the units of X.
        groups_, group_intercepts_: The training groups, and the posterior mean of each one's intercept.
        log_likelihood_: The marginal log-likelihood of the training rows (Eq 17).
        model_: The fitted ``NGMM``, which can be saved without pickle.
    """

    hidden: tuple[int, ...] = (32, 32)
    _: KW_ONLY
    likelihood: Literal["batch", "environment"] = "batch"
    epochs: int | None = None
    batch_size: int = 100
    learning_rate: float = 3e-3
    weight_decay: float = 0.0
    integration: Literal["quadrature", "ode"] = "quadrature"
    nodes: int = 64
    ode_limit: float = 10.0
    ode_steps: int = 32
    device: Device = "auto"
    random_state: int | np.random.RandomState | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: Any, task: Task) -> Self:
        if groups is None:
            raise DataError("NGMM needs each row's environment. Call fit(X, y, groups=site).")
        if np.ndim(groups) != 1:
            raise DataError(f"groups has shape {np.shape(groups)}. Give one environment label per row.")
        codes, labels = pd.factorize(pd.Series(groups), sort=True)
        if (codes < 0).any():
            raise DataError(f"groups is missing in row {codes.argmin()}. Fill it in, or drop such rows.")
        train = Split(X, y, codes, task)
        self.model_ = self._unfitted(train).fit(train)
        self.sigma_, self.groups_ = self.model_.sigma, np.asarray(labels)
        if "intercepts" in self.model_.arrays:  # Newton's method has integrated already
            self.group_intercepts_, self.log_likelihood_ = (
                self.model_.arrays["intercepts"],
                self.model_.summary["log_likelihood"],
            )
            return self

        from ood.mixed import intercept_posterior, marginal_log_likelihood

        terms: Any = (self.model_.outputs(X)[:, 0], train.target, codes, self.sigma_, FAMILY[task.kind])
        noise = self.model_.summary.get("noise")
        self.group_intercepts_ = intercept_posterior(*terms, noise=noise, nodes=self.nodes)[0].numpy()
        self.log_likelihood_ = marginal_log_likelihood(*terms, noise=noise, nodes=self.nodes).sum().item()
        return self

    def _unfitted(self, train: Split) -> NGMM:
        settings: dict[str, Any] = {
            name: value for name, value in self.get_params().items() if name in NGMM.model_fields
        }
        seed = self.random_state
        settings["seed"] = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
        if self.epochs is None:
            del settings["epochs"]
            steps = NGMM(**settings).batches(train.environment, np.random.default_rng(0))
            settings["epochs"] = max(_MIN_EPOCHS, math.ceil(_MIN_STEPS / len(steps)))
        return NGMM(**settings)

    def predict_distribution(self, X: Any) -> Prediction:
        """Each row's distribution at a new site, with the intercept integrated out."""
        check_is_fitted(self, "model_")
        return self.model_.predict(validate_data(self, X, reset=False, **_INPUT_CHECKS))

    @property
    def coef_(self) -> np.ndarray:
        check_is_fitted(self, "model_")
        return self.model_.coefficients()[0]

    @property
    def intercept_(self) -> float:
        check_is_fitted(self, "model_")
        return self.model_.coefficients()[1]


class NGMMClassifier(ClassifierMixin, _NGMMEstimator):
    """A binary classifier with a random intercept per group. See ``docs/ngmm.md``."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit to rows from two or more environments, which ``groups`` labels."""
        X, y = validate_data(self, X, y, **_INPUT_CHECKS)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise DataError(
                f"Only binary classification is supported. y has {len(self.classes_)} class(es): give it exactly two."
            )
        return self._fit(X, labels, groups, Task("binary"))

    def predict_proba(self, X: Any) -> np.ndarray:
        prediction = self.predict_distribution(X)
        assert isinstance(prediction, Categorical)
        return prediction.probabilities

    def predict(self, X: Any) -> np.ndarray:
        labels = self.predict_distribution(X).point()
        return self.classes_[labels]


@dataclass(eq=False, repr=False, kw_only=True)
class NGMMRegressor(RegressorMixin, _NGMMEstimator):
    """A Gaussian or Poisson regressor with a random intercept per group. See ``docs/ngmm.md``."""

    family: Literal["gaussian", "poisson"] = "gaussian"

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit to rows from two or more environments, which ``groups`` labels."""
        tasks = {"gaussian": Task("regression"), "poisson": Task("count")}
        if self.family not in tasks:
            raise ConfigError(f"Unknown family {self.family!r}. {choices(str(self.family), tasks)}")
        X, y = validate_data(self, X, y, y_numeric=True, **_INPUT_CHECKS)
        return self._fit(X, y, groups, tasks[self.family])

    @property
    def noise_(self) -> float:
        """The Gaussian family's standard deviation within a group."""
        check_is_fitted(self, "model_")
        if "noise" not in self.model_.summary:
            raise AttributeError("Only the gaussian family has noise_.")
        return self.model_.noise

    def predict(self, X: Any) -> np.ndarray:
        """The mean at a new site."""
        return np.array(self.predict_distribution(X).point())
