"""One file's column, held by Arrow: its distinct texts, and a short way to its numbers."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from ood.core.threads import available_threads
from ood.tables import values

_SAMPLE, _MANY_ROWS = 100, 20_000
_GAPS = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", ".", "-"]  # the commonest of values.MISSING


class Typed(str):
    """The text of a cell that holds a number, which no decimal mark or thousands mark applies to."""


def text_of(value: Any) -> str:
    """A cell of a workbook or a data frame, as text."""
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float | np.floating | Decimal) and np.isfinite(number := float(value)):
        return Typed(int(number) if number.is_integer() and abs(number) < 1e16 else value)
    return "" if value is None or value != value else str(value).strip()


@dataclass(eq=False)
class Column:
    """``cells`` is an Arrow array of texts or of numbers. ``typed`` has those of its texts that were numbers."""

    cells: Any
    typed: frozenset[str] = frozenset()

    @classmethod
    def of(cls, texts: Sequence[str]) -> Column:
        import pyarrow as pa

        return cls(pa.chunked_array([texts], pa.string()), frozenset(text for text in texts if type(text) is Typed))

    @classmethod
    def joined(cls, parts: Sequence[Column]) -> Column:
        import pyarrow as pa

        chunks = [chunk for part in parts for chunk in part.cells.chunks]
        return cls(pa.chunked_array(chunks, pa.string()), frozenset().union(*(part.typed for part in parts)))

    @cached_property
    def coded(self) -> tuple[np.ndarray, list[str]]:
        """A code per row, and the text of each code, without padding and in the order of their first rows."""
        import pyarrow.compute as pc

        distinct = pc.unique(self.cells)
        return pc.index_in(self.cells, distinct).to_numpy(), list(map(text_of, distinct.to_pylist()))

    @cached_property
    def plain(self) -> tuple[np.ndarray, set[str]] | None:
        """The numbers, with NaN for gaps, and the decimal mark that they show. None if that takes more than a cast."""
        import pyarrow as pa
        import pyarrow.compute as pc

        def tidy(cells: Any) -> Any:
            cells = pc.utf8_trim_whitespace(cells)
            return pc.if_else(pc.is_in(cells, pa.array(_GAPS)), None, cells)

        cells, marks = self.cells, set[str]()
        if cells.type == pa.string():
            sample = np.array([values.readings(text or "0") for text in tidy(cells[:_SAMPLE]).to_pylist()])
            marks |= values.marks_shown(sample)
            if self.typed or np.isnan(sample).all(axis=1).any():
                return None
            if marks != {"point"} and pc.any(pc.match_substring(cells, ".")).as_py():
                return None
            cells = pc.replace_substring(cells, ",", ".") if marks == {"comma"} else cells

        def cast(chunk: Any) -> np.ndarray:
            try:
                return np.asarray(pc.cast(chunk, pa.float64(), safe=False))
            except pa.ArrowInvalid:
                return np.asarray(pc.cast(tidy(chunk), pa.float64()))

        try:
            with ThreadPoolExecutor(available_threads()) as pool:
                numbers = np.concatenate(list((pool.map if len(cells) > _MANY_ROWS else map)(cast, cells.chunks)))
        except pa.ArrowInvalid:
            return None
        return None if np.isinf(numbers).any() else (numbers, marks)
