"""The papers' definitions that no experiment needs, and Proposition 8 on a model small enough to enumerate."""

from itertools import islice, product

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor

from ood.info.minimality import is_minimal
from ood.info.weak_learning import reference_classes, standard_boosting, weak_learning_margins


def test_reference_classes_partition_the_rows():
    x = [[0, 5, 1], [0, 6, 1], [1, 5, 1]]
    assert [reference_classes(x, columns).tolist() for columns in ([0], [1, 2], [2])] == [[0, 0, 1], [0, 1, 0], [0] * 3]


def test_a_learner_is_weak_in_one_environment_and_useless_in_the_other():
    y, site = np.arange(2000) % 2, np.repeat(["a", "b"], 1000)
    learner = np.where(site == "a", y, np.arange(2000) // 2 % 2)
    assert weak_learning_margins(y, learner, site) == pytest.approx({"a": np.log(2), "b": 0}, abs=0.005)


def test_algorithm_1_is_gradient_boosting_and_stops():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2))
    y = np.sin(2 * x[:, 0]) + x[:, 1] + rng.normal(0, 0.1, 300)
    peer = GradientBoostingRegressor(max_depth=1, n_estimators=15, learning_rate=0.3).fit(x, y)
    ours = [prediction for prediction, _ in islice(standard_boosting(x, y), 15)]
    assert np.allclose(ours, list(peer.staged_predict(x)))
    assert 0 < len(margins := [margin for _, margin in standard_boosting(x, y, gamma=0.1)]) < 50 and min(margins) >= 0.1
    assert len(list(standard_boosting(x, x[:, 0] > 0, step=1))) == 1


def test_proposition_8():
    """x = (c, s) are bits. The environment moves both, and y depends on c alone."""
    inputs = np.array(list(product([0, 1], repeat=2)))
    p_x = np.array([[0.4, 0.3, 0.1, 0.2], [0.1, 0.2, 0.6, 0.1]])  # by environment
    p_y = np.array([0.2, 0.9])[inputs[:, 0]]

    def given(f, weights):
        """P(y = 1 | f(x)) at each input."""
        return (np.bincount(f, weights * p_y) / np.maximum(np.bincount(f, weights), 1e-300))[f]

    everything = [np.array(f) for f in product(range(4), repeat=4)]
    robust = [f for f in everything if np.allclose(given(f, p_x.sum(axis=0)), p_y)]
    invariant = [f for f in everything if np.allclose(given(f, p_x[0]), given(f, p_x[1]))]
    minimal = [f for f in robust if is_minimal(f, robust)]
    assert len(minimal) == 12 < len(robust) and len(invariant) < len(everything)  # the ways to relabel c
    assert {tuple(f) for f in minimal} <= {tuple(f) for f in invariant}
    assert not is_minimal(inputs, robust)
