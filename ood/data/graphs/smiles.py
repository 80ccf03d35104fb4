"""This module turns SMILES into graphs with ogb's features, into fingerprints and into scaffolds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ood.core import Graphs
from ood.core.errors import require
from ood.core.offline import import_offline
from ood.core.progress import progress
from ood.data.graphs.scaffolds import Scaffold, ScaffoldFinder, published_scaffold, scaffold_names


def featurize(smiles: Sequence[str]) -> tuple[Graphs, list[str], dict[int, str]]:
    """Return each molecule's graph and scaffold, and the problem of each invalid one, whose graph is empty."""
    require("ogb", extra="molecules")
    features = import_offline("ogb.utils.features")
    require("rdkit", extra="molecules")
    atoms, bonds, ends = bytearray(), bytearray(), bytearray()  # lists of small arrays would take ten times the memory
    finder, scaffolds, sizes, problems = ScaffoldFinder(), list[Scaffold | None](), [], {}
    for row, molecule in enumerate(_molecules(smiles)):
        try:
            if molecule is None:
                raise ValueError
            # RDKit's iterators are written in Python and take longer than the features, so indices are used.
            molecule_atoms = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
            molecule_bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
            atom_values = [value for atom in molecule_atoms for value in features.atom_to_feature_vector(atom)]
            bond_values = [value for bond in molecule_bonds for value in features.bond_to_feature_vector(bond)]
            scaffolds.append(finder.scaffold(molecule))
        except (ValueError, RuntimeError):
            problems[row] = f"RDKit cannot read {smiles[row]!r}" if smiles[row] else "the cell is blank"
            scaffolds.append(None)
            sizes.append((0, 0))
            continue
        atoms.extend(atom_values)
        bonds.extend(bond_values)
        bond_ends = [(bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in molecule_bonds]
        ends.extend(np.array(bond_ends, np.int32).tobytes())
        sizes.append((molecule.GetNumAtoms(), len(molecule_bonds)))
    arrays = (
        np.frombuffer(atoms, np.uint8).reshape(-1, 9),
        np.frombuffer(bonds, np.uint8).reshape(-1, 3),
        np.frombuffer(ends, np.int32).reshape(-1, 2),
    )
    return Graphs.pack(*arrays, *np.array(sizes).T), scaffold_names(scaffolds), problems


def fingerprints(smiles: Sequence[str], length: int) -> np.ndarray:
    """Return each molecule's Morgan bits of radius 2, or zeros if RDKit cannot read it."""
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator, bits = GetMorganGenerator(radius=2, fpSize=length), np.zeros((len(smiles), length), np.uint8)
    for row, molecule in zip(bits, _molecules(smiles), strict=True):
        if molecule is not None:
            row[:] = generator.GetFingerprintAsNumPy(molecule)
    return bits


def published_scaffolds(smiles: Sequence[str]) -> list[str | None]:
    """Return each molecule's scaffold as OGB defines it, or None if RDKit cannot read it."""
    return [None if molecule is None else published_scaffold(molecule) for molecule in _molecules(smiles)]


def _molecules(smiles: Sequence[str]) -> Iterator[Any]:
    """Yield RDKit's molecule for each SMILES, or None if it is invalid."""
    require("rdkit", extra="molecules")
    from rdkit import Chem, rdBase

    options: Any = Chem.SmilesParserParams()
    options.parseName = False  # or "CC O" would pass for ethane, named O
    with rdBase.BlockLogs():
        for text in progress(smiles, "molecules"):
            # RDKit would skip a character outside ASCII at either end.
            molecule = Chem.MolFromSmiles(text, options) if text.isascii() else None
            yield molecule if molecule is not None and molecule.GetNumAtoms() else None
