"""``Evaluator`` is the contract of everything that scores a model."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ood.core import Benchmark, Component, ConfigError, DataInfo, Model, Prediction
from ood.core.errors import choices

COLUMNS = ("split", "environment", "metric", "value")
Row = tuple[str, str, str, float]


@dataclass(frozen=True)
class Note:
    """A note is shown wherever the scores are, for instance to say that a measure is undefined."""

    text: str


@dataclass(frozen=True)
class Arrays:
    """These arrays are for a report, and are stored as ``NAME.npz`` beside the scores."""

    name: str
    arrays: Mapping[str, np.ndarray]


Finding = Row | Note | Arrays


class Evaluator(Component):
    """An evaluator scores a fitted model. Unlike the model, it may see test labels and the truth."""

    reads_train: ClassVar[bool] = True
    """False spares predicting the training rows."""

    def why_unsupported(self, data: DataInfo) -> str | None:
        """Return why such data cannot be scored, or None."""
        return None

    @staticmethod
    def named_splits(benchmark: Benchmark, names: Sequence[str]) -> list[str]:
        """Return the names once each, and refuse one that the benchmark lacks."""
        for name in names:
            if name not in benchmark.splits:
                raise ConfigError(f"The evaluator asks for the split {name}. {choices(name, benchmark.splits)}")
        return list(dict.fromkeys(names))

    @abstractmethod
    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        """Yield (split, environment, metric, value) rows, notes and arrays, given each split's prediction."""
