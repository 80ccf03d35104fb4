"""A category with many levels, as each level's effect on the target within sites."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ood.core import Split
from ood.core.seeds import stream_seed
from ood.models.mixed import sites_of

Arrays = dict[str, np.ndarray]


def learn_levels(train: Split, seed: int) -> tuple[Split, Arrays]:
    """The rows with effects in place of their ``categorical`` columns, and what ``with_effects`` needs for others.

    scikit-learn's target encoder shrinks rare levels. Each training row gets the effect from the other folds.
    Sites' means are taken off the target first, so that a level does not stand for the site where it is common.
    """
    from sklearn.model_selection import KFold
    from sklearn.preprocessing import TargetEncoder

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
        table = np.zeros((codes.max() + 1, len(columns), outcome.shape[1]), np.float32)
        for output, y in enumerate(outcome[rows].T):
            encoder = TargetEncoder(target_type="continuous", smooth=10.0).fit(codes[rows], y)
            for place, (levels, own) in enumerate(zip(encoder.categories_, encoder.encodings_, strict=True)):
                table[levels, place, output] = own - encoder.target_mean_
        table[0] = 0  # the rare and the unseen
        return table

    inputs = with_effects(train.inputs, learned := {"level_columns": columns, "levels": effects(np.arange(len(train)))})
    for fit, held in KFold(min(5, len(train)), shuffle=True, random_state=stream_seed(seed, "split", 2)).split(codes):
        inputs[held] = with_effects(train.inputs[held], learned | {"levels": effects(fit)})
    return replace(train, inputs=inputs, categorical=()), learned


def with_effects(inputs: np.ndarray, arrays: Arrays) -> np.ndarray:
    """The other columns, then the effects of each numbered one."""
    if "levels" not in arrays:
        return inputs
    columns, table = arrays["level_columns"], arrays["levels"]
    codes = inputs[:, columns].astype(int)
    effects = table[np.where(codes < len(table), codes, 0), np.arange(len(columns))]
    return np.hstack([np.delete(inputs, columns, axis=1), effects.reshape(len(inputs), -1)])
