"""This module reads the files of an OGB molecule set, since ogb's loaders fail on current torch and can prompt."""

from __future__ import annotations

import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ood.core import DataError, Graphs
from ood.core.errors import first_line
from ood.core.inputs import ATOM_VALUES, BOND_VALUES
from ood.core.progress import say
from ood.data.cache import Entry, cached, save_arrays, stamp
from ood.data.decoded import save_graphs
from ood.data.download import Locations
from ood.data.graphs.smiles import published_scaffolds

PARTS = ("train", "valid", "test")
_RAW = ("num-node-list", "num-edge-list", "node-feat", "edge-feat", "edge", "graph-label")
_MAPPING = "mapping/mol.csv.gz"
CONTENTS = (*(f"raw/{name}.csv.gz" for name in _RAW), *(f"split/scaffold/{name}.csv.gz" for name in PARTS), _MAPPING)
_FIX = (
    "The file is not as OGB publishes it, and may be edited or cut short. Restore it, or remove the data set's folder "
    "to have it downloaded."
)


def decode(locations: Locations, root: Path, scaffold_file: Path | None) -> Entry:
    """Return the cache entry with the set's graphs, and the arrays ``labels``, ``part`` and ``scaffold``.

    A label of −1 means untested, and ``part`` indexes ``PARTS``. Without ``scaffold_file``, RDKit finds the scaffolds.
    """

    def fill(folder: Path) -> dict[str, Any]:
        say(f"Reading {root} into {folder.parent}, once.")
        graphs, mapping = read_graphs(root), root / _MAPPING
        header = list(_read(mapping, nrows=0).columns)
        if "smiles" not in header[1:]:
            raise DataError(f"{mapping} should name the assays and then smiles in its header. {_FIX}")
        assays = header[: header.index("smiles")]
        rows = len(graphs)
        save_arrays(
            folder,
            labels=_labels(root / "raw/graph-label.csv.gz", rows, len(assays)),
            part=_parts(root, rows),
            scaffold=_given_scaffolds(scaffold_file, rows) if scaffold_file else _computed_scaffolds(mapping, rows),
        )
        return {"checksum": save_graphs(folder, graphs), "assays": assays}

    return cached(locations, "ogb", stamp([*(root / name for name in CONTENTS), scaffold_file or ""]), fill)


def read_graphs(root: Path) -> Graphs:
    """Return the molecules in an OGB folder, with the features that OGB computed."""
    counts, bond_counts, atom_file, bond_file, end_file = (root / "raw" / f"{name}.csv.gz" for name in _RAW[:5])
    atoms_each = _integers(counts, None, [2**15], np.int64)[:, 0]
    bonds_each = _integers(bond_counts, len(atoms_each), [2**15], np.int64)[:, 0]
    atoms = _integers(atom_file, atoms_each.sum(), ATOM_VALUES, np.uint8)
    bonds = _integers(bond_file, bonds_each.sum(), BOND_VALUES, np.uint8)
    ends = _integers(end_file, bonds_each.sum(), [2**15] * 2, np.int16)
    _refuse(end_file, ends.max(axis=1) >= np.repeat(atoms_each.astype(np.int16), bonds_each), "no such atom")
    return Graphs.pack(atoms, bonds, ends, atoms_each, bonds_each)


def _read(path: Path, **options: Any) -> Any:
    import pandas as pd

    try:
        return pd.read_csv(path, **options)
    except pd.errors.EmptyDataError:
        return pd.DataFrame()
    except (OSError, EOFError, ValueError, OverflowError, zlib.error) as error:
        raise DataError(f"Cannot read {path} ({first_line(error)}). {_FIX}") from error


def _matrix(path: Path, rows: int | None, columns: int, **options: Any) -> np.ndarray:
    values = _read(path, header=None, **options).to_numpy()
    if not len(values):
        values = values.reshape(0, columns)
    if values.shape != (len(values) if rows is None else rows, columns):
        expected = f"{columns} columns" if rows is None else f"{rows:,} rows of {columns}"
        raise DataError(f"{path} has {len(values):,} rows of {values.shape[1]} columns, not {expected}. {_FIX}")
    return values


def _integers(path: Path, rows: int | None, limits: Any, dtype: type) -> np.ndarray:
    values = _matrix(path, rows, len(limits), dtype=np.int32)
    _refuse(path, ((values < 0) | (values >= limits)).any(axis=1), "a value out of range")
    return np.ascontiguousarray(values, dtype)


def _refuse(path: Path, wrong: np.ndarray, problem: str) -> None:
    if wrong.any():
        raise DataError(f"{path}, line {wrong.argmax() + 1}: {problem}. {_FIX}")


def _labels(path: Path, rows: int, assays: int) -> np.ndarray:
    # With one assay, an untested molecule is a blank line.
    values = _matrix(
        path, rows, assays, dtype=np.float32, skip_blank_lines=False, names=range(1) if assays == 1 else None
    )
    untested = np.isnan(values)
    _refuse(path, ~(untested | (values == 0) | (values == 1)).all(axis=1), "a label other than 0, 1 or blank")
    return np.where(untested, np.float32(-1), values).astype(np.int8)


def _parts(root: Path, rows: int) -> np.ndarray:
    part = np.full(rows, -1, np.int8)
    for code, name in enumerate(PARTS):
        path = root / "split" / "scaffold" / f"{name}.csv.gz"
        members = _integers(path, None, [rows], np.int64)[:, 0]
        _refuse(path, part[members] >= 0, "a molecule that is in another split too")
        part[members] = code
    if (part < 0).any():
        raise DataError(f"{root / 'split' / 'scaffold'} puts {(part < 0).sum():,} molecules in no split. {_FIX}")
    return part


def _given_scaffolds(path: Path, rows: int) -> np.ndarray:
    try:
        ids = np.load(path).reshape(rows).astype(np.int64)
    except (OSError, EOFError, ValueError) as error:
        raise DataError(
            f"{path} does not hold a scaffold id for each of {rows:,} molecules ({first_line(error)}). Replace it, "
            "or remove it to have the scaffolds computed."
        ) from error
    return ids


def _computed_scaffolds(mapping: Path, rows: int) -> np.ndarray:
    import pandas as pd

    smiles = list(_read(mapping, usecols=["smiles"], dtype=str, keep_default_na=False)["smiles"])
    if len(smiles) != rows:
        raise DataError(f"{mapping} has {len(smiles):,} molecules, and the graphs are {rows:,}. {_FIX}")
    ids = pd.factorize(np.array(published_scaffolds([text.strip() for text in smiles]), object))[0]
    if (unread := np.flatnonzero(ids < 0)).size:
        say(
            f"warning: RDKit cannot read {len(unread):,} SMILES in {mapping}, first on line {unread[0] + 2}. Their "
            "graphs are used, each as a scaffold of its own; raw/scaffold_group.npy would give the official ones."
        )
        ids[unread] = ids.max() + 1 + np.arange(len(unread))
    return ids
