"""``ood predict``."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ood.comparison.saved import TableModel
from ood.core import ConfigError
from ood.core.progress import say
from ood.core.tables import write_csv
from ood.harness.config.compose import add_import_path

_SCORES_HEADER = re.compile(rb',prediction(,lower,upper|(,probability_[^,]*|,"probability_([^"]|"")*")+)\n')


def predict(
    model: Path,
    files: Sequence[Path],
    out: Path,
    level: float | None = None,
    site: str | None = None,
    adapt: Path | None = None,
    config_dir: Path | None = None,
    **stated: Any,
) -> str:
    """Write the scores of the files' rows to ``out``, and return a line that says so. ``stated`` is a ``Format``."""
    if out.is_dir() or out.suffix.lower() in (".xlsx", ".parquet", ".gz", ".tsv"):
        raise ConfigError(f"--out {out} is not the name of a CSV file. Give one such as scores.csv.")
    if config_dir:
        add_import_path(config_dir.resolve())

    import pandas as pd

    saved = TableModel.load(model, trusted=bool(config_dir))
    if level is not None and saved.schema.target.classes:
        raise ConfigError("--level would have no effect: this model gives probabilities of classes. Leave it out.")
    cells = saved.read(files, **stated)
    for source in [sheet.path for sheet in cells.sheets] + ([adapt] if adapt else []):
        if out.exists() and source.exists() and out.samefile(source):
            raise ConfigError(f"--out would overwrite {source}. Name another file.")
    if out.exists() and out.stat().st_size:
        with out.open("rb") as earlier:
            if not _SCORES_HEADER.search(earlier.readline(10**6)):
                raise ConfigError(
                    f"--out would overwrite {out}, which holds no earlier scores. Move it, or name another."
                )
    notes = list(cells.notes)
    if adapt:
        saved.adapt(saved.read([adapt], **stated), cells, site, notes)
    scores = saved.scores(saved.distribution(cells, site, notes), level or 0.9)

    features = {feature.key for feature in saved.schema.features}
    carried = {name: cells.text(key) for key, name in cells.names.items() if key not in features}
    place = {"file": [cells.sheets[index].path.name for index in cells.file]} if len(cells.sheets) > 1 else {}
    table = pd.DataFrame(place | (carried or {"row": 1 + np.arange(len(cells))}))
    table = table.rename(columns=lambda name: f"{name} (input)" if name in scores else name)
    write_csv(pd.concat([table, scores], axis=1), out, read_back=False)
    for note in dict.fromkeys(notes):
        say(note)
    return f"Scored {len(cells):,} rows with {saved.method}: {out}"
