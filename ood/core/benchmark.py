"""Rows, splits and benchmarks. Nothing here knows about models."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from ood.core.errors import DataError
from ood.core.inputs import Images
from ood.core.prediction import Prediction

TaskKind = Literal["regression", "binary", "multiclass", "count"]
InputKind = Literal["table", "images", "graphs"]
Provenance = Literal["real", "subset", "synthetic", "stand-in"]


@dataclass(frozen=True)
class Task:
    """What is predicted. Class labels run from 0 to ``classes - 1``."""

    kind: TaskKind
    classes: int = 0

    def __post_init__(self) -> None:
        if self.kind == "binary":
            object.__setattr__(self, "classes", 2)
        if self.kind == "multiclass" and self.classes < 3:
            raise DataError("A multiclass task needs classes=3 or more; for two, use Task('binary').")

    @property
    def outputs(self) -> int:
        """How many numbers a model computes per row."""
        return self.classes if self.kind == "multiclass" else 1


@dataclass(frozen=True)
class DataInfo:
    """What decides whether a model suits a data set, known before the data is loaded."""

    task: Task
    inputs: InputKind = "table"
    no_environments: str = ""
    """Empty if training has two or more environments; otherwise why not, and the way out."""
    has_val: bool = True
    may_have_truth: bool = True
    """False for data that is not simulated."""


@dataclass(frozen=True)
class Truth:
    """What only a simulation knows. Evaluators see it; models never do."""

    conditional: Prediction | None = None
    """p(y | x, e)."""
    bayes: Prediction | None = None
    """p(y | x) over this split's environments: the best prediction that does not know e."""
    confounder: np.ndarray | None = None
    causal: np.ndarray | None = None
    """The causal feature c, one number per row: the representation that invariance methods aim at."""

    def __getitem__(self, rows: np.ndarray) -> Truth:
        return Truth(**{name: None if value is None else value[rows] for name, value in vars(self).items()})


@dataclass
class Split:
    """Rows of one role.

    ``inputs`` is a (rows, features) table, (rows, channels, height, width) uint8 images as an array or as
    ``Images``, or ``Graphs``. ``environment`` indexes ``environment_names``; given without names, it may hold any
    labels and is encoded here.
    """

    inputs: Any
    target: np.ndarray
    environment: np.ndarray
    task: Task
    environment_names: tuple[str, ...] = ()
    truth: Truth = field(default_factory=Truth)

    def __post_init__(self) -> None:
        target, self.environment = np.array(self.target, dtype=np.float64), np.asarray(self.environment)
        if not len(self.inputs) == len(target) == len(self.environment):
            raise DataError(
                f"There are {len(self.inputs)} input rows, {len(target)} targets and "
                f"{len(self.environment)} environment ids. Give one of each per row."
            )
        _check_target(target, self.task)
        self.target = target.astype(np.int64) if self.task.classes else target
        if not self.environment_names:
            names, self.environment = np.unique(self.environment, return_inverse=True)
            self.environment_names = tuple(map(str, names))

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: np.ndarray) -> Split:
        return replace(
            self,
            inputs=self.inputs[rows],
            target=self.target[rows],
            environment=self.environment[rows],
            truth=self.truth[rows],
        )

    @property
    def input_kind(self) -> InputKind:
        if not isinstance(self.inputs, np.ndarray | Images):
            return "graphs"
        return "images" if self.inputs.ndim == 4 else "table"

    def environments(self) -> list[str]:
        """The names of the environments that have rows here."""
        return [self.environment_names[index] for index in np.unique(self.environment)]

    def without_truth(self) -> Split:
        return replace(self, truth=Truth())


def _check_target(target: np.ndarray, task: Task) -> None:
    valid, expected = np.isfinite(target), "a finite number"
    if task.kind != "regression":
        valid &= (target >= 0) & (target == np.round(target)) & (target < (task.classes or np.inf))
        expected = f"a class from 0 to {task.classes - 1}" if task.classes else "a whole number from 0 up"
    if not valid.all():
        row = int(np.argmin(valid))
        raise DataError(f"The target in row {row} is {target[row]:g}, not {expected}. Fix or drop such rows.")


@dataclass
class Benchmark:
    """Named splits (``train``, and usually ``val``, ``test_id`` and ``test_ood``) and where they came from."""

    splits: dict[str, Split]
    provenance: Provenance

    def __post_init__(self) -> None:
        if "train" not in self.splits:
            raise DataError("A benchmark needs a split named train.")
        for name, split in self.splits.items():
            if not len(split):
                raise DataError(f"The {name} split has no rows. Use more data or other split fractions.")

    @property
    def task(self) -> Task:
        return self.splits["train"].task

    def __getitem__(self, name: str) -> Split:
        return self.splits[name]
