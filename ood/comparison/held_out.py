"""What ``compare`` and ``validate`` share: their input, skill, and the table of predictions."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.core import Prediction, Split
from ood.core.scores import loss_over_sites
from ood.tables.files import files_at
from ood.tables.layout import Sheet
from ood.tables.schema import Table
from ood.tables.typed_files import frame_sheet

if TYPE_CHECKING:
    import pandas as pd


def sources_of(data: Any) -> tuple[Sequence[Path | Sheet], list[Path]]:
    """What the reader takes of a data frame, a path or several; and the files among that."""
    if hasattr(data, "columns"):
        return [frame_sheet(data)], []
    files = files_at(Path(path).expanduser() for path in ([data] if isinstance(data, str | Path) else data))
    return files, files


def skill(rows: Split, prediction: Prediction, constant: Prediction) -> dict[str, Any]:
    """The share of the constant's loss that the prediction removes, by the outcome's usual loss."""
    name = rows.task.family.losses[0]
    own, usual = (loss_over_sites(name, each, rows) for each in (prediction, constant))
    return {"skill": 1 - own / usual if usual else 0.0, "skill_metric": name}


def prediction_table(table: Table, tested: np.ndarray, folds: np.ndarray | None, scores: pd.DataFrame) -> pd.DataFrame:
    """Each tested row's place, site, fold and target, beside its scores."""
    import pandas as pd

    rows, classes = table.rows, table.schema.target.classes
    columns = table.places | {"site": np.array(table.sites, object)[rows.environment]}
    columns |= {} if folds is None else {"fold": folds}
    columns["observed"] = np.array(classes, object)[rows.target] if classes else rows.target
    return pd.concat([pd.DataFrame(columns)[tested].reset_index(drop=True), scores], axis=1)


def plain(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    return None if isinstance(value, float) and not np.isfinite(value) else value
