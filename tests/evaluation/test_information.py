import numpy as np
import pytest
from scipy import stats
from scipy.special import entr
from scipy.stats import norm
from sklearn.feature_selection._mutual_info import _compute_mi_cc
from sklearn.metrics import adjusted_rand_score

from ood import info
from ood.core import Benchmark, Categorical, ConfigError, Gaussian, Split, Task
from ood.core.prediction import summarize
from ood.data.simulated.confounded import Confounded
from ood.evaluation import Arrays, Note, authors
from ood.evaluation.embedding import Embedding, agreement
from ood.evaluation.information import Information, headline
from ood.evaluation.rounds import Rounds, settles
from ood.info import mutual_information
from ood.models.references import Constant, Linear
from ood.models.trees.xgboost import XGBoost
from tests.samples import TASKS, load, sites


def evaluate(evaluator, benchmark, model, split="test_ood"):
    """The split's pooled scores, the notes and the arrays."""
    predictions = {name: model.predict(rows.inputs) for name, rows in benchmark.splits.items()}
    found = list(evaluator.evaluate(benchmark, model, predictions))
    scores = {row[2]: row[3] for row in found if isinstance(row, tuple) and row[:2] == (split, "all")}
    notes = " ".join(each.text for each in found if isinstance(each, Note))
    return scores, notes, {each.name: each.arrays for each in found if isinstance(each, Arrays)}


def two_splits(train, test):
    return Benchmark({"train": train, "test_ood": test}, "synthetic")


class FirstFeature(Linear):
    """Predicts the first feature, and represents a row by both."""

    def _predict(self, inputs):
        return Gaussian(inputs[:, 0], 1.0)


def test_every_term_has_its_closed_form():
    """y = a + b + 2e + noise, with a, b and the noise standard normal, and e a fair bit that no feature shows."""
    rng, n = np.random.default_rng(0), 4000
    inputs, e = rng.normal(size=(n, 2)), rng.integers(2, size=n)
    rows = Split(inputs, rng.normal(inputs.sum(axis=1) + 2 * e), e, Task("regression"))
    grid = np.linspace(-15, 17, 3201)

    def h(variance, gap=2):
        return entr(norm.pdf(grid[:, None], [0, gap], variance**0.5).mean(axis=1)).sum() * 0.01

    expected = {
        "predictive_information": h(3) - h(2),
        "sufficiency": h(2) - h(2, 0),
        "label_shift": h(3) - h(3, 0),
        "concept_shift": h(1) - h(1, 0),
        "feature_shift": 0,
        "variation": h(1) - h(1, 0) - h(3) + h(3, 0),
        "conditional_informativeness": np.log(3) / 2,
        "residual": h(2) - h(1),
        "residual_within_environments": np.log(2) / 2,
        "eq1_gap": h(3) - h(3, 0) - h(1) + h(1, 0),
        "eq1_expected_gap": h(3) - h(3, 0) - h(1) + h(1, 0),
        "eq2_gap": 0,
    }
    scores = evaluate(Information(permutations=19), two_splits(rows, rows), FirstFeature().fit(rows))[0]
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=0.05)
    assert scores["sufficiency_low"] > scores["sufficiency_threshold"] and scores["sufficiency_p"] == 0.05


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.kind)
def test_one_environment_has_no_sufficiency_and_a_constant_no_information(task):
    train, lone = sites(task), sites(task, sizes=[200], seed=1)
    scores, notes, _ = evaluate(
        Information(uncertainty="none", authors=True), two_splits(train, lone), Constant().fit(train)
    )
    assert "undefined on test_ood" in notes and scores["predictive_information"] == scores["residual"] == 0
    assert not {"sufficiency", "label_shift", "eq1_gap"} & set(scores)


def test_the_curve_comes_from_the_stages_of_the_one_fit():
    benchmark = two_splits(sites(Task("binary")), sites(Task("binary"), seed=1))
    evaluator = Information(rounds=(0, 3, 50), terms=False, uncertainty="none")
    long, short = (evaluate(evaluator, benchmark, XGBoost(n_estimators=n).fit(benchmark["train"]))[0] for n in (10, 3))
    for metric in ("accuracy", "predictive_information", "sufficiency"):
        assert (long[f"{metric}@round3"], long[f"{metric}@round10"]) == (short[metric], long[metric])
    assert long["predictive_information@round0"] == 0
    assert long["sufficiency@round0"] == pytest.approx(
        mutual_information(benchmark["test_ood"].target, benchmark["test_ood"].environment)
    )


def test_a_multiclass_prediction_is_a_label_and_a_binary_one_its_logit():
    assert summarize(Categorical.from_logits(np.array([[0.0, 2, 1]]))).dtype.kind == "i"
    assert summarize(Categorical.from_logits(np.array([-60.0, -50, 50, 60]))) == pytest.approx([-60, -50, 50, 60])


def test_the_authors_estimator_is_ksg_in_bits():
    rng = np.random.default_rng(0)
    x, y = (line / line.std() for line in rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 500).T)
    ours = authors._ksg(authors._distances(x, rng), authors._distances(y, rng))
    assert ours * np.log(2) == pytest.approx(_compute_mi_cc(x, y, 5), abs=1e-3)


def test_the_authors_sufficiency_is_zero_where_the_environment_plainly_matters():
    benchmark = two_splits(*(sites(Task("regression"), (100,) * 8, seed, sigma=2) for seed in (0, 1)))
    stump = XGBoost(n_estimators=1, max_depth=1).fit(benchmark["train"])
    scores = evaluate(Information(authors=True, terms=False, uncertainty="none"), benchmark, stump)[0]
    assert scores["sufficiency"] > 0.3 and abs(scores["authors_sufficiency"]) < 0.03


def test_leaves_that_are_the_environments_have_an_index_of_one():
    rng, environment = np.random.default_rng(0), np.arange(200) % 4
    rows = Split(rng.normal(10 * environment, 0.1)[:, None], environment, environment, Task("regression"))
    benchmark, evaluator = two_splits(rows, rows[environment == 0]), Embedding(projections=("pca", "tsne"), max_rows=60)
    scores, notes, arrays = evaluate(evaluator, benchmark, XGBoost(n_estimators=3).fit(rows), "train")
    assert (scores["ari"], scores["nmi"], scores["ari_tsne"]) == pytest.approx((1, 1, 1)) and "test_ood has 1" in notes
    assert arrays["projections_train"]["tsne"].shape == (60, 2) and len(arrays["projections_test_ood"]["pca"]) == 50
    assert evaluate(evaluator, benchmark, Constant().fit(rows), "train")[0]["ari"] == 0
    with pytest.raises(ConfigError, match="Did you mean test_ood"):
        evaluate(Embedding(splits=("test_od",)), benchmark, Constant().fit(rows))


def test_tsne_learns_nothing_from_the_order_of_the_rows():
    """The one feature says nothing about the environments, by which the rows are sorted."""
    rows = Split(np.arange(240)[:, None] % 2, np.arange(240) % 2, np.arange(240) // 60, Task("regression"))
    evaluator = Embedding(splits=("train",), projections=("tsne",), perplexity=10)
    plane = evaluate(evaluator, two_splits(rows, rows), Linear().fit(rows), "train")[2]["projections_train"]["tsne"]
    assert agreement(plane, rows.environment, 0)["ari"] < 0.02


@pytest.mark.parametrize("model", [Linear(), XGBoost(n_estimators=1, max_depth=1)], ids=["features", "leaves"])
def test_rows_with_one_representation_share_a_cluster_however_tsne_scatters_them(model):
    """Two representations for four environments: the only right clusters are those two."""
    environment = np.arange(160) % 4
    side = environment // 3
    rows = Split(side[:, None], side, environment, Task("regression"))
    evaluator = Embedding(splits=("train",), projections=("tsne",))
    scores = evaluate(evaluator, two_splits(rows, rows), model.fit(rows), "train")[0]
    assert scores["ari_tsne"] == pytest.approx(adjusted_rand_score(environment, side))


def test_the_rounds_of_a_case_worked_by_hand():
    """Two far environments: one stump tells them apart, and gains log 2."""
    benchmark = load(Confounded(environments=2, rows_per_environment=400, mean_range=500))[1]
    stumps = XGBoost(n_estimators=3, max_depth=1).fit(benchmark["train"])
    scores = evaluate(Rounds(), benchmark, stumps, "test_id")[0]
    assert (scores["alpha_rounds"], scores["alpha_p"]) == (1, pytest.approx(0.5, abs=0.01))
    assert (scores["alpha_gamma"], scores["alpha_gamma_b2"]) == pytest.approx((np.log(2), 0.5), abs=0.04)
    assert scores["alpha_bound_b"] == pytest.approx((scores["available_information"] - 0.1) / np.log(2), rel=0.06)
    assert scores["alpha_bound_5"] == pytest.approx(2 * scores["alpha_bound_b"], rel=0.03)
    unmet, notes, _ = evaluate(Rounds(beta=-5), benchmark, stumps, "test_id")
    assert "beta_rounds" not in unmet and "does not reach" in notes
    assert [settles(np.array(met, bool)) for met in ([1, 1], [0, 1, 0, 1], [1, 0])] == [0, 3, np.inf]


def test_a_boosters_information_lies_between_that_of_the_environment_and_all_there_is():
    """Tied predictions along a thin ridge, as on the first simulation."""
    benchmark = load(Confounded())[1]
    test, model = benchmark["test_id"], XGBoost(n_estimators=40, max_depth=5, learning_rate=0.3).fit(benchmark["train"])
    floor = mutual_information(test.target, test.environment)
    assert floor - 0.03 < mutual_information(test.target, model.predict(test.inputs).point()) < floor + 0.15


def test_the_probability_tells_what_the_likeliest_class_hides():
    """Class 0 is always the likeliest, and is nearly certain in one environment."""
    rng, site = np.random.default_rng(0), np.arange(4000) % 2
    shares = np.array([[0.98, 0.01, 0.01], [0.4, 0.3, 0.3]])[site]
    y = (rng.random((4000, 1)) > shares.cumsum(axis=1)).sum(axis=1)
    found = headline(Split(shares, y, site, Task("multiclass", 3)), Categorical(np.log(shares)))
    exact = stats.entropy(shares.mean(axis=0)) - stats.entropy(shares, axis=1).mean()
    assert info.mutual_information(*found["predictive_information"]) == pytest.approx(exact, abs=0.02) and exact > 0.2
    assert info.conditional_mutual_information(*found["sufficiency"]) == pytest.approx(0, abs=0.005)


def test_raw_features_get_a_view_that_outliers_do_not_spoil():
    rng, site = np.random.default_rng(0), np.arange(300) % 3
    x = np.column_stack([site + rng.normal(0, 0.1, 300), -site + rng.normal(0, 0.1, 300)])
    x[:4] = [[500, 0], [0, 500], [-400, 0], [0, -600]]
    rows = Split(x, rng.normal(size=300), site, Task("regression"))
    benchmark, model = Benchmark({"train": rows, "test_ood": rows}, "synthetic"), Linear().fit(rows)
    found = Embedding(best_view=True, projections=()).evaluate(
        benchmark, model, dict.fromkeys(benchmark.splits, model.predict(x))
    )
    scores = {row[2]: row[3] for row in found if row[:2] == ("test_ood", "all")}
    assert scores["ari"] < 0.1 and scores["ari_best"] > 0.9
