"""This module compares the boosting paper's bounds on the number of rounds with the rounds that a fit takes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import Field

from ood.core import Benchmark, DataError, DataInfo, Model, Prediction, Split
from ood.core.scores import at_round
from ood.evaluation.evaluator import Finding, Note
from ood.evaluation.standard import Standard
from ood.info import entropy, mutual_information, sufficiency
from ood.info.bounds import rounds_to_confounder, rounds_to_sufficiency, weak_learner_bound

_NEEDS = "a simulated regression with a known confounder and two or more environments"


class Rounds(Standard):
    """This evaluator adds each round's information, the constants of the bounds, and the bounds.

    A bound needs its assumptions only until its goal is met, so each constant is the worst over those rounds.
    """

    split: str = "test_id"
    alpha: float = Field(0.1, gt=0)
    beta: float = 1.0

    def why_unsupported(self, data: DataInfo) -> str | None:
        fits = data.may_have_truth and data.task.family.is_gaussian and not data.no_environments
        return None if fits else f"it needs {_NEEDS}"

    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        yield from super().evaluate(benchmark, model, predictions)
        split = benchmark[self.named_splits(benchmark, [self.split])[0]]
        if split.truth.confounder is None or split.truth.conditional is None:
            raise DataError(f"The round bounds need {_NEEDS}. Use data=confounded.")
        hidden = entropy(split.truth.confounder)
        values = levels(split, predictions[self.split].point(), hidden)
        if model.rounds:
            available = entropy(split.target) + float(split.truth.conditional.log_prob(split.target).mean())
            curves = trace(split, model, hidden)
            values |= {"available_information": available, "confounder_entropy": hidden}
            values |= self._bounds(curves, available, hidden)
            values |= {at_round(name, t): value for name, curve in curves.items() for t, value in enumerate(curve)}
        for metric, value in values.items():
            if math.isfinite(value):
                yield self.split, "all", metric, float(value)
        if any(math.isinf(value) for value in values.values()):
            yield Note(
                "A goal that the fit does not reach has no rounds, and a γ that is not above zero gives no bound."
            )

    def _bounds(self, curves: Mapping[str, np.ndarray], available: float, hidden: float) -> dict[str, float]:
        values, information = {}, curves["predictive_information"]
        goals = {"alpha": curves["sufficiency"] <= self.alpha, "beta": curves["confounder_uncertainty"] <= self.beta}
        for goal, met in goals.items():
            values[f"{goal}_rounds"] = reached = settles(met)
            span = slice(1, 1 + int(np.clip(reached, 1, len(met))))
            gammas = {"": curves["gain"][span].min(), "_b2": curves["theorem_b2"][span].min()}
            mass = curves["least_mass"][span].min()
            loss = (curves["gain"] - np.diff(information, prepend=0))[span].clip(min=0).sum()
            c = ((hidden - curves["confounder_uncertainty"][span]) / information[span].clip(min=1e-12)).min()
            constants = {"p": mass, "delta": loss, "c": c, "gamma_b1": curves["lemma_b1"][span].min()}
            values |= {f"{goal}_{name}": value for name, value in constants.items()}
            for source, gamma in gammas.items():
                values[f"{goal}_gamma{source}"] = gamma
                for section, options in (("5", {"mass": mass}), ("b", {"loss": loss})):
                    values[f"{goal}_bound_{section}{source}"] = (
                        rounds_to_sufficiency(available, self.alpha, gamma, start=information[0], **options)
                        if goal == "alpha"
                        else rounds_to_confounder(hidden, self.beta, gamma, c, start=information[0], **options)
                    )
        return values


def settles(met: np.ndarray) -> float:
    """Return the first round from which a goal stays met, or infinity if the last round misses it."""
    return float(np.flatnonzero(~met).max(initial=-1) + 1) if met[-1] else math.inf


def levels(split: Split, prediction: np.ndarray, confounder_entropy: float) -> dict[str, float]:
    """Return the three amounts of information that the bounds are about."""
    return {
        "predictive_information": mutual_information(split.target, prediction),
        "sufficiency": sufficiency(split.target, prediction, split.environment),
        "confounder_uncertainty": confounder_entropy - mutual_information(split.truth.confounder, prediction),
    }


def trace(split: Split, model: Model, confounder_entropy: float) -> dict[str, np.ndarray]:
    """Return each quantity after 0, 1, 2 and more rounds. One that needs a tree is NaN at round 0.

    ``gain`` is I(Y; h_t | h_0 … h_t−1) of Assumption 5.2: what tree t adds by cutting the cells of the earlier ones.
    """
    stages = [stage.point() for stage in model.predict_staged(split.inputs, range(model.rounds + 1))]
    rows, cells, known = [], np.zeros(len(split), np.int64), 0.0
    for t, leaves in enumerate(model.embed(split.inputs).T, 1):
        cells = np.unique(cells * (leaves.max() + 1) + leaves, return_inverse=True)[1]
        before, known, tree = known, mutual_information(split.target, cells), stages[t] - stages[t - 1]
        rows.append(
            {
                "gain": known - before,
                "least_mass": np.unique(stages[t], return_counts=True)[1].min() / len(split),
                "lemma_b1": weak_learner_bound(split.target - stages[t - 1], tree),
                "theorem_b2": weak_learner_bound(split.target, tree),
            }
        )
    measured = [levels(split, stage, confounder_entropy) for stage in stages]
    curves = {name: np.array([row[name] for row in measured]) for name in measured[0]}
    return curves | {name: np.array([np.nan, *(row[name] for row in rows)]) for name in rows[0]}
