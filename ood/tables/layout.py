"""Where the table lies among a file's rows: below its titles and header, and above its notes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ood.core import DataError
from ood.tables.delimited import fold
from ood.tables.options import Format
from ood.tables.values import is_date, readings

if TYPE_CHECKING:
    import pandas as pd

MOST_BYTES, MOST_CELLS = 500 * 10**6, 20 * 10**6
HEADER_WITHIN, _BLOCK = 50, 20_000
_SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum:?")

Row = tuple[int, list[str]]
"""A line's number and its cells."""


@dataclass(eq=False)
class Sheet:
    """One file's cells, as text without padding."""

    path: Path
    names: dict[str, str]
    """Each column's name as it was written, under its folded name."""
    cells: dict[str, tuple[np.ndarray, list[str]]]
    """Each column as a code per row, and the text of each code."""
    lines: np.ndarray
    notes: list[str] = field(default_factory=list)

    def place(self, key: str, code: int) -> str:
        """Where a text first stands, for a message."""
        return f"{self.path}, line {self.lines[np.argmax(self.cells[key][0] == code)]}"


def check_size(path: Path, size: int = 0, cells: int = 0) -> None:
    if size > MOST_BYTES or cells > MOST_CELLS:
        raise DataError(
            f"{path} is beyond the limit of {MOST_BYTES // 10**6} MB unpacked and {MOST_CELLS // 10**6} million "
            "cells. Give a sample of each site's rows, or fewer columns."
        )


def fitness(head: list[Row], keys: set[str], options: Format, delimiter: str = "") -> tuple[int, ...]:
    """How well these first rows look like the table that is sought."""
    if options.columns:
        return (sum(_width(cells) <= len(options.columns) <= len(cells) for _, cells in head),)
    named = max((len(keys.intersection(map(fold, cells))) * (_width(cells) > 1) for _, cells in head), default=0)
    widths = Counter(len(cells) for _, cells in head if len(cells) > 1)
    regular = max(widths.values(), default=0)
    # Words of a title or a name are split by spaces too, so those need rows of one width.
    return (0, 0) if delimiter == " " and regular < len(head) - 3 else (named, regular - (delimiter == " "))


def _width(cells: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def sheet_of_rows(path: Path, rows: Iterator[Row], keys: set[str], options: Format) -> Sheet:
    """Take the titles off the top, and notes and totals off the bottom."""
    import pandas as pd

    filled = (row for row in rows if any(row[1]))
    if not (head := list(islice(filled, HEADER_WITHIN))):
        raise DataError(f"{path} is empty. Give a file with a header and rows.")
    if options.columns:
        header = list(options.columns)
        titles = [sum(map(bool, cells)) == 1 < len(header) - 1 for _, cells in head]
        start = titles.index(False) if False in titles else 0
        if (usual := Counter(len(cells) for _, cells in head[start:]).most_common(1)[0][0]) < len(header):
            raise DataError(f"{path} has {usual} columns, and {len(header)} names are given. Give one name for each.")
    else:
        ranks = [(_width(c) > 1, len(keys.intersection(map(fold, c))), sum(map(bool, c))) for _, c in head]
        named = [rank[:2] for rank in ranks]
        start = 1 + (ranks.index(max(ranks)) if max(named)[1] else _first_full(head))
        header = head[start - 1][1]
        if not max(named)[1] and _holds_values(header):
            raise DataError(
                f"{path} seems to have no header: line {head[start - 1][0]} holds values. Name its columns with "
                f"{options.flag('columns', 'A,B,C')}."
            )
    folded, width = list(map(fold, header)), len(header)
    columns: list[list[pd.Categorical]] = [[] for _ in header]
    lines: list[int] = []
    notes: list[str] = []
    body = _without_footer(path, chain(head[start:], filled), width, notes)
    while block := list(islice(body, _BLOCK)):
        block = [row for row in block if fold(row[1][0]) != folded[0] or list(map(fold, row[1])) != folded]
        for line, cells in block:
            if len(cells) > width and any(cells[width:]):
                raise DataError(
                    f"{path}, line {line}: {_width(cells)} cells under {width} column names. Name every column, and "
                    "put quotes around a cell that holds the separator."
                )
            cells += [""] * (width - len(cells))
        lines += [line for line, _ in block]
        check_size(path, cells=len(lines) * width)
        for parts, texts in zip(columns, zip(*(cells for _, cells in block), strict=False), strict=False):
            parts.append(pd.Categorical(np.array(texts, object)))
    return sheet_of(path, header, columns, lines, notes)


def _holds_values(cells: list[str]) -> bool:
    return bool(np.mean([is_date(text) or not np.isnan(readings(text)).all() for text in map(fold, cells)]) > 0.3)


def _first_full(head: list[Row]) -> int:
    """Where the header is if no name is known: the first row about as full as most."""
    filled = [sum(map(bool, cells)) for _, cells in head]
    return next(place for place, count in enumerate(filled) if count >= 0.7 * np.median(filled))


def _without_footer(path: Path, rows: Iterator[Row], width: int, notes: list[str]) -> Iterator[Row]:
    waiting: list[Row] = []
    last = 0
    for line, cells in rows:
        lone = width > 2 and not any(cells[1:]) and (len(cells) < width or line > last + 1 or " " in cells[0])
        if lone or _SUMMARY_ROW.fullmatch(fold(next(filter(None, cells)))):
            waiting.append((line, cells))
            continue
        yield from waiting
        yield line, cells
        waiting, last = [], line
    totals = [row for row in waiting if any(row[1][1:])]
    if len(totals) > 1:  # then the word is a value like any other
        yield from waiting
    elif waiting:
        first = next(filter(None, waiting[0][1]))
        notes.append(f"Left out {len(waiting)} line(s) of notes or totals at the end of {path.name}, from {first!r}.")


def sheet_of(
    path: Path, header: list[str], columns: list[list[pd.Categorical]], lines: Sequence[int], notes: list[str]
) -> Sheet:
    from pandas.api.types import union_categoricals

    if not lines:
        raise DataError(f"{path} has no rows below its header. Give a file with data.")
    sheet = Sheet(path, {}, {}, np.array(lines), notes)
    for place, (name, parts) in enumerate(zip(header, columns, strict=True), 1):
        joined = union_categoricals(parts)
        if not name and not any(joined.categories):
            continue
        name = name or f"unnamed column {place}"
        if (key := fold(name)) in sheet.names:
            raise DataError(f"{path} has more than one column named {name}. Rename all but one.")
        sheet.names[key], sheet.cells[key] = name, (np.asarray(joined.codes), list(joined.categories))
    return sheet
