"""This module checks whether test rows lie where training rows do, which is Assumption 3.1 of the boosting paper."""

from __future__ import annotations

from typing import Any

import numpy as np

from ood.core import ConfigError, DataError
from ood.info.variables import numbers, spread


def common_support(train: Any, test: Any, *, k: int = 10) -> np.ndarray:
    """Return for each test row whether it is as near to a training row as that row's k-th neighbour is.

    Only the nearest training row counts. Rows drawn like the training rows pass over 99% of the time. Unlike a
    comparison of ranges, this notices a test row in the gap between two training environments.
    """
    from scipy.spatial import cKDTree

    seen, new = numbers(train, "train"), numbers(test, "test")
    if seen.shape[1] != new.shape[1]:
        raise DataError(f"train has {seen.shape[1]} columns and test has {new.shape[1]}. Give both the same.")
    if not 0 < k < len(seen):
        raise ConfigError(f"k={k} is not allowed with {len(seen)} training rows. Give 1 to {len(seen) - 1}.")
    scales = np.array([spread(np.sort(column)) for column in seen.T])
    tree = cKDTree(seen / scales)
    distance, nearest = tree.query(new / scales)
    return distance <= tree.query(tree.data[nearest], [k + 1])[0][:, 0]
