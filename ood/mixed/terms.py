"""This module holds a mixed model's linear predictor, η = fixed + loadings · effects, and its rows' sites.

Both hold NumPy arrays. For the search for modes on a GPU they hold tensors.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ood.core.arrays import Array

_CELLS = 2**21  # of a (rows, nodes, outputs) array
_MOST_ROWS = 8192  # with few nodes, so many stay in the processor's cache


class Sites:
    """This class sums over the rows of each site. Sums of NumPy values are weighted if there are ``weights``."""

    def __init__(self, index: Array, count: int, weights: np.ndarray | None = None) -> None:
        self.index, self.count, self.weights = index, count, weights

    @cached_property
    def _matrix(self) -> Any:
        from scipy.sparse import csc_matrix

        rows = len(self.index)
        return csc_matrix(
            (np.ones(rows) if self.weights is None else self.weights, self.index, np.arange(rows + 1)),
            (self.count, rows),
        )

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.index, self.weights, minlength=self.count)

    def sum(self, values: Array) -> Array:
        if not isinstance(values, np.ndarray):
            return values.new_zeros((self.count, *values.shape[1:])).index_add_(0, self.index, values)
        flat = values.reshape(len(values), prod(values.shape[1:]))
        is_plain = flat.shape[1] == 1 and self.weights is None
        total = np.bincount(self.index, flat[:, 0], self.count) if is_plain else self._matrix @ flat
        return total.reshape(self.count, *values.shape[1:])


@dataclass(frozen=True)
class Terms:
    """These are a model's part in η."""

    fixed: Array
    """This has the shape (rows, outputs)."""
    slopes: Array | None = None
    """This holds what each random slope multiplies, (rows, outputs, slopes). Their effects follow the intercepts."""
    intercepts: bool = True
    """This is False if the slopes are the only effects."""

    def __len__(self) -> int:
        return len(self.fixed)

    def __getitem__(self, rows: np.ndarray | slice) -> Terms:
        return Terms(self.fixed[rows], None if self.slopes is None else self.slopes[rows], self.intercepts)

    def shifted(self, offset: np.ndarray | None) -> Terms:
        """Return the terms with each row's offset, if there is one, added to its fixed part."""
        return self if offset is None else Terms(self.fixed + offset[:, None], self.slopes, self.intercepts)

    @property
    def dimensions(self) -> int:
        return self.loadings.shape[2]

    @cached_property
    def loadings(self) -> np.ndarray:
        """Return what each effect multiplies, (rows, outputs, effects)."""
        if self.slopes is not None and not self.intercepts:
            return self.slopes
        rows, outputs = self.fixed.shape
        intercepts = np.broadcast_to(np.eye(outputs), (rows, outputs, outputs))
        return intercepts if self.slopes is None else np.concatenate([intercepts, self.slopes], axis=2)

    def eta(self, effects: np.ndarray) -> np.ndarray:
        """Return η (rows, nodes, outputs) from each row's effects (rows, nodes, effects)."""
        return self.fixed[:, None] + (effects if self.slopes is None else effects @ self.loadings.mT)

    def chunks(self, nodes: int) -> Iterator[slice]:
        step = int(np.clip(_CELLS // (nodes * self.dimensions), 1, _MOST_ROWS))
        return (slice(start, start + step) for start in range(0, max(len(self), 1), step))
