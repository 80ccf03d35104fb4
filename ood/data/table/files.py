"""From a CSV, TSV, Parquet or xlsx file to rows of text, and from those to named columns."""

from __future__ import annotations

import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.core import DataError, MissingDataError
from ood.core.errors import choices, first_line
from ood.data.delimited import decode, fold, records
from ood.data.table.options import Format
from ood.data.table.values import is_date, readings

if TYPE_CHECKING:
    import pandas as pd

MOST_BYTES, MOST_CELLS = 500 * 10**6, 20 * 10**6
SUFFIXES = (".csv", ".tsv", ".data", ".gz", ".parquet", ".xlsx")
_DELIMITERS = "\t;|, "
_HEADER_WITHIN, _BLOCK = 50, 20_000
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


def files_at(paths: Iterable[Path]) -> list[Path]:
    """The paths, with each folder replaced by its tables."""
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise MissingDataError(f"There is no file {path}. Correct the path.")
        inside = sorted(path.iterdir()) if path.is_dir() else []
        tables = [p for p in inside if p.suffix.lower() in SUFFIXES and not p.name.startswith((".", "~$"))]
        if path.is_dir() and not tables:
            raise MissingDataError(f"{path} holds no CSV, TSV, Parquet or xlsx file. Name the files themselves.")
        found += tables or [path]
    if twice := [path for path, count in Counter(path.resolve() for path in found).items() if count > 1]:
        raise DataError(f"{twice[0]} is named twice. Name each file once.")
    return found


def read_sheet(path: Path, wanted: Sequence[str], options: Format) -> Sheet:
    """The header is the row with the most ``wanted`` names, which also settles the separator and the worksheet."""
    keys = {fold(name) for name in wanted}
    _check_size(path, path.stat().st_size)
    raw = path.read_bytes()
    try:
        if raw.startswith(b"PAR1"):
            return _parquet(path, raw)
        if raw.startswith(b"\xd0\xcf\x11\xe0"):
            raise DataError(f"{path} is an old or password-protected Excel file. Save it as xlsx or CSV.")
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MOST_BYTES + 1)
        notes: list[str] = []
        if raw.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(raw)) as archive:
                _check_size(path, sum(member.file_size for member in archive.infolist()))
                if "xl/workbook.xml" in archive.namelist():
                    return _workbook(path, raw, keys, options)
                raw, notes = _member(path, archive, keys, options)
    except DataError:
        raise
    except (OSError, EOFError, ValueError, KeyError, SyntaxError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"{path} is damaged or cut short ({first_line(error)}). Save it again.") from error
    _check_size(path, len(raw))
    text = decode(path, raw)
    best = max(_DELIMITERS, key=lambda delimiter: _fitness(_head(path, text, delimiter), keys, options, delimiter))
    sheet = _columns(path, records(path, text, best), keys, options)
    sheet.notes += notes
    return sheet


def _check_size(path: Path, size: int = 0, cells: int = 0) -> None:
    if size > MOST_BYTES or cells > MOST_CELLS:
        raise DataError(
            f"{path} is beyond the limit of {MOST_BYTES // 10**6} MB unpacked and {MOST_CELLS // 10**6} million "
            "cells. Give a sample of each site's rows, or fewer columns."
        )


def _head(path: Path, text: str, delimiter: str) -> list[Row]:
    rows = records(path, text[:1_000_000], delimiter, strict=False)
    return list(islice((row for row in rows if any(row[1])), _HEADER_WITHIN))


def _fitness(head: list[Row], keys: set[str], options: Format, delimiter: str = "") -> tuple[int, ...]:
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


def _member(path: Path, archive: zipfile.ZipFile, keys: set[str], options: Format) -> tuple[bytes, list[str]]:
    names = [n for n in archive.namelist() if n.lower().endswith((".csv", ".tsv")) and not Path(n).name.startswith(".")]
    if len(names) > 1:
        starts = {name: archive.open(name).read(100_000).decode("latin-1") for name in names}
        named = {n: max(_fitness(_head(path, starts[n], d), keys, options)[0] for d in _DELIMITERS) for n in names}
        names = [name for name in names if named[name] == max(named.values())]
    if len(names) != 1:
        raise DataError(f"{path} holds {len(names)} CSV files with these columns. Unpack it, and name those to read.")
    return archive.read(names[0]), [f"Read {names[0]} of {path.name}."]


def _workbook(path: Path, raw: bytes, keys: set[str], options: Format) -> Sheet:
    import warnings

    from openpyxl import load_workbook

    def rows(name: str) -> Iterator[Row]:
        book[name].reset_dimensions()  # some programs write a wrong size
        return ((line, list(map(_cell, row))) for line, row in enumerate(book[name].iter_rows(values_only=True), 1))

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        book = load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
        titles = [sheet.title for sheet in book.worksheets]
        if options.sheet is not None:
            if not (named := [title for title in titles if fold(title) == fold(options.sheet)]):
                raise DataError(f"{path} has no sheet {options.sheet}. {choices(options.sheet, titles)}")
            titles = named
        fitness = {title: _fitness(list(islice(rows(title), _HEADER_WITHIN)), keys, options) for title in titles}
        best = max(titles, key=fitness.__getitem__)
        if len(rivals := [title for title in titles if fitness[title][0] == fitness[best][0] > 0]) > 1:
            raise DataError(
                f"{path} has such a table on the sheets {', '.join(rivals)}. Choose one with "
                f"{options.flag('sheet', 'NAME')}, or save each as a file of its own."
            )
        return _columns(path, rows(best), keys, options)


def _cell(value: Any) -> str:
    if isinstance(value, datetime | date | time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return "" if value is None else str(value).strip()


def _parquet(path: Path, raw: bytes) -> Sheet:
    import pandas as pd
    import pyarrow as pa
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(raw))
    _check_size(path, cells=file.metadata.num_rows * file.metadata.num_columns)
    table, columns = file.read(), []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            text = column.cast(pa.large_string()).fill_null("").to_pandas().str.strip()
        except pa.ArrowException:
            raise DataError(f"The column {name} of {path} holds {column.type}. Save the table without it.") from None
        columns.append([pd.Categorical(text.where(text != "nan", "") if pa.types.is_floating(column.type) else text)])
    return _sheet(path, [name.strip() for name in table.column_names], columns, range(1, len(table) + 1), [])


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    """A data frame, as if it had been saved and read."""
    import pandas as pd

    texts = (column.astype(object).where(column.notna(), None).map(_cell) for _, column in frame.items())
    header = [str(name).strip() for name in frame.columns]
    return _sheet(
        Path("the data frame"), header, [[pd.Categorical(text)] for text in texts], range(1, len(frame) + 1), []
    )


def _columns(path: Path, rows: Iterator[Row], keys: set[str], options: Format) -> Sheet:
    """Take the titles off the top, and notes and totals off the bottom."""
    import pandas as pd

    filled = (row for row in rows if any(row[1]))
    if not (head := list(islice(filled, _HEADER_WITHIN))):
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
        _check_size(path, cells=len(lines) * width)
        for parts, texts in zip(columns, zip(*(cells for _, cells in block), strict=False), strict=False):
            parts.append(pd.Categorical(np.array(texts, object)))
    return _sheet(path, header, columns, lines, notes)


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


def _sheet(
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
