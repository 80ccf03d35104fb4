"""Reading a few columns of a large published table: plain, gzipped or in a zip archive."""

from __future__ import annotations

import codecs
import gzip
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.core import DataError
from ood.core.errors import first_line
from ood.data.download import Locations
from ood.tables.delimited import fold
from ood.tables.files import find_header

if TYPE_CHECKING:
    import pandas as pd

_HEAD = 1 << 17  # bytes that hold the header


def only_when_named(locations: Locations) -> Locations:
    """For a download of many files, each below the limit of a command that takes whatever is at hand."""
    return locations if locations.largest_download is None else replace(locations, largest_download=0)


@contextmanager
def opened(path: Path, member: str) -> Iterator[Any]:
    """The bytes of the file, or of the archive's member whose name matches. Faults inside become a ``DataError``."""
    try:
        with ExitStack() as stack:
            file: Any = stack.enter_context(path.open("rb"))
            signature = file.peek(2)[:2]
            if signature == b"\x1f\x8b":
                file = stack.enter_context(gzip.open(file))
            elif signature == b"PK":
                archive = stack.enter_context(zipfile.ZipFile(file))
                names = [name for name in archive.namelist() if fnmatch(Path(name).name.strip().lower(), member)]
                if not names:
                    raise ValueError(f"the archive holds no {member}")
                file = stack.enter_context(archive.open(names[0]))
            yield file
    except DataError:
        raise
    except (zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise DataError(f"{path} is damaged or cut short ({first_line(error)}). Restore the official file.") from error


@dataclass(frozen=True)
class Table:
    """Columns as categoricals of text, which take a byte or two per cell."""

    path: Path
    frame: pd.DataFrame

    def __contains__(self, name: str) -> bool:
        return name in self.frame

    def text(self, name: str) -> np.ndarray:
        """Without case and padding."""
        column = self.frame[name].cat
        return np.array([fold(level) for level in column.categories], object)[column.codes]

    def label(self, name: str, known: Sequence[str]) -> np.ndarray:
        """The ``text`` of a column that may hold nothing but these values."""
        values = self.text(name)
        if (odd := ~np.isin(values, list(map(fold, known)))).any():
            raise DataError(
                f"{self.path}, data row {odd.argmax() + 1}: {name} is {values[odd.argmax()]!r}, not one of "
                f"{', '.join(filter(None, known))}. Restore the official file."
            )
        return values

    def numbers(self, name: str) -> np.ndarray:
        """NaN where the cell is blank."""
        column = self.frame[name].cat
        levels = np.full(len(column.categories), np.nan)
        for code, level in enumerate(column.categories):
            try:
                levels[code] = np.nan if fold(level) in ("", "na", "n/a", "null", "?") else float(level)
            except ValueError:
                row = int(np.argmax(column.codes == code)) + 1
                raise DataError(
                    f"{self.path}, data row {row}: {name} is {level!r}, not a number. Restore the official file."
                ) from None
        return levels[column.codes]


def read_survey(path: Path, member: str, names: Sequence[str], optional: bool = False) -> Table:
    """The named columns. With ``optional``, those of them that the file has."""
    import pandas as pd

    with opened(path, member) as file:
        head = file.read(_HEAD)
        encoding = "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
        delimiter, line, header = find_header(path, head.decode(encoding, "replace"), names)
        folded = list(map(fold, header))
        found = {folded.index(fold(name)): name for name in names if fold(name) in folded}
        if not found or (len(found) < len(names) and not optional):
            absent = ", ".join(name for name in names if name not in found.values())
            raise DataError(f"{path} has no column {absent}. Restore the official file.")
        if twice := [name for name in found.values() if folded.count(fold(name)) > 1]:
            raise DataError(f"{path} has several columns named {twice[0]}. Restore the official file.")
        file.seek(0)
        frame = pd.read_csv(
            file,
            sep=delimiter,
            header=None,
            skiprows=line,
            usecols=list(found),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            encoding=encoding,
            encoding_errors="replace",
        ).rename(columns=found)
    blank = np.logical_and.reduce([column.isin(["", name]) for name, column in frame.items()])  # or a repeated header
    if blank.all():
        raise DataError(f"{path} has no rows below its header. Restore the official file.")
    return Table(path, frame[~blank].fillna("").astype("category"))
