"""``data=tableshift`` gives five binary tasks of TableShift (Gardner, Popović and Schmidt, 2023)."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from ood.core import Benchmark, DataError, DataInfo, Split, Task
from ood.core.benchmark import Provenance
from ood.core.progress import say
from ood.core.seeds import stream
from ood.data.cache import Entry, cached, save_arrays, stamp
from ood.data.dataset import Dataset, Origin, Source, digest
from ood.data.download import Locations
from ood.data.receipts import Receipt
from ood.data.tableshift import acs, brfss, exported, readmission
from ood.data.tableshift.columns import TaskRows, encode
from ood.data.tableshift.tasks import SPECS, SPLITS, Spec, TaskName

_BUILDERS: dict[str, Any] = {"readmission": readmission, "diabetes": brfss, **dict.fromkeys(acs.FEATURES, acs)}
_FEWEST_ROWS = 10  # on each side of the domain split


class TableShift(Dataset):
    """A binary task with TableShift's rows, features and splits, which no seed changes.

    ``cache`` names the folder that TableShift's ``to_sharded`` wrote, in place of the raw files. ``stand_in`` names
    one other file with the raw columns, such as another year's. ``max_rows`` samples each split.
    """

    task: TaskName = "readmission"
    cache: str | None = None
    stand_in: str | None = None
    max_rows: int | None = Field(None, ge=100)

    @model_validator(mode="after")
    def _one_route(self) -> Self:
        if self.cache and self.stand_in:
            raise ValueError("data.cache and data.stand_in each name the data. Give one of them.")
        return self

    @property
    def spec(self) -> Spec:
        return SPECS[self.task]

    def describe(self) -> DataInfo:
        lone = "every training row of Diabetes has one race code" if self.task == "diabetes" else ""
        return DataInfo(Task("binary"), no_environments=lone, may_have_truth=False)

    def origins(self) -> list[Origin]:
        return [replace(_BUILDERS[task].origin(task), keys=(f"data.task={task}",)) for task in SPECS]

    def decoded(self, locations: Locations) -> Source | None:
        return self._receipt(locations).source()

    def prepare(self, locations: Locations) -> Source:
        return self._receipt(locations).obtain(self._read)

    def _receipt(self, locations: Locations) -> Receipt:
        settings = [bool(self.stand_in), self.results_version]
        return Receipt(locations, f"TableShift's {self.task}", self.cache or self.stand_in, settings)

    def _read(self, locations: Locations) -> Source:
        if self.cache:
            paths = exported.find(locations.resolve(self.cache, key="cache"), self.spec)
        elif self.stand_in:
            paths = [locations.resolve(self.stand_in, key="stand_in")]
        else:
            paths = _BUILDERS[self.task].find(locations, self.task)
        key = [self.task, bool(self.stand_in), self.results_version, stamp(paths)]
        entry = cached(locations, "tableshift", key, lambda folder: self._decode(paths, folder))
        facts = entry.facts()
        provenance, remarks = self._judge(facts["sizes"])
        return Source(
            provenance, facts["checksum"], {"rows": entry.path}, (*facts["notes"], *remarks), raw=tuple(paths)
        )

    def build(self, source: Source, seed: int) -> Benchmark:
        entry, rng = Entry(source.files["rows"]), stream(seed, "split")
        whole = {name: entry.array(name) for name in SPLITS}
        rows = {name: self._sample(part, rng) for name, part in whole.items()}
        features = encode(entry.array("values"), entry.facts()["kinds"], rows, self.spec.rarest_level)
        codes, environment = np.unique(entry.array("domain"), return_inverse=True)
        # TableShift's export renumbers the domains.
        names = tuple(f"{'domain' if self.cache else self.spec.domain}_{code}" for code in codes)
        splits = {
            name: Split(features[name], entry.array("target")[part], environment[part], Task("binary"), names)
            for name, part in rows.items()
        }
        sampled = source.provenance == "real" and any(len(rows[name]) < len(whole[name]) for name in SPLITS)
        return Benchmark(splits, "subset" if sampled else source.provenance)

    def _sample(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.max_rows is None or len(rows) <= self.max_rows:
            return rows
        return np.sort(rng.choice(rows, self.max_rows, replace=False))

    def _decode(self, paths: list[Path], folder: Path) -> dict[str, Any]:
        if self.cache:
            rows, splits = exported.read(paths[0], folder / "values.npy")
        else:
            rows = _BUILDERS[self.task].read(paths, self.task, bool(self.stand_in))
            splits = self._split(rows, paths)
            save_arrays(folder, values=rows.values)
        save_arrays(folder, target=rows.target, domain=rows.domain, **splits)
        return {
            "names": rows.names,
            "kinds": rows.kinds,
            "notes": rows.notes,
            "sizes": [len(part) for part in splits.values()],
            "checksum": digest(rows.values, rows.target, rows.domain, *splits.values()),
        }

    def _split(self, rows: TaskRows, paths: list[Path]) -> dict[str, np.ndarray]:
        unseen = int(np.isin(rows.domain, self.spec.held_out).sum())
        if min(unseen, len(rows.domain) - unseen) < _FEWEST_ROWS:
            held = ", ".join(map(str, self.spec.held_out))
            raise DataError(
                f"The {self.task} task holds out {self.spec.domain} {held}. Of the {len(rows.domain):,} usable rows in "
                f"{paths[0] if len(paths) == 1 else paths[0].parent}, {unseen:,} lie there, and each side needs "
                f"{_FEWEST_ROWS}. Add the files that have the others."
            )
        return self.spec.split(rows.domain)

    def _judge(self, sizes: list[int]) -> tuple[Provenance, list[str]]:
        """Return ``real`` only for the published split sizes. Those of Unemployment are known to within a row."""
        if self.stand_in:
            return "stand-in", [f"{Path(self.stand_in).name} stands in for TableShift's files."]
        tolerance = 1 if self.task == "unemployment" else 0
        if np.abs(np.subtract(sizes, self.spec.sizes)).max() <= tolerance:
            return "real", []
        ours, published = (" / ".join(f"{size:,}" for size in row) for row in (sizes, self.spec.sizes))
        remark = f"The splits ({', '.join(SPLITS)}) have {ours} rows; TableShift's have {published}."
        provenance: Provenance = "subset" if sum(sizes) < sum(self.spec.sizes) else "stand-in"
        say(f"warning: {remark} Results are marked as a {provenance}.")
        return provenance, [remark]
