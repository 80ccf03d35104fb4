"""This module estimates the information measures of the boosting paper (§4), in nats."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt

from ood.core import Benchmark, Categorical, Model, Prediction, Split
from ood.core.prediction import summarize
from ood.core.scores import at_round
from ood.evaluation.evaluator import Finding, Note
from ood.evaluation.representation import one_hot, principal_components, sample
from ood.evaluation.standard import Standard
from ood.info import conditional_mutual_information, estimate, mutual_information

HEADLINE = ("predictive_information", "sufficiency")
_FEWEST_ROWS = 20

Arguments = tuple[Any, ...]
"""These are x and y of a mutual information, and z if it is conditional."""


class Information(Standard):
    """This evaluator adds predictive information, sufficiency and the paper's terms on each held-out split.

    φ is the prediction together with the leading ``components`` of the representation, so that the prediction is a
    function of it. Every term is estimated on its own, and none is clipped. ``uncertainty`` chooses the measures that
    come with an interval and a permutation null. ``rounds`` repeats the headline measures along a booster's fit.
    ``authors`` adds Table 1's own measures, and ``cluster_sufficiency``: Definition 4.3 over its environments.
    """

    splits: tuple[str, ...] = ()
    terms: bool = True
    components: int = Field(2, ge=1)
    uncertainty: Literal["none", "headline", "all"] = "headline"
    permutations: int = Field(99, ge=19)
    max_rows: int = Field(100_000, ge=_FEWEST_ROWS)
    term_rows: int = Field(10_000, ge=_FEWEST_ROWS)
    rounds: tuple[NonNegativeInt, ...] = ()
    authors: bool = False
    authors_components: int = Field(50, ge=1)
    authors_rows: int = Field(2000, ge=_FEWEST_ROWS, le=5000)

    def unused_settings(self) -> dict[str, str]:
        switches = {
            "eval.terms is false": (self.terms, ["components", "term_rows"]),
            "eval.uncertainty is none": (self.uncertainty != "none", ["permutations"]),
            "eval.authors is false": (self.authors, ["authors_components", "authors_rows"]),
        }
        return {key: reason for reason, (on, keys) in switches.items() if not on for key in keys}

    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        from ood.evaluation.authors import Leaves

        yield from super().evaluate(benchmark, model, predictions)
        for name in self.named_splits(benchmark, self.splits) or [name for name in benchmark.splits if name != "train"]:
            split, prediction = benchmark[name], predictions[name]
            if len(split) < _FEWEST_ROWS:
                yield Note(f"{name} has {len(split)} rows, and information is estimated from {_FEWEST_ROWS} up.")
                continue
            rows = sample(len(split), self.max_rows, model.seed)
            values = self._measure(headline(split[rows], prediction[rows]), model.seed)
            if "sufficiency" not in values:
                yield Note(f"Sufficiency is undefined on {name}, which has one environment; so is every term with E.")
            if self.terms:
                few = sample(len(split), min(self.term_rows, self.max_rows), model.seed)
                values |= self._measure(self._terms(split[few], prediction[few], model), model.seed)
                values |= equations(values)
            if self.authors:
                leaves = Leaves.of(benchmark, name, model, self.authors_components)
                values |= leaves.measures(split.target, prediction, self.authors_rows, model.seed)
                over_clusters = split.target[rows], leaves.clusters[rows], as_variable(prediction[rows])
                values |= self._measure({"cluster_sufficiency": over_clusters}, model.seed)
            if model.rounds:
                values |= self._along_the_fit(split[rows], model)
            yield from ((name, "all", metric, value) for metric, value in values.items())

    def _terms(self, split: Split, prediction: Prediction, model: Model) -> dict[str, Arguments]:
        import pandas as pd

        y, e, y_hat = split.target, split.environment, pd.DataFrame(as_variable(prediction)).add_prefix("prediction")
        # Rounding makes rows with one representation equal again, whatever the order of the sums.
        scores = principal_components(one_hot(model.embed(split.inputs)), self.components, model.seed)
        rest = (scores / np.maximum(np.abs(scores).max(axis=0), 1e-300)).round(5)
        phi, both = pd.DataFrame(rest).join(y_hat), pd.DataFrame({"e": e}).join(y_hat)
        terms: dict[str, Arguments] = {"residual": (y, rest, y_hat)}
        if len(split.environments()) > 1:
            terms |= {
                "variation": (phi, e, y),
                "feature_shift": (phi, e),
                "label_shift": (y, e),
                "concept_shift": (y, e, phi),
                "conditional_informativeness": (y, phi, e),
                "residual_within_environments": (y, rest, both),
            }
        return terms

    def _along_the_fit(self, split: Split, model: Model) -> dict[str, float]:
        rounds = sorted({min(count, model.rounds) for count in self.rounds})
        values: dict[str, float] = {}
        for count, prediction in zip(rounds, model.predict_staged(split.inputs, rounds), strict=True):
            stage = self._measure(headline(split, prediction), model.seed)
            if split.task.classes:
                stage["accuracy"] = float(np.mean(prediction.point() == split.target))
            else:
                stage["mse"] = float(np.mean((prediction.point() - split.target) ** 2))
            values |= {at_round(metric, count): value for metric, value in stage.items()}
        return values

    def _measure(self, measures: Mapping[str, Arguments], seed: int) -> dict[str, float]:
        values: dict[str, float] = {}
        for name, arguments in measures.items():
            is_headline = name in (*HEADLINE, "cluster_sufficiency")
            if self.uncertainty == "all" or (self.uncertainty == "headline" and is_headline):
                result = estimate(*arguments, permutations=self.permutations, seed=seed)
                values |= {name: result.value, f"{name}_low": result.low, f"{name}_high": result.high}
                values |= {f"{name}_null": float(result.null.mean()), f"{name}_p": result.p_value}
                values[f"{name}_threshold"] = float(np.quantile(result.null, 0.95, method="higher"))
            elif len(arguments) == 2:
                values[name] = mutual_information(*arguments)
            else:
                values[name] = conditional_mutual_information(*arguments)
        return values


def as_variable(prediction: Prediction) -> Any:
    """Return Ŷ for the estimators. Beyond two classes it is the likeliest class with its log probability.

    Neighbours cannot be counted in the space of all the probabilities, and the label alone hides what the model knows.
    """
    import pandas as pd

    if not isinstance(prediction, Categorical) or prediction.log_probabilities.shape[1] == 2:
        return summarize(prediction)
    return pd.DataFrame({"label": prediction.point(), "log": prediction.log_probabilities.max(axis=1).round(12)})


def headline(split: Split, prediction: Prediction) -> dict[str, Arguments]:
    """Return the arguments of Definition 4.1, and with two or more environments those of Definition 4.3."""
    y_hat = as_variable(prediction)
    measures: dict[str, Arguments] = {"predictive_information": (split.target, y_hat)}
    if len(split.environments()) > 1:
        measures["sufficiency"] = (split.target, split.environment, y_hat)
    return measures


def equations(terms: Mapping[str, float]) -> dict[str, float]:
    """Return the right sides of Eq 1 and Eq 2, whose left sides are the headline measures, and left less right."""
    if "concept_shift" not in terms or "sufficiency" not in terms:
        return {}
    first = terms["conditional_informativeness"] - terms["residual"]
    second = terms["residual"] + terms["concept_shift"] - terms["residual_within_environments"]
    return {
        "eq1_right": first,
        "eq1_gap": terms["predictive_information"] - first,
        "eq1_expected_gap": terms["label_shift"] - terms["concept_shift"],
        "eq2_right": second,
        "eq2_gap": terms["sufficiency"] - second,
    }
