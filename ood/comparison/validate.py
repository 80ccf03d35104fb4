"""``ood.validate``: how a model that the user already has does at each site."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.comparison.findings import site_facts
from ood.comparison.held_out import plain, prediction_table, skill, sources_of
from ood.comparison.intervals import BySite
from ood.comparison.page.report import VALIDATION_FILES, Reported, write_report
from ood.comparison.page.wording import validation
from ood.comparison.performance.record import performance
from ood.core import Categorical, DataError, Prediction
from ood.core.benchmark import Provenance
from ood.core.files import write_record
from ood.core.ownership import Output
from ood.core.progress import say
from ood.harness.output import check_writable
from ood.harness.runs.versions import versions
from ood.tables.options import Study
from ood.tables.schema import Table, read_table

if TYPE_CHECKING:
    import pandas as pd

VALIDATION_FORMAT = 1


@dataclass
class Validation(Reported):
    """What ``validate`` found.

    Attributes
    ----------
    sites, pooled : pandas.DataFrame
        The measures by site and over sites, as in ``sites.csv`` and ``pooled.csv``.
    findings : dict
        Everything that the report says.
    """

    findings: dict[str, Any] = field(repr=False)
    predictions: pd.DataFrame = field(repr=False)
    files: list[Path]

    def __str__(self) -> str:
        return "\n".join(validation(self.findings))

    def save(self, out: str | Path) -> None:
        """Write the report and its tables into a folder."""
        check_writable("--out ", out := Path(out).expanduser())
        taken = [
            path for name in VALIDATION_FILES if (path := out / name).exists() and any(map(path.samefile, self.files))
        ]
        if taken or (out / "comparison.json").exists():
            raise DataError(f"--out {out} holds the table to read, or a comparison. Choose another folder.")
        with Output().replacing(out) as scratch:
            write_report(self.findings, self.predictions, scratch)
            write_record(scratch / "validation.json", VALIDATION_FORMAT, plain(self.findings))


def validate(
    data: pd.DataFrame | str | Path | Sequence[str | Path],
    target: str,
    environment: str | None = None,
    *,
    score: str,
    provenance: Provenance = "real",
    **settings: Any,
) -> Validation:
    """Measure existing scores at each site, and pool the sites. Nothing is trained.

    Parameters
    ----------
    data, target, environment, provenance
        As in ``compare``.
    score : str
        The column with each row's probability of class 1, or its expected number or count.
    **settings
        ``weight``, ``person``, and how the table is read, as in ``compare``.

    Returns
    -------
    Validation

    Examples
    --------
    >>> import pandas as pd, ood
    >>> frame = pd.DataFrame({"ward": [1, 2] * 20, "risk": [0.2] * 20 + [0.8] * 20, "died": [0] * 22 + [1] * 18})
    >>> result = ood.validate(frame, target="died", environment="ward", score="risk")
    >>> result.sites["observed_expected"].round(2).tolist()
    [0.9, 0.9]
    """
    import pandas as pd

    sources, files = sources_of(data)
    table = read_table(sources, Study(target=target, environment=environment, **settings), score)
    for line in [*table.notes, *(f"warning: {warning}" for warning in table.warnings)]:
        say(line)
    rows, scores = replace(table.rows, environment_names=table.sites), table.rows.inputs[:, 0]
    prediction = _as_prediction(table, scores, score)
    constant = _as_prediction(table, np.full(len(rows), np.average(rows.target, weights=rows.weights)), score)
    found = skill(rows, prediction, constant) | {
        "performance": performance(rows, prediction, has_intervals=False),
        "sites": site_facts(rows, sites := BySite(rows.environment, times=rows.weights)),
        "described": {f"mean {score}": sites.means(scores).tolist()},
        "chosen": score,
        "files": [path.name for path in files] or ["a data frame"],
        "target": table.schema.target.name,
        "task": rows.task.kind,
        "classes": table.schema.target.classes,
        "provenance": provenance,
        "notes": table.notes,
        "warnings": table.warnings,
        "versions": versions(),
    }
    return Validation(
        found, prediction_table(table, np.ones(len(rows), bool), None, pd.DataFrame({"score": scores})), files
    )


def _as_prediction(table: Table, scores: np.ndarray, name: str) -> Prediction:
    family = table.rows.task.family
    if family.outputs > 1:
        raise DataError(
            f"One column cannot score {family.classes} classes. Name the ones that it is for with --positive, "
            "or set --task regression."
        )
    if not family.is_gaussian and (wrong := (scores < 0) | (scores > (1 if family.has_classes else np.inf))).any():
        file, line = (table.places[key][wrong.argmax()] for key in ("file", "line"))
        what = "a probability from 0 to 1. Divide percentages by 100, or turn log odds into probabilities"
        what = what if family.has_classes else "an expected count. Correct it, or set --task regression"
        raise DataError(f"{file}, line {line}: {scores[wrong][0]:g} in the column {name} is not {what}.")
    if family.has_classes:
        return Categorical(np.log(np.column_stack([1 - scores, scores]).clip(min=1e-15)))
    return family.predict(family.link(scores), 1.0)
