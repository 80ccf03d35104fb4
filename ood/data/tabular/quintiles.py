"""The boosting paper's frequency shift on real data (§6)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ood.core import Split, Task, Truth


def split_by_quintile(
    inputs: np.ndarray, target: np.ndarray, task: Task, confounder: np.ndarray, rng: np.random.Generator
) -> tuple[Split, Split]:
    """Return the rows left for training, and a test set with 6, 12, 18, 24 and 30% of the confounder's quintiles.

    The paper's confounders contain the target, so the training rows are one pooled environment.
    """
    quintile = np.searchsorted(np.quantile(confounder, [0.2, 0.4, 0.6, 0.8]), confounder)
    names = tuple(f"quintile_{index + 1}" for index in range(5))
    rows = Split(inputs, target, quintile, task, names, Truth(confounder=confounder))
    held = np.zeros(len(rows), dtype=bool)
    for index in range(5):
        members = rng.permutation(np.flatnonzero(quintile == index))
        held[members[: len(members) * 6 * (index + 1) // 100]] = True
    return replace(rows, environment=np.zeros_like(quintile), environment_names=("pooled",))[~held], rows[held]
