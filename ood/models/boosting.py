"""What XGBoost and CatBoost share: settings, the random search and the predictive distribution."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ood.core import Model, Prediction, Split
from ood.core.component import SettingsError
from ood.core.errors import choices
from ood.core.seeds import stream
from ood.models.preprocessing import distribution, residual_variance, table
from ood.models.search import search

_SEARCH_KEYS = {"search_trials", "search_folds", "search_shuffle", "search_space", "search_seed", "search_metric"}
_CHUNK = 100_000


class Booster(Model):
    """Gradient-boosted trees. ``embed`` gives each row's leaf in every tree.

    With ``search_trials`` above zero, that many settings are drawn from ``search_space`` and the one with the
    best cross-validated loss on the training rows is fitted. Without ``search_shuffle`` the folds are consecutive
    rows, as in the boosting paper's scripts. ``search_seed`` gives every seed the same search on the same rows.

    ``shuffle_labels`` makes a control: the same trees, fitted to labels that say nothing about their rows.
    """

    n_estimators: int = Field(200, ge=1)
    max_depth: int = Field(6, ge=1, le=16)
    learning_rate: float = Field(0.1, gt=0, le=1)
    max_bins: int | None = Field(None, ge=2, le=65_535)
    shuffle_labels: bool = False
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
        if self.search_trials:
            return dict.fromkeys(self.search_space, "the search chooses it (search_trials=0 turns that off)")
        return dict.fromkeys(_SEARCH_KEYS - {"search_trials"}, "search_trials is 0")

    @property
    def rounds(self) -> int:
        return int(self.summary.get("chosen_n_estimators", self.n_estimators))

    def tree_settings(self) -> dict[str, Any]:
        """The settings of one fit."""
        return self.model_dump(exclude=_SEARCH_KEYS | {"shuffle_labels"})

    def regime(self, rounds: int) -> int:
        """Fits whose numbers of rounds have one regime begin with the same trees."""
        return 0

    def _fit(self, train: Split, val: Split | None) -> None:
        if self.shuffle_labels:
            train = replace(train, target=stream(self.seed, "weights", 1).permutation(train.target))
        chosen: dict[str, Any] = {}
        if self.search_trials:
            chosen, self.summary["search_loss"] = search(self, train, self._memo)
        self.summary.update({f"chosen_{name}": value for name, value in chosen.items()})
        self._boost(self.tree_settings() | chosen, train, val)
        if self.task.kind == "regression":
            # Trees fit their training rows closely, so held-out residuals give the sounder variance.
            rows = train if val is None else val
            self.arrays["variance"] = residual_variance(rows.target, self._outputs(rows.inputs, self.rounds))

    def _predict(self, inputs: np.ndarray) -> Prediction:
        return self._predict_after(inputs, self.rounds)

    def _predict_after(self, inputs: np.ndarray, rounds: int) -> Prediction:
        return distribution(self.task, self._outputs(inputs, rounds), self.arrays)

    def _outputs(self, inputs: np.ndarray, rounds: int) -> np.ndarray:
        rows = table(inputs)
        parts = np.split(rows, range(_CHUNK, len(rows), _CHUNK))  # the libraries copy what they are given
        return np.concatenate([self._margins(part, rounds) for part in parts])

    def _keep_curves(self, history: dict[str, dict[str, Any]], split_names: dict[str, str]) -> None:
        for theirs, ours in split_names.items():
            for metric, values in history.get(theirs, {}).items():
                self.curves[f"{ours}_{metric.lower()}"] = [float(value) for value in values]

    @abstractmethod
    def _boost(self, settings: dict[str, Any], train: Split, val: Split | None) -> None:
        """Fit ``_booster`` and keep its learning curves."""

    @abstractmethod
    def _margins(self, rows: np.ndarray, rounds: int) -> np.ndarray:
        """The intercept and the trees of the first rounds, summed, before any link function."""
