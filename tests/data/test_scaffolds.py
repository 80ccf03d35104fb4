"""One molecule has one scaffold."""

import hashlib
from pathlib import Path

import numpy as np
import pytest
from rdkit import Chem

from ood.data import Locations
from ood.data.cache import cached
from ood.data.graphs.molecules import Molecules
from ood.data.graphs.smiles import featurize, published_scaffolds
from tests.samples import load, molecule_lines, write_lines

IONS = ["OS(=O)(=O)c1ccccc1", "[O-]c1c(N(=O)=O)cc(N(=O)=O)cc1N(=O)=O", "O=C1[N-]S(=O)(=O)c2ccccc21"]
SPELLINGS = {
    "atom maps": ["Cc1ccncc1", "[CH3:7][c:1]1[cH:2][cH:3][n:4][cH:5][cH:6]1"],
    "isotopes": ["Cc1ccsc1", "C[13c]1ccsc1", "[2H]c1cscc1C", "[H]c1cscc1C"],
    "counter-ions": ["CC1CCNCC1", "CC1CC[NH2+]CC1.[Cl-]", "CC1CCNCC1.Cc1ccc(cc1)S(=O)(=O)O", "O.O.CC1CCNCC1.CC1CCNCC1"],
    "metals": ["OC(=O)c1ccccc1", "[Na+].[O-]C(=O)c1ccccc1", "O=C(O[Ca]OC(=O)c1ccccc1)c1ccccc1", "OC(=O)c1ccccc1.CCO"],
    "no ring but the salt's": ["CCN", "CC[NH3+].Cc1ccc(cc1)S(=O)(=O)[O-]", *(f"CCN.{ion}" for ion in IONS)],
    "stereocentres": ["C1CCC2CCCCC2C1", "C1CC[C@H]2CCCC[C@@H]2C1", "C1CC[C@H]2CCCC[C@H]2C1"],
    "double bonds": ["c1ccccc1C=Cc1ccccc1", "c1ccccc1/C=C/c1ccccc1", "c1ccccc1/C=C\\c1ccccc1"],
    "charges": ["Cc1nnn[nH]1", "Cc1nnn[n-]1.[K+]", "Cc1nn[nH]n1"],
    "sulfoxides": ["O=S1CCCC1", "[O-][S+]1CCCC1"],
    "tautomers of the molecule": ["Cc1cc(=O)[nH]cn1", "Cc1cc(O)ncn1"],
    "tautomers of the scaffold": ["Cc1ccc(cc1)-c1c[nH]cn1", "c1ccc(cc1)-c1cnc[nH]1"],
    "Kekulé forms": ["C1=CC=C2C=CC=CC2=C1", "c1ccc2ccccc2c1"],
    "saturated rings": ["C1CCCCC1"],
}


def test_the_spellings_of_a_molecule_share_a_scaffold_that_no_other_ring_system_has():
    smiles = [text for spellings in SPELLINGS.values() for text in spellings]
    _, scaffolds, problems = featurize(smiles)
    by_smiles = dict(zip(smiles, scaffolds, strict=True))
    by_kind = {kind: {by_smiles[text] for text in spellings} for kind, spellings in SPELLINGS.items()}
    assert not problems and {kind: names for kind, names in by_kind.items() if len(names) > 1} == {}
    assert len(set(scaffolds)) == len(SPELLINGS) and featurize(smiles[::-1])[1] == scaffolds[::-1]
    assert by_kind["atom maps"] == {"c1ccncc1"} and by_kind["no ring but the salt's"] == {"acyclic"}


@pytest.mark.parametrize("seed", range(3))
def test_random_maps_isotopes_and_atom_orders_change_no_scaffold(seed):
    rng, smiles, rewritten = np.random.default_rng(seed), [line.split(",")[0] for line in molecule_lines()[1:]], []
    for molecule in map(Chem.MolFromSmiles, smiles):
        for atom in molecule.GetAtoms():
            atom.SetAtomMapNum(int(rng.integers(30)))
            atom.SetIsotope(13 if atom.GetSymbol() == "C" and rng.random() < 0.2 else 0)
        shuffled = Chem.RenumberAtoms(molecule, rng.permutation(molecule.GetNumAtoms()).tolist())
        rewritten.append(Chem.MolToSmiles(shuffled, canonical=False))
    assert featurize(rewritten)[1] == featurize(smiles)[1]


def test_the_official_sets_keep_ogbs_scaffolds():
    assert len(set(published_scaffolds(SPELLINGS["stereocentres"]))) == 3


def test_scaffolds_that_were_cached_under_an_earlier_rule_are_not_reused():
    lines = molecule_lines()
    key = hashlib.sha256("\0".join(line.split(",")[0] for line in lines[1:]).encode()).hexdigest()
    stale = cached(Locations(Path("cache")), "molecules", key, lambda folder: {"scaffolds": ["stale"] * 120})
    source, _ = load(Molecules(path=str(write_lines(Path("m.csv"), lines))))
    assert source.files["inputs"].parent.samefile(stale.path.parent) and source.files["inputs"].name != stale.path.name
