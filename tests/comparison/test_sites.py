from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from ood.comparison.cross_validation import CrossValidation, Effort
from ood.comparison.findings import ranking
from ood.comparison.folds import Folds, Scored
from ood.comparison.intervals import BySite
from ood.comparison.shifts import concept_shift, feature_shift, label_shift
from ood.comparison.standings import foresight, standings
from ood.core import Gaussian, Poisson
from ood.harness.config.compose import Composer
from scripts import site_intervals
from tests.samples import TASKS, sites

REGRESSION, BINARY, _, _ = TASKS


@pytest.mark.parametrize(("count", "folds"), [(2, 2), (6, 6), (7, 5), (50, 5)])
def test_a_site_lies_in_one_fold_and_the_random_folds_are_as_large(count, folds):
    rows = sites(REGRESSION, sizes=range(5, 5 + count))
    found = Folds.of(rows, seed=0)
    assert len(found) == folds and len(set(zip(rows.environment, found.by_site, strict=True))) == count
    assert np.array_equal(np.bincount(found.random), np.bincount(found.by_site))


def test_no_label_of_a_held_out_site_reaches_its_tuning_or_its_prediction(ood):
    rows = sites(REGRESSION, sizes=(20,) * 12)
    changed = replace(rows, target=np.where(Folds.of(rows, 0, 2).by_site == 0, -100 * rows.target, rows.target))
    effort = Effort(["mixed_xgboost"], trials=2, jobs=1, overrides=["model.n_estimators=20"])
    with Composer.open() as composer:
        one, other = (
            CrossValidation(composer, effort, each, "synthetic", None, 2).run()[0]["mixed_xgboost"][0]
            for each in (rows, changed)
        )
    assert np.array_equal(one.new_site.mean, other.new_site.mean)
    assert np.array_equal(one.new_site.variance, other.new_site.variance)
    assert not np.array_equal(one.random.mean, other.random.mean)


def test_the_folds_are_joined_in_the_order_of_the_rows():
    rows = sites(REGRESSION)
    folds = Folds.of(rows, 0)
    parts = [Scored(*(Gaussian(rows.target[f == k], 1) for f in (folds.by_site, folds.random)), 1) for k in range(5)]
    whole = Scored.joined(parts, folds)
    assert np.array_equal(whole.new_site.mean, rows.target) and np.array_equal(whole.random.mean, rows.target)


def test_the_interval_of_a_mean_is_students_over_sites_not_rows():
    means, site = np.random.default_rng(0).normal(size=8), np.arange(800) // 100
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert BySite(site).mean(means[site]).interval() == pytest.approx(
        expected, abs=0.05 * (expected.high - expected.low)
    )


def test_the_averages_are_labelled_and_a_tie_is_called_one():
    rows, rng = sites(REGRESSION, sizes=(10, 1000, 40, 40, 40)), np.random.default_rng(0)
    offsets = {"good": np.array([3, 0, 0, 0, 0.0]), "twin": np.array([2.9, 0.3, 0, 0.5, 0]), "bad": np.full(5, 4.0)}
    scored = {
        name: Scored(Gaussian(rows.target + each[rows.environment], rng.random()), None, 0)
        for name, each in offsets.items()
    }
    lines = {line["method"]: line for line in ranking(rows, scored, "mse", BySite(rows.environment))}
    assert [lines["good"][name] for name in ("pooled", "new_site", "worst")] == pytest.approx([90 / 1130, 90 / 130, 9])
    assert [line["tied_with_best"] for line in lines.values()] == [True, True, False] and lines["bad"]["rank"] == 3
    bad = standings(rows, scored, "good", 0)[2]
    assert bad["low"] < bad["difference"] == pytest.approx(bad["nll"] - lines["good"]["nll"])


@pytest.mark.parametrize("count", [4, 12, 40])
def test_the_range_of_a_new_sites_error_covers_nine_in_ten(count):
    rng, covered = np.random.default_rng(count), []
    for _ in range(1000):
        errors = rng.chisquare(40, count + 1) / 40 + rng.normal(size=count + 1) ** 2
        low, high = BySite(np.arange(count)).next_site(errors[:-1])
        covered.append(low <= errors[-1] <= high)
    assert 0.85 <= np.mean(covered) <= 0.95


@pytest.mark.parametrize("kind", ["features", "target", "slope"])
def test_each_kind_of_shift_is_found_and_no_other(kind):
    rows = sites(REGRESSION, sizes=(100,) * 8, sigma=0)
    x, y, level = rows.inputs.copy(), rows.target.copy(), np.linspace(-0.6, 0.6, 8)[rows.environment]
    x[:, 2] += level * (kind == "features")
    y += level * (kind == "target") + level * x[:, 0] * (kind == "slope")
    rows = replace(rows, inputs=x, target=y)
    tests = feature_shift(rows, 0), label_shift(rows, 0), concept_shift(rows, Gaussian(1.5 * x[:, 0], 1), 0)
    expected = {"features": [True, False, False], "target": [False, True, True], "slope": [False, False, True]}
    assert [test.p_value <= 0.01 for test in tests] == expected[kind]
    assert kind != "features" or tests[0].shares.argmax() == 2


def test_the_whole_report_is_quiet_without_shift_and_speaks_with_it():
    assert sum(bool(site_intervals.alarms(BINARY, 4, 0.0, seed)) for seed in range(6)) <= 1
    assert set(site_intervals.alarms(REGRESSION, 12, 1.0, 0)) >= {"features", "target", "relation", "sufficiency"}


def test_count_intervals_are_the_quantiles():
    low, high = Poisson(np.log([0.2, 7, 900])).interval(0.9)
    assert np.array_equal([low, high], stats.poisson.interval(0.9, [0.2, 7, 900]))
    rng = np.random.default_rng(0)
    draws = rng.poisson(np.exp(rng.normal(3, 0.5, 400_000)))
    assert np.ravel(Poisson(np.array([3.0]), 0.5).interval(0.8)) == pytest.approx(np.quantile(draws, [0.1, 0.9]), abs=1)


def test_foresight_scores_each_criterion_against_the_held_out_fold():
    trials = [(loss, -2.0 * loss, 10.0 + loss) for loss in range(6)]
    found = {line["criterion"]: line for line in foresight([[Scored(None, None, 0, trials)]])}
    assert [found["loss"][name] for name in ("correlation", "regret")] == pytest.approx([1, 0])
    assert [found["sufficiency"][name] for name in ("correlation", "regret")] == pytest.approx([-1, 5])


@pytest.mark.parametrize("seed", range(3))
def test_a_random_fold_leaves_two_sites_although_one_has_nearly_all_rows(seed):
    rows = sites(REGRESSION, sizes=(200, 1, 1))
    folds = Folds.of(rows, seed)
    assert all(len(set(rows.environment[folds.random != fold])) > 1 for fold in range(3))


def test_without_shift_the_gap_to_a_random_split_has_the_error_that_it_states():
    ratios = []
    for seed in range(300):
        rng, site = np.random.default_rng(seed), np.arange(400) // 20
        y, dealt = rng.normal(size=400), rng.permutation(site)
        by_site, at_random = ((y - (y.sum() - np.bincount(f, y)[f]) / 380) ** 2 for f in (site, dealt))
        gap = BySite(site, seed).gap(by_site, at_random)
        ratios.append((gap.value, gap.error))
    values, errors = np.transpose(ratios)
    assert values.std() / np.sqrt(np.mean(errors**2)) == pytest.approx(1, abs=0.2)
