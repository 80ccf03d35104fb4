"""Measures by site and their pooling, against scikit-learn, statsmodels and metafor; and ``ood validate``."""

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit, ndtr
from sklearn import metrics

import ood as library
from ood.comparison.performance.pooling import pool
from ood.comparison.performance.record import performance
from ood.core import Categorical, Gaussian, Poisson, Split, Task
from scripts.auroc_intervals import is_covered
from tests.comparison.test_compare import Page

# Colditz et al. (1994): the vaccinated with and without tuberculosis, then the controls.
BCG = np.array(
    [
        [4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27],
        [119, 300, 228, 13536, 5036, 1361, 2537, 87886, 7470, 1699, 50448, 2493, 16886],
        [11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29],
        [128, 274, 209, 12619, 5761, 1079, 619, 87892, 7232, 1600, 27197, 2338, 17825],
    ]
)
VALIDATE = ["validate", "t.csv", "--target", "died", "--environment", "ward", "--score", "risk", "--out", "out"]


def scored(sites=5, rows=150, seed=0):
    rng, ward = np.random.default_rng(seed), np.repeat(np.arange(sites), rows)
    eta = rng.normal(-0.5, 1.2, len(ward)).round(1)
    truth = eta * rng.uniform(0.6, 1.3, sites)[ward] + rng.normal(0, 0.4, sites)[ward]
    return pd.DataFrame({"ward": ward, "risk": expit(eta), "died": 1 * (rng.random(len(ward)) < expit(truth))})


def test_pooling_gives_metafors_published_values():
    a, b, c, d = BCG
    found = pool(np.log(a / (a + b) / (c / (c + d))), 1 / a - 1 / (a + b) + 1 / c - 1 / (c + d))
    assert [found.estimate, found.lower, found.upper, found.between] == pytest.approx(
        [-0.7145, -1.1084, -0.3206, 0.3132], abs=1e-4
    )
    assert np.exp([found.new_site_lower, found.new_site_upper]).round(2).tolist() == [0.14, 1.76]
    assert np.isnan(astuple(pool(np.array([0.0, 1.0]), np.ones(2)))).tolist() == [0, 0, 0, 1, 1, 0]


def test_validate_agrees_with_scikit_learn_and_statsmodels(ood):
    (frame := scored()).to_csv("t.csv", index=False)
    said, sites = ood(*VALIDATE).out, pd.read_csv("out/sites.csv")
    for (_, own), line in zip(frame.groupby("ward"), sites.itertuples(), strict=True):
        fit = sm.Logit(own["died"], sm.add_constant(logit(own["risk"]))).fit(disp=0)
        assert (line.rows, line.auroc) == pytest.approx((150, metrics.roc_auc_score(own["died"], own["risk"])))
        assert line.brier == pytest.approx(metrics.brier_score_loss(own["died"], own["risk"]))
        assert line.observed_expected == pytest.approx(own["died"].sum() / own["risk"].sum())
        slope = [line.calibration_slope, line.calibration_slope_lower, line.calibration_slope_upper]
        assert slope == pytest.approx([fit.params["risk"], *fit.conf_int().loc["risk"]], abs=1e-5)
    wins = (
        np.sign(own.query("died == 1")["risk"].to_numpy()[:, None] - own.query("died == 0")["risk"].to_numpy()) / 2
        + 0.5
    )
    delong = sum(wins.mean(axis=axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)) ** 0.5
    assert logit(line.auroc_upper) - logit(line.auroc) == pytest.approx(
        1.96 * delong / line.auroc / (1 - line.auroc), rel=1e-3
    )
    pooled = pd.read_csv("out/pooled.csv", index_col="measure")
    assert list(pooled) == ["estimate", "lower", "upper", "new_site_lower", "new_site_upper"]
    assert sites["auroc"].min() < pooled.loc["auroc", "estimate"] < sites["auroc"].max()
    assert said.splitlines()[0] in Page("out/report.html").text and len(pd.read_csv("out/predictions.csv")) == 750
    assert not ood.folders and ood(*VALIDATE).out == said


def test_the_measures_of_numbers_and_counts():
    rng = np.random.default_rng(0)
    mean = rng.gamma(3, 1, 200)
    y, site = rng.poisson(1.2 * mean), np.arange(200) // 100
    first, own = slice(100), performance(Split(mean, y, site, Task("regression")), Gaussian(mean, 4.0))["measures"]
    expected = [metrics.root_mean_squared_error(y[first], mean[first]), metrics.r2_score(y[first], mean[first])]
    expected += [(mean - y)[first].mean(), (ndtr(np.abs(y - mean) / 2) <= 0.95)[first].mean()]
    assert [each["sites"][0] for each in own.values()] == pytest.approx(expected)
    own = performance(Split(mean, y, site, Task("count")), Poisson(np.log(mean)))["measures"]
    fit = sm.GLM(y[first], sm.add_constant(np.log(mean[first])), sm.families.Poisson()).fit()
    assert own["calibration_slope"]["sites"][0] == pytest.approx(fit.params[1])


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression", "count"])
def test_a_weight_of_2_is_a_repeated_row_in_every_measure(kind):
    rng, task = np.random.default_rng(0), Task(kind, 3)
    eta, site, times = rng.normal(size=(240, task.outputs)), np.arange(240) % 4, rng.integers(1, 4, 240)
    rows, prediction = Split(eta, rng.integers(task.classes or 6, size=240), site, task), task.family.predict(eta, 2.0)
    repeated = np.arange(240).repeat(times)
    weighted, expected = (
        performance(replace(rows, weights=times), prediction),
        performance(rows[repeated], prediction[repeated]),
    )
    for name, own in weighted["measures"].items():
        for key in ("sites", "lower", "upper", "pooled"):
            assert own[key] == pytest.approx(expected["measures"][name][key], rel=1e-5, abs=1e-7), (name, key)
    if kind == "binary":
        assert weighted["net_benefit"]["model"] == pytest.approx(expected["net_benefit"]["model"])


def test_a_persons_copied_rows_do_not_narrow_an_interval():
    frame = scored()
    once = library.validate(frame, "died", "ward", score="risk").sites
    copied = library.validate(
        pd.concat([frame] * 4).rename_axis("who").reset_index(), "died", "ward", score="risk", person="who"
    ).sites
    columns = [name for name in once if name.endswith("_upper")]
    assert copied[columns].to_numpy() == pytest.approx(once[columns].to_numpy(), rel=0.01)


def test_net_benefit_by_hand():
    rows = Split(np.zeros(8), [1, 1, 0, 0] * 2, [0] * 4 + [1] * 4, Task("binary"))
    benefit = performance(rows, Categorical.from_logits(logit(np.array([0.9, 0.1, 0.6, 0.1] * 2))))["net_benefit"]
    assert (benefit["thresholds"][19], benefit["model"][19], benefit["all"][19]) == pytest.approx(
        (0.2, 0.25 - 0.25 / 4, 0.5 - 0.5 / 4)
    )


@pytest.mark.parametrize("sites", [12, 40])
def test_the_interval_for_a_new_sites_auroc_covers(sites):
    assert 0.91 <= np.mean([is_covered(sites, seed) for seed in range(400)]) <= 0.98  # ± 0.02 with so few


def test_with_two_sites_or_tiny_ones_the_report_says_that_there_is_no_interval():
    result = library.validate(scored(2), "died", "ward", score="risk")
    assert "too few sites for a prediction interval" in str(result) and "too few sites" in result._repr_html_()
    assert result.pooled["new_site_lower"].isna().all()
    assert "No site has enough rows" in library.validate(scored(20, 4), "died", "ward", score="risk")._repr_html_()


def test_validate_refuses_percentages_and_keeps_a_users_file(ood):
    scored().eval("risk = 100 * risk").to_csv("t.csv", index=False)
    assert "t.csv, line 2" in (said := ood(*VALIDATE, status=1).err) and "Divide percentages" in said
    scored().assign(ward="<b>" + scored()["ward"].astype(str)).to_csv("t.csv", index=False)
    Path("out").mkdir()
    Path("out/sites.csv").write_text("mine")
    assert "will not overwrite" in ood(*VALIDATE, status=1).err and [path.name for path in Path("out").iterdir()] == [
        "sites.csv"
    ]
    Path("out/sites.csv").unlink()
    ood(*VALIDATE)
    assert "b" not in Page("out/report.html").tags
