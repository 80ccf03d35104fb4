"""This module decomposes the risk as in the environment-modeling paper (§4 and §6), where the truth is known."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from ood.core import Benchmark, Categorical, DataError, DataInfo, Gaussian, Model, Prediction, Split
from ood.evaluation.evaluator import Finding
from ood.evaluation.standard import Standard


class Decomposition(Standard):
    """This evaluator adds the terms of Lemma 2, Proposition 5, Eq 30 and Eq 59 on each held-out split.

    The representation f is the one number per row that decides the prediction: the mean, or the logit. Each term is
    estimated on its own, and the ``_gap`` rows say how far they are from adding up.
    """

    def why_unsupported(self, data: DataInfo) -> str | None:
        if not data.may_have_truth:
            return "it needs the true conditionals, which only a simulation knows"
        if not data.task.family.is_gaussian and data.task.classes != 2:
            return "it handles regression and binary targets"
        return None

    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        yield from super().evaluate(benchmark, model, predictions)
        for name, split in benchmark.splits.items():
            if name != "train":
                terms = decompose(split, predictions[name], model)
                yield from ((name, "all", metric, float(value)) for metric, value in terms.items())


def decompose(split: Split, q: Prediction, model: Model) -> dict[str, float]:
    """Return each term in nats, as a mean over the split's rows."""
    from ood.evaluation.pooling import pool

    conditional, bayes = split.truth.conditional, split.truth.bayes
    if conditional is None or bayes is None:
        raise DataError(
            "The decomposition needs p(y | x, e) and p(y | x), and this data lacks them. Use eval=standard."
        )
    f = q.log_probabilities @ np.array([-1.0, 1.0]) if isinstance(q, Categorical) else q.point()
    together = np.zeros(len(split), int)
    irreducible, marginal = conditional.kl(bayes).mean(), bayes.kl(q).mean()
    given_f = pool(bayes, f, together, q)
    beyond_f = pool(conditional, f, together).lost  # I(y; x, e | f)
    within_environments = pool(conditional, f, split.environment).lost
    terms = {
        "irreducible_risk": irreducible,
        "marginal_risk": marginal,
        "lemma2_gap": conditional.kl(q).mean() - irreducible - marginal,
        "representation_risk": given_f.lost,
        "predictor_risk": given_f.misread,
        "proposition5_gap": marginal - given_f.lost - given_f.misread,
        "environment_information": beyond_f - within_environments,
        "lost_information": within_environments,
    }
    if (best := _best_in_family(split, bayes, model)) is not None:
        terms |= {"specification_error": best, "estimation_error": marginal - best}
    if split.truth.causal is not None:
        terms["delta"] = pool(conditional, split.truth.causal, together).lost - beyond_f
    return terms


def _best_in_family(split: Split, bayes: Prediction, model: Model) -> float | None:
    """Return R(θ*) of Eq 30: the least marginal risk on these rows that the model's family allows.

    A network or a booster counts as able to fit any mean, which makes this a lower bound. In regression the family
    has one variance for all rows. A linear classifier has no closed form, and gets None.
    """
    from ood.evaluation.pooling import components

    if isinstance(bayes, Categorical):
        return None if model.is_linear else 0.0
    mean = best_mean = bayes.point()
    if model.is_linear:
        features = np.column_stack([np.ones(len(split)), model.embed(split.inputs)])
        best_mean = features @ np.linalg.lstsq(features, mean)[0]
    means, variances, weights = components(bayes)
    mean_square = (weights * (variances + (means - best_mean[:, None]) ** 2)).sum(axis=1).mean()
    return float(bayes.kl(Gaussian(best_mean, getattr(model, "variance", None) or mean_square)).mean())
