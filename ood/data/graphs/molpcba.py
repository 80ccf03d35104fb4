"""``data=molpcba`` is one assay of ogbg-molpcba (Ramsundar et al. 2015; Hu et al. 2020)."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from ood.core import ConfigError, DataError, DataInfo, MissingDataError, Task
from ood.core.benchmark import Provenance
from ood.core.errors import choices
from ood.data.cache import Entry
from ood.data.dataset import Origin, Source, provenance_of
from ood.data.decoded import Decoded, Index, as_text, dropped
from ood.data.download import Locations, Remote
from ood.data.graphs import ogb_files
from ood.data.layouts import Layout
from ood.data.receipts import Receipt

ROWS = 437_929
PAPER_ASSAYS = ("PCBA-588342", "PCBA-686979", "PCBA-504332", "PCBA-686978")

_LAYOUT = Layout("MolPCBA", "ogbg_molpcba", ogb_files.CONTENTS)
_HOST = "https://snap.stanford.edu/ogb/data"
_ARCHIVE = Remote(
    "pcba.zip", f"{_HOST}/graphproppred/csv_mol_download/pcba.zip", None, 40_000_000, also=("ogbg_molpcba/pcba.zip",)
)
_SCAFFOLDS = Remote("ogbg_molpcba_scaffold_group.npy", f"{_HOST}/misc/ogbg_molpcba/scaffold_group.npy", None, 8 * ROWS)


class MolPCBA(Decoded):
    """The target says whether a molecule is active in one assay. The splits are OGB's, and scaffolds are environments.

    ``path`` names your own folder or archive.
    ``rank=n`` takes the n-th assay that the paper's rule finds, in place of ``assay``. ``stand_in`` names the folder
    of another OGB set of molecules.
    """

    assay: str = "PCBA-686978"
    rank: PositiveInt | None = None
    rule_rows: int = Field(1000, ge=1)
    rule_share: float = Field(0.05, ge=0, le=1)
    path: str | None = None
    stand_in: str | None = None

    @field_validator("assay", mode="before")
    @classmethod
    def _full_name(cls, value: Any) -> Any:
        return f"PCBA-{value}" if str(value).isdigit() else as_text(value)

    def unused_settings(self) -> dict[str, str]:
        unused = {"assay": "data.rank chooses the assay"} if self.rank else {}
        return unused | ({"path": "data.stand_in names the folder"} if self.stand_in else {})

    def describe(self) -> DataInfo:
        return DataInfo(Task("binary"), "graphs", may_have_truth=False)

    def origins(self) -> list[Origin]:
        return [Origin.of(_ARCHIVE, "ogbg_molpcba/raw")]

    def decoded(self, locations: Locations) -> Source | None:
        return self._receipt(locations).source()

    def prepare(self, locations: Locations) -> Source:
        molecules = self._receipt(locations).obtain(self._decode)
        entry, place = Entry(molecules.files["graphs"]), molecules.raw[0]
        assays, labels, part = entry.facts()["assays"], entry.array("labels"), entry.array("part")
        admitted = [assays[column] for column in assays_by_rule(labels[part == 0], self.rule_rows, self.rule_share)]
        assay = self._choose(place, assays, admitted)

        column = labels[:, assays.index(assay)]
        tested = np.flatnonzero(column >= 0)
        rows = tested[self.sample(len(tested))]
        scaffold, target = entry.array("scaffold")[rows], column[rows]
        train, val, test = (part[rows] == code for code in range(len(ogb_files.PARTS)))
        seen = test & np.isin(scaffold, scaffold[train])
        parts = {"train": train, "val": val, "test_id": seen, "test_ood": test & ~seen}
        if len(np.unique(target[train])) < 2 or not parts["test_ood"].any():
            raise DataError(
                f"{assay} in {place} has {target[train].sum():,} active and {(target[train] == 0).sum():,} inactive "
                f"training molecules, and {parts['test_ood'].sum():,} test molecules with unseen scaffolds. It needs "
                "both classes and a test set. Choose another with data.assay=NAME."
            )
        notes = [
            dropped(len(column) - len(tested), len(column), f"not tested in {assay}"),
            self._note_on_rule(admitted),
        ]
        if seen.any():
            notes.append(f"{seen.sum():,} test molecules have a training scaffold, and are in test_id.")
        names = np.char.add("scaffold_", scaffold.astype(str)).astype(object)
        index = Index(entry, rows, target, names, Task("binary"), parts, sampled=len(rows) < len(tested))
        return replace(index.source(locations, molecules.provenance, notes), raw=molecules.raw)

    def _receipt(self, locations: Locations) -> Receipt:
        return Receipt(locations, "MolPCBA", self.stand_in or self.path, bool(self.stand_in))

    def _decode(self, locations: Locations) -> Source:
        """Return all assays' molecules, from the official folder or archive."""
        if self.stand_in:
            place = locations.resolve(self.stand_in, key="stand_in")
            root = replace(_LAYOUT, title="an OGB set of molecules").open(locations, place)
        else:
            place = _LAYOUT.locate(locations, self.path, _ARCHIVE)
            root = _LAYOUT.open(locations, place)
        entry = ogb_files.decode(locations, root, self._scaffold_file(locations, root))
        rows = len(entry.array("part"))
        provenance: Provenance = "stand-in" if self.stand_in else provenance_of(root, rows, ROWS, rows == ROWS)
        return Source(provenance, entry.facts()["checksum"], {"graphs": entry.path}, raw=(place,))

    def _scaffold_file(self, locations: Locations, root: Path) -> Path | None:
        """Return the file of published scaffold ids, or None if there is none."""
        if (beside := root / "raw" / "scaffold_group.npy").is_file():  # where wilds keeps it
            return beside
        is_users_copy = self.path or self.stand_in or locations.find(_LAYOUT.folder)
        if not is_users_copy and locations.find(_ARCHIVE.path) == locations.cache / _ARCHIVE.path:
            with suppress(MissingDataError):  # a download gets the published ids too, if they can be had
                return locations.obtain("MolPCBA's scaffold ids", [_SCAFFOLDS])[0]
        return None

    def _choose(self, place: Path, assays: list[str], admitted: list[str]) -> str:
        if self.rank and self.rank > len(admitted):
            raise ConfigError(f"data.rank={self.rank} is too high. {self._note_on_rule(admitted)} Lower data.rank.")
        assay = admitted[self.rank - 1] if self.rank else self.assay
        if assay not in assays:
            raise ConfigError(f"{place} has no assay {assay}. Set data.assay=NAME. {choices(assay, assays)}")
        return assay

    def _note_on_rule(self, admitted: list[str]) -> str:
        rule = f"at least {self.rule_rows:,} training rows, {self.rule_share:.0%} active"
        note = f"The paper's rule ({rule}) admits, most actives first: {', '.join(admitted) or 'no assay'}."
        if self.stand_in:
            return note
        # More than four pass in the official data. The paper's are the four with the most actives.
        verb = "are" if set(admitted[: len(PAPER_ASSAYS)]) == set(PAPER_ASSAYS) else "are not"
        return f"{note} Those are {len(admitted)} assays. The first four {verb} the paper's four."


def assays_by_rule(training_labels: np.ndarray, rows: int = 1000, share: float = 0.05) -> list[int]:
    """Return the columns that §5.3 selects, with the most actives first. A label of −1 means untested."""
    tested, active = (training_labels >= 0).sum(axis=0), (training_labels == 1).sum(axis=0)
    passing = (tested >= rows) & (active / np.maximum(tested, 1) >= share)
    return [int(column) for column in np.argsort(-active, kind="stable") if passing[column]]
