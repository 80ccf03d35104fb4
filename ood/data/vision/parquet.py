"""Parquet files that hold an image in each row, as data sets on Hugging Face do."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from ood.core import DataError, MissingDataError
from ood.core.errors import choices, first_line
from ood.data.cache import stamp
from ood.data.vision.pixels import Picture, Pictures

if TYPE_CHECKING:
    import pandas as pd

_NUMBERED = re.compile(r"(.*)-(\d+)-of-(\d+)(.*)")
_ROWS_PER_BATCH = 64


def parquet_files(place: Path) -> list[Path]:
    """Return the Parquet file itself, or those that lie highest in a folder, at most two folders down."""
    if not place.is_dir():
        return [place] if place.suffix.lower() == ".parquet" else []
    for pattern in ("[!._]*.parquet", "[!._]*/[!._]*.parquet", "[!._]*/[!._]*/[!._]*.parquet"):
        if files := sorted(path for path in place.glob(pattern) if not path.is_dir()):
            return files
    return []


def check_complete(files: Sequence[Path]) -> None:
    """Stop if the names, such as ``train-00003-of-00014.parquet``, show that a folder lacks some shards."""
    numbers: dict[tuple[Path, str, int], set[int]] = {}
    for file in files:
        if match := _NUMBERED.fullmatch(file.name):
            numbers.setdefault((file.parent, match[1], int(match[3])), set()).add(int(match[2]))
    for (folder, split, count), present in numbers.items():
        if len(present) < count:
            raise MissingDataError(
                f"{folder} has {len(present)} of the {count} files {split}-*.parquet. Download or copy the others."
            )


@dataclass(frozen=True)
class Shards:
    """Parquet files with the same columns, read as one table in the order of ``files``."""

    files: Sequence[Path]

    def image_column(self, named: str) -> str | None:
        """Return the column that holds the images themselves: the ``named`` one, or else the only such column.

        The result is None for a table that only lists the paths of images.
        """
        import pyarrow as pa

        with _opened(self.files[0]) as file:
            schema = file.schema_arrow
        is_binary = (pa.types.is_binary, pa.types.is_large_binary)
        structs = [field.name for field in schema if pa.types.is_struct(field.type) and "bytes" in field.type.names]
        blobs = [field.name for field in schema if any(test(field.type) for test in is_binary)]
        if named in structs + blobs:
            return named
        candidates = structs if structs or named in schema.names else blobs
        if len(candidates) > 1:
            raise DataError(
                f"{self.files[0]} has images in the columns {' and '.join(candidates)}. Name one with "
                "data.image=COLUMN."
            )
        return candidates[0] if candidates else None

    def table(self, columns: Mapping[str, str]) -> pd.DataFrame:
        """Return small columns, which ``columns`` maps to the advice that a file without them gets.

        A column of class codes becomes a category of their names, in the order of the codes. The function
        ``attrs["place"]`` names the file and the row of a position.
        """
        import pandas as pd

        parts = [_small_columns(file, columns) for file in self.files]
        table = pd.DataFrame({name: _joined([part[name] for part in parts]) for name in columns})
        if table.empty:
            raise DataError(f"{self.files[0]} has no rows. Name another file with data.path=PATH.")
        ends = np.cumsum([len(part) for part in parts])

        def place(row: int) -> str:
            number = int(np.searchsorted(ends, row, "right"))
            return f"{self.files[number]}, row {row - (ends[number - 1] if number else 0) + 1}"

        table.attrs["place"] = place
        return table

    def row_counts(self) -> list[int]:
        """Return the number of rows of each file."""
        counts = []
        for path in self.files:
            with _opened(path) as file:
                counts.append(file.metadata.num_rows)
        return counts

    def image_names(self, column: str) -> list[str]:
        """Return the name of the file that each image was made from, or "" where none is kept."""
        names: list[str] = []
        for path in self.files:
            with _opened(path) as file:
                if "path" in getattr(file.schema_arrow.field(column).type, "names", ()):
                    names += [name or "" for name in file.read([f"{column}.path"]).flatten()[0].to_pylist()]
                else:
                    names += [""] * file.metadata.num_rows
        return names


@dataclass
class ShardPictures(Pictures):
    """The images of some rows of Parquet files. ``rows`` holds their positions among the rows of all the files."""

    shards: Shards
    column: str
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def stamp(self) -> list[str]:
        return [stamp(self.shards.files), self.column, hashlib.sha256(self.rows.tobytes()).hexdigest()]

    def __iter__(self) -> Iterator[Picture]:
        counts = self.shards.row_counts()
        targets = np.full(sum(counts), -1)
        targets[self.rows] = np.arange(len(self.rows))
        for path, file_targets in zip(self.shards.files, np.split(targets, np.cumsum(counts)[:-1]), strict=True):
            yield from self._pictures_in(path, file_targets)

    def _pictures_in(self, path: Path, targets: np.ndarray) -> Iterator[Picture]:
        """Yield the wanted images of one file. ``targets`` has each row's place in the decoded array, or −1."""
        with _opened(path) as file:
            if self.column not in file.schema_arrow.names:
                raise DataError(f"{path} has no column {self.column}, unlike the others. Move it out of the folder.")
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
            for group, group_targets in enumerate(np.split(targets, np.cumsum(sizes)[:-1])):
                if (group_targets < 0).all():
                    continue
                batches = file.iter_batches(_ROWS_PER_BATCH, [group], [self.column], use_threads=False)
                cells = (cell for batch in batches for cell in batch[0].to_pylist())
                for target, cell in zip(group_targets.tolist(), cells, strict=True):
                    if target >= 0 and (picture := _picture(target, cell, path.parent)):
                        yield picture


def _picture(row: int, cell: bytes | dict[str, Any] | None, folder: Path) -> Picture | None:
    """Return a cell's image. Hugging Face's cells have its bytes, or else the path of its file."""
    content, name = (cell["bytes"], cell.get("path")) if isinstance(cell, dict) else (cell, None)
    if content is not None:
        return Picture(row, name or "its image", content)
    return Picture(row, str(folder / name), folder / name) if name else None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        with path.open("rb") as raw:
            is_pointer = raw.read(23) == b"version https://git-lfs"
        if is_pointer:
            raise DataError(f"{path} is a pointer of Git LFS, and not the file. Run `git lfs pull` there.") from None
        raise DataError(
            f"{path} cannot be read as Parquet ({first_line(error)}). It may be a partial download. Replace it."
        ) from error


def _small_columns(path: Path, columns: Mapping[str, str]) -> pd.DataFrame:
    import pandas as pd

    partitions = dict(unquote(part).split("=", 1) for part in path.parent.parts[-2:] if "=" in part)
    with _opened(path) as file:
        present = file.schema_arrow.names
        for name, advice in columns.items():
            if name not in present and name not in partitions:
                raise DataError(f"{path} has no column {name}. {advice}{choices(name, present)}")
        stored = file.read([name for name in columns if name in present], use_threads=False)
        features = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}")).get("info", {})
        table = pd.DataFrame(index=range(file.metadata.num_rows))
    for name in columns:
        if name not in present:
            table[name] = partitions[name]
        elif class_names := features.get("features", {}).get(name, {}).get("names"):
            codes = stored[name].fill_null(-1).to_numpy()  # Hugging Face writes −1 for a row without a label
            if codes.size and not -1 <= codes.min() <= codes.max() < len(class_names):
                raise DataError(f"{path} has a code in the column {name} that its metadata does not name. Replace it.")
            table[name] = pd.Categorical.from_codes(codes, class_names)
        else:
            column = stored[name].to_pandas()
            table[name] = column.astype(object) if isinstance(column.dtype, pd.CategoricalDtype) else column
    return table


def _joined(parts: list[pd.Series]) -> Any:
    """Return one column of all files. Each file may number the names of its classes in its own way."""
    import pandas as pd

    if all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        return pd.api.types.union_categoricals(parts)
    return pd.concat(parts, ignore_index=True)
