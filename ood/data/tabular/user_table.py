"""``data=table`` is any table of the user's, with its sites as environments."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from ood.core import Benchmark, DataInfo, Split
from ood.core.benchmark import Provenance
from ood.core.progress import say
from ood.core.seeds import stream
from ood.data.cache import stamp
from ood.data.dataset import HeldOutSites, Source, digest
from ood.data.download import Locations
from ood.tables.files import files_at
from ood.tables.options import Keys, Options, as_text
from ood.tables.schema import Table, read_table


class UserTable(Keys, HeldOutSites):
    """``test_ood`` has the sites in ``test_sites``, or else a fifth of the sites, picked by the seed.

    ``max_rows`` takes one fixed sample of the rows.
    """

    path: str | tuple[str, ...]
    max_rows: int | None = Field(None, ge=100)
    provenance: Provenance = "real"
    data_dir: Path | None = Field(None, exclude=True)
    """The task is read from the file, so this has to be known before ``prepare``."""

    @field_validator("path", "data_dir", mode="before")
    @classmethod
    def _as_paths(cls, value: Any) -> Any:
        return list(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value) or None

    def table(self) -> Table:
        """Return the table, which is read again only if its files or the settings have changed."""
        locations = Locations(Path(), self.data_dir and self.data_dir.expanduser())
        paths = files_at(map(locations.resolve, [self.path] if isinstance(self.path, str) else self.path))
        settings = self.model_dump_json(by_alias=True, include={"path", *Options.model_fields})
        return _read(tuple(paths), stamp(paths), settings)

    def describe(self) -> DataInfo:
        rows = self.table().rows
        sites = len(rows.environment_names)
        has_several = sites - len(self._held_out(seed=0)) > 1
        why_none = "" if has_several else f"one of the {sites} sites is left after the test sites"
        return DataInfo(rows.task, no_environments=why_none, has_val=self.val_fraction > 0, may_have_truth=False)

    def prepare(self, locations: Locations) -> Source:
        table = self.table()
        for line in [*table.notes, *(f"warning: {warning}" for warning in table.warnings)]:
            say(line)
        notes = [note for note in table.notes if note.startswith(("Dropped", "Left out"))]
        return Source(
            self.provenance, checksum_of(table.rows), {}, (*notes, *table.warnings), table.schema.target.classes
        )

    def all_rows(self) -> tuple[Split, Provenance]:
        """Return the rows before they are split, or the sample of ``max_rows``, with its provenance."""
        table = self.table()
        rows = replace(table.rows, environment_names=table.sites)
        if self.max_rows is None or len(rows) <= self.max_rows:
            return rows, self.provenance
        sample = rows[np.sort(stream(0, "data").permutation(len(rows))[: self.max_rows])]
        return sample, "subset" if self.provenance == "real" else self.provenance

    def build(self, source: Source, seed: int) -> Benchmark:
        rows, provenance = self.all_rows()
        return Benchmark(self.hold_out(rows, self._held_out(seed), seed), provenance)

    def _held_out(self, seed: int) -> list[int]:
        return self.held_out_sites(self.table().sites, 0.2, stream(seed, "split"))


@lru_cache(maxsize=2)
def _read(paths: tuple[Path, ...], file_stamp: str, settings: str) -> Table:
    """Return the table. ``file_stamp`` serves only as a part of the cache's key."""
    return read_table(paths, UserTable(**json.loads(settings)))


def checksum_of(rows: Split) -> str:
    """Return the checksum of a table's content, which is a part of each run's id."""
    described = json.dumps(
        [repr(rows.task), rows.environment_names, *rows.task.unit_mark(rows.target), *rows.categorical]
    ).encode()
    return digest(np.frombuffer(described, np.uint8), rows.inputs, rows.target, rows.environment)
