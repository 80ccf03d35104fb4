"""From SMILES to graphs with ogb's features, and to Murcko scaffolds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ood.core import Graphs
from ood.core.errors import require
from ood.core.offline import import_offline
from ood.core.progress import progress

ACYCLIC = "acyclic"
"""The name of the scaffold that all molecules without a ring share."""


def featurize(smiles: Sequence[str]) -> tuple[Graphs, list[str], dict[int, str]]:
    """Each molecule's graph and scaffold, and the problem of each invalid one, whose graph is empty."""
    require("ogb", extra="molecules")
    features = import_offline("ogb.utils.features")
    # Flat byte strings: a list of small arrays would take ten times the memory.
    atoms, bonds, ends, sizes, scaffolds, problems = bytearray(), bytearray(), bytearray(), [], [], {}
    for row, molecule in enumerate(_molecules(smiles)):
        try:
            if molecule is None:
                raise ValueError
            # By index: RDKit's own iterators are written in Python, and take longer than the features.
            own_atoms = map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms()))
            own_bonds = list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))
            atom_values = [value for atom in own_atoms for value in features.atom_to_feature_vector(atom)]
            bond_values = [value for bond in own_bonds for value in features.bond_to_feature_vector(bond)]
            scaffolds.append(_scaffold(molecule))
        except (ValueError, RuntimeError):
            problems[row] = f"RDKit cannot read {smiles[row]!r}" if smiles[row] else "the cell is blank"
            scaffolds.append("")
            sizes.append((0, 0))
            continue
        atoms.extend(atom_values)
        bonds.extend(bond_values)
        ends.extend(np.array([(b.GetBeginAtomIdx(), b.GetEndAtomIdx()) for b in own_bonds], np.int32).tobytes())
        sizes.append((molecule.GetNumAtoms(), len(own_bonds)))
    arrays = (
        np.frombuffer(atoms, np.uint8).reshape(-1, 9),
        np.frombuffer(bonds, np.uint8).reshape(-1, 3),
        np.frombuffer(ends, np.int32).reshape(-1, 2),
    )
    return Graphs.pack(*arrays, *np.array(sizes).T), scaffolds, problems


def fingerprints(smiles: Sequence[str], length: int) -> np.ndarray:
    """Each molecule's Morgan bits of radius 2; zeros if RDKit cannot read it."""
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    generator, bits = GetMorganGenerator(radius=2, fpSize=length), np.zeros((len(smiles), length), np.uint8)
    for row, molecule in zip(bits, _molecules(smiles), strict=True):
        if molecule is not None:
            row[:] = generator.GetFingerprintAsNumPy(molecule)
    return bits


def scaffolds_of(smiles: Sequence[str]) -> list[str | None]:
    """Each molecule's scaffold; None if RDKit cannot read it."""
    return [None if molecule is None else _scaffold(molecule) for molecule in _molecules(smiles)]


def _molecules(smiles: Sequence[str]) -> Iterator[Any]:
    require("rdkit", extra="molecules")
    from rdkit import Chem, rdBase

    options: Any = Chem.SmilesParserParams()
    options.parseName = False  # or "CC O" would pass for ethane, named O
    with rdBase.BlockLogs():
        for text in progress(smiles, "molecules"):
            # RDKit would skip a character outside ASCII at either end.
            molecule = Chem.MolFromSmiles(text, options) if text.isascii() else None
            yield molecule if molecule is not None and molecule.GetNumAtoms() else None


def _scaffold(molecule: Any) -> str:
    """With chirality, as in OGB's scaffold split."""
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    return MurckoScaffoldSmiles(mol=molecule, includeChirality=True) or ACYCLIC
