"""Generated data in the official layouts of MolPCBA and Camelyon17, for tests and for measuring memory."""

from __future__ import annotations

import gzip
import io
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from ood.core.offline import import_offline
from ood.data.graphs.molpcba import ROWS

if TYPE_CHECKING:
    import pandas as pd

ASSAY_COUNTS = {
    "PCBA-686978": (62_375, 236_628),
    "PCBA-686979": (48_532, 257_279),
    "PCBA-504332": (30_264, 263_754),
    "PCBA-588342": (25_036, 301_746),
    "PCBA-504339": (16_859, 338_757),
    "PCBA-2551": (16_671, 253_653),
    "PCBA-1030": (15_932, 145_369),
    "PCBA-504333": (15_673, 310_114),
    "PCBA-884": (3_396, 6_983),
    "PCBA-899": (1_773, 6_141),
    "PCBA-891": (1_564, 6_012),
    "PCBA-883": (1_217, 6_647),
    "PCBA-720532": (976, 11_815),
    "PCBA-915": (421, 7_524),
}
"""The actives and inactives of every assay of PCBA that is over 4% active. They are from the repository
gitter-lab/pria_lifechem (analysis/data_distribution.ipynb at 1fd8925), whose copy differs a little from OGB's."""

_RINGS = 96  # distinct scaffolds among the generated molecules
_PATCHES = 16  # distinct images per label; the files are links to them


def molecule(scaffold: int, active: bool) -> str:
    """A SMILES of about 25 atoms. The active ones carry an amine; scaffold 0 has no ring, and no bond."""
    if scaffold == 0:
        return "N" if active else "O"
    linker, ring = divmod(scaffold % _RINGS, 8)
    return f"{'N' if active else 'O'}CCCCCc1ccccc1{'C' * linker}C1{'C' * (ring + 2)}1"


def write_molpcba(folder: Path, rows: int = 200, other_assays: int = 2, scaffold_ids: bool = True) -> Path:
    """Training scaffolds have several molecules, and the others one each.

    The assays of ``ASSAY_COUNTS`` have their real shares of active, inactive and untested molecules. The others are
    hardly ever active. The molecules that are active in the first assay carry an amine.
    """
    rng, root, held_out = np.random.default_rng(0), folder / "ogbg_molpcba", rows // 10
    seen = rng.integers(rows // 10, size=rows - 2 * held_out)
    seen[0] = 0
    order = rng.permutation(rows)
    scaffold = np.concatenate([seen, rows // 10 + np.arange(2 * held_out)])[order]
    assays = [*(f"PCBA-{9000 + number}" for number in range(other_assays)), *ASSAY_COUNTS]
    counts = np.array([*[(700, 350_000)] * other_assays, *ASSAY_COUNTS.values()])
    potency, cells = rng.permutation(rows), np.full((rows, len(assays)), b"")
    for column, (actives, inactives) in enumerate(np.round(counts * rows / ROWS).astype(int)):
        cells[potency < actives, column] = b"1"
        cells[rng.choice(np.flatnonzero(potency >= actives), inactives, replace=False), column] = b"0"
    active = cells[:, other_assays] == b"1"
    labels = [b",".join(row).decode() for row in cells]
    smiles = list(map(molecule, scaffold, active))

    smiles2graph = import_offline("ogb.utils").smiles2graph
    texts = {}
    for text in set(smiles):
        graph = smiles2graph(text)
        parts = {
            "node-feat": graph["node_feat"],
            "edge": graph["edge_index"].T[::2],
            "edge-feat": graph["edge_feat"][::2],
            "num-node-list": [[graph["num_nodes"]]],
            "num-edge-list": [[len(graph["edge_feat"]) // 2]],
        }
        texts[text] = {name: "".join(",".join(map(str, row)) + "\n" for row in part) for name, part in parts.items()}
    for name in texts[smiles[0]]:
        _write(root / "raw" / f"{name}.csv.gz", (texts[text][name] for text in smiles))
    _write(root / "raw" / "graph-label.csv.gz", (f"{row}\n" for row in labels))
    mapping = (f"{row},{text},CID{number}\n" for number, (row, text) in enumerate(zip(labels, smiles, strict=True)))
    _write(root / "mapping" / "mol.csv.gz", [",".join(assays) + ",smiles,mol_id\n", *mapping])
    members = np.split(order.argsort(), [len(seen), len(seen) + held_out])
    for name, part in zip(("train", "valid", "test"), members, strict=True):
        _write(root / "split" / "scaffold" / f"{name}.csv.gz", (f"{row}\n" for row in part))
    (root / "RELEASE_v1.txt").write_text("Generated; not the official data.\n")
    if scaffold_ids:
        np.save(root / "raw" / "scaffold_group.npy", scaffold)
    return root


def camelyon_metadata(rows: int) -> pd.DataFrame:
    """Five hospitals with about their official shares of rows, each with both labels."""
    import pandas as pd

    rng = np.random.default_rng(0)
    center = np.resize([0, 1, 2, 3, 4, 3, 4, 2, 3, 4, 0, 3, 4], rows)
    columns = {"patient": [f"{20 * hospital + 4:03d}" for hospital in center], "node": 1, "x_coord": np.arange(rows)}
    split = (np.arange(rows) % 10 == 9).astype(int)
    return pd.DataFrame(
        columns | {"y_coord": 32, "tumor": rng.integers(2, size=rows), "slide": 10 * center, "center": center}
    ).assign(split=split)


def write_camelyon(folder: Path, metadata: pd.DataFrame) -> Path:
    """An RGBA patch of noise for each row, redder for a tumour."""
    rng, root = np.random.default_rng(0), folder / "camelyon17_v1.0"
    root.mkdir(parents=True)
    metadata.to_csv(root / "metadata.csv")
    (root / "RELEASE_v1.0.txt").write_text("Generated; not the official data.\n")
    originals: dict[tuple[int, int], Path] = {}
    for number, row in enumerate(metadata.itertuples()):
        slide = f"patient_{row.patient}_node_{row.node}"
        path = root / "patches" / slide / f"patch_{slide}_x_{row.x_coord}_y_{row.y_coord}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        if (key := (row.tumor, number % _PATCHES)) in originals:
            path.hardlink_to(originals[key])
        else:
            low = np.array([100 * row.tumor, 50, 50, 100])
            Image.fromarray(rng.integers(low, low + 150, (96, 96, 4)).astype(np.uint8)).save(path)
            originals[key] = path
    return root


def _write(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with io.TextIOWrapper(gzip.GzipFile(path, "wb", compresslevel=1, mtime=0), encoding="ascii") as file:
        file.writelines(lines)
