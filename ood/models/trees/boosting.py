"""XGBoost and CatBoost share their settings, the random search and the predictive distribution."""

from __future__ import annotations

import hashlib
import math
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ood.core import ConfigError, DataInfo, Model, Prediction, Split
from ood.core.component import SettingsError
from ood.core.errors import choices
from ood.core.scores import row_losses
from ood.core.seeds import stream, stream_seed
from ood.models.preprocessing import fit_origins, recentred, residual_variance
from ood.models.selection import Criterion, are_unseen, hold_out, judge
from ood.models.tuner import Candidate, tune

_SEARCH_KEYS = {"search_trials", "search_folds", "search_shuffle", "search_space", "search_seed", "search_metric"}
_CHUNK = 100_000
_ROWS_AT_FULL_LENGTH, _LARGEST_STEP_FACTOR = 15_000, 2.5
_STOPS = 20  # the rounds at which sufficiency is judged


class Booster(Model):
    """This fits gradient-boosted trees. ``embed`` gives each row's leaf in every tree.

    With ``search_trials`` above zero, that many settings are drawn from ``search_space`` and the one with the
    best cross-validated loss on the training rows is fitted. Without ``search_shuffle`` the folds are consecutive
    rows, as in the boosting paper's scripts. ``search_seed`` gives every seed the same search on the same rows.

    ``stopping`` chooses the number of rounds, up to ``n_estimators``, on environments that the trees have not seen:
    those of ``val`` if they are new. Otherwise it holds out some training environments, and then fits all rows again.

    ``shuffle_labels`` makes a control: the same trees, fitted to labels that say nothing about their rows.
    """

    row_extras: ClassVar[tuple[str, ...]] = ("weights",)

    n_estimators: int = Field(200, ge=1)
    max_depth: int = Field(6, ge=1, le=16)
    learning_rate: float = Field(0.1, gt=0, le=1)
    max_bins: int | None = Field(None, ge=2, le=65_535)
    shuffle_labels: bool = False
    stopping: Criterion | None = None
    patience: int = Field(30, ge=1)
    search_trials: int = Field(0, ge=0)
    search_folds: int = Field(3, ge=2)
    search_shuffle: bool = True
    search_seed: int | None = Field(None, ge=0)
    search_metric: Literal["loss", "error"] = "loss"
    search_space: dict[str, list[int | float]] = Field(default_factory=dict)

    _booster: Any = None

    @model_validator(mode="after")
    def _check_search_space(self) -> Self:
        if self.search_trials and not self.search_space:
            raise ValueError("search_trials needs a search_space, such as {max_depth: [3, 6]}.")
        for name, values in self.search_space.items():
            if name not in self.tree_settings():
                raise ValueError(f"search_space cannot vary {name}. {choices(name, self.tree_settings())}")
            if not values:
                raise ValueError(f"search_space.{name} is empty. List the values to try.")
            for value in values:
                candidate: dict[str, Any] = {name: value}
                try:
                    type(self)(**candidate)
                except SettingsError as error:
                    raise ValueError(error.explain("search_space.")) from None
        return self

    def unused_settings(self) -> dict[str, str]:
        unused = {} if self.stopping == "loss" else {"patience": "stopping is not loss"}
        if self.search_trials:
            return unused | dict.fromkeys(self.search_space, "the search chooses it (search_trials=0 turns that off)")
        return unused | dict.fromkeys(_SEARCH_KEYS - {"search_trials"}, "search_trials is 0")

    def why_unsupported(self, data: DataInfo) -> str | None:
        if self.stopping in ("sufficiency", "both") and data.no_environments:
            return f"stopping={self.stopping} needs environments to hold out, and {data.no_environments}"
        if self.package not in data.task.family.objectives:
            return f"{self.package} has no objective for a {data.task.kind} target"
        return super().why_unsupported(data)

    @property
    def rounds(self) -> int:
        return int(self.summary.get("chosen_n_estimators", self.n_estimators))

    def tree_settings(self) -> dict[str, Any]:
        """Return the settings that the library gets for one fit."""
        return self.model_dump(exclude=_SEARCH_KEYS | {"shuffle_labels", "stopping", "patience"})

    def for_trial(self, rows: int) -> Self:
        """Return a model that stops early, and on many rows takes fewer and larger steps."""
        factor = float(np.clip(rows / _ROWS_AT_FULL_LENGTH, 1, _LARGEST_STEP_FACTOR))
        steps = {
            "n_estimators": round(self.n_estimators / factor),
            "learning_rate": min(self.learning_rate * factor, 1),
        }
        return self.changed(**steps, stopping=self.stopping or "loss")

    def settled(self, growth: float = 1.0) -> Self:
        chosen = {name: self.summary[key] for name in self.tree_settings() if (key := f"chosen_{name}") in self.summary}
        chosen["n_estimators"] = round(self.rounds * growth**0.25)
        return self.changed(**chosen, stopping=None, search_trials=0)

    def regime(self, rounds: int) -> int:
        """Return a number that two counts of rounds share if their fits begin with the same trees."""
        return 0

    def _fit(self, train: Split, val: Split | None) -> None:
        self.arrays.update(fit_origins(train.inputs))
        if self.shuffle_labels:
            train = replace(train, target=stream(self.seed, "weights", 1).permutation(train.target))
        if unit := self.task.working_unit(train.target):
            self.arrays["working_unit"] = np.array(unit)
        chosen: dict[str, Any] = {}
        if self.search_trials:
            chosen, self.summary["search_loss"] = self._search(train)
        self.summary.update({f"chosen_{name}": value for name, value in chosen.items()})
        settings = self.tree_settings() | chosen
        if self.stopping is None:
            self._boost(settings, train, val)
        elif val is not None and are_unseen(val, train):
            self._cut(self._stop(self.stopping, settings, train, val))
        else:
            keep, least = 2 if self.needs_environments else 1, 1 if self.stopping == "loss" else 2
            parts = hold_out(train, self.seed, keep=keep, least=least)
            self._boost(settings | {"n_estimators": self._stop(self.stopping, settings, *parts)}, train, val)
        self._finish(train, val)

    def _search(self, train: Split) -> tuple[dict[str, Any], float]:
        """Return the best of the drawn settings, and its loss. Those that differ only in their rounds share a fit."""
        from sklearn.model_selection import ParameterSampler

        seed, family = self.seed if self.search_seed is None else self.search_seed, self.task.family
        count = min(self.search_trials, math.prod(map(len, self.search_space.values())))
        drawn = list(ParameterSampler(self.search_space, count, random_state=stream_seed(seed, "search")))
        alike: dict[Any, list[int]] = {}
        for index, each in enumerate(drawn):
            others = tuple(sorted(item for item in each.items() if item[0] != "n_estimators"))
            alike.setdefault((others, self.regime(each.get("n_estimators", 0))), []).append(index)
        candidates = []
        for members in alike.values():
            rounds = [drawn[index].get("n_estimators", self.n_estimators) for index in members]
            settings = self.tree_settings() | drawn[members[0]] | {"n_estimators": max(rounds)}
            candidates.append((type(self)(**settings, seed=seed, device=self.device), rounds, settings))
        folds, digest = self._folds(train, seed), digest_of(train) if self._memo else ""
        name = family.point_score if self.search_metric == "error" else family.training_score

        def key(index: int, fold: int) -> list[Any]:
            (model, rounds, settings), held = candidates[index], hashlib.sha256(folds[fold][1].tobytes()).hexdigest()
            code = [model.target(), model.results_version, import_module(str(self.package)).__version__]
            return [*code, settings, seed, rounds, self.search_metric, model.resolve_device(), digest, held]

        scores, _ = tune(
            [Candidate(model, rounds) for model, rounds, _ in candidates],
            [partial(lambda fit, held: (train[fit], train[held]), *fold) for fold in folds],
            lambda prediction, held: float(np.average(row_losses(name, prediction, held.target), weights=held.weights)),
            self._memo,
            key,
        )
        losses = np.concatenate(scores)[np.concatenate(list(alike.values())).argsort()]
        return drawn[int(losses.argmin())], float(losses.min())

    def _folds(self, train: Split, seed: int) -> list[tuple[np.ndarray, np.ndarray]]:
        from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

        fewest = np.bincount(train.target).min() if train.task.classes else len(train)
        if fewest < self.search_folds:
            raise ConfigError(
                f"search_folds={self.search_folds} needs that many training rows (of each class), and there "
                f"are {fewest}. Use fewer folds, or search_trials=0."
            )
        persons = train.person
        if persons is not None and self.search_folds <= len(np.unique(persons)) < len(train):
            splitter = StratifiedGroupKFold if train.task.classes else GroupKFold  # a person's rows stay together
        else:
            splitter, persons = StratifiedKFold if train.task.classes else KFold, None
        fold_seed = stream_seed(seed, "search", 1) if self.search_shuffle else None
        folds = splitter(self.search_folds, shuffle=self.search_shuffle, random_state=fold_seed)
        return list(folds.split(train.target, train.target, persons))

    def _stop(self, criterion: Criterion, settings: dict[str, Any], train: Split, held: Split) -> int:
        """Fit, and choose the number of rounds."""
        self._boost(dict(settings), train, held, stop_early=criterion == "loss")
        if criterion == "loss":
            best = self._best_round()
        else:
            stops = np.unique(np.linspace(0, self._grown(), _STOPS + 1)[1:].round().clip(min=1)).astype(int).tolist()
            best = min(stops, key=lambda stop: judge(criterion, self._held_out_after(held, stop), held))
        self.summary["chosen_n_estimators"] = best
        return best

    def _held_curve(self) -> list[float]:
        return next(curve for name, curve in self.curves.items() if name.startswith("val_"))

    def _grown(self) -> int:
        return len(self._held_curve())

    def _best_round(self) -> int:
        return int(np.argmin(self._held_curve())) + 1

    def _held_out_after(self, held: Split, rounds: int) -> Prediction:
        outputs = self._outputs(held.inputs, rounds)
        family = self.task.family
        return family.predict(outputs, residual_variance(held.target, outputs) if family.is_gaussian else None)

    def _finish(self, train: Split, val: Split | None) -> None:
        if self.task.family.is_gaussian:
            # Trees fit their training rows closely, so held-out residuals give the sounder variance.
            rows = train if val is None else val
            self.arrays["variance"] = residual_variance(
                rows.target, self._outputs(rows.inputs, self.rounds), rows.weights
            )

    def _predict(self, inputs: np.ndarray) -> Prediction:
        return self._predict_after(inputs, self.rounds)

    def _predict_after(self, inputs: np.ndarray, rounds: int) -> Prediction:
        return self._distribution(self._outputs(inputs, rounds))

    def _outputs(self, inputs: np.ndarray, rounds: int) -> np.ndarray:
        rows = self._table(inputs)
        parts = np.split(rows, range(_CHUNK, len(rows), _CHUNK))  # the libraries copy what they are given
        margins = np.concatenate([self._margins(part, rounds) for part in parts])
        return self._origin + self._unit * margins.astype(float) if "working_unit" in self.arrays else margins

    def _table(self, inputs: np.ndarray) -> np.ndarray:
        """Return the inputs as the library gets them, in units in which its single precision keeps them apart."""
        return recentred(inputs, self.arrays)

    @property
    def _origin(self) -> float:
        return float(self.arrays.get("working_unit", (0, 1))[0])

    @property
    def _unit(self) -> float:
        """The unit of the target for the trees, which are fitted to (target − ``_origin``) / ``_unit``."""
        return float(self.arrays.get("working_unit", (0, 1))[1])

    def _labels(self, split: Split) -> np.ndarray:
        return (split.target - self._origin) / self._unit if "working_unit" in self.arrays else split.target

    def _keep_curves(self, history: dict[str, dict[str, Any]], split_names: dict[str, str]) -> None:
        self._curves = {
            f"{ours}_{metric.lower()}": [self._unit * float(value) for value in values]
            for theirs, ours in split_names.items()
            for metric, values in history.get(theirs, {}).items()
        }

    def _snapshot(self, parameters: Any, train: Split, val: Split | None) -> Path | None:
        """Return where this call of ``_boost`` keeps its progress. A fit with ``stopping`` may make two calls."""
        if self._checkpoint is None:
            return None
        key = (import_module(str(self.package)).__version__, parameters, digest_of(train), val and digest_of(val))
        name = hashlib.sha256(repr(key).encode()).hexdigest()[:12]
        return self._checkpoint.absolute().with_stem(f"{self._checkpoint.stem}-{name}")

    @abstractmethod
    def _boost(self, settings: dict[str, Any], train: Split, val: Split | None, stop_early: bool = False) -> None:
        """Fit ``_booster`` and keep its curves. With ``stop_early``, end ``patience`` rounds after the best."""

    def _cut(self, rounds: int) -> None:
        """Drop the later trees."""

    @abstractmethod
    def _margins(self, rows: np.ndarray, rounds: int) -> np.ndarray:
        """Return the sum of the intercept and the first rounds' trees, before any link function."""


def digest_of(rows: Split) -> str:
    """Return a hash of the inputs and targets."""
    total = hashlib.sha256(repr((rows.task, rows.inputs.shape, *rows.task.unit_mark(rows.target))).encode())
    for array in (rows.inputs, rows.target, *rows.extras().values()):
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()
