"""This module computes the boosting paper's bounds on the number of rounds (§5 and Appendix B), in nats."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ood.core import DataError
from ood.info.variables import numbers


def rounds_to_sufficiency(
    available: float, alpha: float, gamma: float, *, start: float = 0.0, mass: float = 1.0, loss: float = 0.0
) -> float:
    """Return the number of rounds after which the prediction is α-sufficient.

    With ``mass`` as p this is Theorem 5.1, and with ``loss`` as Δ it is Theorem B.3. ``available`` is
    H(Y) − H(Y | X, E), ``gamma`` is each round's least gain, and ``start`` is I(Y; Ŷ₀). Without a gain above zero the
    theorems give no bound, and the result is infinite.
    """
    return _rounds(available - alpha - start + loss, mass * gamma)


def rounds_to_confounder(
    entropy: float, beta: float, gamma: float, c: float, *, start: float = 0.0, mass: float = 1.0, loss: float = 0.0
) -> float:
    """Return the number of rounds after which H(U | Ŷ) ≤ β.

    With ``mass`` as p this is Corollary 5.1, and with ``loss`` as Δ it is Corollary B.1. ``entropy`` is H(U), and ``c``
    is the least ratio of I(U; Ŷ) to I(Y; Ŷ).
    """
    return _rounds(entropy - beta + c * (loss - start), max(c, 0.0) * mass * gamma)


def weak_learner_bound(variable: Any, learner: Any) -> float:
    """Return 2 Cov(g, h)² / Var(h), a lower bound on the information between a variable and a learner's output h.

    g is the variable scaled to [0, 1]. With the residual this is Lemma B.1. With the target it is Theorem B.2 for
    m = 1, whose ρ / λ is that covariance.
    """
    values, output = numbers(variable, "variable").ravel(), numbers(learner, "learner").ravel()
    if len(values) != len(output):
        raise DataError(f"The lengths differ: variable has {len(values):,}, learner has {len(output):,}.")
    if not (np.ptp(values) and np.ptp(output)):
        return 0.0
    return float(2 * (np.cov(values, output, ddof=0)[0, 1] / np.ptp(values)) ** 2 / output.var())


def _rounds(needed: float, gain: float) -> float:
    if needed <= 0:
        return 0.0
    return needed / gain if gain > 0 else math.inf
