"""This module gives each molecule one Murcko scaffold, however its SMILES is written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

ACYCLIC = "acyclic"
"""The name of the scaffold that all molecules without a ring share."""
_MORE_COUNTER_IONS = {  # those with a ring that RDKit's list lacks, in their neutral form
    "tosylate": "Cc1ccc(cc1)S(=O)(=O)O",
    "besylate": "c1ccccc1S(=O)(=O)O",
    "napsylate": "c1ccc2cc(ccc2c1)S(=O)(=O)O",
    "napadisylate": "OS(=O)(=O)c1cccc2c1cccc2S(=O)(=O)O",
    "camsylate": "CC1(C)C2CCC1(CS(=O)(=O)O)C(=O)C2",
    "picrate": "Oc1c(cc(cc1[N+](=O)[O-])[N+](=O)[O-])[N+](=O)[O-]",
    "xinafoate": "OC(=O)c1ccc2ccccc2c1O",
    "saccharinate": "O=C1NS(=O)(=O)c2ccccc12",
    "dicyclohexylamine": "C1CCCCC1NC1CCCCC1",
}


class Scaffold(NamedTuple):
    """A scaffold has its SMILES, and two keys that are the same wherever a mobile hydrogen is drawn."""

    smiles: str
    scaffold_key: str
    molecule_key: str


def published_scaffold(molecule: Any) -> str:
    """Return the scaffold of the molecule as it is written, with its chirality. OGB made its splits by these."""
    from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

    return MurckoScaffoldSmiles(mol=molecule, includeChirality=True) or ACYCLIC


class ScaffoldFinder:
    """A finder holds RDKit's standardisers, which are slow to set up."""

    def __init__(self) -> None:
        from rdkit.Chem.MolStandardize import rdMolStandardize as standardize

        self._metals = standardize.MetalDisconnector()
        self._normalizer = standardize.Normalizer()
        self._uncharger = standardize.Uncharger(force=True)
        self._salts = standardize.FragmentRemover(skip_if_all_match=True)
        patterns = "".join(f"{name}\t{smiles}\n" for name, smiles in _MORE_COUNTER_IONS.items())
        self._more_salts = standardize.FragmentRemoverFromData(patterns, skip_if_all_match=True)
        self._largest = standardize.LargestFragmentChooser(preferOrganic=True)

    def scaffold(self, molecule: Any) -> Scaffold:
        """Return the scaffold of the molecule's parent."""
        from rdkit import Chem
        from rdkit.Chem.rdMolHash import HashFunction, MolHash
        from rdkit.Chem.Scaffolds.MurckoScaffold import GetScaffoldForMol

        parent = self._parent(molecule)
        rings = self._uncharger.uncharge(GetScaffoldForMol(parent))  # an ammonium may have lost its side chain
        keys = [MolHash(part, HashFunction.HetAtomTautomer) for part in (rings, parent)]
        return Scaffold(Chem.MolToSmiles(rings) or ACYCLIC, *keys)

    def _parent(self, molecule: Any) -> Any:
        """Return the neutral molecule without atom maps, isotopes, stereochemistry, counter-ions or solvents."""
        from rdkit import Chem

        parent = Chem.Mol(molecule)
        for atom in map(parent.GetAtomWithIdx, range(parent.GetNumAtoms())):
            atom.SetAtomMapNum(0)
            atom.SetIsotope(0)
        Chem.RemoveStereochemistry(parent)
        parent = self._normalizer.normalize(self._metals.Disconnect(Chem.RemoveHs(parent)))
        parent = self._uncharger.uncharge(parent)
        if len(Chem.GetMolFrags(parent)) > 1:
            parent = self._largest.choose(self._more_salts.remove(self._salts.remove(parent)))
        Chem.SanitizeMol(parent)
        return parent


def scaffold_names(scaffolds: Sequence[Scaffold | None]) -> list[str]:
    """Return one name for all scaffolds that are tautomers, or belong to tautomers. It is "" in place of None.

    A canonical tautomer for each molecule would do the same, at many times the cost.
    """
    merged_into: dict[str, str] = {}

    def name_of(smiles: str) -> str:
        while smiles in merged_into:
            smiles = merged_into[smiles]
        return smiles

    first_with_key: dict[str, str] = {}
    for scaffold in filter(None, scaffolds):
        for key in (scaffold.scaffold_key, scaffold.molecule_key):
            names = {name_of(scaffold.smiles), name_of(first_with_key.setdefault(key, scaffold.smiles))}
            if len(names) > 1:
                merged_into[max(names)] = min(names)
    return [name_of(scaffold.smiles) if scaffold else "" for scaffold in scaffolds]
