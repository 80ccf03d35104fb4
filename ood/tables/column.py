"""A column of one file is held by Arrow. Its distinct texts are read once each, and plain numbers by a cast."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ood.core.threads import available_threads
from ood.tables import value_labels, values

_SAMPLE, _MANY_ROWS = 100, 20_000
_GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", ".", "-"]  # the commonest of values.MISSING


class Typed(str):
    """This is the text of a cell that holds a number, so no decimal mark or thousands mark applies to it."""


class PlainNumbers(NamedTuple):
    """A column that a cast could read has its numbers, with NaN for gaps, and the decimal mark that they show."""

    numbers: np.ndarray
    marks: set[str]


def text_of(value: Any) -> str:
    """Return a cell of a workbook or a data frame as text."""
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float | np.floating | Decimal) and np.isfinite(number := float(value)):
        return Typed(int(number) if number.is_integer() and abs(number) < 1e16 else value)
    return "" if value is None or value != value else str(value).strip()


@dataclass(eq=False)
class Column:
    """``cells`` is an Arrow array of texts or of numbers. Each list below has one entry per distinct cell."""

    cells: Any
    typed: frozenset[str] = frozenset()
    """The texts that a workbook or a data frame held as numbers."""
    value_labels: Mapping[str, str] = field(default_factory=dict)
    """The label of each code that has one."""
    keeps_codes_apart: bool = True
    """False makes one name of the codes that share a label."""

    @classmethod
    def of(cls, texts: Sequence[str]) -> Column:
        """Return the column with these results of ``text_of``."""
        import pyarrow as pa

        return cls(pa.chunked_array([texts], pa.string()), frozenset(text for text in texts if type(text) is Typed))

    @cached_property
    def _distinct(self) -> Any:
        return self.cells.unique()

    @cached_property
    def indices(self) -> np.ndarray:
        """Return each row's position among the distinct cells, which are in the order of their first rows."""
        import pyarrow.compute as pc

        return np.asarray(pc.index_in(self.cells, self._distinct).to_numpy())

    @cached_property
    def stored(self) -> list[str]:
        """Return the distinct cells as the file has them, without padding."""
        return list(map(text_of, self._distinct.to_pylist()))

    @cached_property
    def shown(self) -> list[str]:
        """Return the distinct cells as their program shows them: a code with a label is that label."""
        return value_labels.names_of(self.stored, self.value_labels, False) if self.value_labels else self.stored

    @cached_property
    def names(self) -> list[str]:
        """Return the names of the distinct cells as sites, classes or categories."""
        if self.value_labels and self.keeps_codes_apart:
            return value_labels.names_of(self.stored, self.value_labels, True)
        return self.shown

    @cached_property
    def texts(self) -> list[str]:
        """Return the texts from which the distinct cells are read as numbers or dates."""
        return value_labels.texts_for_numbers(self.stored, self.value_labels) if self.value_labels else self.stored

    @cached_property
    def plain(self) -> PlainNumbers | None:
        """Return the column's numbers if a cast gives them, and otherwise None."""
        import pyarrow as pa
        import pyarrow.compute as pc

        def with_nulls(cells: Any) -> Any:
            cells = pc.utf8_trim_whitespace(cells)
            return pc.if_else(pc.is_in(cells, pa.array(_GAPS)), None, cells)

        def cast(chunk: Any) -> np.ndarray:
            try:
                return np.asarray(pc.cast(chunk, pa.float64(), safe=False))
            except pa.ArrowInvalid:
                return np.asarray(pc.cast(with_nulls(chunk), pa.float64()))

        if self.value_labels:
            return None
        cells, marks = self.cells, set[str]()
        if cells.type == pa.string():
            sample = np.array([values.readings(text or "0") for text in with_nulls(cells[:_SAMPLE]).to_pylist()])
            marks = values.marks_shown(sample)
            if self.typed or np.isnan(sample).all(axis=1).any():
                return None
            if marks != {"point"} and pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            if marks == {"comma"}:
                cells = pc.replace_substring(cells, ",", ".")
        try:
            with ThreadPoolExecutor(available_threads()) as pool:
                parts = pool.map(cast, cells.chunks) if len(cells) > _MANY_ROWS else map(cast, cells.chunks)
                numbers = np.concatenate(list(parts))
        except pa.ArrowInvalid:
            return None
        return None if np.isinf(numbers).any() else PlainNumbers(numbers, marks)
