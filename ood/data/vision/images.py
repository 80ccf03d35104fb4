"""Any folder of images with a CSV of path, label and site."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from ood.core import DataError, DataInfo, Split, Task
from ood.core.seeds import stream
from ood.data.dataset import HeldOutSites, Source
from ood.data.decoded import Decoded, Index, UserFiles
from ood.data.download import Locations
from ood.data.vision import pixels
from ood.tables.files import tables_in

if TYPE_CHECKING:
    import pandas as pd


class SiteImages(Decoded, HeldOutSites):
    """``test_ood`` has the sites in ``test_sites``, or else a share of the sites that the seed picks."""

    size: int = Field(96, ge=1, le=1024)
    test_fraction: float = Field(0.2, gt=0, lt=1)

    def unused_settings(self) -> dict[str, str]:
        return {"test_fraction": "test_sites names the sites"} if self.test_sites else {}

    def split(self, rows: Split, official: dict[str, np.ndarray], seed: int) -> dict[str, Split]:
        return self.hold_out(rows, self._test_sites(list(rows.environment_names), seed), seed)

    def _test_sites(self, names: list[str], seed: int) -> list[int]:
        if len(names) < 2:
            raise DataError("The usable images are all of one site, so none can be held out. Add images of another.")
        return self.held_out_sites(names, self.test_fraction, stream(seed, "split", 0))

    def index(self, locations: Locations, whole: pd.DataFrame, task: Task, max_invalid: float) -> tuple[Index, str]:
        """Decode the files in the column ``image``. The note is on those that cannot be read."""
        table = whole.iloc[self.sample(len(whole))]
        sites, target = table["environment"].to_numpy(object), table["target"].to_numpy()
        self._test_sites(sorted(set(sites)), seed=0)  # a wrong site is refused before the long part
        entry, rows, note = pixels.decode(locations, table, self.size, max_invalid)
        return Index(
            entry,
            rows,
            target[rows],
            sites[rows],
            task,
            sampled=len(table) < len(whole),
            classes=whole.attrs["classes"],
        ), note


class ImageFolder(UserFiles, SiteImages):
    """``path`` is the CSV file, or the folder that holds it. Paths in the file start from its folder."""

    image: str = "path"
    environment: str = "site"

    def unused_settings(self) -> dict[str, str]:
        return UserFiles.unused_settings(self) | SiteImages.unused_settings(self)

    def describe(self) -> DataInfo:
        return DataInfo(self.declared_task(), "images", has_val=self.val_fraction > 0, may_have_truth=False)

    def prepare(self, locations: Locations) -> Source:
        file = _table_file(locations.resolve(self.path))
        whole, task, notes = self.read([file], image=self.image, environment=self.environment)
        if whole["environment"].nunique() < 2:
            raise DataError(
                f"The column {self.environment} of {self.path} has fewer than two sites, so none can be held out. "
                "Name the column of sites with data.environment=COLUMN."
            )
        paths = [str(file.parent / name.replace("\\", "/")) for name in whole["image"]]
        index, note = self.index(locations, whole.assign(image=paths), task, self.max_invalid)
        return index.source(locations, self.provenance, [*notes, note])


def _table_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    files = tables_in(path)
    if len(files) != 1:
        raise DataError(
            f"{path} holds {len(files)} CSV files. Name the one that lists each image's path, label and site with "
            "data.path=FILE. For a folder laid out as site/class/file, use data=pacs."
        )
    return files[0]
