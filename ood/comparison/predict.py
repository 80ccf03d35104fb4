"""``ood predict``."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ood.comparison.page.wording import number, pair
from ood.comparison.performance.record import performance
from ood.comparison.saved import TableModel
from ood.core import ConfigError, DataError, Prediction, Split
from ood.core.progress import say
from ood.core.tables import write_csv
from ood.harness.config.compose import add_import_path
from ood.tables.cells import Cells
from ood.tables.delimited import fold

_MOST_LISTED = 10
_SCORES_HEADER = re.compile(
    rb',prediction(,lower,upper|(,probability_[^,]*|,"probability_([^"]|"")*")+)(,outside_training)?\n'
)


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
    prediction = saved.distribution(cells, site, notes)
    scores = saved.flagged(saved.scores(prediction, level or 0.9), cells, site, notes)

    features = {feature.key for feature in saved.schema.features}
    carried = {name: cells.text(key) for key, name in cells.names.items() if key not in features}
    place = {"file": [cells.sheets[index].path.name for index in cells.file]} if len(cells.sheets) > 1 else {}
    table = pd.DataFrame(place | (carried or {"row": 1 + np.arange(len(cells))}))
    table = table.rename(columns=lambda name: f"{name} (input)" if name in scores else name)
    write_csv(pd.concat([table, scores], axis=1), out, read_back=False)
    for note in dict.fromkeys(notes):
        say(note)
    return "\n".join(
        [f"Scored {len(cells):,} rows with {saved.method}: {out}", *_how_it_did(saved, cells, prediction, site)]
    )


def _how_it_did(saved: TableModel, cells: Cells, prediction: Prediction, site: str | None) -> list[str]:
    """Each site's measures, if the file has the target. Beyond a few sites, the pooled ones."""
    target, sites = saved.schema.target, saved.sites(cells, site, [])
    if fold(target.name) not in cells.names:
        return []
    try:
        known = ~np.isnan(y := target.read(cells, cells.key(target.name), np.ones(len(cells), bool)))
    except DataError as error:
        return [f"The scores are not compared with {target.name}. {error}"]
    if not known.any():
        return []
    rows = Split(y[known], y[known], sites[known], target.task)
    measures, names = performance(rows, prediction[known])["measures"].values(), rows.environment_names
    lines = [
        f"Against {target.name} in {known.sum():,} rows, with 95% intervals. Rows of training or of --adapt flatter it."
    ]
    if len(names) > _MOST_LISTED:
        own = (
            f"{each['label']} {number(each['pooled']['estimate'])} ({pair(each['pooled'], 'lower', 'upper')})"
            for each in measures
        )
        return [*lines, f"  pooled over sites by meta-analysis: {'; '.join(own)}"]
    for place, name in enumerate(names):
        parts = [(each["label"], {key: each[key][place] for key in ("sites", "lower", "upper")}) for each in measures]
        text = "; ".join(f"{label} {number(own['sites'])} ({pair(own, 'lower', 'upper')})" for label, own in parts)
        lines.append(f"  {name or 'all rows'}: {text}")
    return lines
