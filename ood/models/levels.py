"""A category with many levels, as each level's effect on the target within sites."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ood.core import Split
from ood.core.seeds import stream
from ood.mixed import Sites
from ood.models.mixed import sites_of

_FOLDS, _PRIOR_ROWS = 5, 10

Arrays = dict[str, np.ndarray]


def learn_levels(train: Split, seed: int) -> tuple[Split, Arrays]:
    """The rows with effects in place of their ``categorical`` columns, and what ``with_effects`` needs for others.

    An effect is the level's mean, shrunk as if by ten more rows at zero. Each training row gets that of the other
    folds. Sites' means are taken off the target first, so that a level does not stand for the site where it is common.
    """
    if not train.categorical:
        return train, {}
    columns, sites = np.array(train.categorical), sites_of(train)
    codes, outcome = (
        train.inputs[:, columns].astype(int),
        train.task.family.encode(train.target)[:, -train.task.outputs :],
    )
    share = (sites.sizes / (sites.sizes + 5))[:, None]  # a small site's mean is mostly noise
    outcome = (outcome - outcome.mean(axis=0)) / (outcome.std() or 1.0)
    outcome = outcome - (share * sites.sum(outcome) / sites.sizes[:, None])[sites.index]

    def effects(rows: np.ndarray) -> np.ndarray:
        levels = [Sites(own, codes.max() + 1) for own in codes[rows].T]
        table = np.stack([each.sum(outcome[rows]) / (each.sizes[:, None] + _PRIOR_ROWS) for each in levels], axis=1)
        table[0] = 0  # the rare and the unseen
        return table.astype(np.float32)

    learned = {"level_columns": columns, "levels": effects(np.arange(len(train)))}
    inputs, folds = with_effects(train.inputs, learned), stream(seed, "split", 2).permutation(len(train)) % _FOLDS
    for held in (folds == fold for fold in np.unique(folds)):
        inputs[held] = with_effects(train.inputs[held], learned | {"levels": effects(~held)})
    return replace(train, inputs=inputs, categorical=()), learned


def with_effects(inputs: np.ndarray, arrays: Arrays) -> np.ndarray:
    """The other columns, then the effects of each numbered one."""
    if "levels" not in arrays:
        return inputs
    columns, table = arrays["level_columns"], arrays["levels"]
    codes = inputs[:, columns].astype(int)
    effects = table[np.where(codes < len(table), codes, 0), np.arange(len(columns))]
    return np.hstack([np.delete(inputs, columns, axis=1), effects.reshape(len(inputs), table[0].size)])
