"""The default evaluator."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from ood.core import Benchmark, Categorical, Model, Prediction, Split
from ood.core.scores import HIGHER_IS_BETTER, SUMMARIES
from ood.evaluation import metrics
from ood.evaluation.evaluator import Evaluator, Finding
from ood.info import common_support


class Standard(Evaluator):
    """Predictive metrics, and risk where the truth is known: pooled, mean, worst and per environment.

    An environment with fewer than ``min_listed_rows`` rows counts in the summaries, but has no rows of its own.
    """

    ece_bins: int = Field(15, ge=1)
    extra_metrics: tuple[Literal["average_precision", "bayes_accuracy", "confounder_support"], ...] = ()
    min_listed_rows: int = Field(1, ge=1)

    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        for name, split in benchmark.splits.items():
            groups = np.unique(split.environment, return_inverse=True)[1]
            # A site that is itself called "all" must not pass for the pooled row.
            labels = [f"{label} (environment)" if label in SUMMARIES else label for label in split.environments()]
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
        measures: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
        if isinstance(prediction, Categorical):
            measures["accuracy"] = partial(metrics.mean, prediction.point() == y)
            measures["auroc"] = partial(metrics.auroc, prediction, y)
            measures["brier"] = partial(metrics.brier, prediction, y)
            measures["ece"] = partial(metrics.ece, prediction, y, bins=self.ece_bins)
            if "average_precision" in self.extra_metrics and split.task.kind == "binary":
                measures["average_precision"] = partial(metrics.average_precision, prediction, y)
            if "bayes_accuracy" in self.extra_metrics and truth.conditional is not None:
                measures["bayes_accuracy"] = partial(metrics.mean, truth.conditional.point() == y)
        else:
            measures["mse"] = partial(metrics.mean, (prediction.point() - y) ** 2)
        measures["nll"] = partial(metrics.mean, -prediction.log_prob(y))
        if truth.conditional is not None:
            measures["risk"] = partial(metrics.mean, truth.conditional.kl(prediction))
            if truth.bayes is not None:
                measures["bayes_risk"] = partial(metrics.mean, truth.conditional.kl(truth.bayes))
        return measures
