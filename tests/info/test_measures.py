import numpy as np
import pandas as pd
import pytest
from scipy.special import digamma, expit
from scipy.stats import binom, norm
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression
from sklearn.metrics import mutual_info_score

from ood.core import ConfigError, DataError
from ood.info import conditional_mutual_information, entropy, estimate, mutual_information, sufficiency
from ood.info.measures import information, prepare
from scripts import information_cases as known

CASES = known.cases()
RNG = np.random.default_rng


def measure(*sample):
    return mutual_information(*sample) if len(sample) == 2 else sufficiency(*sample)


@pytest.mark.parametrize("name", CASES)
def test_the_error_against_a_known_value(name):
    errors = [measure(*CASES[name].draw(RNG(seed), 2000)) - CASES[name].truth for seed in range(30)]
    # No unbiased estimator has an RMSE below 0.022 at a correlation of 0.99.
    assert np.sqrt(np.mean(np.square(errors))) <= (0.03 if "0.99" in name else 0.025)


def test_the_estimators_are_scikit_learns_where_both_apply():
    y, p = known.gaussians(0.5).draw(RNG(0), 3000)
    assert mutual_information(y, p, k=4) == pytest.approx(
        mutual_info_regression(p[:, None], y, n_neighbors=4)[0], abs=3e-3
    )
    label = (y > 0).astype(int)
    assert mutual_information(label, p, k=4) == pytest.approx(
        mutual_info_classif(p[:, None], label, n_neighbors=4)[0], abs=1e-4
    )
    assert mutual_information(label, p > 1) == pytest.approx(mutual_info_score(label, p > 1), abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_sorts_and_trees_count_as_all_pairs_do(seed):
    rng = RNG(seed)

    def variable():
        columns = {
            "class": rng.integers(2, size=150),
            "a": rng.normal(size=150),
            "b": rng.normal(size=150).clip(max=0.5),
        }
        return pd.DataFrame(columns)[list(rng.choice(list(columns), rng.integers(1, 3), replace=False))]

    x, y, z = prepare({"x": variable(), "y": variable(), "z": variable()}, 3)

    def distances(v):
        apart = np.abs(v.values[:, None] - v.values).max(axis=2, initial=0)
        return np.where(v.codes[:, None] == v.codes, apart, np.inf)

    radius = np.sort(distances(x & y & z), axis=1)[:, 3:4]
    xz, yz, only_z = (digamma((distances(v) < radius).sum(axis=1)).mean() for v in (x & z, y & z, z))
    assert information(x, y, z, 3) == pytest.approx(digamma(3) - xz - yz + only_z, abs=1e-12)


@pytest.mark.parametrize("name", list(CASES)[::3])
def test_units_signs_and_the_names_of_environments_change_nothing(name):
    y, p, *sites = CASES[name].draw(RNG(0), 1000)
    renamed = [np.array([f"site {99 - e}" for e in site]) for site in sites]
    other = measure(y * -1e6 + 3 if y.dtype.kind == "f" else y, p / 1e5, *renamed)
    assert other == pytest.approx(measure(y, p, *sites), abs=2e-4)


def test_environments_are_never_numbers_and_the_measure_is_symmetric():
    y, p, e = known.conditional(False, False, 50, 0.47).draw(RNG(0), 1000)
    value = sufficiency(y, p, e)
    assert sufficiency(y, p, e / 7) == sufficiency(y, p, pd.Categorical(e / 7)) == value
    assert conditional_mutual_information(e, y, p) == pytest.approx(value, abs=1e-9)
    assert sufficiency(y - p, p, e) == pytest.approx(value, abs=1e-3)


def test_vectors_and_a_curve_that_is_no_straight_ridge():
    rng = RNG(0)
    x, noise = rng.normal(size=(5000, 2)), rng.normal(size=5000)
    y = x.sum(axis=1) + noise
    assert mutual_information(x, y) == pytest.approx(np.log(3) / 2, abs=0.04)
    assert conditional_mutual_information(x[:, 0], y, x[:, 1]) == pytest.approx(np.log(2) / 2, abs=0.03)
    assert mutual_information(x[:, 0], np.exp(x[:, 0] + noise / 3)) == pytest.approx(np.log(10) / 2, abs=0.04)


def test_entropy():
    rng = RNG(0)
    label, x = rng.random(20_000) < 0.25, rng.normal(size=(20_000, 2))
    assert entropy(label) == entropy(label * 0.3) == pytest.approx(binom.entropy(1, 0.25), abs=0.01)
    assert entropy(x * [1000, 2]) == pytest.approx(norm.entropy(0, 1000) + norm.entropy(0, 2), abs=0.03)
    mixed = pd.DataFrame({"label": label, "x": x[:, 0] + 50 * label})
    assert entropy(mixed) == pytest.approx(binom.entropy(1, 0.25) + norm.entropy(), abs=0.02)
    with pytest.raises(DataError, match="point mass"):
        entropy(x[:, 0].clip(max=1))


def test_a_constant_has_no_information_and_noise_is_not_clipped():
    x, e = RNG(0).normal(size=200), np.arange(200) % 3
    assert mutual_information(x, np.full(200, 0.1)) == mutual_information(["a"] * 200, x) == entropy([2.5] * 9) == 0
    assert sufficiency(x, x, e) == 0 and sufficiency(x, np.zeros(200), e) == pytest.approx(mutual_information(x, e))
    assert min(mutual_information(x, RNG(seed).normal(size=200)) for seed in range(1, 9)) < 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: mutual_information(x, np.where(x > 8, np.nan, x)), "y is nan in row 9"),
        (lambda x: mutual_information(["a"] * 9 + [np.nan], x), "x is nan in row 9"),
        (lambda x: sufficiency(x, x, pd.Series(["a", None] * 5, dtype="string")), "environment is <NA> in row 1"),
        (lambda x: mutual_information(x, x[:7]), "x has 10, y has 7"),
        (lambda x: mutual_information(x, x**2, k=10), "10 rows.*at least 11"),
        (lambda x: mutual_information([], []), "x is empty"),
        (lambda x: entropy(x.reshape(1, 2, 5)), "has shape"),
        (lambda x: sufficiency(x, x**2, ["one"] * 10), "undefined with one environment"),
        (lambda x: estimate(x, x), "at least 20"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(DataError, match=message):
        call(np.arange(10.0))


def test_a_bad_k():
    with pytest.raises(ConfigError, match="k=0"):
        mutual_information([1, 2], [1, 2], k=0)


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize("tied", [False, True])
def test_the_permutation_test_holds_its_level_though_the_environment_follows_the_prediction(labels, tied):
    case, rejected = known.conditional(labels, tied, 4, 0.0), 0
    for seed in range(100):
        y, p, e = case.draw(RNG(seed), 200)
        rejected += estimate(y, e, p, permutations=19, seed=seed).p_value <= 0.05
    assert rejected <= binom.ppf(0.99, 100, 0.05)


def test_the_test_finds_dependence_also_given_two_columns_and_the_interval_covers():
    case = known.conditional(True, False, 4, 1.1)
    found = [estimate(y, e, p, permutations=19) for y, p, e in (case.draw(RNG(seed), 1000) for seed in range(40))]
    assert all(each.p_value == 0.05 for each in found)
    assert sum(each.low < case.truth < each.high for each in found) >= 35
    assert np.mean([each.high - each.low for each in found]) < 6 * np.std([each.value for each in found])
    rng = RNG(0)
    z, e = rng.normal(size=(1000, 2)), rng.integers(2, size=1000)
    assert estimate(rng.random(1000) < expit(z.sum(axis=1) + 2 * e), e, z).p_value == 0.01
