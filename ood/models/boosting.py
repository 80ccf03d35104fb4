"""What XGBoost and CatBoost share: settings, the random search and the predictive distribution."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from ood.core import ConfigError, Model, Prediction, Split
from ood.core.component import SettingsError
from ood.core.errors import choices
from ood.core.progress import progress
from ood.core.seeds import stream_seed
from ood.models.preprocessing import distribution, flatten, residual_variance

_SEARCH_KEYS = {"search_trials", "search_folds", "search_shuffle", "search_space"}


class Booster(Model):
    """Gradient-boosted trees. ``embed`` gives each row's leaf in every tree.

    With ``search_trials`` above zero, that many settings are drawn from ``search_space`` and the one with the
    best cross-validated loss on the training rows is fitted. Without ``search_shuffle`` the folds are consecutive
    rows, as in the boosting paper's scripts.
    """

    n_estimators: int = Field(200, ge=1)
    max_depth: int = Field(6, ge=1, le=16)
    learning_rate: float = Field(0.1, gt=0, le=1)
    search_trials: int = Field(0, ge=0)
    search_folds: int = Field(3, ge=2)
    search_shuffle: bool = True
    search_space: dict[str, list[int | float]] = Field(default_factory=dict)

    _booster: Any = None

    @model_validator(mode="after")
    def _check_search_space(self) -> Self:
        if self.search_trials and not self.search_space:
            raise ValueError("search_trials needs a search_space, such as {max_depth: [3, 6]}.")
        for name, values in self.search_space.items():
            if name not in self._tree_settings():
                raise ValueError(f"search_space cannot vary {name}. {choices(name, self._tree_settings())}")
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
        if self.search_trials:
            return dict.fromkeys(self.search_space, "the search chooses it (search_trials=0 turns that off)")
        return dict.fromkeys(_SEARCH_KEYS - {"search_trials"}, "search_trials is 0")

    def _tree_settings(self) -> dict[str, Any]:
        return self.model_dump(exclude=_SEARCH_KEYS)

    def _fit(self, train: Split, val: Split | None) -> None:
        chosen = self._search(train) if self.search_trials else {}
        self.summary.update({f"chosen_{name}": value for name, value in chosen.items()})
        self._boost(self._tree_settings() | chosen, train, val)
        if self.task.kind == "regression":
            # Trees fit their training rows closely, so held-out residuals give the sounder variance.
            rows = train if val is None else val
            self.arrays["variance"] = residual_variance(rows.target, self._margins(flatten(rows.inputs)))

    def _search(self, train: Split) -> dict[str, Any]:
        from sklearn.model_selection import KFold, ParameterSampler, StratifiedKFold

        fewest = np.bincount(train.target).min() if self.task.classes else len(train)
        if fewest < self.search_folds:
            raise ConfigError(
                f"search_folds={self.search_folds} needs that many training rows (of each class), and there "
                f"are {fewest}. Use fewer folds, or search_trials=0."
            )
        trials = min(self.search_trials, math.prod(map(len, self.search_space.values())))
        candidates = list(ParameterSampler(self.search_space, trials, random_state=stream_seed(self.seed, "search")))
        splitter = StratifiedKFold if self.task.classes else KFold
        fold_seed = stream_seed(self.seed, "search", 1) if self.search_shuffle else None
        folds = splitter(self.search_folds, shuffle=self.search_shuffle, random_state=fold_seed)
        parts = [(train[fit], train[held]) for fit, held in folds.split(train.target, train.target)]
        losses = [
            np.mean([self._held_out_loss(candidate, fit, held) for fit, held in parts])
            for candidate in progress(candidates, "search")
        ]
        self.summary["search_loss"] = float(min(losses))
        return candidates[int(np.argmin(losses))]

    def _held_out_loss(self, candidate: dict[str, Any], fit: Split, held: Split) -> float:
        trial = type(self)(**self._tree_settings() | candidate, seed=self.seed, device=self.device)
        prediction = trial.fit(fit).predict(held.inputs)
        if self.task.kind == "regression":
            return float(np.mean((held.target - prediction.point()) ** 2))
        return float(-prediction.log_prob(held.target).mean())

    def _predict(self, inputs: np.ndarray) -> Prediction:
        return distribution(self.task, self._margins(flatten(inputs)), self.arrays)

    def _keep_curves(self, history: dict[str, dict[str, Any]], split_names: dict[str, str]) -> None:
        for theirs, ours in split_names.items():
            for metric, values in history.get(theirs, {}).items():
                self.curves[f"{ours}_{metric.lower()}"] = [float(value) for value in values]

    @abstractmethod
    def _boost(self, settings: dict[str, Any], train: Split, val: Split | None) -> None:
        """Fit ``_booster`` and keep its learning curves."""

    @abstractmethod
    def _margins(self, rows: np.ndarray) -> np.ndarray:
        """The sum of the trees, before any link function."""
