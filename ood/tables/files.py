"""This module finds the files that paths name, unpacks them, and reads each into a sheet."""

from __future__ import annotations

import gzip
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from ood.core import DataError, MissingDataError
from ood.core.errors import first_line
from ood.tables.delimited import as_utf8, count_lines, fold, parse
from ood.tables.grid import Line
from ood.tables.layout import HEADER_WITHIN, MOST_BYTES, Sheet, check_size, fitness, sheet_of_grid
from ood.tables.options import Format
from ood.tables.typed_files import STATISTICS, parquet_sheet, statistics_sheet
from ood.tables.workbooks import WORKBOOK_PARTS, workbook_sheet

SUFFIXES = (".csv", ".tsv", ".data", ".gz", ".parquet", ".xlsx")
_OTHER_SUFFIXES = (".xls", ".ods", *STATISTICS)
_DELIMITERS = "\t;|, "
_LIKELY_MARKS = {",": "point", ";": "comma"}
_HEAD_BYTES, _HEAD_LINES = 1_000_000, 200


def tables_in(folder: Path) -> list[Path]:
    """Return a folder's files with the usual suffixes, or else with the others, or else its Parquet partitions."""
    entries = [path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "~$"))]
    for suffixes in (SUFFIXES, _OTHER_SUFFIXES):
        if tables := [path for path in entries if path.suffix.lower() in suffixes and path.is_file()]:
            return tables
    parts = (part for path in entries if "=" in path.name and path.is_dir() for part in tables_in(path))
    return [part for part in parts if part.suffix.lower() == ".parquet"]


def files_at(paths: Iterable[Path]) -> list[Path]:
    """Return the paths, with each folder replaced by its tables."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise MissingDataError(f"There is no file {path}. Correct the path.")
        tables = tables_in(path) if path.is_dir() else [path]
        if not tables:
            raise MissingDataError(
                f"{path} holds no table, such as a CSV, Parquet or xlsx file. Name the files themselves."
            )
        files += tables
    if not files:
        raise MissingDataError("No file is named. Name the table.")
    if twice := [path for path, count in Counter(path.resolve() for path in files).items() if count > 1]:
        raise DataError(f"{twice[0]} is named twice. Name each file once.")
    return files


def read_sheet(path: Path, wanted: Sequence[str], options: Format) -> Sheet:
    """Return a file's table. The ``wanted`` names settle its header, its delimiter and its worksheet."""
    keys = {fold(name) for name in wanted}
    check_size(path, path.stat().st_size)
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be opened ({error.strerror}). Check that you may read it.") from error
    if path.suffix.lower() in STATISTICS:
        return statistics_sheet(path, raw)
    notes = []
    try:
        if raw.startswith(b"\x1f\x8b"):
            raw = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MOST_BYTES + 1)
            check_size(path, len(raw))
        if raw.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(raw)) as archive:
                check_size(path, sum(member.file_size for member in archive.infolist()))
                if suffixes := [suffix for part, suffix in WORKBOOK_PARTS.items() if part in archive.namelist()]:
                    return workbook_sheet(path, raw, suffixes[0], keys, options)
                member = _choose_member(path, archive, keys, options)
                raw, notes = archive.read(member), [f"Read {member} of {path.name}."]
    except NotImplementedError as error:
        raise DataError(f"{path} is packed in a way that cannot be read here ({error}). Unpack it first.") from error
    except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path} is damaged or cut short ({first_line(error)}). Save it again.") from error
    if raw.startswith((b"PAR1", b"PARE")):
        return parquet_sheet(path, raw)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        return workbook_sheet(path, raw, ".xls", keys, options)
    sheet = _text_sheet(path, as_utf8(path, raw), keys, options)
    sheet.notes += notes
    return sheet


def _text_sheet(path: Path, text: bytes, keys: set[str], options: Format) -> Sheet:
    heads = _heads(path, text)
    delimiter = max(heads, key=lambda delimiter: fitness(heads[delimiter], keys, options, delimiter))
    widths = Counter(len(line.cells) for line in heads[delimiter]) or Counter([1])
    usual_width = widths.most_common(1)[0][0]
    check_size(path, cells=(count_lines(text) - 1) * usual_width)
    grid = parse(path, text, delimiter, usual_width)
    # Between commas, a spare cell in each row may be half of a number. R puts its row names in quotes.
    sheet = sheet_of_grid(
        path, grid, keys, options, may_have_row_names=delimiter != "," or b'\n"' in text[:_HEAD_BYTES]
    )
    sheet.likely_mark = _LIKELY_MARKS.get(delimiter, "")
    return sheet


def _heads(path: Path, text: bytes) -> dict[str, list[Line]]:
    """Return the first rows that are not blank, as each of the delimiters in them would split them."""
    start = b"".join(text[:_HEAD_BYTES].lstrip(b"\r\n").splitlines(keepends=True)[:_HEAD_LINES])
    start = start.decode(errors="ignore").encode()  # the cut may have split a character
    heads = {}
    for delimiter in [delimiter for delimiter in _DELIMITERS if delimiter.encode() in start] or [","]:
        grid = parse(path, start, delimiter, 1, is_whole=False)
        heads[delimiter] = grid.lines(grid.filled_rows()[:HEADER_WITHIN])
    return heads


def _choose_member(path: Path, archive: zipfile.ZipFile, keys: set[str], options: Format) -> str:
    """Return the name of the archive's one CSV file, or of the one with the most of the ``keys``."""
    if any(member.flag_bits & 1 for member in archive.infolist()):
        raise DataError(f"{path} has a password. Unpack it, and name the files to read.")
    names = [name for name in archive.namelist() if not Path(name).name.startswith(".")]
    names = [name for name in names if name.strip().lower().endswith((".csv", ".tsv"))]
    if len(names) > 1:
        heads = {name: _heads(path, archive.open(name).read(100_000)).values() for name in names}
        scores = {name: max(fitness(head, keys, options)[0] for head in heads[name]) for name in names}
        names = [name for name in names if scores[name] == max(scores.values())]
    if len(names) != 1:
        raise DataError(f"{path} holds {len(names)} CSV files with these columns. Unpack it, and name those to read.")
    return names[0]
