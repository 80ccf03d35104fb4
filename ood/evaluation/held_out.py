"""This module computes the scores that DomainBed's rules of model selection read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field

from ood.core import Benchmark, ConfigError, DataInfo, Model, Prediction, Task
from ood.core.errors import choices
from ood.core.scores import SCORES, environment_label
from ood.core.seeds import stream
from ood.evaluation.evaluator import Evaluator, Finding


class HeldOut(Evaluator):
    """This evaluator gives one metric on ``val``, and on two parts of each held-out environment.

    On ``val`` it is the mean over the training environments. The part ``val_ood`` is a random ``share`` of a
    held-out environment's rows, for selection. ``test_ood`` is the rest.
    """

    reads_train: ClassVar[bool] = False

    metric: str | None = None
    """By default accuracy for classes, and otherwise the outcome's first loss."""
    share: float = Field(0.2, gt=0, lt=1)

    def why_unsupported(self, data: DataInfo) -> str | None:
        known = {*data.task.family.metrics, *data.task.family.losses} & SCORES.keys()
        if (metric := self.metric_of(data.task)) not in known:
            raise ConfigError(f"The metric {metric} does not suit a {data.task.kind} target. {choices(metric, known)}")
        return None if data.has_val else "it needs a val split, and data.val_fraction is 0"

    def metric_of(self, task: Task) -> str:
        return self.metric or ("accuracy" if task.classes else task.family.losses[0])

    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        metric, val, test = self.metric_of(benchmark.task), benchmark["val"], benchmark["test_ood"]
        by_environment = SCORES[metric](predictions["val"], val.target, val.environment_index(), val.weights)
        if not np.isnan(by_environment).all():
            yield "val", "mean", metric, float(np.nanmean(by_environment))
        for code in np.unique(test.environment):
            # The parts follow from the seed and the environment alone, whatever else is held out.
            rows = stream(model.seed, "scoring", 5).permutation(np.flatnonzero(test.environment == code))
            parts = np.split(rows, [min(max(round(self.share * len(rows)), 1), len(rows) - 1)])
            for split, part in zip(("val_ood", "test_ood"), parts, strict=True):
                if not len(part):
                    continue
                prediction, weights = (
                    predictions["test_ood"][part],
                    None if test.weights is None else test.weights[part],
                )
                (value,) = SCORES[metric](prediction, test.target[part], np.zeros_like(part), weights)
                if not np.isnan(value):
                    yield split, environment_label(test.environment_names[code]), metric, float(value)
