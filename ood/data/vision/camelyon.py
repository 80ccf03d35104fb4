"""Camelyon17 (Bándi et al. 2018) in the layout and with the splits of WILDS (Koh et al. 2021)."""

from __future__ import annotations

import warnings
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from ood.core import DataError, DataInfo, Task
from ood.core.errors import first_line
from ood.core.offline import import_offline
from ood.core.progress import say
from ood.data.cache import cached, stamp
from ood.data.dataset import Source, provenance_of
from ood.data.decoded import Decoded, Index
from ood.data.download import Locations, Remote
from ood.data.layouts import Layout
from ood.data.vision import pixels
from ood.tables.cells import Cells
from ood.tables.options import Format

if TYPE_CHECKING:
    import pandas as pd

ROWS = 455_954
WILDS_NAMES = {"train": "train", "val": "id_val", "val_ood": "val", "test_ood": "test"}
"""What wilds calls each of our splits."""

_LAYOUT = Layout("Camelyon17", "camelyon17_v1.0", ("metadata.csv", "patches"))
_ARCHIVE = Remote(
    "camelyon17_v1.0.tar.gz",
    "https://worksheets.codalab.org/rest/bundles/0xe45e15f39fb54e9d9e919556af67aabe/contents/blob/",
    sha256=None,
    size=10_658_709_504,
    also=("camelyon17_v1.0/archive.tar.gz",),
)
_PATTERNS = {"patient": r"\d+", "node": r"\d+", "x_coord": r"\d+", "y_coord": r"\d+"}
_PATTERNS |= {"tumor": "[01]", "center": "[0-4]", "split": "[01]"}
_VAL_HOSPITAL, _TEST_HOSPITAL = "1", "2"


class Camelyon(Decoded):
    """Tumour or not, in 96×96 patches from five hospitals. ``path`` names your own folder or archive."""

    path: str | None = None
    max_invalid: float = Field(0.0, ge=0, le=1)

    def describe(self) -> DataInfo:
        return DataInfo(Task("binary"), "images", may_have_truth=False)

    def prepare(self, locations: Locations) -> Source:
        at_hand = self.path or locations.find(_LAYOUT.folder, _ARCHIVE.path) or not locations.download
        root = _LAYOUT.find(locations, self.path, _ARCHIVE if at_hand else _published_archive())
        file = root / "metadata.csv"
        whole = read_metadata(file)
        provenance = provenance_of(file, len(whole), ROWS, len(whole) == ROWS)
        _compare_with_wilds(locations, root, official_splits(whole))
        table = whole.iloc[self.sample(len(whole))]
        paths = _patch_paths(root, table)
        entry, rows, note = pixels.decode(locations, table.assign(image=paths), 96, self.max_invalid)
        kept = table.iloc[rows]
        parts = official_splits(kept)
        for name, hospitals in (("train", "0, 3 or 4 with split 0"), ("test_ood", _TEST_HOSPITAL)):
            if not parts[name].any():
                raise DataError(f"{file} has no usable row from center {hospitals}. Restore the official file.")
        target, names = kept["tumor"].to_numpy(int), ("hospital_" + kept["center"]).to_numpy(object)
        index = Index(entry, rows, target, names, Task("binary"), parts, sampled=len(table) < len(whole))
        return index.source(locations, "subset" if note else provenance, [note])


def read_metadata(file: Path) -> pd.DataFrame:
    """The checked columns of ``metadata.csv``, as text."""
    import pandas as pd

    cells = Cells([file], list(_PATTERNS), Format())
    table = pd.DataFrame({name: cells.text(cells.key(name, "Restore the official file. ")) for name in _PATTERNS})
    table.attrs["place"] = lambda row: cells.place(row)
    for name, pattern in _PATTERNS.items():
        wrong = ~table[name].str.fullmatch(pattern).to_numpy(bool)
        if wrong.any():
            row = int(wrong.argmax())
            raise DataError(
                f"{cells.place(row)}: {table[name].iloc[row]!r} is not a value of the column {name}. "
                "The file is damaged or cut short; restore the official one."
            )
    return table


def official_splits(metadata: pd.DataFrame) -> dict[str, np.ndarray]:
    """A mask per split. The column ``split`` alone is wrong: it divides the held-out hospitals' rows too."""
    center, first = metadata["center"].to_numpy(), metadata["split"].to_numpy() == "0"
    val_ood, test_ood = center == _VAL_HOSPITAL, center == _TEST_HOSPITAL
    seen = ~(val_ood | test_ood)
    return {"train": seen & first, "val": seen & ~first, "val_ood": val_ood, "test_ood": test_ood}


def _patch_paths(root: Path, table: pd.DataFrame) -> list[str]:
    patches, stems = root / "patches", {}
    for patient, node in set(zip(table["patient"], table["node"], strict=True)):
        # A spreadsheet drops the leading zeros of a patient's number.
        as_written, padded = (f"patient_{number}_node_{node}" for number in (patient, patient.zfill(3)))
        slide = as_written if (patches / as_written).is_dir() else padded
        stems[patient, node] = str(patches / slide / f"patch_{slide}")
    columns = (table[name] for name in ("patient", "node", "x_coord", "y_coord"))
    return [f"{stems[patient, node]}_x_{x}_y_{y}.png" for patient, node, x, y in zip(*columns, strict=True)]


def _wilds_class() -> Any:
    """wilds' own data set class, or None without a working installation."""
    if find_spec("wilds") is None:
        return None
    try:
        return import_offline("wilds.datasets.camelyon17_dataset").Camelyon17Dataset
    except Exception as error:  # usually a torchvision that does not match torch
        say(f"warning: wilds cannot be imported ({first_line(error)}), so it is not consulted.")
        return None


def _published_archive() -> Remote:
    """The address and size that wilds gives. Its own transfer has no timeout, and carries on after a failure."""
    if (wilds := _wilds_class()) is None:
        return _ARCHIVE
    version = wilds._versions_dict["1.0"]
    return replace(_ARCHIVE, url=version["download_url"], size=version["compressed_size"])


def _compare_with_wilds(locations: Locations, root: Path, ours: dict[str, np.ndarray]) -> None:
    """If wilds is installed and can open this folder, its splits must be ours. Each file is compared once."""

    def fill(folder: Path) -> dict[str, Any]:
        if (wilds := _wilds_class()) is None:
            return {"compared": False}
        (view := folder / _LAYOUT.folder).mkdir()  # wilds insists on the folder's name and on a release file
        (view / "RELEASE_v1.0.txt").touch()
        (view / "metadata.csv").symlink_to(root / "metadata.csv")
        try:
            with warnings.catch_warnings(action="ignore"):
                theirs = wilds(version="1.0", root_dir=str(folder), download=False)
        except Exception as error:  # it reads only the official dialect of CSV, with all five hospitals
            say(f"warning: wilds cannot read {root} ({first_line(error)}), so the splits are not compared with its.")
            return {"compared": False}
        for name, mask in ours.items():
            if not np.array_equal(mask, theirs.split_array == theirs.split_dict[WILDS_NAMES[name]]):
                raise DataError(
                    f"wilds and ood disagree on the {WILDS_NAMES[name]} split of {root / 'metadata.csv'}. "
                    "Restore the official file, and use wilds 2.0."
                )
        say("The splits equal those of wilds.")
        return {"compared": True}

    if spec := find_spec("wilds"):
        cached(locations, "wilds", stamp([root / "metadata.csv", spec.origin or ""]), fill)
