"""This module turns what a user passes into a checked variable with a discrete and a continuous part."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ood.core import DataError

# Ties are broken at this share of a column's spread: far below any structure, and far above rounding.
JITTER = 1e-7


@dataclass(frozen=True)
class Variable:
    """This holds the observations of a variable, which may have discrete and continuous columns."""

    codes: np.ndarray
    """The discrete columns, as one code per row from 0 with no gaps."""
    values: np.ndarray
    """The continuous columns: (rows, columns)."""

    @classmethod
    def nothing(cls, rows: int) -> Variable:
        return cls(np.zeros(rows, np.intp), np.empty((rows, 0)))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> Variable:
        return Variable(self.codes[rows], self.values[rows] if rows.dtype == bool else self.values.take(rows, axis=0))

    def __and__(self, other: Variable) -> Variable:
        """Return the two variables as one."""
        return Variable(_combine(self.codes, other.codes), np.hstack([self.values, other.values]))

    @property
    def is_constant(self) -> bool:
        return not self.values.shape[1] and bool((self.codes == self.codes[0]).all())


def read(data: Any, name: str, discrete: bool = False) -> Variable:
    """Read a vector, a matrix with a row per observation, or a data frame.

    Floats are continuous, unless they take so few values (√n at most) that each is a class of its own.
    """
    columns = _columns(data, name)
    codes, values = np.zeros(len(columns[0]), np.intp), []
    for column in columns:
        _refuse_missing(column, name)
        if discrete or column.dtype.kind != "f" or _has_few_values(column):
            codes = _combine(codes, _codes(column))
        else:
            values.append(column.astype(np.float64))
    return Variable(codes, np.column_stack(values) if values else np.empty((len(codes), 0)))


def numbers(data: Any, name: str) -> np.ndarray:
    """Return a vector, a matrix or a data frame of numbers as (rows, columns)."""
    columns = _columns(data, name)
    for column in columns:
        _refuse_missing(column, name)
        if column.dtype.kind not in "biuf":
            raise DataError(f"{name} holds {column[0]!r}. Give numbers.")
    return np.column_stack(columns).astype(np.float64)


def comparable(variable: Variable, seed: int) -> Variable:
    """Return the variable with each continuous column free of its unit and sign, and without ties."""
    rng, values = np.random.default_rng(seed), np.empty_like(variable.values)
    for index, column in enumerate(variable.values.T):
        ordered = np.sort(column)
        centred = column - (ordered[len(column) // 2] + ordered[(len(column) - 1) // 2]) / 2
        values[:, index] = centred / spread(ordered) * np.sign(column[(column != column[0]).argmax()] - column[0])
        if (ordered[1:] == ordered[:-1]).any():
            values[:, index] += rng.uniform(-JITTER, JITTER, len(column))
    return Variable(variable.codes, values)


def spread(ordered: np.ndarray) -> float:
    """Return the width of the middle 80% of sorted values, which outliers do not move; if that is 0, their range."""
    tail = len(ordered) // 10
    return float(ordered[-1 - tail] - ordered[tail] or ordered[-1] - ordered[0] or 1.0)


def _columns(data: Any, name: str) -> list[np.ndarray]:
    if hasattr(data, "columns") and hasattr(data, "items"):  # a data frame, whose columns keep their own types
        columns = [_array(column) for _, column in data.items()]
    elif (array := _array(data)).ndim in (1, 2):
        columns = list(array.T) if array.ndim == 2 else [array]
    else:
        raise DataError(f"{name} has shape {array.shape}. Give a vector, or a matrix with a row per observation.")
    if not columns or not len(columns[0]):
        raise DataError(f"{name} is empty. Give one value per row.")
    return columns


def _array(data: Any) -> np.ndarray:
    if getattr(getattr(data, "dtype", None), "name", "") == "category" and not np.any(data.isna()):
        return np.asarray(getattr(data, "cat", data).codes)
    array = np.asarray(data)
    if array.dtype.kind == "U" and isinstance(data, list | tuple):
        return np.array(data, object)  # or a NaN among strings would become the text "nan"
    if array.dtype.kind == "O" and array.size and all(isinstance(item, float) for item in array.flat):
        return array.astype(np.float64)
    return array


def _refuse_missing(column: np.ndarray, name: str) -> None:
    if column.dtype.kind == "O":
        # pandas' NA has no truth value, so it is told by its type.
        missing = np.array([v is None or type(v).__name__ == "NAType" or v != v for v in column])
    elif column.dtype.kind in "fmM":
        missing = ~np.isfinite(column)
    else:
        return
    if missing.any():
        row = int(missing.argmax())
        raise DataError(f"{name} is {column[row]} in row {row} ({missing.sum():,} such rows). Drop or fill those rows.")


def _has_few_values(column: np.ndarray) -> bool:
    most = int(np.sqrt(len(column)))
    return len(np.unique(column[: 2 * most])) <= most and len(np.unique(column)) <= most


def _codes(column: np.ndarray) -> np.ndarray:
    if column.dtype.kind == "O":
        seen: dict[Any, int] = {}
        return np.array([seen.setdefault(item, len(seen)) for item in column])
    if column.dtype.kind in "biu" and column.min() >= 0 and column.max() <= 4 * len(column):  # spares a sort
        column = column.astype(np.intp)
        return (np.cumsum(np.bincount(column) > 0) - 1)[column]
    return np.unique(column, return_inverse=True)[1]


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    if not (first.any() and second.any()):
        return first if first.any() else second
    return _codes(first * (second.max() + 1) + second)
