"""From the text of a column to targets and environments."""

from __future__ import annotations

import re
from collections import Counter
from typing import TYPE_CHECKING, Literal

import numpy as np

from ood.core import DataError, Task
from ood.core.errors import choices
from ood.data.delimited import fold, place

if TYPE_CHECKING:
    import pandas as pd

LabelKind = Literal["binary", "multiclass", "regression"]

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "--", "."}
_SWITCHES = {
    **dict.fromkeys(("no", "n", "false", "f", "inactive", "negative"), "0"),
    **dict.fromkeys(("yes", "y", "true", "t", "active", "positive"), "1"),
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def is_missing(column: pd.Series) -> np.ndarray:
    return column.map(fold).isin(_MISSING).to_numpy()


def read_target(column: pd.Series, name: str, kind: LabelKind, positive: str | None) -> tuple[np.ndarray, Task, str]:
    """The targets of a column without missing cells, their task, and a note if their coding is not obvious."""
    if kind == "regression":
        return _numbers(column, name), Task("regression"), ""
    labels = column.map({text: _label(text, kind) for text in column.unique()})
    counts = labels.value_counts()
    numeric = all(_NUMBER.fullmatch(label) for label in counts.index)
    classes = sorted(counts.index, key=float if numeric else str)
    where = f"The column {name} of {column.index[0][0]}"
    if len(classes) == 1:
        raise DataError(f"{where} has one class, {column.iloc[0]}. Choose another with data.target=COLUMN.")
    if (kind == "binary") != (len(classes) == 2):
        rarest = column[labels == counts.index[-1]]
        fix = "data.task=binary" if len(classes) == 2 else "data.task=multiclass or data.task=regression"
        raise DataError(
            f"{where} has {len(classes)} values, and data.task is {kind}. The rarest is {rarest.iloc[0]!r} "
            f"({place(rarest.index[0])}). Correct the labels, or set {fix}."
        )
    if positive is not None and kind == "binary":
        if (chosen := _label(positive, kind)) not in classes:
            raise DataError(f"data.positive={positive} is not in the column {name}. {choices(positive, classes)}")
        classes.sort(key=lambda label: label == chosen)
    plain = classes == [str(code) for code in range(len(classes))]
    note = "" if plain else f"Classes, from 0: {', '.join(classes)}."
    return labels.map({label: code for code, label in enumerate(classes)}).to_numpy(int), Task(kind, len(classes)), note


def read_environments(column: pd.Series) -> np.ndarray:
    """Each row's environment name. Codes stay text; spellings that differ in case take the commonest one."""
    commonest: dict[str, str] = {}
    for spelling, _ in Counter(column).most_common():
        commonest.setdefault(fold(spelling), spelling)
    return column.map(lambda text: commonest[fold(text)]).to_numpy(object)


def _label(text: str, kind: LabelKind) -> str:
    text = fold(text).replace("−", "-")
    if _NUMBER.fullmatch(text):
        return f"{float(text.replace(',', '.')) + 0.0:.15g}"
    return _SWITCHES.get(text, text) if kind == "binary" else text


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    texts = column.map(lambda text: fold(text).replace("−", "-"))
    wrong = ~texts.map(lambda text: bool(_NUMBER.fullmatch(text)))
    if wrong.any():
        raise DataError(
            f"{place(wrong.idxmax())}: {column[wrong].iloc[0]!r} in the column {name} is not a plain number. "
            "Correct it or leave it blank; for classes, set data.task=binary or multiclass."
        )
    commas = texts[texts.str.contains(",")]
    if len(commas) and (texts.str.contains(".", regex=False).any() or commas.str.fullmatch(_THOUSANDS).all()):
        raise DataError(
            f"{place(commas.index[0])}: the comma of {commas.iloc[0]} in the column {name} may mark decimals or "
            "thousands. Save the numbers with a decimal point and no other separator."
        )
    return texts.str.replace(",", ".").to_numpy(float)
