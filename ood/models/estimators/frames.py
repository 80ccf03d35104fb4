"""This module reads a data frame with categories, dates or text as the columns of a file are read."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ood.core import DataError
from ood.tables.cells import Cells
from ood.tables.features import Feature, Kind, is_free_text, kind_of, read_column
from ood.tables.options import Format
from ood.tables.typed_files import frame_sheet


class _InPython(Format):
    def flag(self, name: str, *values: str) -> str:
        fixes = {"missing": "NaN in their place", "categorical": '.astype("category") to it'}
        return fixes.get(name, "a column of numbers or dates in place of the text")


def features_of(X: Any, numbers_may_be_levels: bool) -> list[Feature]:
    """Return how to encode each column, or nothing if X holds only numbers.

    With ``numbers_may_be_levels``, a column of the dtype ``category`` is one even if all its levels are numbers.
    """
    if not isinstance(X, pd.DataFrame) or not len(X):
        return []
    declared = [isinstance(dtype, pd.CategoricalDtype) for dtype in X.dtypes]
    if not (numbers_may_be_levels and any(declared)) and _holds_numbers(X):
        return []
    cells, features = _cells(X), []
    for key, is_category in zip(cells.names, declared, strict=True):
        kind: Kind = "category" if is_category else kind_of(cells, key, [])
        column = read_column(cells, key, kind, in_training=True)
        kind = "text" if kind == "category" and not is_category and is_free_text(column) else kind
        if (column == column).any() and (feature := Feature.fit(cells.names[key], key, kind, column)).columns:
            features.append(feature)
    if not features:
        raise DataError("No column of X has a value that five rows share. Give it numbers, categories or text.")
    return features


def encode(X: Any, features: list[Feature]) -> np.ndarray:
    if not isinstance(X, pd.DataFrame):
        raise DataError(
            "The estimator was fitted to a data frame with categories, dates or text. Give it such a frame."
        )
    cells = _cells(X)
    return np.hstack(
        [each.encode(read_column(cells, cells.key(each.name), each.kind)) for each in features], dtype=float
    )


def _holds_numbers(X: pd.DataFrame) -> bool:
    try:
        X.select_dtypes(exclude="number").astype(float)
    except (TypeError, ValueError):
        return False
    return all(dtype.kind not in "mM" for dtype in X.dtypes)


def _cells(X: pd.DataFrame) -> Cells:
    """Return the frame's cells. Columns whose names differ only in case, or not at all, stay apart."""
    named = X.set_axis([f"{name} (column {place})" for place, name in enumerate(X.columns, 1)], axis=1)
    return Cells([frame_sheet(named)], (), _InPython())
