"""Intervals, calibration and adapting when the training sites are few, and persons who visit several."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from ood.core import Gaussian, Poisson, Prediction, Split, Task
from ood.core.prediction import Student, StudentPoisson
from ood.mixed.new_site import HeldOutPredictions, NewSiteError
from ood.models.ensemble.model import SiteEnsemble
from ood.models.glmm import GLMM
from ood.models.inner_folds import InnerFolds
from ood.models.levels import learn_levels
from ood.models.trees.mixed_xgboost import MixedXGBoost
from scripts.coverage.grid import StudyDesign
from scripts.coverage.part_predictions import draw
from tests.samples import sites

REGRESSION = Task("regression")


def test_student_is_scipys_t_with_the_normals_90_percent_interval():
    prediction, y = Student(np.array([1.0, 1.0]), 4.0, np.array([0.5, 0.0])), np.array([7.0, 3.0])
    oracle = stats.t(2, 1, 2 * stats.norm.ppf(0.95) / stats.t(2).ppf(0.95))
    assert prediction.log_prob(y) == pytest.approx([oracle.logpdf(7), stats.norm(1, 2).logpdf(3)])
    assert prediction.interval(0.99)[1] == pytest.approx([oracle.ppf(0.995), stats.norm(1, 2).ppf(0.995)])
    assert prediction.interval(0.9)[1] == pytest.approx(stats.norm(1, 2).ppf(0.95))
    both = Prediction.of(Prediction.joined([Gaussian(np.zeros(1), 1.0), prediction]).record())
    assert both.tail.tolist() == [0, 0.5, 0]


def test_a_student_count_keeps_its_mean_and_its_interval_holds_its_level():
    prediction = StudentPoisson(np.array([4.0]), 0.3, 0.16, 0.25)
    low, high = (end[0] for end in prediction.interval(0.9))
    log_rate = stats.t(4, 4, 0.5 * stats.norm.ppf(0.95) / stats.t(4).ppf(0.95))

    def inside(eta):
        return log_rate.pdf(eta) * np.diff(stats.poisson(np.exp(eta)).cdf([low - 1, high]))[0]

    assert integrate.quad(inside, 0, 8)[0] == pytest.approx(0.905, abs=0.008)
    assert prediction.point() == Poisson(np.array([4.0]), 0.3).point()


@pytest.mark.parametrize("count", [2, 3, 10])
def test_sites_that_plainly_differ_get_the_textbook_interval_also_from_held_out_errors(count):
    rng, site = np.random.default_rng(count), np.repeat(np.arange(count), 400)
    y = 10 * rng.normal(size=count)[site] + rng.normal(0, 0.01, len(site))
    rows, means = Split(y[:, None], y, site, REGRESSION), np.bincount(site, y) / 400
    others = (means.sum() - means) / (count - 1)
    margin = stats.t(count - 1).ppf(0.95) * means.std(ddof=1) * np.sqrt(1 + 1 / count)
    for held in (
        HeldOutPredictions.of(rows, np.full(len(y), y.mean())),
        HeldOutPredictions.of(rows, others[site], site),
    ):
        error = NewSiteError.fit(held)
        assert stats.norm.ppf(0.95) * error.interval_variance**0.5 == pytest.approx(margin, rel=0.01)
        assert error.tail == pytest.approx(1 / (count - 1), abs=0.01) and error.within == pytest.approx(1e-4, rel=0.15)


def test_with_three_sites_the_ensembles_calibration_slope_is_near_1():
    design, slopes = StudyDesign("regression", 3, 100, 1.5), []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        model = SiteEnsemble().fit(draw(design, rng.normal(size=(3, 4)), 100, rng, is_training=True))
        test = draw(design, np.zeros((1, 4)), 2000, rng, is_training=False)
        slopes.append(np.polyfit(model.predict(test.inputs).point(), test.target, 1)[0])
    assert np.mean(slopes) == pytest.approx(1, abs=0.12)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("site", [np.arange(24) % 2, np.arange(24), np.arange(24) > 22], ids=["2", "24", "23 + 1"])
def test_a_single_event_gives_finite_intervals_however_the_rows_fall_into_sites(site):
    rows = Split(np.random.default_rng(0).normal(size=(24, 2)), np.arange(24) == 0, site, Task("count"))
    assert np.isfinite(SiteEnsemble(folds=2).fit(rows).predict_split(rows, new=True).interval(0.9)).all()


def visits(seed, persons, each):
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(persons), each)
    x = rng.normal(size=(persons, 4))[person]
    y = x[:, 0] + rng.normal(size=persons)[person] + rng.normal(0, 0.3, len(person))
    return Split(x, y, rng.integers(6, size=len(person)) + 10 * seed, REGRESSION, person=person)


def test_no_inner_fold_is_judged_on_a_site_or_a_person_that_it_has_seen():
    rows = visits(0, 100, 6)
    folds = InnerFolds.of_sites(rows, 5, np.random.default_rng(0))
    for fold in range(5):
        fitted, judged = rows[folds.fitted(fold)], rows[folds.predicted(fold) & folds.judged]
        assert not {*fitted.person} & {*judged.person} and not {*fitted.environment} & {*judged.environment}
        assert len(fitted) > 0.4 * len(rows)
    assert len({*rows.person[folds.judged]}) == 100


def test_the_ensembles_intervals_hold_for_new_persons_when_persons_visit_several_sites():
    train, test = visits(0, 150, 8), visits(1, 2000, 1)
    shares = []
    for rows in (train, replace(train, person=None)):
        low, high = SiteEnsemble(folds=3).fit(rows).predict_split(test).interval(0.9)
        shares.append(np.mean((low < test.target) & (test.target < high)))
    assert shares[0] == pytest.approx(0.9, abs=0.05) and shares[1] < 0.7


def test_a_levels_effect_in_training_does_not_come_from_the_rows_own_person():
    rows = visits(0, 100, 6)
    encoded = learn_levels(replace(rows, inputs=1.0 + rows.person[:, None], categorical=(0,)), seed=0)[0]
    assert not encoded.inputs.any()


@pytest.mark.parametrize(
    "model",
    [GLMM(), MixedXGBoost(n_estimators=20, max_depth=1), SiteEnsemble(folds=2)],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("kind", ["binary", "regression", "count"])
def test_labels_move_a_site_that_is_unlike_training_sites_that_were_all_alike(model, kind):
    rng, train = np.random.default_rng(0), sites(Task(kind), sizes=(150,) * 5, sigma=0.0)
    x = rng.normal(size=(2500, 3))
    eta = 1.5 * x[:, 0] + 1.5
    y = {"binary": rng.logistic(2 * eta) > 0, "regression": rng.normal(eta, 0.5), "count": rng.poisson(np.exp(eta / 2))}
    fit = model.changed().fit(train).adapt(x[:500], y[kind][:500])
    prediction = fit.predict(x[500:])
    expected = prediction.probabilities[:, 1] if kind == "binary" else prediction.point()
    assert y[kind][500:].mean() / expected.mean() == pytest.approx(1, abs=0.1)
