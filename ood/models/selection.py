"""Fits are compared on training environments that are held out, by their loss or by their sufficiency."""

from __future__ import annotations

from typing import Literal

import numpy as np

from ood.core import ConfigError, Prediction, Split
from ood.core.prediction import summarize
from ood.core.seeds import stream
from ood.info import sufficiency

Criterion = Literal["loss", "sufficiency", "both"]
"""``both`` is the sum of the negative log-likelihood and the sufficiency, each in nats."""

TRIAL_ROWS = 20_000
"""The most rows that a trial is fitted to, or judged by."""

_SHARE, _ATTEMPTS = 0.25, 20
_SUFFICIENCY_ROWS = 5000


def hold_out(train: Split, seed: int, keep: int = 1, least: int = 1) -> tuple[Split, Split]:
    """Return the rows to fit, and about a quarter of the environments to judge by.

    It holds out at least ``least`` environments, and leaves every class and at least ``keep`` environments to fit.
    Where that is impossible and ``least`` is 1, it holds out random rows.
    """
    rng, (present, sizes) = stream(seed, "search", 2), np.unique(train.environment, return_counts=True)
    count = max(least, round(_SHARE * len(present)))
    attempts = _ATTEMPTS if len(present) - count >= keep else 0
    draws = [rng.permutation(len(present))[:count] for _ in range(attempts)]
    for chosen in sorted(draws, key=lambda chosen: abs(sizes[chosen].sum() / len(train) - _SHARE)):
        held = np.isin(train.environment, present[chosen])
        if not train.task.classes or np.isin(train.target, train.target[~held]).all():
            return _apart(train, held, keep)
    if least > 1:
        raise ConfigError(
            f"Sufficiency is judged on {least} or more held-out environments, and these rows have {len(present)} in "
            "all. Choose by the loss."
        )
    order = rng.permutation(len(train))
    held = np.zeros(len(train), bool)
    held[order[: max(1, round(_SHARE * len(train)))]] = True
    if train.person is not None:
        held = (rng.random(train.person.max() + 1) < _SHARE)[train.person]
    last_first = order[::-1]
    for labels in (train.environment, train.target) if train.task.classes else (train.environment,):
        one_row_of_each = last_first[np.unique(labels[last_first], return_index=True)[1]]
        held[one_row_of_each] = False
    if train.person is not None:
        held &= ~np.isin(train.person, train.person[~held])
    return _apart(train, held, keep) if held.any() else (train, train)


def _apart(train: Split, held: np.ndarray, keep: int) -> tuple[Split, Split]:
    """Return the rows to fit and the held-out rows, with no person on both sides if the rows allow that.

    A person with rows on both sides leaves the held-out side. If over half of that side would go, such persons leave
    the side to fit instead, provided that it keeps every class and ``keep`` environments.
    """
    if train.person is None:
        return train[~held], train[held]
    shared = np.isin(train.person, np.intersect1d(train.person[held], train.person[~held]))
    to_fit, to_judge = ~held & ~shared, held & ~shared
    if 2 * to_judge.sum() < held.sum():
        has_every_class = not train.task.classes or np.isin(train.target, train.target[to_fit]).all()
        if has_every_class and len(np.unique(train.environment[to_fit])) >= keep:
            return train[to_fit], train[held]
    return train[~held], train[to_judge if to_judge.any() else held]


def thinned(rows: Split, seed: int) -> Split:
    """Return at most ``TRIAL_ROWS`` rows. The largest environments lose theirs first, and every class keeps one."""
    import pandas as pd

    if len(rows) <= TRIAL_ROWS:
        return rows
    draws = pd.Series(stream(seed, "search", 3).random(len(rows)))
    turn = np.array(draws.groupby(rows.environment).rank() + draws)
    if rows.task.classes:
        turn[np.unique(rows.target, return_index=True)[1]] = 0
    return rows[np.sort(turn.argsort()[:TRIAL_ROWS])]


def are_unseen(rows: Split, train: Split) -> bool:
    return set(rows.environments()).isdisjoint(train.environments())


def held_out_sufficiency(prediction: Prediction, held: Split) -> float:
    """Return I(y; e | ŷ) on a fixed sample of the rows."""
    rows = np.sort(stream(0, "scoring").permutation(len(held))[:_SUFFICIENCY_ROWS])
    return sufficiency(held.target[rows], summarize(prediction[rows]), held.environment[rows])


def judge(criterion: Criterion, prediction: Prediction, held: Split, loss: float | None = None) -> float:
    """Return the criterion's value; lower is better. A given ``loss`` is the value of the criterion "loss"."""
    if criterion == "sufficiency":
        return held_out_sufficiency(prediction, held)
    if criterion == "loss" and loss is not None:
        return loss
    nll = float(np.average(-prediction.log_prob(held.target), weights=held.weights))
    return nll if criterion == "loss" else nll + held_out_sufficiency(prediction, held)
