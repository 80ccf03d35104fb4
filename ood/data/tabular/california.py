"""California Housing (Pace and Barry, 1997), split as in the boosting paper or by region."""

from __future__ import annotations

import hashlib
import re
import tarfile
import zlib
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from ood.core import Benchmark, ConfigError, DataError, DataInfo, Split, Task
from ood.core.errors import choices, first_line
from ood.core.seeds import stream
from ood.data.dataset import HeldOutRows, Origin, Source, digest, provenance_of
from ood.data.download import Locations, Remote
from ood.data.tabular.quintiles import split_by_quintile

ARCHIVE = Remote(
    "california_housing/cal_housing.tgz",
    "https://ndownloader.figshare.com/files/5976036",
    "aaa5c9a6afe2225cc2aed2723682ae403280c4a3695a2ddda4ffb5d8215ea681",
    440_000,
    also=("california_housing/CaliforniaHousing/cal_housing.data", "california_housing/cal_housing.data"),
)
_ROWS = 20_640
_SORTED_DIGEST = "bdc96aa68fef1df23c4e8a165579a60c650844d75c1b99362c8e0382a511c82e"
_MIN_TEST_CELL = 30  # rows; a smaller cell would make the worst environment mere noise


class California(HeldOutRows):
    """Median house value in $100,000, from scikit-learn's eight features in its order.

    ``paper`` takes 6, 12, 18, 24 and 30% of the quintiles of log(1 + income) × age / 5 + 5 × target as
    ``test_ood``. That confounder contains the target, so the training rows are one pooled environment.
    ``region`` makes each cell of a grid an environment and holds out whole cells: those in ``test_regions``,
    or random ones up to ``test_fraction`` of the rows.
    """

    split: Literal["paper", "region"] = "paper"
    cell_degrees: float = Field(0.5, ge=0.01)
    test_fraction: float = Field(0.2, gt=0, lt=1)
    test_regions: tuple[str, ...] = ()

    def unused_settings(self) -> dict[str, str]:
        if self.split == "paper":
            return dict.fromkeys(("cell_degrees", "test_fraction", "test_regions"), "data.split is not region")
        return {"test_fraction": "test_regions names the cells"} if self.test_regions else {}

    def describe(self) -> DataInfo:
        pooled = "the groups of the paper's split are made from the target (use data.split=region)"
        return DataInfo(
            Task("regression"),
            no_environments=pooled if self.split == "paper" else "",
            has_val=self.val_fraction > 0,
            may_have_truth=False,
        )

    def origins(self) -> list[Origin]:
        return [Origin.of(ARCHIVE)]

    def prepare(self, locations: Locations) -> Source:
        (path,) = locations.obtain("California Housing", [ARCHIVE])
        table = read_houses(path)
        official = (
            digest(table[np.lexsort(table.T)]) == _SORTED_DIGEST
            or hashlib.sha256(path.read_bytes()).hexdigest() == ARCHIVE.sha256
        )
        if self.split == "region" and self.test_regions:
            self._named_cells(self._cells(table).tolist())
        return Source(provenance_of(path, len(table), _ROWS, official), digest(table), {"table": path})

    def build(self, source: Source, seed: int) -> Benchmark:
        table, rng = read_houses(source.files["table"]), stream(seed, "split")
        longitude, latitude, age, rooms, bedrooms, people, households, income, value = table.T
        features = [income, age, rooms / households, bedrooms / households, people, people / households]
        inputs, target = np.column_stack([*features, latitude, longitude]), value / 100_000
        if self.split == "region":
            rows = Split(inputs, target, self._cells(table), Task("regression"))
            held = np.isin(rows.environment, self._held_cells(rows, rng))
            seen, test = rows[~held], rows[held]
        else:
            confounder = np.log1p(income) * (age / 5) + 5 * target
            seen, test = split_by_quintile(inputs, target, Task("regression"), confounder, rng)
        return Benchmark({**self.divide(seen, rng), "test_ood": test}, source.provenance)

    def _cells(self, table: np.ndarray) -> np.ndarray:
        """Return each row's cell, named by its south-west corner, as in N37.5W122.5."""
        corners = np.floor(table[:, :2] / self.cell_degrees + 1e-9) * self.cell_degrees
        return np.array([f"N{north:g}W{-east:g}" for east, north in corners.tolist()])

    def _named_cells(self, cells: list[str]) -> list[int]:
        names = sorted(set(cells))
        for name in self.test_regions:
            if name not in names:
                raise ConfigError(f"data.test_regions names {name}, which holds no rows. {choices(name, names)}")
        return [names.index(name) for name in self.test_regions]

    def _held_cells(self, rows: Split, rng: np.random.Generator) -> list[int]:
        if self.test_regions:
            return self._named_cells(list(rows.environment_names))
        sizes, room, held = np.bincount(rows.environment), self.test_fraction * len(rows), []
        smallest = min(_MIN_TEST_CELL, room / 10)
        for cell in rng.permutation(len(sizes)).tolist():
            if smallest <= sizes[cell] <= room:
                held.append(cell)
                room -= sizes[cell]
        return held


def read_houses(path: Path) -> np.ndarray:
    """Return the nine raw columns, from the archive or from the unpacked ``cal_housing.data``."""
    try:
        text = re.sub("[;\t]", ",", _content(path).decode("utf-8-sig"))
        rows = [row for line in text.splitlines() if (row := line.rstrip(", "))]
        if not rows:
            raise ValueError("it has no rows")
        table = np.loadtxt(rows, delimiter=",", quotechar='"', comments=None, ndmin=2)
        if table.shape[1] != 9:
            raise ValueError(f"it has {table.shape[1]} columns, not 9")
        in_state = (np.abs(table[:, 0] + 119.5) < 6) & (np.abs(table[:, 1] - 37) < 6)
        valid = in_state & np.isfinite(table).all(axis=1) & (table[:, 2:] > 0).all(axis=1)
        if not valid.all():
            raise ValueError(f"row {valid.argmin() + 1} is not a longitude, a latitude and seven positive numbers")
    except (OSError, EOFError, ValueError, tarfile.TarError, zlib.error) as error:
        cause = first_line(error).rstrip(":.")
        raise DataError(
            f"{path} is not the California Housing file ({cause}). Replace it with {ARCHIVE.url}, "
            "or remove it to have it downloaded."
        ) from error
    return table


def _content(path: Path) -> bytes:
    if path.suffix == ".data":
        return path.read_bytes()
    with tarfile.open(path) as archive:
        for member in archive:
            if Path(member.name).name == "cal_housing.data" and (file := archive.extractfile(member)):
                return file.read()
    raise ValueError("the archive holds no cal_housing.data")
