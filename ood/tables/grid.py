"""A grid holds all rows of a text file or a worksheet, before it is known which of them make the table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Line(NamedTuple):
    """One row of a file has the number of its first line, and its cells without padding."""

    number: int
    cells: list[str]

    @property
    def filled_width(self) -> int:
        """Return the number of cells up to the last one that is not blank."""
        return max((place for place, cell in enumerate(self.cells, 1) if cell), default=0)


@dataclass(frozen=True)
class Grid:
    """``table`` is an Arrow table of texts, in which the rows that are too short are filled with nulls."""

    table: Any
    line_numbers: np.ndarray
    widths: np.ndarray
    """The number of cells with which each row was written."""
    typed: Sequence[frozenset[str]] = ()
    """For each column of a worksheet, the texts of the cells that hold numbers."""

    def lines(self, rows: np.ndarray) -> list[Line]:
        """Return the rows at these ascending positions, which should lie close together."""
        if not len(rows):
            return []
        block = self.table.slice(rows[0], rows[-1] - rows[0] + 1).take(rows - rows[0])
        texts = zip(*(column.to_pylist() for column in block.columns), strict=True)
        return [
            Line(int(self.line_numbers[row]), [(cell or "").strip() for cell in cells[: self.widths[row]]])
            for row, cells in zip(rows, texts, strict=True)
        ]

    def rows_equal_to(self, texts: Sequence[str], first_column: int = 0) -> np.ndarray:
        """Return a mask of the rows that have these texts, in any case or padding, and no others to their right."""
        import pyarrow.compute as pc

        rows = np.arange(len(self.table))
        for place in range(self.table.num_columns - first_column):
            cells = self.table[first_column + place]
            cells = pc.utf8_trim_whitespace(cells if len(rows) == len(cells) else cells.take(rows))
            if place < len(texts) and texts[place]:
                is_equal = pc.equal(pc.utf8_lower(cells), texts[place].lower()).fill_null(False)
            else:
                is_equal = pc.equal(cells, "").fill_null(True)
            rows = rows[is_equal.to_numpy()]
            if not len(rows):
                break
        return np.bincount(rows, minlength=len(self.table)) > 0

    def filled_rows(self) -> np.ndarray:
        """Return the positions of the rows that are not blank."""
        return np.flatnonzero(~self.rows_equal_to(()))
