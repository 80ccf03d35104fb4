"""Holding out whole sites, and random rows for contrast."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ood.core import ConfigError, Prediction, Split
from ood.core.losses import over_sites, row_losses
from ood.core.seeds import stream
from ood.models.selection import held_out_sufficiency
from ood.models.tuned import Tuned

_MOST_ALONE, _FOLDS = 6, 5
_FEWEST_ROWS = 20


@dataclass(frozen=True)
class Folds:
    """Each row's fold. ``random`` has folds of the same sizes, so that only the grouping differs."""

    by_site: np.ndarray
    random: np.ndarray

    @classmethod
    def of(cls, rows: Split, seed: int, count: int | None = None) -> Folds:
        """One site per fold if they are few. Otherwise the largest go first, each to the fold with the fewest rows."""
        _, site, sizes = np.unique(rows.environment, return_inverse=True, return_counts=True)
        if count is not None and not 2 <= count <= len(sizes):
            raise ConfigError(f"There cannot be {count} folds of {len(sizes)} sites. Ask for 2 to {len(sizes)}.")
        rng, fold = stream(seed, "split"), np.empty(len(sizes), int)
        filled = np.zeros(count or (len(sizes) if len(sizes) <= _MOST_ALONE else _FOLDS))
        for index in np.lexsort((rng.permutation(len(sizes)), -sizes)):
            fold[index] = filled.argmin()
            filled[fold[index]] += sizes[index]
        random = rng.permutation(fold[site])
        # If one site has nearly all rows, those outside the largest fold may all be its own. Then two change places.
        outside = np.flatnonzero(random != filled.argmax())
        if len(outside) > 1 and not np.ptp(site[outside]):
            pair = [outside[0], int(np.argmax(site != site[outside[0]]))]
            random[pair] = random[pair[::-1]]
        return cls(fold[site], random)

    def __len__(self) -> int:
        return int(self.by_site.max()) + 1


@dataclass(frozen=True)
class Scored:
    """One method's predictions of rows that it was not fitted to: of one fold, or of all."""

    new_site: Prediction
    random: Prediction | None
    seconds: float
    """Of tuning and fitting for ``new_site``."""
    trials: list[tuple[float, float, float]] = field(default_factory=list)
    """If asked for, each trial's NLL and sufficiency on the training sites held out of it, and its NLL on the fold."""

    @classmethod
    def joined(cls, parts: Sequence[Scored], folds: Folds) -> Scored:
        def in_order(pieces: list[Prediction], fold: np.ndarray) -> Prediction:
            return Prediction.joined(pieces)[fold.argsort(kind="stable").argsort()]

        random = [part.random for part in parts if part.random is not None]
        new_site = in_order([part.new_site for part in parts], folds.by_site)
        return cls(new_site, in_order(random, folds.random) if random else None, sum(part.seconds for part in parts))


def score_fold(
    model: Tuned, rows: Split, folds: Folds, fold: int, contrast: bool = True, study: bool = False
) -> Scored:
    """Tune and fit without the fold's sites. With ``contrast``, fit those settings without its random rows too."""
    held, start = folds.by_site == fold, time.perf_counter()
    fitted, test = model.changed().fit(rows[~held]), rows[held]
    new_site, seconds = fitted.predict_split(test, new=True), time.perf_counter() - start
    mixed = folds.random == fold
    random = fitted.refit(rows[~mixed]).predict_split(rows[mixed]) if contrast else None
    trials = []
    for trial in fitted.trials if study else ():
        if len(trial.held.environments()) > 1 and len(trial.held) >= _FEWEST_ROWS:
            outer = trial.model.predict_split(test, new=True)
            pairs = ((trial.prediction, trial.held), (fitted.lift(outer) if rows.task.classes else outer, test))
            inside, outside = (over_sites(row_losses("nll", p, split.target), split.environment) for p, split in pairs)
            trials.append((inside, held_out_sufficiency(trial.prediction, trial.held), outside))
    return Scored(new_site, random, seconds, trials)
