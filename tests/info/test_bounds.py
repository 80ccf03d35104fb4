import math

import numpy as np
import pytest

from ood.core import DataError
from ood.info import common_support
from ood.info.bounds import rounds_to_confounder, rounds_to_sufficiency, weak_learner_bound


def test_the_four_bounds_by_hand():
    assert rounds_to_sufficiency(2.0, 0.1, 0.05, start=0.4, mass=0.5) == pytest.approx(60)
    assert rounds_to_sufficiency(2.0, 0.1, 0.05, start=0.4, loss=0.5) == pytest.approx(40)
    assert rounds_to_confounder(3.0, 1.0, 0.05, 0.5, start=0.4, mass=0.5) == pytest.approx(144)
    assert rounds_to_confounder(3.0, 1.0, 0.05, 0.5, start=0.4, loss=0.4) == pytest.approx(80)
    assert (rounds_to_sufficiency(2, 0.1, 0), rounds_to_confounder(3, 1, -0.1, -1)) == (math.inf, math.inf)
    assert rounds_to_sufficiency(0.05, 0.1, 0) == 0


@pytest.mark.parametrize("flips", [5, 20, 45])
def test_the_weak_learner_bound_is_pinskers_for_a_noisy_bit(flips):
    y, p = np.repeat([0, 1], 100), flips / 100
    learner = np.where(np.arange(200) % 100 < flips, 1 - y, y) * 7.0
    information = math.log(2) + p * math.log(p) + (1 - p) * math.log(1 - p)
    assert weak_learner_bound(3 * y, learner) == pytest.approx(2 * (0.5 - p) ** 2) and 2 * (0.5 - p) ** 2 <= information
    assert weak_learner_bound(y, np.ones(200)) == 0


@pytest.mark.parametrize("columns", [1, 2])
def test_common_support_sees_a_gap_that_ranges_miss(columns):
    rng = np.random.default_rng(0)
    train, same = (rng.normal(rng.choice([-20, 20], (3000, 1)), 1, (3000, columns)) for _ in range(2))
    assert common_support(train, same).mean() > 0.99
    assert not common_support(train, rng.normal(0, 1, (500, columns))).any()
    assert np.array_equal(common_support(train * 1024, (same + 2) * 1024), common_support(train, same + 2))


def test_bad_input_names_its_cause():
    with pytest.raises(DataError, match="test is nan in row 1"):
        common_support(np.arange(20.0), [1, np.nan])
    with pytest.raises(DataError, match="lengths differ"):
        weak_learner_bound([1, 2, 3], [1, 2])
