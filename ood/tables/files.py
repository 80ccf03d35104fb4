"""From a CSV, TSV, Parquet or xlsx file to a sheet of text."""

from __future__ import annotations

import gzip
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ood.core import DataError, MissingDataError
from ood.core.errors import choices, first_line
from ood.tables.delimited import decode, fold, records
from ood.tables.layout import HEADER_WITHIN, MOST_BYTES, Row, Sheet, check_size, fitness, sheet_of, sheet_of_rows
from ood.tables.options import Format

if TYPE_CHECKING:
    import pandas as pd

SUFFIXES = (".csv", ".tsv", ".data", ".gz", ".parquet", ".xlsx")
_DELIMITERS = "\t;|, "


def tables_in(folder: Path) -> list[Path]:
    return [p for p in sorted(folder.iterdir()) if p.suffix.lower() in SUFFIXES and not p.name.startswith((".", "~$"))]


def files_at(paths: Iterable[Path]) -> list[Path]:
    """The paths, with each folder replaced by its tables."""
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise MissingDataError(f"There is no file {path}. Correct the path.")
        tables = tables_in(path) if path.is_dir() else []
        if path.is_dir() and not tables:
            raise MissingDataError(f"{path} holds no CSV, TSV, Parquet or xlsx file. Name the files themselves.")
        found += tables or [path]
    if not found:
        raise MissingDataError("No file is named. Name the table.")
    if twice := [path for path, count in Counter(path.resolve() for path in found).items() if count > 1]:
        raise DataError(f"{twice[0]} is named twice. Name each file once.")
    return found


def read_sheet(path: Path, wanted: Sequence[str], options: Format) -> Sheet:
    """The header is the row with the most ``wanted`` names, which also settles the separator and the worksheet."""
    keys = {fold(name) for name in wanted}
    check_size(path, path.stat().st_size)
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
                check_size(path, sum(member.file_size for member in archive.infolist()))
                if "xl/workbook.xml" in archive.namelist():
                    return _workbook(path, raw, keys, options)
                raw, notes = _member(path, archive, keys, options)
    except DataError:
        raise
    except (OSError, EOFError, ValueError, KeyError, SyntaxError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"{path} is damaged or cut short ({first_line(error)}). Save it again.") from error
    check_size(path, len(raw))
    text = decode(path, raw)
    sheet = sheet_of_rows(path, records(path, text, _delimiter(path, text, keys, options)), keys, options)
    sheet.notes += notes
    return sheet


def find_header(path: Path, text: str, wanted: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, and the line and cells of the header, from the start of a file that is too large for a sheet."""
    keys = {fold(name) for name in wanted}
    delimiter = _delimiter(path, text, keys, Format())
    if not (head := _head(path, text, delimiter)):
        raise DataError(f"{path} is empty. Give a file with a header and rows.")
    return delimiter, *max(head, key=lambda row: (len(keys.intersection(map(fold, row[1]))), len(row[1])))


def _delimiter(path: Path, text: str, keys: set[str], options: Format) -> str:
    return max(_DELIMITERS, key=lambda delimiter: fitness(_head(path, text, delimiter), keys, options, delimiter))


def _head(path: Path, text: str, delimiter: str) -> list[Row]:
    rows = records(path, text[:1_000_000], delimiter, strict=False)
    return list(islice((row for row in rows if any(row[1])), HEADER_WITHIN))


def _member(path: Path, archive: zipfile.ZipFile, keys: set[str], options: Format) -> tuple[bytes, list[str]]:
    names = [n for n in archive.namelist() if n.lower().endswith((".csv", ".tsv")) and not Path(n).name.startswith(".")]
    if len(names) > 1:
        starts = {name: archive.open(name).read(100_000).decode("latin-1") for name in names}
        named = {n: max(fitness(_head(path, starts[n], d), keys, options)[0] for d in _DELIMITERS) for n in names}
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
        scores = {title: fitness(list(islice(rows(title), HEADER_WITHIN)), keys, options) for title in titles}
        best = max(titles, key=scores.__getitem__)
        if len(rivals := [title for title in titles if scores[title][0] == scores[best][0] > 0]) > 1:
            raise DataError(
                f"{path} has such a table on the sheets {', '.join(rivals)}. Choose one with "
                f"{options.flag('sheet', 'NAME')}, or save each as a file of its own."
            )
        return sheet_of_rows(path, rows(best), keys, options)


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
    check_size(path, cells=file.metadata.num_rows * file.metadata.num_columns)
    table, columns = file.read(), []
    for name, column in zip(table.column_names, table.columns, strict=True):
        try:
            text = column.cast(pa.large_string()).fill_null("").to_pandas().str.strip()
        except pa.ArrowException:
            raise DataError(f"The column {name} of {path} holds {column.type}. Save the table without it.") from None
        columns.append([pd.Categorical(text.where(text != "nan", "") if pa.types.is_floating(column.type) else text)])
    return sheet_of(path, [name.strip() for name in table.column_names], columns, range(1, len(table) + 1), [])


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    """A data frame, as if it had been saved and read."""
    import pandas as pd

    texts = (column.astype(object).where(column.notna(), None).map(_cell) for _, column in frame.items())
    header = [str(name).strip() for name in frame.columns]
    return sheet_of(
        Path("the data frame"), header, [[pd.Categorical(text)] for text in texts], range(1, len(frame) + 1), []
    )
