"""Images stay on disk, and graphs stay packed, until a batch of them is asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

ATOM_VALUES = (119, 5, 12, 12, 10, 6, 6, 2, 2)
BOND_VALUES = (5, 6, 2)
"""How many values each of ogb's atom and bond features takes."""


@dataclass(frozen=True, eq=False)
class Images:
    """These are rows of a uint8 ``.npy`` file of shape (rows, channels, height, width).

    Indexing selects rows and reads nothing; ``np.asarray`` reads the selected ones.
    """

    path: Path
    rows: np.ndarray
    row_shape: tuple[int, ...]
    cache: Path | None = None
    """A folder for what is computed from the whole file, such as a frozen network's features."""
    ndim = 4
    dtype = np.dtype(np.uint8)

    @classmethod
    def open(cls, path: Path, cache: Path | None = None) -> Images:
        count, *row_shape = np.load(path, mmap_mode="r").shape
        return cls(path, np.arange(count), tuple(row_shape), cache)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.row_shape)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray | slice) -> Images:
        return replace(self, rows=self.rows[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        # Mapped anew for each read: pages of a lasting map would add up to the whole file in resident memory.
        return np.asarray(np.load(self.path, mmap_mode="r")[self.rows], dtype)


@dataclass(frozen=True, eq=False)
class Graphs:
    """These are molecular graphs with ogb's features, packed end to end.

    Indexing selects graphs and copies nothing. Each bond is stored once, as two atom numbers within its molecule.
    """

    atoms: np.ndarray
    """(atoms, 9) feature values."""
    bonds: np.ndarray
    """(bonds, 3) feature values."""
    ends: np.ndarray
    """(bonds, 2) atom numbers."""
    spans: np.ndarray
    """(graphs, 4): each graph's first atom, its atom count, its first bond and its bond count."""

    @classmethod
    def pack(
        cls, atoms: np.ndarray, bonds: np.ndarray, ends: np.ndarray, atom_counts: np.ndarray, bond_counts: np.ndarray
    ) -> Graphs:
        """Pack graphs, given the features of all of them in order and the size of each."""
        atom_counts, bond_counts = np.asarray(atom_counts, np.int64), np.asarray(bond_counts, np.int64)
        first_atom, first_bond = atom_counts.cumsum() - atom_counts, bond_counts.cumsum() - bond_counts
        return cls(atoms, bonds, ends, np.column_stack([first_atom, atom_counts, first_bond, bond_counts]))

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: np.ndarray | slice) -> Graphs:
        return replace(self, spans=self.spans[rows])

    def collate(self) -> dict[str, np.ndarray]:
        """Return the selected graphs as one, under torch-geometric's names and with ogb's order of directed edges."""
        first_atom, atom_counts, first_bond, bond_counts = self.spans.T
        bonds = _ranges(first_bond, bond_counts)
        ends = self.ends[bonds] + np.repeat(atom_counts.cumsum() - atom_counts, bond_counts)[:, None]
        return {
            "x": self.atoms[_ranges(first_atom, atom_counts)].astype(np.int64),
            "edge_index": np.stack([ends.ravel(), ends[:, ::-1].ravel()]),
            "edge_attr": self.bonds[bonds].repeat(2, axis=0).astype(np.int64),
            "batch": np.repeat(np.arange(len(self)), atom_counts),
        }

    def counts(self) -> np.ndarray:
        """Return a table of how many atoms and bonds have each value of each feature, for models without graphs."""
        table = np.empty((len(self), sum(ATOM_VALUES) + sum(BOND_VALUES)), np.float32)
        kinds = ((self.atoms, ATOM_VALUES, slice(0, 2)), (self.bonds, BOND_VALUES, slice(2, 4)))
        for start in range(0, len(self), 8192):
            spans, columns = self.spans[start : start + 8192], []
            for features, sizes, part in kinds:
                first, counts = spans[:, part].T
                values, graph = features[_ranges(first, counts)], np.repeat(np.arange(len(spans)), counts)
                for column, size in zip(values.T, sizes, strict=True):
                    columns.append(np.bincount(graph * size + column, minlength=len(spans) * size).reshape(-1, size))
            table[start : start + len(spans)] = np.hstack(columns)
        return table


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return ``arange(start, start + count)`` for each pair, end to end."""
    return np.arange(counts.sum()) + np.repeat(starts - (counts.cumsum() - counts), counts)
