"""This module infers the task that a column poses, and reads each row's target."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from ood.core import DataError, Task
from ood.core.benchmark import TaskKind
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
    """A target is the column to predict, with its task. Of two classes, the second is the event."""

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
        """Return the target that these rows of a column pose. It may have up to ``most`` classes."""
        name, kind, flag = cells.names[key], options.task, options.flag
        wants_classes = bool(options.positive) or (family_of(kind).has_classes if kind else cells.has_named_codes(key))
        if not wants_classes and _has_many_numbers(cells, key, rows):
            read_column(cells, key, "number", in_training=True)
            return cls(name, Task(kind or "regression"))
        is_numeric, labels = _labels(cells, key)
        is_known = rows & (labels != "")
        counts = Counter(labels[is_known])
        distinct = sorted(counts, key=float if is_numeric else str)
        if len(distinct) < 2:
            has = f"the one value {cells.text(key)[is_known][0]}" if distinct else "no values"
            raise DataError(
                f"The target {name} has {has}: a single class leaves nothing to predict. Choose another column."
            )
        if options.positive and kind not in (None, "binary"):
            raise DataError(f"{flag('positive', 'VALUE')} makes the task binary. Leave it or the task out.")
        if kind is None and not wants_classes and len(distinct) > 2:
            kind = _likely_kind(cells, key, counts, is_numeric, notes)
        if kind is not None and not family_of(kind).has_classes:
            return cls(name, Task(kind))
        aliases: dict[str, set[str]] = {}
        if cells.has_value_labels(key):
            distinct, aliases = _by_code(cells, key, labels, is_known, distinct)
        is_in_words = cells.has_value_labels(key) or cells.misfits(key, "number")
        shown = cells.spellings(key, labels) if is_in_words else {label: label for label in distinct}
        members = _members(distinct, aliases, options, is_numeric, name)
        rarest, fewest = counts.most_common()[-1]
        most = 2 if kind == "binary" else most
        if len(members) > most:
            raise DataError(
                f"The target {name} has {len(distinct):,} values, and the task allows {most}. The rarest is "
                f"{shown[rarest]!r} ({cells.place(int(np.argmax(labels == rarest)))}). Correct the labels, name those "
                f"of class 1 with {flag('positive', 'VALUE')}, or set {flag('task', 'multiclass')} or regression."
            )
        if fewest < 5 and len(members) > 2:
            notes.append(
                f"The class {shown[rarest]!r} has only {fewest} row(s). Check that it is not a slip of the pen."
            )
        classes = tuple(" or ".join(shown[label] for label in group) for group in members)
        return cls(name, Task.of_classes(len(members)), classes, members)

    def event_note(self) -> str:
        """Return the sentence that says which of two classes is the event, or "" for any other task."""
        return f"The event is {self.name} = {self.classes[1]}." if len(self.classes) == 2 else ""

    def read(self, cells: Cells, key: str, rows: np.ndarray) -> np.ndarray:
        """Return each row's number or class, or NaN. An unknown class is an error in ``rows``, and NaN elsewhere."""
        import pandas as pd

        if not self.task.classes:
            numbers = read_column(cells, key, "number")
            if (is_wrong := ~(self.task.family.valid(numbers) | np.isnan(numbers))).any():
                raise DataError(
                    f"{cells.place(int(is_wrong.argmax()))}: {cells.text(key)[is_wrong][0]} in {self.name} is not a "
                    f"{self.task.kind}, which is {self.task.family.support}. Use the task regression."
                )
            return numbers
        codes = {label: float(code) for code, labels in enumerate(self.members) for label in labels} | {"": np.nan}
        known = pd.Index(list(codes), object)
        places = known.get_indexer(_labels(cells, key)[1])
        if (places < 0).any():  # a file with only some of the classes may be read as another kind than training was
            places = np.where(places < 0, known.get_indexer(cells.labels(key)), places)
        if (places < 0).any() and not _says_yes_or_no(cells, key):
            places = np.where(places < 0, known.get_indexer(cells.stored(key)), places)
        if (is_unknown := rows & (places < 0)).any():
            text = cells.text(key)[is_unknown][0]
            raise DataError(f"{text} in {self.name} is no class that the model knows. {choices(text, self.classes)}")
        return np.asarray(np.array([*codes.values(), np.nan])[places])


def _has_many_numbers(cells: Cells, key: str, rows: np.ndarray) -> bool:
    """Return whether the first rows already show too many distinct numbers for classes."""
    if cells.misfits(key, "number"):
        return False
    numbers = cells.numbers(key)[rows][:1000]
    return len(np.unique(numbers[~np.isnan(numbers)])) > _FEW_VALUES


def _labels(cells: Cells, key: str) -> tuple[bool, np.ndarray]:
    """Return whether the column holds numbers or switches, and its labels, in which 1, 1.0 and yes are then one."""
    if cells.has_named_codes(key) or (cells.misfits(key, "number") and not cells.is_switch(key)):
        return False, cells.labels(key)
    numbers, index = np.unique(cells.numbers(key), return_inverse=True)
    return True, np.array(["" if np.isnan(number) else f"{number + 0.0:.15g}" for number in numbers], object)[index]


def _says_yes_or_no(cells: Cells, key: str) -> bool:
    """Return whether the column is a switch in words, and not in zeros and ones."""
    return cells.is_switch(key) and bool(cells.misfits(key, "number"))


def _likely_kind(cells: Cells, key: str, counts: Counter[str], is_numeric: bool, notes: list[str]) -> TaskKind:
    """Return the task of a column with more than two values."""
    if not is_numeric:
        is_mostly_numbers = len(fitting(counts, cells.misfits(key, "number"))) > _FEW_VALUES
        return "regression" if is_mostly_numbers else "multiclass"
    are_codes = any(set(counts) == {str(first + step) for step in range(len(counts))} for first in (0, 1))
    kind: TaskKind = "multiclass" if are_codes and len(counts) <= _MOST_CODES else "regression"
    if len(counts) <= _FEW_VALUES:
        other = "regression" if kind == "multiclass" else "multiclass"
        notes.append(
            f"{cells.names[key]} has {len(counts)} distinct numbers, taken as {kind}. "
            f"The other reading is {cells.options.flag('task', other)}."
        )
    return kind


def _by_code(
    cells: Cells, key: str, labels: np.ndarray, is_known: np.ndarray, distinct: list[str]
) -> tuple[list[str], dict[str, set[str]]]:
    """Return the classes of a labelled column in the order of their codes, and the classes that each name means."""
    stored, names = (map(values.label, texts[is_known]) for texts in (cells.stored(key), cells.text(key)))
    codes, by_code, by_name = defaultdict(set), defaultdict(set), defaultdict(set)
    for label, code, name in set(zip(labels[is_known], stored, names, strict=True)):
        codes[label].add(code)
        by_code[code].add(label)
        by_name[name].add(label)
        by_name[name.removesuffix(f" ({code})")].add(label)
    # Yes is the event whatever its code, as in 1 = Yes, 2 = No. "Active" says no such thing of a dropout.
    is_yes_and_no = _says_yes_or_no(cells, key) and "inactive" not in by_name
    if all(map(values.is_number, by_code)) and not is_yes_and_no:
        distinct = sorted(distinct, key=lambda label: min(np.fmin(*values.readings(code)) for code in codes[label]))
    return distinct, by_code | by_name


def _members(
    distinct: list[str], aliases: dict[str, set[str]], options: Options, is_numeric: bool, name: str
) -> tuple[tuple[str, ...], ...]:
    """Return the labels of each class. ``aliases`` has the labels that a code or a value label stands for."""
    known, positive = {*distinct, *aliases}, set[str]()
    texts = [part for text in options.positive for part in ([text] if values.label(text) in known else text.split(","))]
    for text in texts:
        label = values.label(text)
        if label in aliases:
            positive |= aliases[label]
            continue
        if is_numeric and not np.isnan(number := values.SWITCHES.get(label, values.readings(label)[0])):
            label = f"{number:.15g}"
        if label not in distinct:
            raise DataError(f"The target {name} has no value {text}. {choices(label, distinct[:MOST_CLASSES])}")
        positive.add(label)
    if len(positive) == len(distinct):
        raise DataError(f"Every value of {name} is named as positive, which leaves a single class. Leave one out.")
    if not positive:
        return tuple((label,) for label in distinct)
    negatives = tuple(label for label in distinct if label not in positive)
    return negatives, tuple(label for label in distinct if label in positive)
