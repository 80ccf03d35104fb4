"""The columns of a study's design: each row's weight, exposure, time and person."""

from __future__ import annotations

import re

import numpy as np

from ood.core import DataError
from ood.tables.cells import Cells
from ood.tables.features import kind_of, read_column
from ood.tables.options import Options, Study

ROLES = ("weight", "exposure", "time", "person")
_COUNT_NAME = re.compile(r"claim|count\b|visits|events|cases|deaths|^n[ _.]|^num[ _.]|number of")


def role_keys(cells: Cells, options: Options) -> dict[str, str]:
    """The column of each role that the user has named."""
    names = {role: getattr(options, role) for role in ROLES} if isinstance(options, Study) else {}
    return {role: cells.key(name) for role, name in names.items() if name is not None}


def read_role(cells: Cells, key: str, role: str) -> np.ndarray:
    """A number per row, or NaN if the row cannot be used. A person is a code; a row without one is its own."""
    import pandas as pd

    if role == "person":
        codes = pd.factorize(labels := cells.labels(key))[0]
        return np.where(labels == "", len(codes) + np.arange(len(codes)), codes).astype(float)
    if role == "time":
        if (kind := kind_of(cells, key, [])) == "category":
            raise DataError(f"The column {cells.names[key]} holds neither dates nor numbers. Name another as the time.")
        return read_column(cells, key, kind)
    if ((values := read_column(cells, key, "number")) < 0).any():
        place = cells.place(int(np.argmax(values < 0)))
        raise DataError(f"{place}: the {role} in the column {cells.names[key]} is negative. Correct it.")
    return np.where(values > 0, values, np.nan)


def looks_like_counts(cells: Cells, key: str) -> bool:
    """Whole numbers from 0 that have a long tail; or, if they are few enough to be classes, a name such as claims."""
    values = np.empty(0) if cells.misfits(key, "number") else cells.numbers(key)
    values = values[~np.isnan(values)]
    if (distinct := len(np.unique(values))) < 3 or values.min() != 0 or (values % 1).any():
        return False
    is_skewed = np.mean(((values - values.mean()) / values.std()) ** 3) > 1
    return bool(_COUNT_NAME.search(key) or (distinct > 5 and is_skewed and np.median(values) <= 20))
