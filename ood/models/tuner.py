"""The tuner fits candidates to some of the training rows, and scores them on the others."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ood.core import DivergenceError, Model, Prediction, Split
from ood.core.files import file_lock, read_record, write_record
from ood.core.progress import progress

TRIAL_FORMAT = 1


@dataclass(frozen=True)
class Candidate:
    model: Model
    rounds: Sequence[int] = ()
    """These stages of a booster count as candidates. Without any, the model itself watches the held-out rows."""


@dataclass(frozen=True)
class Trial:
    model: Model
    held: Split
    prediction: Prediction
    score: float


def tune(
    candidates: Sequence[Candidate],
    folds: Sequence[Callable[[], tuple[Split, Split]]],
    score: Callable[[Prediction, Split], float],
    memo: Path | None = None,
    key: Callable[[int, int], Any] = lambda candidate, fold: None,
) -> tuple[list[np.ndarray], list[Trial]]:
    """Return each candidate's mean score per stage, which is better when lower, and the fits without stages.

    A fold gives the rows to fit and the rows held out. A candidate that diverges scores infinity, unless all do.
    The folder ``memo`` keeps each score under its ``key``, so that a stopped or repeated search reuses it.
    """
    trials, means = list[Trial](), list[np.ndarray]()

    def measure(candidate: Candidate, fold: int) -> list[float]:
        (fit, held), model = folds[fold](), candidate.model.model_copy()
        if candidate.rounds:
            return [score(stage, held) for stage in model.fit(fit).predict_staged(held.inputs, candidate.rounds)]
        prediction = model.fit(fit, held).predict_split(held)
        trials.append(Trial(model, held, prediction, score(prediction, held)))
        return [trials[-1].score]

    def remembered(index: int, fold: int) -> list[float]:
        if memo is None:
            return measure(candidates[index], fold)
        name = hashlib.sha256(json.dumps(trial := key(index, fold), sort_keys=True).encode()).hexdigest()[:24]
        with file_lock(memo / ".locks" / name):
            if not (path := memo / f"{name}.json").is_file():
                write_record(path, TRIAL_FORMAT, {"trial": trial, "losses": measure(candidates[index], fold)})
            return list(read_record(path, TRIAL_FORMAT)["losses"])

    for index in progress(range(len(candidates)), "search"):
        try:
            means.append(np.mean([remembered(index, fold) for fold in range(len(folds))], axis=0))
        except DivergenceError:
            if index + 1 == len(candidates) and all(np.isinf(each).all() for each in means):
                raise
            means.append(np.full(len(candidates[index].rounds) or 1, np.inf))
    return means, trials
