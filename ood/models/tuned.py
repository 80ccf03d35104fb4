"""A method together with its tuning, as one model that sees training rows only."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator

from ood._moved import stored_name
from ood.core import DataInfo, Gaussian, Model, Prediction, Split
from ood.core.component import locate
from ood.core.progress import quiet
from ood.core.scores import Loss, loss_over_sites, row_losses
from ood.models.references import Constant
from ood.models.selection import Criterion, hold_out, judge, thinned
from ood.models.tuner import Candidate, Trial, tune
from ood.models.wrapper import Wrapper, own_classes


class Tuned(Wrapper):
    """Fits each of ``candidates`` to most of the training environments, and the best on the others to all rows.

    A trial also settles its number of rounds or epochs. A regression's predictive variance is rescaled to the chosen
    trial's held-out squared error, or to the training one if that is larger. A class that training lacks gets half a
    row's probability.

    Parameters
    ----------
    method : str
        The dotted path of a model's class.
    base : dict
        Settings of every candidate.
    candidates : list of dict
        Settings on top of those. A network that sets ``epochs`` or ``batch_size`` keeps them.
    loss : {"nll", "mse", "mae", "brier", "error", "deviance", "auroc"}
    criterion : {"loss", "sufficiency", "both"}
        What the best candidate is best by.

    Examples
    --------
    >>> from ood.core import Task
    >>> x = np.linspace(-1, 1, 80)
    >>> rows = Split(x[:, None], 3 * x, np.arange(80) % 8, Task("regression"))
    >>> Tuned(method="ood.models.references.Linear", candidates=[{"l2": 900}, {"l2": 1}]).fit(rows).inner.l2
    1.0
    """

    input_kinds = ("table",)

    method: str
    base: dict[str, Any] = Field(default_factory=dict)
    candidates: list[dict[str, Any]] = Field(default_factory=lambda: [dict[str, Any]()], min_length=1)
    loss: Loss = "nll"
    criterion: Criterion = "loss"

    _trials: list[Trial] = PrivateAttr(default_factory=list)

    @field_validator("method")
    @classmethod
    def _as_stored(cls, method: str) -> str:
        return stored_name(method)

    @property
    def trials(self) -> list[Trial]:
        """Those of the last ``fit``, which are not saved."""
        return self._trials

    def candidate(self, index: int = 0) -> Model:
        settings = self.base | self.candidates[index]
        return locate(self.method, Model)(**settings, seed=self.seed, device=self.device)

    def parts(self) -> list[Model]:
        return [self.candidate(index) for index in range(len(self.candidates))]

    def identity(self) -> dict[str, str]:
        """The method's own, and its code if that is not this package's first version. Kept settings are marked."""
        first, kept = self.candidate(), {"epochs", "batch_size"}
        marks = {"kept": "schedule"} if any(kept & model.model_fields_set for model in self.parts()) else {}
        code = {"code": repr(first.code())} if first.code() != {"version": 1, "source": []} else {}
        return first.identity() | code | marks

    @property
    def package(self) -> str | None:  # type: ignore[override]
        return self.candidate().package

    @property
    def row_extras(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.candidate().row_extras

    def resolve_device(self) -> str:
        return self.candidate().resolve_device()

    def gpu_problem(self) -> str | None:
        return self.candidate().gpu_problem()

    def unused_on(self, data: DataInfo) -> dict[str, str]:
        return self.candidate().unused_on(data)

    @property
    def reads_context(self) -> bool:
        return self.candidate().reads_context

    @property
    def can_use_context(self) -> bool:
        """Return whether the method is of a kind that can take a site's unlabelled rows as context."""
        return "context" in type(self.candidate()).model_fields

    def check_installed(self) -> None:
        self.candidate().check_installed()

    def why_unsupported(self, data: DataInfo) -> str | None:
        return self.candidate().why_unsupported(replace(data, has_val=True)) or super().why_unsupported(data)

    def _fit(self, train: Split, val: Split | None) -> None:
        train = self._with_levels(train)
        rows, self._trials = own_classes(train, train), []
        if rows is None:
            return self._fit_chosen(train, Constant(), 0.0)
        if len(self.candidates) == 1 and self.candidate().tunes_itself:
            return self._fit_chosen(train, self.candidate(), 0.0)
        fit, held = hold_out(rows, self.seed, keep=2, least=1 + (self.criterion != "loss"))
        size, fit, held = len(fit), thinned(fit, self.seed), thinned(held, self.seed)
        held = replace(held, environment_names=tuple(f"held out: {name}" for name in held.environment_names))

        def score(prediction: Prediction, held: Split) -> float:
            return judge(self.criterion, prediction, held, loss_over_sites(self.loss, prediction, held))

        candidates = [Candidate(model.for_trial(len(rows))) for model in self.parts()]
        with quiet():
            _, self._trials = tune(candidates, [lambda: (fit, held)], score)
        best = min(self._trials, key=lambda trial: trial.score)
        error = _mse(best.prediction, held) if self.task.family.is_gaussian else 0.0
        self._fit_chosen(train, best.model.settled(size / len(fit)), float(error))

    def refit(self, train: Split) -> Self:
        """A copy with the settings that ``fit`` chose, fitted to other rows."""
        copy = self.model_copy()
        copy._begin(train, None)
        copy._fit_chosen(copy._with_levels(copy._as_read(train)), self.inner.settled(), self.summary["held_out_mse"])
        return copy

    def _fit_chosen(self, train: Split, chosen: Model, error: float) -> None:
        with quiet():
            self._fit_inner(chosen, train)
        self.summary["held_out_mse"] = error
        if chosen.tunes_itself:
            self.summary["variance_scale"] = 1.0
        elif self.task.family.is_gaussian:
            own = self._inner.predict_split(train, new=True)
            wanted = max(error, _mse(own, train), 1e-12 * (train.target.var() or 1.0))
            self.summary["variance_scale"] = float(wanted / np.mean(own.variance)) if isinstance(own, Gaussian) else 1.0

    def lift(self, prediction: Prediction) -> Prediction:
        """A prediction of the fitted method, or of a trial, as one of this model."""
        if isinstance(prediction, Gaussian) and not self.task.classes:
            return Gaussian(prediction.mean, prediction.variance * self.summary["variance_scale"])
        return super().lift(prediction)


def _mse(prediction: Prediction, rows: Split) -> float:
    return float(np.average(row_losses("mse", prediction, rows.target), weights=rows.weights))
