"""Generated data in the official layouts of MolPCBA and Camelyon17, for tests and for measuring memory."""

from __future__ import annotations

import gzip
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ood.core.offline import import_offline
from ood.data.graphs.molpcba import ROWS
from ood.data.vision import camelyon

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
    """Return a SMILES of about 25 atoms. The active ones carry an amine; scaffold 0 has no ring, and no bond."""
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
    """Return five hospitals with about their official shares of rows, or at the official size with its splits."""
    import pandas as pd

    rng = np.random.default_rng(0)
    center = np.resize([0, 1, 2, 3, 4, 3, 4, 2, 3, 4, 0, 3, 4], rows)
    split = (np.arange(rows) % 10 == 9).astype(int)
    if rows == camelyon.ROWS:
        train, val, val_ood, test_ood = camelyon.SPLIT_SIZES.values()
        center = np.concatenate([np.resize([0, 3, 4], train + val), [1] * val_ood, [2] * test_ood])
        split = np.repeat([0, 1, 0], [train, val, val_ood + test_ood])
        order = rng.permutation(rows)
        order = order[np.argsort(center[order], kind="stable")]
        center, split = center[order], split[order]
    columns = {"patient": [f"{20 * hospital + 4:03d}" for hospital in center], "node": 1, "x_coord": np.arange(rows)}
    return pd.DataFrame(
        columns | {"y_coord": 32, "tumor": rng.integers(2, size=rows), "slide": 10 * center, "center": center}
    ).assign(split=split)


@cache
def patch(tumor: int, variant: int) -> bytes:
    """Return an RGBA patch of noise as a PNG, redder for a tumour. It is about as large as a real one."""
    low, file = np.array([100 * tumor, 50, 50, 250]), io.BytesIO()
    colours = (
        np.random.default_rng([tumor, variant])
        .integers(low, low + np.array([40, 40, 40, 6]), (96, 96, 4))
        .astype(np.uint8)
    )
    Image.fromarray(colours).save(file, "PNG")
    return file.getvalue()


def write_camelyon(folder: Path, metadata: pd.DataFrame) -> Path:
    """Write WILDS' folder, with a patch for each row of the metadata."""
    root = folder / "camelyon17_v1.0"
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
            path.write_bytes(patch(*key))
            originals[key] = path
    return root


def write_camelyon_shards(root: Path, metadata: pd.DataFrame, counts: Sequence[int] = (14, 3, 4)) -> Path:
    """Write the patches of ``write_camelyon`` as the copy on Hugging Face has them, in so many files per split."""
    table = metadata.rename(columns={"tumor": "label"}).astype({"patient": int}).assign(image_id=range(len(metadata)))
    is_test = table["center"] == 2
    is_validation = ~is_test & ((table["center"] == 1) | (table["split"] == 1))
    splits = {"train": ~is_test & ~is_validation, "validation": is_validation, "test": is_test}
    for (split, mask), count in zip(splits.items(), counts, strict=True):
        for number, positions in enumerate(np.array_split(np.flatnonzero(mask), count)):
            rows = table.iloc[positions].drop(columns="split")
            images = [patch(row.label, row.image_id % _PATCHES) for row in rows.itertuples()]
            columns = {"image": [{"bytes": image, "path": None} for image in images], **rows.to_dict("list")}
            file = root / "data" / f"{split}-{number:05d}-of-{count:05d}.parquet"
            write_parquet(file, columns, {"label": ["non-tumor", "tumor"]})
    return root


def write_parquet(file: Path, columns: Mapping[str, Any], class_names: Mapping[str, Sequence[str]]) -> Path:
    """Write columns as Hugging Face does: in groups of 100 rows, with the names of class codes in the metadata."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    features = {column: {"names": list(names), "_type": "ClassLabel"} for column, names in class_names.items()}
    table = pa.table(dict(columns), metadata={"huggingface": json.dumps({"info": {"features": features}})})
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, file, row_group_size=100, use_dictionary=False)
    return file


def _write(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with io.TextIOWrapper(gzip.GzipFile(path, "wb", compresslevel=1, mtime=0), encoding="ascii") as file:
        file.writelines(lines)
