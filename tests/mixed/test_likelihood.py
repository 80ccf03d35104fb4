import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from ood.core import OodError, Task
from ood.mixed import integrals, intercept_posterior, marginal_log_likelihood
from ood.mixed.integrals import marginal_logit
from ood.mixed.segments import Segments
from ood.models.neural.ngmm import NGMM
from ood.models.neural.objectives import Batch
from scripts.quadrature_accuracy import draw, error

TOLERANCE = {"bernoulli": 1e-5, "poisson": 1e-4}
GROUPS = torch.tensor([7, -2, 7, 40, 7, -2])
Y = torch.tensor([1.0, 0, 0, 1, 1, 0], dtype=torch.float64)
ETA = torch.tensor([0.3, -1.0, 2.0, 0.1, -0.4, 0.8], dtype=torch.float64)


@pytest.mark.parametrize("family", TOLERANCE)
@pytest.mark.parametrize("sigma", [0.01, 0.3, 1, 2])
@pytest.mark.parametrize("rows", [1, 3, 200, 20_000])
def test_quadrature_matches_a_dense_grid(family, sigma, rows):
    eta, y = draw(np.random.default_rng(rows), rows, sigma, family)
    assert error(eta, y, sigma, family) < TOLERANCE[family]
    assert error(eta - 4, 0 * y, sigma, family) < TOLERANCE[family]  # the most skewed posterior


@pytest.mark.parametrize("family", TOLERANCE)
def test_the_stated_accuracy_at_sigma_5(family):
    cases = [(np.full(rows, shift), np.zeros(rows)) for rows in (1, 2000) for shift in (-10.0, -3.0, 0.0)]
    assert max(error(eta, y, 5, family) for eta, y in cases) < 1e-3


def test_gaussian_matches_the_multivariate_normal():
    expected = [
        stats.multivariate_normal(ETA[rows], 0.49 * np.eye(rows.sum()) + 1.69).logpdf(Y[rows])
        for rows in (GROUPS.numpy() == group for group in (-2, 7, 40))
    ]
    assert marginal_log_likelihood(ETA, Y, GROUPS, 1.3, "gaussian", noise=0.7).numpy() == pytest.approx(expected)


@pytest.mark.parametrize("family", TOLERANCE)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("sigma", [0.01, 2.0, 5.0])
def test_equal_labels_and_extreme_logits_stay_finite(family, dtype, sigma):
    cases = [(logit, label, rows) for logit in (-50.0, 50.0) for label in (0.0, 1.0) for rows in (1, 500)]
    sizes = torch.tensor([case[2] for case in cases])
    eta, y = (torch.tensor([case[i] for case in cases], dtype=dtype).repeat_interleave(sizes) for i in (0, 1))
    sd = torch.tensor(sigma, dtype=dtype, requires_grad=True)
    values = marginal_log_likelihood(eta.requires_grad_(), y, torch.repeat_interleave(sizes), sd, family)
    values.sum().backward()
    assert values.isfinite().all() and eta.grad.isfinite().all() and sd.grad.isfinite()


@pytest.mark.parametrize(("family", "logit", "label"), [("bernoulli", -50, 1), ("poisson", 50, 1), ("poisson", -50, 3)])
def test_the_mode_is_found_far_from_the_start(family, logit, label):
    assert error(np.full(100, float(logit)), np.full(100, float(label)), 2.0, family) < 1e-4


@pytest.mark.parametrize("sigma", [0.01, 0.7, 2.0])
@pytest.mark.parametrize(
    ("family", "options"), [("bernoulli", {}), ("poisson", {}), ("gaussian", {}), ("bernoulli", {"integration": "ode"})]
)
def test_gradients_match_finite_differences(family, options, sigma):
    def function(eta, sd, noise=None):
        return marginal_log_likelihood(eta, Y, GROUPS, sd, family, noise=noise, **options)

    scales = [sigma, 0.6] if family == "gaussian" else [sigma]
    inputs = [ETA.clone(), *(torch.tensor(scale, dtype=torch.float64) for scale in scales)]
    assert torch.autograd.gradcheck(function, [value.requires_grad_() for value in inputs])


def test_sigma_zero_is_the_plain_likelihood():
    expected = stats.bernoulli.logpmf(Y, special.expit(ETA.numpy())).sum()
    assert marginal_log_likelihood(ETA, Y, GROUPS, 0.0).sum().item() == pytest.approx(expected)


def test_the_ode_is_a_runge_kutta_solution():
    def integrand(gamma):
        return stats.bernoulli.pmf(Y, special.expit(ETA.numpy() + gamma)).prod() * stats.norm.pdf(gamma, 0, 0.4)

    step = 6 / 8
    total = sum(
        step / 6 * (integrand(a) + 4 * integrand(a + step / 2) + integrand(a + step)) for a in np.arange(-3, 3, step)
    )
    value = marginal_log_likelihood(ETA, Y, 0 * GROUPS, 0.4, integration="ode", ode_limit=3, ode_steps=8)
    assert value.item() == pytest.approx(np.log(total))


@pytest.mark.parametrize(("family", "noise"), [("bernoulli", None), ("gaussian", 0.8)])
def test_the_posterior_matches_a_dense_grid(family, noise):
    gamma = np.linspace(-10, 10, 4001)
    eta, y = ETA.numpy()[:, None] + gamma, Y.numpy()[:, None]
    likelihood = stats.norm.pdf(y, eta, noise) if noise else stats.bernoulli.pmf(y, special.expit(eta))
    weights = likelihood.prod(axis=0) * stats.norm.pdf(gamma, 0, 1.5)
    mean = np.average(gamma, weights=weights)
    found = intercept_posterior(ETA, Y, 0 * GROUPS, 1.5, family, noise=noise)
    assert [value.item() for value in found] == pytest.approx(
        [mean, np.average((gamma - mean) ** 2, weights=weights) ** 0.5]
    )


def test_the_marginal_probability_is_eq_13_and_keeps_the_sign():
    eta = [-30.0, -2.0, -1e-6, 0.0, 0.5, 6.0]
    expected = [
        integrate.quad(lambda g, e=e: special.expit(e + g) * stats.norm.pdf(g, 0, 2), -25, 25, epsabs=0)[0] for e in eta
    ]
    logits = marginal_logit(torch.tensor(eta, dtype=torch.float64), 2.0, 64).numpy()
    assert special.expit(logits) == pytest.approx(expected, rel=1e-6, abs=0)
    assert (np.sign(logits) == np.sign(eta)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"family": "bernouli"}, "Did you mean bernoulli"),
        ({"family": "gaussian"}, "noise="),
        ({"noise": 1.0}, "noise="),
        ({"sigma": -1.0}, "not negative"),
        ({"y": 2 * Y}, "0 or 1"),
        ({"y": Y[:3]}, "one length"),
        ({"eta": ETA * np.nan}, "NaN"),
    ],
)
def test_bad_arguments_name_their_cause(change, message):
    with pytest.raises(OodError, match=message):
        marginal_log_likelihood(**{"eta": ETA, "y": Y, "groups": GROUPS, "sigma": 1.0} | change)


def test_the_row_likelihood_is_that_of_a_normal_with_both_variances():
    eta, y = torch.tensor([[[0.5], [1.0], [-2.0]]]), torch.tensor([[1.0, 0.0, 0.5]])
    model, scales = (
        NGMM(likelihood="row"),
        {"log_sigma": torch.full((1, 1), 0.3), "log_noise": torch.full((1, 1), -0.2)},
    )
    model._task = Task("regression")
    batch = Batch(model.task, eta, y, torch.zeros((1, 3), dtype=torch.long), 1, scales, {}, mean_rows=3)
    expected = -torch.distributions.Normal(eta[..., 0], np.hypot(np.exp(0.3), np.exp(-0.2))).log_prob(y).mean()
    assert model.objective(batch).item() == pytest.approx(expected.item())


@pytest.mark.parametrize("sigma", [0.01, 1.3, 300.0])
def test_the_training_step_of_a_regression_has_the_closed_form_and_its_gradient(sigma):
    generator = torch.Generator().manual_seed(0)
    groups = Segments(torch.randint(5, (3, 12), generator=generator), 7)
    residual = torch.randn(3, 12, generator=generator, dtype=torch.float64)
    scales = [torch.tensor([[1.0], [0.5], [2.0]], dtype=torch.float64).mul(each).log() for each in (sigma, 0.7)]
    expected = integrals.gaussian(0 * residual, residual, groups, *(each.exp() for each in scales)).sum(dim=1)
    assert torch.allclose(integrals.GaussianTotal.apply(residual, *scales, groups), expected)
    inputs = [each.requires_grad_() for each in (residual, *scales)]
    assert torch.autograd.gradcheck(lambda *own: integrals.GaussianTotal.apply(*own, groups), inputs)
