"""Where the table lies among a file's rows: below its titles and header, and above its notes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ood.core import DataError
from ood.tables.column import Column
from ood.tables.delimited import Row, fold
from ood.tables.options import Format
from ood.tables.values import is_date, readings

MOST_BYTES, MOST_CELLS = 2 * 10**9, 200 * 10**6
HEADER_WITHIN, _BLOCK = 50, 20_000
_SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum:?")


@dataclass(eq=False)
class Sheet:
    """One file's columns."""

    path: Path
    names: dict[str, str]
    """Each column's name as it was written, under its folded name."""
    columns: dict[str, Column]
    lines: np.ndarray
    notes: list[str] = field(default_factory=list)
    repeated: dict[str, str] = field(default_factory=dict)
    """The columns that share a name but not their cells, with that name. All but the first are numbered."""

    def place(self, key: str, code: int) -> str:
        """Where a text first stands, for a message."""
        return f"{self.path}, line {self.lines[np.argmax(self.columns[key].coded[0] == code)]}"


def check_size(source: object, size: int = 0, cells: int = 0) -> None:
    """Refuse a table of so many bytes or cells."""
    if size > MOST_BYTES or cells > MOST_CELLS:
        has = f"{cells:,} cells" if cells > MOST_CELLS else f"{size / 10**9:.2f} GB or more"
        raise DataError(
            f"{source} has {has}, beyond the limit of {MOST_CELLS:,} cells and {MOST_BYTES / 10**9:g} GB unpacked. "
            "Give a sample of each site's rows, or fewer columns."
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


def sheet_of_rows(
    path: Path,
    rows: Iterator[Row],
    count: int,
    keys: set[str],
    options: Format,
    regular: Callable[[int, list[str]], tuple[Any, Iterator[Row]] | None] = lambda first, header: None,
) -> Sheet:
    """Take the titles off the top of about ``count`` rows, and notes and totals off the bottom.

    ``regular`` is the quick way of ``delimited.regular_rows``.
    """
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
                f"{options.flag('columns', *'ABC')}."
            )
    folded, width = list(map(fold, header)), len(header)
    check_size(path, cells=(count - start) * width)
    columns: list[list[Column]] = [[] for _ in header]
    lines, notes = [np.arange(0)], list[str]()
    rest: Iterator[Row] = chain(head[start:], filled)
    if head[start:] and (found := regular(head[start][0], header)):
        columns, lines = [[Column(each)] for each in found[0].columns], [head[start][0] + np.arange(len(found[0]))]
        rest = (row for row in found[1] if any(row[1]))
    body = _without_footer(path, rest, width, notes)
    while block := list(islice(body, _BLOCK)):
        block = [row for row in block if fold(row[1][0]) != folded[0] or list(map(fold, row[1])) != folded]
        for line, cells in block:
            if len(cells) > width and any(cells[width:]):
                raise DataError(
                    f"{path}, line {line}: {_width(cells)} cells under {width} column names. Name every column, and "
                    "put quotes around a cell that holds the separator."
                )
            cells += [""] * (width - len(cells))
        lines.append(np.array([line for line, _ in block], int))
        for parts, texts in zip(columns, zip(*(cells for _, cells in block), strict=False), strict=False):
            parts.append(Column.of(texts))
    return sheet_of(path, header, list(map(Column.joined, columns)), np.concatenate(lines), notes)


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
    path: Path, header: Sequence[str], columns: Sequence[Column], lines: np.ndarray, notes: list[str]
) -> Sheet:
    sheet = Sheet(path, {}, {}, lines, notes)
    for place, (name, column) in enumerate(zip(header, columns, strict=True), 1):
        if not name and not any(column.coded[1]):
            continue
        name = name or f"unnamed column {place}"
        if (key := fold(name)) in sheet.names:
            if column.cells.equals(sheet.columns[key].cells):  # as a join leaves its key
                continue
            sheet.repeated |= {key: name, fold(numbered := f"{name} (column {place})"): name}
            name, key = numbered, fold(numbered)
        sheet.names[key], sheet.columns[key] = name, column
    return sheet
