"""The contract of an evaluator."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping

from ood.core import Benchmark, Component, DataInfo, Model, Prediction
from ood.core.scores import SUMMARIES as SUMMARIES

COLUMNS = ("split", "environment", "metric", "value")
Row = tuple[str, str, str, float]


class Evaluator(Component):
    """Scores a fitted model. Unlike the model, it may see test labels and the truth."""

    def objection(self, data: DataInfo) -> str | None:
        """Why such data cannot be scored, or None."""
        return None

    @abstractmethod
    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Row]:
        """Yield (split, environment, metric, value) rows, given the model's prediction for each split."""
