import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from ood.core import Benchmark, Categorical, Gaussian, Split, Task, Truth
from ood.core.scores import SCORES, loss_over_sites
from ood.evaluation.standard import Standard


def score(prediction, target, environment, task, settings=None, **truth):
    split = Split(np.zeros((len(target), 1)), target, environment, task, truth=Truth(**truth))
    rows = list(
        Standard(**settings or {}).evaluate(Benchmark({"train": split}, "synthetic"), None, {"train": prediction})
    )
    assert len({row[:3] for row in rows}) == len(rows)
    return {(environment, metric): value for _, environment, metric, value in rows}


def test_each_average_is_labelled():
    sites = ["small"] * 10 + ["large"] * 1000
    found = score(Categorical.from_logits(np.ones(1010)), [0] * 10 + [1] * 1000, sites, Task("binary"))
    accuracy = {environment: value for (environment, metric), value in found.items() if metric == "accuracy"}
    assert accuracy == pytest.approx({"all": 1000 / 1010, "mean": 0.5, "worst": 0, "small": 0, "large": 1})
    assert found["worst", "nll"] == found["small", "nll"]
    assert [environment for environment, metric in found if metric == "auroc"] == ["all"]  # one class per site


@pytest.mark.parametrize("task", [Task("binary"), Task("multiclass", 4)])
def test_classification_metrics_match_scikit_learn(task):
    rng = np.random.default_rng(0)
    y, sites = rng.integers(task.classes, size=600), rng.integers(3, size=600)
    logits = (rng.normal(size=(40, task.classes))[rng.integers(40, size=600)] + np.eye(task.classes)[y]).round(3)
    prediction = Categorical.from_logits(logits)
    found = score(prediction, y, sites, task)
    for name, rows in {"all": sites >= 0, "1": sites == 1}.items():
        p, labels = prediction.probabilities[rows], y[rows]
        briers = [metrics.brier_score_loss(labels == k, p[:, k]) for k in range(task.classes)]
        correct, confidence = p.argmax(axis=1) == labels, p.max(axis=1)
        bins = [(confidence > k / 15) & (confidence <= (k + 1) / 15) for k in range(15)]
        expected = {
            "accuracy": correct.mean(),
            "nll": metrics.log_loss(labels, p),
            "auroc": metrics.roc_auc_score(labels, p[:, 1] if task.classes == 2 else p, multi_class="ovr"),
            "brier": briers[1] if task.classes == 2 else sum(briers),
            "ece": sum(b.mean() * abs(correct[b].mean() - confidence[b].mean()) for b in bins if b.any()),
        }
        assert {metric: found[name, metric] for metric in expected} == pytest.approx(expected)


def test_regression_metrics_and_risk():
    y, truth = np.array([1.0, 3.0]), {"conditional": Gaussian(np.ones(2), 1.0), "bayes": Gaussian(np.zeros(2), 1.0)}
    found = score(Gaussian(np.ones(2), 4.0), y, [0, 1], Task("regression"), **truth)
    expected = {"mse": 2, "nll": -stats.norm.logpdf(y, 1, 2).mean(), "risk": np.log(2) - 3 / 8, "bayes_risk": 0.5}
    assert {metric: found["all", metric] for metric in expected} == pytest.approx(expected)


def test_a_site_called_all_is_not_the_pooled_row():
    found = score(Gaussian(np.zeros(2), 1.0), [1.0, 3.0], ["all", "b"], Task("regression"))
    assert (found["all", "mse"], found["all (environment)", "mse"]) == (5, 1)


def test_average_precision_with_ties_bayes_accuracy_and_unlisted_environments():
    rng = np.random.default_rng(0)
    y, sites = np.append(rng.integers(2, size=300), 1), np.append(rng.integers(2, size=300), 2)
    logits, truth = rng.integers(5, size=301) + y, Categorical.from_logits(rng.normal(size=301))
    settings = {"extra_metrics": ["average_precision", "bayes_accuracy"], "min_listed_rows": 2}
    found = score(Categorical.from_logits(logits), y, sites, Task("binary"), settings, conditional=truth)
    for name, rows in {"all": sites >= 0, "1": sites == 1}.items():
        assert found[name, "average_precision"] == pytest.approx(metrics.average_precision_score(y[rows], logits[rows]))
        assert found[name, "bayes_accuracy"] == np.mean((truth.probabilities[rows, 1] > 0.5) == y[rows])
    assert ("2", "accuracy") not in found
    assert found["mean", "accuracy"] == pytest.approx((found["0", "accuracy"] + found["1", "accuracy"] + 1) / 3)


@pytest.mark.parametrize("name", SCORES)
def test_every_score_takes_whole_weights_as_repeated_rows_at_any_scale(name):
    rng = np.random.default_rng(0)
    y, site, weights = rng.integers(2, size=90), np.arange(90) % 3, rng.integers(4, size=90)
    prediction, repeated = Categorical.from_logits(rng.normal(size=90).round(1)), np.arange(90).repeat(weights)
    expected = SCORES[name](prediction[repeated], y[repeated], site[repeated])
    for scale in (1e-9, 1500):
        assert SCORES[name](prediction, y, site, scale * weights) == pytest.approx(expected)


def test_weights_reach_the_scores_and_do_not_decide_a_sites_share():
    rows = Split(np.zeros((4, 1)), [0, 2, 1, 1], [0, 0, 1, 1], Task("regression"), weights=[3, 1, 900, 100])
    prediction = Gaussian(np.zeros(4), 1.0)
    scores = Standard().evaluate(Benchmark({"train": rows}, "synthetic"), None, {"train": prediction})
    assert ("train", "0", "mse", 1.0) in scores
    assert loss_over_sites("mse", Gaussian(np.array([0, 0, 1, 1]), 1.0), rows) == 0.5
