"""The CSV shards that TableShift's ``to_sharded`` writes: its own features, splits and domain codes."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

from ood.core import DataError, MissingDataError
from ood.core.errors import first_line
from ood.core.progress import progress
from ood.data.tableshift.columns import TaskRows
from ood.data.tableshift.files import opened
from ood.data.tableshift.tasks import SPECS, SPLITS, Spec

_FIX = "Export it again with scripts/export_tableshift.py."


def find(folder: Path, spec: Spec) -> list[Path]:
    """Return ``info.json`` and then the shards, in the task's own folder or in the cache that holds it."""
    exports = [
        place for place in (folder, *sorted(folder.glob(f"{spec.official_name}*"))) if (place / "info.json").is_file()
    ]
    if len(exports) != 1:
        raise MissingDataError(
            f"{folder} holds {len(exports) or 'no'} exports of {spec.official_name} with an info.json. "
            "Name the folder of one with data.cache=DIR; scripts/export_tableshift.py writes it."
        )
    if any(exports[0].name.startswith(other.official_name) for other in SPECS.values() if other != spec):
        raise DataError(f"{exports[0]} is an export of another task than {spec.official_name}. Set data.task to match.")
    return [exports[0] / "info.json", *(shard for split in SPLITS.values() for shard in _shards(exports[0], split))]


def read(info_path: Path, scratch: Path) -> tuple[TaskRows, dict[str, np.ndarray]]:
    """Return the rows, whose features lie in the file ``scratch``, and the row numbers of each split."""
    import pandas as pd

    try:
        info = json.loads(info_path.read_text(encoding="utf-8-sig"))
        target, domain, features = info["target"], info["domain_label_colname"], set(info["feature_names"])
        sizes = [int(info[f"n_{split}"]) for split in SPLITS.values()]
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{info_path} is not TableShift's ({first_line(error)}). {_FIX}") from error
    values = np.lib.format.open_memmap(scratch, "w+", np.float32, (sum(sizes), len(features)))
    names = sorted(features)  # info.json lists them in no fixed order
    labels, splits, end = np.empty((sum(sizes), 2)), {}, 0
    for (ours, theirs), size in zip(SPLITS.items(), sizes, strict=True):
        splits[ours], rows = np.arange(end, end + size), 0
        for shard in progress(_shards(info_path.parent, theirs), theirs):
            with opened(shard, "*") as file:
                frame = pd.read_csv(file, dtype=np.float64)
            if absent := [name for name in (*names, target, domain) if name not in frame]:
                raise DataError(f"{shard} has no column {absent[0]}. {_FIX}")
            if not frame[target].isin([0, 1]).all() or frame[domain].isna().any():
                raise DataError(f"{shard} has a row without a domain, or whose {target} is not 0 or 1. {_FIX}")
            if (rows := rows + len(frame)) <= size:
                place = slice(end + rows - len(frame), end + rows)
                values[place], labels[place] = frame[names], frame[[target, domain]]
        if rows != size:
            raise DataError(f"{info_path.parent / theirs} has {rows:,} rows, and info.json says {size:,}. {_FIX}")
        end += size
    return TaskRows(
        values, names, ["plain"] * len(names), labels[:, 0].astype(np.int8), labels[:, 1].astype(np.int16)
    ), splits


def _shards(folder: Path, split: str) -> list[Path]:
    return sorted((folder / split).rglob(f"{split}_*.csv"))
