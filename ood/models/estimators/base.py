"""These classes turn a model into a scikit-learn estimator. They are dataclasses for the sake of ``__init__``."""

from __future__ import annotations

import math
import warnings
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from ood.core import Categorical, ConfigError, DataError, Model, Prediction, Split, Task
from ood.core.device import Device
from ood.core.errors import choices
from ood.migrations.estimator import upgraded_estimator
from ood.models.estimators.frames import encode, features_of
from ood.models.levels import learn_levels, with_effects
from ood.models.neural.baselines import ERM
from ood.models.neural.model import NeuralModel
from ood.tables.features import numbered_columns

_MIN_EPOCHS, _MIN_STEPS = 20, 500


class NoGroupsWarning(UserWarning):
    """This warns that a method which needs environments was fitted without them."""


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(BaseEstimator):
    """An estimator's parameters are settings of the model that it fits, ``model_``."""

    _kind: ClassVar[type[Model]]
    _pooled: ClassVar[type[Model]]
    """This model is fitted in place of ``_kind`` when there are no groups."""
    __metadata_request__fit: ClassVar = {"groups": True, "sample_weight": None, "offset": None, "person": None}
    __metadata_request__predict: ClassVar = {"groups": True}
    __metadata_request__predict_proba: ClassVar = {"groups": True}
    __metadata_request__score: ClassVar = {"groups": True}

    device: Device = "auto"
    random_state: int | np.random.RandomState | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded_estimator(state, "context" in self._get_param_names()))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _encoded(self, y: np.ndarray) -> np.ndarray:
        return y

    def _checked(self, X: Any, y: Any = "no_validation", groups: Any = None, reset: bool = False, **more: Any) -> Any:
        """Return X as numbers, and y if it is given. With groups, X may have no columns."""
        if reset:
            self.features_ = features_of(X, self._kind.tunes_itself)
        if features := self.features_:
            validate_data(self, X, reset=reset, skip_check_array=True)
            X = encode(X, features) if reset else with_effects(encode(X, features), self.levels_)
            return X if isinstance(y, str) else check_X_y(X, y, ensure_all_finite="allow-nan", **more)
        fewest = int(reset and groups is None)
        checks = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "ensure_min_features": fewest}
        return validate_data(self, X, y, reset=reset, **checks, **more)

    def _fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        groups: Any,
        task: Task,
        sample_weight: Any = None,
        offset: Any = None,
        person: Any = None,
    ) -> Self:
        kind = self._pooled if groups is None else self._kind
        if kind is not self._kind:
            warnings.warn(
                f"{type(self).__name__} needs each row's environment, and without it is plain {kind.__name__}. "
                "Call fit(X, y, groups=site); in scikit-learn's searches, enable metadata routing.",
                NoGroupsWarning,
                stacklevel=3,
            )
        codes, labels = codes_of(np.zeros(len(X), int) if groups is None else groups)
        train = Split(X, y, codes, task, tuple(map(site_name, labels)), categorical=numbered_columns(self.features_))
        train = replace(train, weights=sample_weight, offset=offset)
        if person is not None:
            train = replace(train, person=codes_of(person, "person")[0])
        if train.weights is not None:
            train = train[train.weights > 0].with_unit_weights()
        self.groups_ = labels[:0] if groups is None else labels[np.unique(train.environment)]
        train = train.canonical()[0]
        self.has_offset_ = offset is not None
        settings = {name: value for name, value in self.get_params(deep=False).items() if name in kind.model_fields}
        seed = self.random_state
        settings["seed"] = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
        train, self.levels_ = learn_levels(train, int(settings["seed"]))
        self.model_ = self._unfitted(kind, settings, train).fit(train)
        return self

    def _unfitted(self, kind: Any, settings: dict[str, Any], train: Split) -> Any:
        return kind(**settings)

    def predict_distribution(self, X: Any, groups: Any = None, offset: Any = None, context: Any = None) -> Prediction:
        """Return each row's distribution. Without ``groups``, a row is from a site of which nothing is known.

        ``context`` holds unlabelled rows that show what the sites are like: an X of the one site that all rows are
        from, or with ``groups`` a pair of X and groups.
        """
        check_is_fitted(self, "model_")
        X = self._checked(X)
        offset = self._checked_offset(offset, len(X))
        model = self.model_ if context is None else self._with_context(context, groups)
        prediction = model.predict(X) if groups is None else model.predict_in(X, names_of(groups))
        return prediction if offset is None else prediction.shifted(offset[:, None])

    def _checked_offset(self, offset: Any, rows: int) -> np.ndarray | None:
        if offset is not None:
            return np.broadcast_to(np.asarray(offset, float), rows)
        if self.has_offset_:
            raise DataError(
                "The estimator was fitted with an offset. Give one here too, such as the log of the exposure."
            )
        return None

    def _with_context(self, context: Any, groups: Any) -> Model:
        raise ConfigError(f"{type(self).__name__} reads no context. Leave it out, or use the site ensemble.")


def codes_of(groups: Any, name: str = "groups") -> tuple[np.ndarray, np.ndarray]:
    """Return each row's position among the sorted labels, and those labels."""
    if np.ndim(groups) != 1:
        raise DataError(f"{name} has shape {np.shape(groups)}. Give one label per row.")
    codes, labels = pd.factorize(pd.Series(groups), sort=True)
    if (codes < 0).any():
        raise DataError(f"{name} is missing in row {codes.argmin()}. Fill it in, or drop such rows.")
    return codes, np.asarray(labels)


def site_name(label: Any) -> str:
    """Return a label as text, such that 7 and 7.0 are one site. The empty name is kept for rows without a site."""
    return str(int(label)) if isinstance(label, float | np.floating) and label.is_integer() else str(label) or "''"


def names_of(groups: Any) -> np.ndarray:
    codes, labels = codes_of(groups)
    return np.array(list(map(site_name, labels)))[codes]


class Classifier(ClassifierMixin, Estimator):
    def fit(self, X: Any, y: Any, groups: Any = None, **rows: Any) -> Self:
        """Fit to ``X`` (rows, features) and ``y``, with each row's environment in ``groups``, and return self.

        ``rows`` may be ``sample_weight``, which a method that cannot honour it refuses, and ``person``.
        """
        X, y = self._checked(X, y, groups, reset=True)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if (count := len(self.classes_)) < 2:
            raise DataError("y has 1 class. Give it two or more.")
        if (weights := rows.get("sample_weight")) is not None and len(set(labels[np.asarray(weights) > 0])) < count:
            raise DataError("sample_weight is 0 for all rows of a class. Leave that class out, or give it a weight.")
        return self._fit(X, labels, groups, Task.of_classes(count), **rows)

    def _encoded(self, y: np.ndarray) -> np.ndarray:
        if (unknown := ~np.isin(y, self.classes_)).any():
            raise DataError(f"y has the new class {y[unknown][0]}. {choices('', map(str, self.classes_))}")
        return np.searchsorted(self.classes_, y)

    def predict_proba(self, X: Any, groups: Any = None, context: Any = None) -> np.ndarray:
        """Return each row's class probabilities. ``predict_distribution`` describes the arguments."""
        prediction = self.predict_distribution(X, groups, context=context)
        assert isinstance(prediction, Categorical)
        return prediction.probabilities

    def predict(self, X: Any, groups: Any = None, context: Any = None) -> np.ndarray:
        """Return each row's most probable class."""
        labels = self.predict_distribution(X, groups, context=context).point()
        return self.classes_[labels]

    def score(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> float:
        """Return the accuracy."""
        return float(accuracy_score(y, self.predict(X, groups), sample_weight=sample_weight))


@dataclass(eq=False, repr=False, kw_only=True)
class Regressor(RegressorMixin, Estimator):
    family: Literal["gaussian", "poisson"] = "gaussian"

    def fit(self, X: Any, y: Any, groups: Any = None, **rows: Any) -> Self:
        """Fit to ``X`` (rows, features) and ``y``, with each row's environment in ``groups``, and return self.

        ``rows`` may be ``person``, ``sample_weight`` and ``offset``. A method refuses those that it cannot honour.
        """
        tasks = {"gaussian": Task("regression"), "poisson": Task("count")}
        if self.family not in tasks:
            raise ConfigError(f"Unknown family {self.family!r}. {choices(str(self.family), tasks)}")
        X, y = self._checked(X, y, groups, reset=True, y_numeric=True)
        return self._fit(X, y, groups, tasks[self.family], **rows)

    def predict(self, X: Any, groups: Any = None, offset: Any = None, context: Any = None) -> np.ndarray:
        """Return each row's mean. ``predict_distribution`` describes the arguments."""
        return np.array(self.predict_distribution(X, groups, offset, context).point())

    def score(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> float:
        """Return R²."""
        return float(r2_score(y, self.predict(X, groups, offset), sample_weight=sample_weight))


@dataclass(eq=False, repr=False)
class NeuralEstimator(Estimator):
    """This estimator fits a neural model."""

    _pooled = ERM

    hidden: tuple[int, ...] = (32, 32)
    _: KW_ONLY
    module: Any = None
    epochs: int | None = None
    batch_size: int = 100
    learning_rate: float = 3e-3
    weight_decay: float = 0.0

    def _unfitted(self, kind: type[NeuralModel], settings: dict[str, Any], train: Split) -> NeuralModel:
        if self.epochs is None:
            del settings["epochs"]
            if (model := kind(**settings).with_module(self.module)).takes_small_steps:
                steps = model.batches(train.environment, np.random.default_rng(0))
                settings["epochs"] = max(_MIN_EPOCHS, math.ceil(_MIN_STEPS / len(steps)))
        # In single precision, a row's result would depend in its last digits on the rows beside it.
        return kind(**settings, precision="float64" if self.module is None else "float32").with_module(self.module)

    @property
    def coef_(self) -> np.ndarray:
        """Return the slopes of a model with ``hidden=()``, in the units of X."""
        check_is_fitted(self, "model_")
        return self.model_.coefficients()[0]

    @property
    def intercept_(self) -> Any:
        check_is_fitted(self, "model_")
        return self.model_.coefficients()[1]
