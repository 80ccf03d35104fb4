"""CSV files in which a user's text stays text, in a spreadsheet and when read back."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ood.core.files import atomic_file

if TYPE_CHECKING:
    import pandas as pd

_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def _guard(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r'")) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table atomically."""
    text = [name for name in table.columns if table[name].dtype.kind not in "biuf"]
    guarded = table.assign(**{name: table[name].map(_guard) for name in text}).rename(columns=_guard)
    with atomic_file(path) as scratch:
        guarded.to_csv(scratch, index=False, lineterminator="\n")


def read_csv(path: Path, numeric: Sequence[str]) -> pd.DataFrame:
    """Read what ``write_csv`` wrote. Columns not named as numeric are text, so 007 and NA survive."""
    import pandas as pd

    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    for name in table.columns:
        column = table[name]
        table[name] = column.map(lambda x: float(x or "nan")) if name in numeric else column.str.removeprefix("'")
    return table
