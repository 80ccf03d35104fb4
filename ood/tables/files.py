"""From paths to sheets: which files they name, and how each is packed."""

from __future__ import annotations

import gzip
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

from ood.core import DataError, MissingDataError
from ood.core.errors import first_line
from ood.tables.delimited import Row, as_utf8, fold, line_feeds, records, regular_rows
from ood.tables.layout import HEADER_WITHIN, MOST_BYTES, Sheet, check_size, fitness, sheet_of_rows
from ood.tables.options import Format
from ood.tables.typed_files import STATISTICS, parquet_sheet, statistics_sheet, workbook_sheet

SUFFIXES = (".csv", ".tsv", ".data", ".gz", ".parquet", ".xlsx")
_OTHER_SUFFIXES = (".xls", ".ods", *STATISTICS)
_DELIMITERS = "\t;|, "
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def tables_in(folder: Path) -> list[Path]:
    """Those with the usual suffixes; or else with the others; or else the Parquet files of folders COLUMN=VALUE."""
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    for suffixes in (SUFFIXES, _OTHER_SUFFIXES):
        if found := [path for path in entries if path.suffix.lower() in suffixes and path.is_file()]:
            return found
    parts = (part for path in entries if "=" in path.name and path.is_dir() for part in tables_in(path))
    return [part for part in parts if part.suffix.lower() == ".parquet"]


def files_at(paths: Iterable[Path]) -> list[Path]:
    """The paths, with each folder replaced by its tables."""
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise MissingDataError(f"There is no file {path}. Correct the path.")
        tables = tables_in(path) if path.is_dir() else []
        if path.is_dir() and not tables:
            raise MissingDataError(
                f"{path} holds no table, such as a CSV, Parquet or xlsx file. Name the files themselves."
            )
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
    raw, notes = path.read_bytes(), list[str]()
    try:
        if path.suffix.lower() in STATISTICS:
            return statistics_sheet(path)
        if raw.startswith(b"PAR1"):
            return parquet_sheet(path, raw)
        if raw.startswith(b"\xd0\xcf\x11\xe0"):
            return workbook_sheet(path, raw, keys, options)
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MOST_BYTES + 1)
        if raw.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(raw)) as archive:
                check_size(path, sum(member.file_size for member in archive.infolist()))
                if _WORKBOOK_PARTS & set(archive.namelist()):
                    return workbook_sheet(path, raw, keys, options)
                raw, notes = _member(path, archive, keys, options)
    except DataError:
        raise
    except (OSError, EOFError, ValueError, KeyError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"{path} is damaged or cut short ({first_line(error)}). Save it again.") from error
    check_size(path, len(raw))
    raw = as_utf8(path, raw)
    delimiter, lines = _delimiter(path, raw, keys, options), line_feeds(raw)
    regular = partial(regular_rows, path, raw, delimiter, lines)
    sheet = sheet_of_rows(path, records(path, raw, delimiter), lines or raw.count(b"\r"), keys, options, regular)
    sheet.notes += notes
    return sheet


def find_header(path: Path, text: str, wanted: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, and the line and cells of the header, from the start of a file that is too large for a sheet."""
    keys = {fold(name) for name in wanted}
    delimiter = _delimiter(path, text.encode(), keys, Format())
    if not (head := _head(path, text.encode(), delimiter)):
        raise DataError(f"{path} is empty. Give a file with a header and rows.")
    return delimiter, *max(head, key=lambda row: (len(keys.intersection(map(fold, row[1]))), len(row[1])))


def _delimiter(path: Path, data: bytes, keys: set[str], options: Format) -> str:
    return max(_DELIMITERS, key=lambda delimiter: fitness(_head(path, data, delimiter), keys, options, delimiter))


def _head(path: Path, data: bytes, delimiter: str) -> list[Row]:
    rows = records(path, data[:1_000_000], delimiter, strict=False)
    return list(islice((row for row in rows if any(row[1])), HEADER_WITHIN))


def _member(path: Path, archive: zipfile.ZipFile, keys: set[str], options: Format) -> tuple[bytes, list[str]]:
    names = [n for n in archive.namelist() if n.lower().endswith((".csv", ".tsv")) and not Path(n).name.startswith(".")]
    if len(names) > 1:
        starts = {name: archive.open(name).read(100_000) for name in names}
        named = {n: max(fitness(_head(path, starts[n], d), keys, options)[0] for d in _DELIMITERS) for n in names}
        names = [name for name in names if named[name] == max(named.values())]
    if len(names) != 1:
        raise DataError(f"{path} holds {len(names)} CSV files with these columns. Unpack it, and name those to read.")
    return archive.read(names[0]), [f"Read {names[0]} of {path.name}."]
