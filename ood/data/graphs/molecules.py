"""``data=molecules`` reads any table of SMILES and labels, with Murcko scaffolds as environments."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from ood.core import DataError, DataInfo, Split
from ood.core.benchmark import InputKind
from ood.core.seeds import stream
from ood.data.cache import cached, save_arrays
from ood.data.dataset import Source, check_held_out, digest
from ood.data.decoded import Index, UserFiles, drop_invalid, save_graphs
from ood.data.download import Locations
from ood.data.graphs.smiles import featurize, fingerprints

_SCAFFOLD_RULE = 2
"""This is part of the cache's key. Raise it when a molecule may get another scaffold."""


class Molecules(UserFiles):
    """``path`` is a CSV file, or a folder whose CSV files are pooled.

    As in OGB's scaffold split, the rarest scaffolds make ``test_ood`` and the next rarest ``val``. The seed decides
    among scaffolds of equal size, so the order of the file does not.
    """

    smiles: str = "smiles"
    fingerprint: int | None = Field(None, ge=16, le=16_384)
    """The length of a Morgan fingerprint to give models in place of the graph."""
    val_fraction: float = Field(0.1, ge=0, lt=1)
    test_fraction: float = Field(0.1, gt=0, lt=1)

    @model_validator(mode="after")
    def _check_fractions(self) -> Self:
        check_held_out(val_fraction=self.val_fraction, test_fraction=self.test_fraction)
        return self

    def describe(self) -> DataInfo:
        inputs: InputKind = "table" if self.fingerprint else "graphs"
        return DataInfo(self.declared_task(), inputs, has_val=self.val_fraction > 0, may_have_truth=False)

    def prepare(self, locations: Locations) -> Source:
        whole, task, notes = self.read([locations.resolve(self.path)], smiles=self.smiles)
        table = whole.iloc[self.sample(len(whole))]
        smiles = list(table["smiles"])

        def fill(folder: Path) -> dict[str, Any]:
            graphs, scaffolds, problems = featurize(smiles)
            if self.fingerprint:
                bits = fingerprints(smiles, self.fingerprint)
                save_arrays(folder, table=bits)
                checksum = digest(bits)
            else:
                checksum = save_graphs(folder, graphs)
            return {"checksum": checksum, "scaffolds": scaffolds, "problems": list(problems.items())}

        kind = f"fingerprints{self.fingerprint}" if self.fingerprint else "molecules"
        entry = cached(locations, kind, [_SCAFFOLD_RULE, hashlib.sha256("\0".join(smiles).encode()).hexdigest()], fill)
        facts = entry.facts()
        rows, note = drop_invalid(table, dict(facts["problems"]), self.max_invalid, "an invalid SMILES")
        target, scaffolds = table["target"].to_numpy()[rows], np.array(facts["scaffolds"], object)[rows]
        self._held_out(np.unique(scaffolds, return_inverse=True)[1], seed=0)  # too few scaffolds are refused now
        index = Index(
            entry, rows, target, scaffolds, task, sampled=len(table) < len(whole), classes=whole.attrs["classes"]
        )
        return index.source(locations, self.provenance, [*notes, note])

    def split(self, rows: Split, official: dict[str, np.ndarray], seed: int) -> dict[str, Split]:
        return super().split(rows, self._held_out(rows.environment, seed), seed)

    def _held_out(self, scaffold: np.ndarray, seed: int) -> dict[str, np.ndarray]:
        """Return the mask of each split's rows, given the index of each row's scaffold."""
        sizes = np.bincount(scaffold)
        order = np.lexsort((stream(seed, "split").permutation(len(sizes)), sizes))
        before = np.concatenate([[0], sizes[order].cumsum()])  # the rows in the n rarest scaffolds
        test_end = int(before.searchsorted(self.test_fraction * len(scaffold)))
        val_end = int(before.searchsorted(before[test_end] + self.val_fraction * len(scaffold)))
        if val_end >= len(sizes):
            raise DataError(
                f"The {len(scaffold):,} molecules in {self.path} have {len(sizes)} scaffolds, and none is left for "
                "training. Add molecules with other rings, or lower data.val_fraction and data.test_fraction."
            )
        rank = order.argsort()[scaffold]
        return {"train": rank >= val_end, "val": (rank >= test_end) & (rank < val_end), "test_ood": rank < test_end}
