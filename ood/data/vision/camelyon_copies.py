"""Camelyon17 comes as WILDS' folder, as its archive, or as Parquet. Each is read into the same table of patches."""

from __future__ import annotations

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ood.core import DataError
from ood.data.cache import stamp
from ood.data.layouts import members, reading
from ood.data.vision.parquet import ShardPictures, Shards
from ood.data.vision.pixels import Picture, PictureFiles, Pictures
from ood.tables.cells import Cells
from ood.tables.options import Format

if TYPE_CHECKING:
    import pandas as pd

VAL_HOSPITAL, TEST_HOSPITAL = 1, 2
_PATCH_KEY = ["patient", "node", "x_coord", "y_coord"]
_PATTERNS = dict.fromkeys(_PATCH_KEY, r"\d{1,9}") | {"tumor": "[01]", "center": "[0-4]", "split": "[01]"}
_PATCH_NAME = re.compile(r"(?:.*/)?patch_patient_(\d+)_node_(\d+)_x_(\d+)_y_(\d+)\.png")
_CENTERS = {"train-center1": 0, "validation-center": 1, "test-center": 2, "train-center2": 3, "train-center3": 4}
_LABELS = {"non-tumor": 0, "tumor": 1}
_HOSPITALS_OF_SHARDS = {"train": (0, 3, 4), "validation": (0, 1, 3, 4), "test": (2,)}


class Copy(ABC):
    """One copy of Camelyon17 on this machine."""

    note: ClassVar[str] = ""
    """What every output must say about a copy of this kind."""

    @property
    @abstractmethod
    def raw(self) -> list[Path]:
        """The files and folders that make up the copy."""

    @abstractmethod
    def patches(self) -> pd.DataFrame:
        """Return a row per patch, in WILDS' order, with WILDS' columns ``tumor``, ``center`` and ``split``."""

    @abstractmethod
    def pictures(self, patches: pd.DataFrame) -> Pictures:
        """Return the images of some rows of ``patches``."""

    def stamp(self) -> str:
        """Return a key that changes when the copy does, without a look at each patch."""
        return stamp(self.raw)


@dataclass
class FolderCopy(Copy):
    """The official folder has ``metadata.csv``, and a file per patch in a folder per slide."""

    root: Path

    @property
    def raw(self) -> list[Path]:
        return [self.root / "metadata.csv", self.root / "patches"]

    def stamp(self) -> str:
        return stamp([self.root / "metadata.csv", *sorted((self.root / "patches").iterdir())])

    def patches(self) -> pd.DataFrame:
        return read_metadata(self.root / "metadata.csv")

    def pictures(self, patches: pd.DataFrame) -> Pictures:
        folder, stems = self.root / "patches", {}
        for patient, node in set(zip(patches["patient"], patches["node"], strict=True)):
            padded, plain = (f"patient_{number}_node_{node}" for number in (f"{patient:03d}", patient))
            slide = plain if (folder / plain).is_dir() else padded
            stems[patient, node] = str(folder / slide / f"patch_{slide}")
        keys = patches[_PATCH_KEY].to_numpy().tolist()
        return PictureFiles([f"{stems[patient, node]}_x_{x}_y_{y}.png" for patient, node, x, y in keys])


@dataclass
class ArchiveCopy(Copy):
    """The official folder in a tar or zip archive, which is read without being unpacked."""

    archive: Path

    @property
    def raw(self) -> list[Path]:
        return [self.archive]

    def patches(self) -> pd.DataFrame:
        with TemporaryDirectory() as scratch:
            file = Path(scratch, "metadata.csv")
            with reading(self.archive):
                for name, content in members(self.archive):
                    if name.rpartition("/")[2] == file.name:
                        with file.open("wb") as copy:
                            shutil.copyfileobj(content, copy)
                        break
            if not file.exists():
                raise DataError(
                    f"{self.archive} is not a whole copy of Camelyon17: it lacks metadata.csv. Name another folder or "
                    "archive with data.path=PATH, or remove it to have the data downloaded."
                )
            try:
                table = read_metadata(file)
            except DataError as error:
                raise DataError(str(error).replace(scratch, str(self.archive))) from None
        place = table.attrs["place"]
        table.attrs["place"] = lambda row: place(row).replace(scratch, str(self.archive))
        return table

    def pictures(self, patches: pd.DataFrame) -> Pictures:
        return _ArchivedPatches(self.archive, patches[_PATCH_KEY].to_numpy())


@dataclass
class _ArchivedPatches(Pictures):
    archive: Path
    keys: np.ndarray
    """Each row's patient, node and coordinates, which make up the name of its file."""

    def __len__(self) -> int:
        return len(self.keys)

    def stamp(self) -> str:
        return stamp([self.archive])

    def name_of(self, row: int) -> str:
        return "patch_patient_{:03d}_node_{}_x_{}_y_{}.png".format(*self.keys[row])

    def __iter__(self) -> Iterator[Picture]:
        rows: dict[tuple[int, ...], list[int]] = {}
        for row, key in enumerate(self.keys.tolist()):
            rows.setdefault(tuple(key), []).append(row)
        with reading(self.archive):
            for name, content in members(self.archive):
                match = _PATCH_NAME.fullmatch(name)
                if match and (wanted := rows.get(tuple(map(int, match.groups())))):
                    encoded = content.read()
                    yield from (Picture(row, name, encoded) for row in wanted)


@dataclass
class ParquetCopy(Copy):
    """The copy on Hugging Face has files of three splits. Its ``validation`` holds WILDS' ``id_val`` and ``val``."""

    files: Sequence[Path]
    note = "This is a community copy of Camelyon17, in Parquet. Nobody has shown that it equals WILDS' archive."

    @property
    def raw(self) -> list[Path]:
        return list(self.files)

    def patches(self) -> pd.DataFrame:
        import pandas as pd

        shards, advice = Shards(self.files), "Use the copy that `ood data camelyon` downloads. "
        stored = shards.table(dict.fromkeys(("label", "center", "image_id"), advice))
        if shards.image_column("image") != "image":
            raise DataError(f"{self.files[0]} has no images in a column named image. {advice}")
        shard_split = np.repeat([_split_of(file) for file in self.files], shards.row_counts())
        center, tumor = _numbers(stored["center"], _CENTERS), _numbers(stored["label"], _LABELS)
        in_right_split = np.zeros(len(stored), bool)
        for split, hospitals in _HOSPITALS_OF_SHARDS.items():
            in_right_split |= (shard_split == split) & np.isin(center, hospitals)
        faults = {
            "its label is neither 0 nor 1": ~np.isin(tumor, (0, 1)),
            "its center is not one of this split's hospitals": ~in_right_split,
            "its image_id is empty, or is that of an earlier row": (
                stored["image_id"].isna() | stored["image_id"].duplicated()
            ).to_numpy(),
        }
        for fault, wrong in faults.items():
            if wrong.any():
                raise DataError(f"{stored.attrs['place'](int(wrong.argmax()))}: {fault}. {advice}".rstrip())
        table = pd.DataFrame({"tumor": tumor, "center": center, "split": shard_split != "train"}).astype(int)
        table = table.iloc[np.argsort(stored["image_id"].to_numpy(), kind="stable")]
        table.attrs["place"] = stored.attrs["place"]
        return table

    def pictures(self, patches: pd.DataFrame) -> Pictures:
        return ShardPictures(Shards(self.files), "image", patches.index.to_numpy())


def read_metadata(file: Path) -> pd.DataFrame:
    """Return the checked columns of WILDS' ``metadata.csv``, as integers."""
    import pandas as pd

    cells = Cells([file], list(_PATTERNS), Format())
    table = pd.DataFrame({name: cells.text(cells.key(name, "Restore the official file. ")) for name in _PATTERNS})
    for name, pattern in _PATTERNS.items():
        wrong = ~table[name].str.fullmatch(pattern).to_numpy(bool)
        if wrong.any():
            row = int(wrong.argmax())
            raise DataError(
                f"{cells.place(row)}: {table[name].iloc[row]!r} is not a value of the column {name}. "
                "The file is edited or cut short; restore the official one."
            )
    table = table.astype(int)
    table.attrs["place"] = lambda row: cells.place(row)  # pandas would copy the cells of a bound method
    return table


def _split_of(file: Path) -> str:
    """Return the split that a file's name or its folder's name begins with."""
    for name in (file.name, file.parent.name):
        for split in _HOSPITALS_OF_SHARDS:
            if name.startswith(split):
                return split
    raise DataError(
        f"The name of {file} does not say which split it holds. Name the folder that has "
        "data/{train,validation,test}-*.parquet with data.path=DIR."
    )


def _numbers(column: pd.Series, by_name: Mapping[str, int]) -> np.ndarray:
    """Return WILDS' number for each cell, or NaN. A class name that is known or a digit outranks its code."""
    import pandas as pd

    if not isinstance(column.dtype, pd.CategoricalDtype):
        return np.asarray(pd.to_numeric(column.map(lambda cell: by_name.get(cell, cell)), errors="coerce"), float)
    names = column.cat.categories
    numbers = [by_name.get(name, int(name) if name.isdigit() else code) for code, name in enumerate(names)]
    return np.array([*numbers, np.nan])[column.cat.codes]
