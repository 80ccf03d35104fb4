"""A wrapper fits a method to rows that lack a class, or that have categories with many levels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ood.core import Categorical, Model, Prediction, Split, Task
from ood.models.levels import learn_levels, with_effects
from ood.models.mixed import MixedModel
from ood.models.references import Constant


def absent_classes(train: Split) -> np.ndarray:
    return np.setdiff1d(np.arange(train.task.classes), train.target if train.task.classes else [])


def with_training_classes(rows: Split, train: Split) -> Split | None:
    """Return the rows whose class is in ``train``, numbered by its classes; or None for one class or no row."""
    if not len(absent_classes(train)):
        return rows
    present = np.unique(train.target)
    rows = rows[np.flatnonzero(np.isin(rows.target, present))]
    if len(present) < 2 or not len(rows):
        return None
    return replace(rows, target=np.searchsorted(present, rows.target), task=Task.of_classes(len(present)))


class Wrapper(Model):
    """This model holds a fitted method. A class that training lacks gets half a row's probability."""

    needs_every_class = False

    _inner: Any = None

    @property
    def inner(self) -> Model:
        """Return the fitted method."""
        assert self.task  # which raises before a fit
        return self._inner

    @property
    def device_used(self) -> str:
        return self.inner.device_used

    def encoded(self, inputs: Any) -> Any:
        """Return the inputs as the method takes them."""
        return with_effects(self._checked(inputs), self.arrays)

    def _with_levels(self, train: Split) -> Split:
        train, learned = learn_levels(train, self.seed)
        self.arrays.update(learned)
        return train

    @property
    def has_context(self) -> bool:
        """Return whether a site's unlabelled rows would change the predictions of this fit."""
        return isinstance(self.inner, MixedModel) and self.inner.has_context

    def with_context(self, inputs: Any, environment: Any) -> Self:
        """Return a model that takes these unlabelled rows to show what their sites are like."""
        if not self.has_context:
            return self
        copy = self.model_copy()
        copy._inner = self._inner.with_context(self.encoded(inputs), environment)
        return copy

    def with_context_of(self, rows: Split) -> Self:
        """Return ``with_context`` of a split's inputs and sites. Its labels are not read."""
        return self.with_context(rows.inputs, np.array(rows.environment_names)[rows.environment])

    def adapt(
        self, inputs: Any, target: Any, environment: Any, unlabelled: tuple[Any, Any] | None = None, **options: Any
    ) -> Self:
        """Call ``adapt`` on the method, which must be a mixed model that was fitted to every class."""
        if unlabelled is not None:
            unlabelled = self.encoded(unlabelled[0]), unlabelled[1]
        self._inner.adapt(self.encoded(inputs), target, environment, unlabelled, **options)
        return self

    def detached(self) -> Self:
        copy = self.model_copy()
        copy._inner = self._inner.detached()
        return copy

    def _fit_inner(self, method: Model, train: Split, val: Split | None = None) -> None:
        if (rows := with_training_classes(train, train)) is None:
            self._inner = Constant().fit(replace(train, task=Task("regression")))
        else:
            self._inner = method.fit(rows, val and with_training_classes(val, train))
        self.summary.update(self._inner.summary, rows=len(train))
        if self.task.classes:
            self.arrays["present"] = np.unique(train.target)

    def lift(self, prediction: Prediction) -> Prediction:
        """Return a prediction of the fitted method as one of this model."""
        if not self.task.classes or len(present := self.arrays["present"]) == self.task.classes:
            return prediction
        logits = np.full((len(prediction), self.task.classes), np.log(0.5 / self.summary["rows"]))
        logits[:, present] = prediction.log_probabilities if isinstance(prediction, Categorical) else 0.0
        return Categorical.from_logits(logits)

    def _predict(self, inputs: Any) -> Prediction:
        return self.lift(self.inner.predict(self.encoded(inputs)))

    def predict_in(self, inputs: Any, environment: Any, new: bool = False) -> Prediction:
        return self.lift(self.inner.predict_in(self.encoded(inputs), environment, new))

    def _embed(self, inputs: Any) -> np.ndarray:
        return self.inner.embed(self.encoded(inputs))

    def _save(self, folder: Path) -> None:
        self.inner.save(folder / "chosen")

    def _load(self, folder: Path) -> None:
        self._inner = Model.load(folder / "chosen", self.device)


class Prepared(Wrapper):
    """The harness fits this in place of a method, if the training rows call for a wrapper."""

    input_kinds = ("table", "images", "graphs")

    @staticmethod
    def is_needed(method: Model, train: Split) -> bool:
        lacks_a_class = method.needs_every_class and len(absent_classes(train))
        return bool(lacks_a_class or train.categorical) and not isinstance(method, Wrapper)

    @classmethod
    def around(cls, method: Model, train: Split) -> Model:
        """Return the unfitted method, wrapped if need be."""
        if not cls.is_needed(method, train):
            return method
        wrapper = cls(seed=method.seed, device=method.device)
        wrapper._inner = method
        return wrapper

    @staticmethod
    def notes(train: Split, labels: Sequence[str]) -> list[str]:
        """Return a note on the classes that training lacks, which names them by their labels if they have some."""
        names = ", ".join(labels[code] if labels else str(code) for code in absent_classes(train))
        return [f"No training row has the class {names}, which gets half a row's probability."] if names else []

    @property
    def row_extras(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self._inner.row_extras)

    @property
    def curves(self) -> dict[str, list[float]]:
        return dict(self._inner.curves)

    @property
    def rounds(self) -> int:
        return self.inner.rounds

    def resolve_device(self) -> str:
        return str(self._inner.resolve_device())

    def check_device(self) -> str:
        return str(self._inner.check_device())

    def _fit(self, train: Split, val: Split | None) -> None:
        train = self._with_levels(train)
        self._fit_inner(self._inner, train, val and replace(val, inputs=self.encoded(val.inputs), categorical=()))

    def _predict_after(self, inputs: Any, rounds: int) -> Prediction:
        return self.lift(self.inner.predict_staged(self.encoded(inputs), [rounds])[0])
