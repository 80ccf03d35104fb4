"""This module opens the published surveys' files, and checks the columns that the table reader finds in them."""

from __future__ import annotations

import gzip
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from ood.core import DataError
from ood.core.errors import first_line
from ood.tables.cells import Cells
from ood.tables.delimited import fold
from ood.tables.files import read_sheet
from ood.tables.options import Format

_FIX = "Restore the official file."


@contextmanager
def opened(path: Path, member: str) -> Iterator[Any]:
    """Yield the file, or the archive's member whose name matches. A fault while it is read becomes a ``DataError``."""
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
                    raise DataError(f"The archive {path} holds no {member}. {_FIX}")
                file = stack.enter_context(archive.open(names[0]))
            yield file
    except DataError:
        raise
    except (zipfile.BadZipFile, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path} is damaged or cut short ({first_line(error)}). {_FIX}") from error
    except (ValueError, NotImplementedError) as error:
        raise DataError(f"{path} cannot be read ({first_line(error)}). {_FIX}") from error


@dataclass(frozen=True)
class Survey:
    """A survey's file gives its columns by name, and refuses a value that the official file cannot have."""

    path: Path
    cells: Cells

    def __contains__(self, name: str) -> bool:
        return fold(name) in self.cells.names

    def text(self, name: str) -> np.ndarray:
        """Return a column's cells without case and padding."""
        column = self.cells.sheets[0].columns[self.cells.key(name)]
        return np.asarray(np.array(list(map(fold, column.stored)), object)[column.indices])

    def label(self, name: str, known: Sequence[str]) -> np.ndarray:
        """Return the ``text`` of a column that may hold nothing but these values."""
        texts = self.text(name)
        if (is_unknown := ~np.isin(texts, list(map(fold, known)))).any():
            row = int(is_unknown.argmax())
            allowed = ", ".join(filter(None, known))
            raise DataError(f"{self.cells.place(row)}: {name} is {texts[row]!r}, not one of {allowed}. {_FIX}")
        return texts

    def numbers(self, name: str) -> np.ndarray:
        """Return a column's numbers, with NaN where a cell is missing."""
        key = self.cells.key(name)
        if misfits := self.cells.misfits(key, "number"):
            raise DataError(f"{self.cells.place(misfits[0].row)}: {name} is {misfits[0].text!r}, not a number. {_FIX}")
        return self.cells.numbers(key)


def read_survey(path: Path, names: Sequence[str], optional: bool = False) -> Survey:
    """Return the survey in a file with these columns. If they are ``optional``, one of them is enough."""
    options, keys = Format(decimal="point"), set(map(fold, names))
    sheet = read_sheet(path, names, options)
    sheet.columns = {key: column for key, column in sheet.columns.items() if key in keys}  # frees hundreds of others
    survey = Survey(path, Cells([sheet], names, options))
    absent = [name for name in names if name not in survey]
    if len(absent) == len(names) or (absent and not optional):
        raise DataError(f"{path} has no column {', '.join(absent)}. {_FIX}")
    return survey
