"""These benchmarks time the classical mixed model against GPBoost, and the information estimators against peers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ood import NGMMClassifier

from . import cases
from .timing import Ratio, in_turn


def glmm() -> Iterator[Ratio]:
    import gpboost

    x, y, groups = cases.grouped(100_000, 1000)
    ours, fitted = NGMMClassifier(hidden=(), likelihood="environment", device="cpu", random_state=0), []

    def peer() -> None:
        fitted.append(gpboost.GPModel(group_data=groups, likelihood="bernoulli_logit"))
        fitted[-1].fit(y, X=np.column_stack([np.ones(len(x)), x]))

    peer_seconds, our_seconds = in_turn(peer, lambda: ours.fit(x, y, groups=groups), repeats=5)
    estimates = np.append(np.ravel(fitted[-1].get_coef()), np.ravel(fitted[-1].get_cov_pars()))
    gap = np.abs(estimates - [ours.intercept_, *ours.coef_, ours.sigma_**2]).max()
    remark = f"estimates within {gap:.4f}"
    yield Ratio(
        "a linear Bernoulli NGMM, 100,000 rows in 1,000 groups: GPBoost / ours",
        peer_seconds,
        our_seconds,
        at_least=2,
        remark=remark,
    )


def information() -> Iterator[Ratio]:
    from scripts.information_benchmark import TIMED, measure, ours

    for target, goal in (("continuous", 4), ("binary", 15)):
        case, peer = TIMED[f"mutual_information, {target} target"]
        peer_seconds, our_seconds = (measure(estimator, case, 200_000, 5)[1] for estimator in (peer, ours))
        yield Ratio(
            f"mutual information, 200,000 rows, {target} target: scikit-learn / ours",
            peer_seconds,
            our_seconds,
            at_least=goal,
        )
