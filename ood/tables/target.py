"""The task that a column poses, and each row's target."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ood.core import DataError, Task
from ood.core.errors import choices
from ood.core.families import family_of
from ood.tables import values
from ood.tables.cells import Cells, fitting
from ood.tables.features import read_column
from ood.tables.options import Options

MOST_CLASSES = 30
_MOST_CODES = 5  # whole numbers in a row from 0 or 1 are taken for classes, up to so many
_FEW_VALUES = 12


@dataclass(frozen=True)
class Target:
    name: str
    task: Task
    classes: tuple[str, ...] = ()
    """How each class is shown."""
    members: tuple[tuple[str, ...], ...] = ()
    """The labels that make each class."""

    @classmethod
    def infer(
        cls, cells: Cells, key: str, options: Options, rows: np.ndarray, notes: list[str], most: float = MOST_CLASSES
    ) -> Target:
        name, kind, flag = cells.names[key], options.task, options.flag
        if not options.positive and not (kind and family_of(kind).has_classes) and _has_many_numbers(cells, key, rows):
            read_column(cells, key, "number", in_training=True)
            return cls(name, Task(kind or "regression"))
        numeric, labels = _labels(cells, key)
        counts = Counter(labels[rows & (labels != "")])
        found = sorted(counts, key=float if numeric else str)
        if len(found) < 2:
            has = f"the one value {cells.text(key)[rows & (labels != '')][0]}" if found else "no values"
            raise DataError(
                f"The target {name} has {has}: a single class leaves nothing to predict. Choose another column."
            )
        if options.positive and kind not in (None, "binary"):
            raise DataError(f"{flag('positive', 'VALUE')} makes the task binary. Leave it or the task out.")
        if kind is None and not options.positive and len(found) > 2:
            codes = found in ([str(code) for code in range(first, first + len(found))] for first in (0, 1))
            mostly_numbers = not numeric and len(fitting(counts, cells.misfits(key, "number"))) > _FEW_VALUES
            kind = (
                "regression"
                if (numeric and not (codes and len(found) <= _MOST_CODES)) or mostly_numbers
                else "multiclass"
            )
            if numeric and len(found) <= _FEW_VALUES:
                other = "regression" if kind == "multiclass" else "multiclass"
                notes.append(
                    f"{name} has {len(found)} distinct numbers, taken as {kind}. "
                    f"The other reading is {flag('task', other)}."
                )
        if kind is not None and not family_of(kind).has_classes:
            return cls(name, Task(kind))
        shown = cells.spellings(key, labels) if cells.misfits(key, "number") else {label: label for label in found}
        members = _members(found, options, numeric, name)
        rarest, fewest = counts.most_common()[-1]
        if len(members) > (most := 2 if kind == "binary" else most):
            raise DataError(
                f"The target {name} has {len(found):,} values, and the task allows {most}. The rarest is "
                f"{shown[rarest]!r} ({cells.place(int(np.argmax(labels == rarest)))}). Correct the labels, name those "
                f"of class 1 with {flag('positive', 'VALUE')}, or set {flag('task', 'multiclass')} or regression."
            )
        if fewest < 5 and len(members) > 2:
            notes.append(
                f"The class {shown[rarest]!r} has only {fewest} row(s). Check that it is not a slip of the pen."
            )
        task = Task.of_classes(len(members))
        return cls(name, task, tuple(" or ".join(shown[label] for label in each) for each in members), members)

    def read(self, cells: Cells, key: str, rows: np.ndarray) -> np.ndarray:
        """NaN where it is missing. Outside ``rows``, a class that is not known counts as that."""
        import pandas as pd

        if not self.task.classes:
            numbers = read_column(cells, key, "number")
            if (wrong := ~(self.task.family.valid(numbers) | np.isnan(numbers))).any():
                raise DataError(
                    f"{cells.place(int(wrong.argmax()))}: {cells.text(key)[wrong][0]} in {self.name} is not a "
                    f"{self.task.kind}, which is {self.task.family.support}. Use the task regression."
                )
            return numbers
        codes = {label: float(code) for code, labels in enumerate(self.members) for label in labels} | {"": np.nan}
        known = pd.Index(list(codes), object)
        if ((places := known.get_indexer(_labels(cells, key)[1])) < 0).any():
            places = np.where(places < 0, known.get_indexer(cells.labels(key)), places)
        if (unknown := rows & (places < 0)).any():
            text = cells.text(key)[unknown][0]
            raise DataError(f"{text} in {self.name} is no class that the model knows. {choices(text, self.classes)}")
        return np.asarray(np.array([*codes.values(), np.nan])[places])


def _has_many_numbers(cells: Cells, key: str, rows: np.ndarray) -> bool:
    """So many that they are no classes, as the first rows already show."""
    numbers = np.empty(0) if cells.misfits(key, "number") else cells.numbers(key)[rows][:1000]
    return len(np.unique(numbers[~np.isnan(numbers)])) > _FEW_VALUES


def _labels(cells: Cells, key: str) -> tuple[bool, np.ndarray]:
    """Whether the column holds numbers or switches; and its labels, in which 1, 1.0 and yes are then one."""
    if cells.misfits(key, "number") and not cells.is_switch(key):
        return False, cells.labels(key)
    numbers, codes = np.unique(cells.numbers(key), return_inverse=True)
    return True, np.array(["" if np.isnan(value) else f"{value + 0.0:.15g}" for value in numbers], object)[codes]


def _members(found: list[str], options: Options, numeric: bool, name: str) -> tuple[tuple[str, ...], ...]:
    chosen = set()
    for text in (
        part for given in options.positive for part in ([given] if values.label(given) in found else given.split(","))
    ):
        label = values.label(text)
        if numeric and not np.isnan(number := values.SWITCHES.get(label, values.readings(label)[0])):
            label = f"{number:.15g}"
        if label not in found:
            raise DataError(f"The target {name} has no value {text}. {choices(label, found[:MOST_CLASSES])}")
        chosen.add(label)
    if len(chosen) == len(found):
        raise DataError(f"Every value of {name} is named as positive, which leaves a single class. Leave one out.")
    if not chosen:
        return tuple((label,) for label in found)
    return tuple(label for label in found if label not in chosen), tuple(label for label in found if label in chosen)
