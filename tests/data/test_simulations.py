import numpy as np
import pytest
from scipy import stats

from ood.data import Source
from ood.data.simulated.confounded import Confounded, TwoConfounders
from ood.data.simulated.tradeoff import Tradeoff

SCALES = {"sigma_e": 1.3, "sigma_c": 0.7, "sigma_u": 1.6, "sigma_noise": 0.8}


@pytest.mark.parametrize(("alpha", "risk"), [(0, 0), (0.5, 0.053), (1, 0.144), (2, 0.255), (4, 0.318)])
def test_eq_40_at_unit_scales(alpha, risk):
    assert Tradeoff(alpha=alpha).bayes_risk() == pytest.approx(risk, abs=5e-4)


@pytest.mark.parametrize(("misspecified", "alpha"), [(False, 0.5), (False, 2), (True, 0), (True, 0.4), (True, 1)])
def test_eq_40_and_eq_45_agree_with_monte_carlo(misspecified, alpha):
    data = Tradeoff(alpha=alpha, misspecified=misspecified, test_environments=200_000, rows_per_environment=1, **SCALES)
    rows = data.build(Source(), seed=0)["test_ood"]
    # The oracle estimates p(e | c, s) by regression on the draws, and uses none of the paper's formulas.
    e, c = rows.truth.confounder, rows.inputs[:, 0]
    guess = rows.inputs @ np.linalg.lstsq(rows.inputs, e, rcond=None)[0]
    effect = alpha + misspecified * (1 - alpha) * c
    marginal = stats.norm(c + effect * guess, np.sqrt(0.64 + effect**2 * np.var(e - guess)))
    ratio = stats.norm.logpdf(rows.target, c + effect * e, 0.8) - marginal.logpdf(rows.target)
    margin = 4 * stats.sem(ratio)
    assert data.bayes_risk() == pytest.approx(ratio.mean(), abs=margin)
    assert rows.truth.conditional.kl(rows.truth.bayes).mean() == pytest.approx(ratio.mean(), abs=margin)


@pytest.mark.parametrize("data", [Confounded(), TwoConfounders(), TwoConfounders(proxy=False)])
def test_the_truth_of_a_confounded_simulation_describes_its_draws(data):
    close = data.model_copy(update={"rows_per_environment": 4000, "mean_range": 3.0})  # so that environments overlap
    rows = close.build(Source(), seed=0)["test_ood"]
    conditional, bayes = rows.truth.conditional, rows.truth.bayes
    assert stats.kstest((rows.target - conditional.mean) / np.sqrt(conditional.variance), "norm").pvalue > 0.01
    ranks = stats.norm.cdf(rows.target[:, None], bayes.means, np.sqrt(bayes.variances)) * np.exp(bayes.log_weights)
    assert stats.kstest(ranks.sum(axis=1), "uniform").statistic < 0.01
    ratio = conditional.log_prob(rows.target) - bayes.log_prob(rows.target)
    assert conditional.kl(bayes).mean() == pytest.approx(ratio.mean(), abs=4 * stats.sem(ratio))


def test_the_structural_equations_and_the_shift():
    benchmark = TwoConfounders(rows_per_environment=2000, shift=5).build(Source(), seed=0)
    train = benchmark["train"]
    design = np.c_[train.inputs, train.truth.confounder]
    assert np.linalg.lstsq(design, train.target, rcond=None)[0] == pytest.approx([1, 0, -3, 2], abs=0.03)
    moved = benchmark["test_ood"].truth.confounder.mean(axis=0) - train.truth.confounder.mean(axis=0)
    assert moved == pytest.approx([5, 5], abs=0.02)


def test_test_environments_are_new_and_do_not_move_the_training_rows():
    few, many = (Tradeoff(test_environments=n, rows_per_environment=5).build(Source(), 0) for n in (2, 50))
    assert np.array_equal(few["train"].inputs, many["train"].inputs)
    assert not set(many["train"].truth.confounder) & set(many["test_ood"].truth.confounder)
    assert not set(many["train"].environments()) & set(many["test_ood"].environments())
