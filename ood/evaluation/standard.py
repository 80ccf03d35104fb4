"""The default evaluator."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from ood.core import Benchmark, Model, Prediction, Split, metrics
from ood.core.scores import HIGHER_IS_BETTER, SCORES, environment_label
from ood.evaluation.evaluator import Evaluator, Finding, Note
from ood.info import common_support


class Standard(Evaluator):
    """Predictive metrics, and risk where the truth is known: pooled, mean, worst and per environment.

    An environment with fewer than ``min_listed_rows`` rows counts in the summaries, but has no rows of its own.
    """

    ece_bins: int = Field(15, ge=1)
    extra_metrics: tuple[Literal["average_precision", "bayes_accuracy", "confounder_support"], ...] = ()
    min_listed_rows: int = Field(1, ge=1)

    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        if any(split.weights is not None for split in benchmark.splits.values()):
            yield Note("The scores count every row alike, whatever its weight.")
        for name, split in benchmark.splits.items():
            groups = split.environment_index()
            labels = list(map(environment_label, split.environments()))
            listed = np.flatnonzero(np.bincount(groups) >= self.min_listed_rows)
            measures, seen = self._measures(split, predictions[name]), benchmark["train"].truth.confounder
            if "confounder_support" in self.extra_metrics and name != "train" and seen is not None:
                inside = common_support(seen, split.truth.confounder, k=min(10, len(seen) - 1))
                measures["confounder_support"] = partial(metrics.mean, inside)
            for metric, measure in measures.items():
                values = measure(groups)
                defined = values[~np.isnan(values)]
                rows = [("all", measure(np.zeros_like(groups))[0])]
                if defined.size:
                    worst = defined.min() if metric in HIGHER_IS_BETTER else defined.max()
                    rows += [("mean", defined.mean()), ("worst", worst), *((labels[i], values[i]) for i in listed)]
                yield from ((name, label, metric, float(value)) for label, value in rows if not np.isnan(value))

    def _measures(self, split: Split, prediction: Prediction) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        """Each metric as a function of the grouping."""
        y, truth = split.target, split.truth
        *names, last = split.task.family.metrics
        names += ["average_precision"] * ("average_precision" in self.extra_metrics and split.task.classes == 2)
        options: dict[str, Any] = {"ece": {"bins": self.ece_bins}}
        measures: dict[str, Callable[[np.ndarray], np.ndarray]] = {
            name: partial(SCORES[name], prediction, y, **options.get(name, {})) for name in names
        }
        if "bayes_accuracy" in self.extra_metrics and split.task.classes and truth.conditional is not None:
            measures["bayes_accuracy"] = partial(SCORES["accuracy"], truth.conditional, y)
        measures[last] = partial(SCORES[last], prediction, y)
        if truth.conditional is not None:
            measures["risk"] = partial(metrics.mean, truth.conditional.kl(prediction))
            if truth.bayes is not None:
                measures["bayes_risk"] = partial(metrics.mean, truth.conditional.kl(truth.bayes))
        return measures
