"""This module measures how the risk at a new site falls with the number of its labels."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import Field, NonNegativeInt

from ood.core import Benchmark, DataError, Model, Prediction
from ood.core.scores import after_labels
from ood.core.seeds import stream
from ood.evaluation.evaluator import Finding, Note
from ood.evaluation.standard import Standard
from ood.models.mixed import MixedModel
from ood.models.wrapper import Wrapper


class Adaptation(Standard):
    """This evaluator adds the NLL and the risk on ``split`` after ``adapt`` has had k labels of each environment.

    Every k is scored on the same rows, none of which is among the labelled. A model that cannot adapt scores the same
    at every k.
    """

    split: str = "test_ood"
    labels: tuple[NonNegativeInt, ...] = Field((0, 1, 2, 5, 10, 20, 50), min_length=1)

    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        import pandas as pd

        yield from super().evaluate(benchmark, model, predictions)
        rows, most = benchmark[self.named_splits(benchmark, [self.split])[0]], max(self.labels)
        draws = pd.Series(stream(model.seed, "scoring").random(len(rows)))
        turn = draws.groupby(rows.environment).rank(method="first").to_numpy() - 1
        large = np.bincount(rows.environment)[rows.environment] > most
        if not large.any():
            raise DataError(f"No environment of {self.split} has over {most} rows. Ask for fewer with eval.labels.")
        if not large.all():
            yield Note(f"The adaptation curve leaves out environments with {most} rows or fewer.")
        sites = np.char.add("held out: ", np.array(rows.environment_names)[rows.environment])
        rest = np.flatnonzero(turn >= most)
        scored = rows[rest]
        for count in self.labels:
            adapted: Model = model
            given = np.flatnonzero(large & (turn < count))
            if count and isinstance(model, MixedModel | Wrapper) and _can_adapt(model):
                labelled = rows.inputs[given], rows.target[given], sites[given]
                adapted = model.detached().adapt(*labelled, unlabelled=(scored.inputs, sites[rest]), trust_prior=True)
            prediction = adapted.predict_in(scored.inputs, sites[rest])
            yield self.split, "all", after_labels("nll", count), float(-prediction.log_prob(scored.target).mean())
            if (truth := scored.truth.conditional) is not None:
                yield self.split, "all", after_labels("risk", count), float(truth.kl(prediction).mean())


def _can_adapt(model: Model) -> bool:
    inner = model.inner if isinstance(model, Wrapper) else model
    return isinstance(inner, MixedModel) and inner.task == model.task
