import numpy as np
import pytest
from scipy import integrate, stats

from ood.core import Categorical, DivergenceError, Gaussian, GaussianMixture, Poisson


def test_gaussian_density_matches_scipy():
    mean, y = np.array([0.0, 3.0]), np.array([1.0, -2.0])
    assert Gaussian(mean, 4.0).log_prob(y) == pytest.approx(stats.norm.logpdf(y, mean, 2.0))


@pytest.mark.parametrize(
    ("other", "density"),
    [
        (Gaussian(np.array([1.0]), 3.0), stats.norm(1, 3**0.5).pdf),
        (
            GaussianMixture(np.array([[0.0, 2.0]]), np.array([1.0, 4.0]), np.log([0.3, 0.7])),
            lambda y: 0.3 * stats.norm.pdf(y) + 0.7 * stats.norm.pdf(y, 2, 2),
        ),
    ],
)
def test_kl_matches_numerical_integration(other, density):
    p = stats.norm(0.5, 0.8)
    expected = integrate.quad(lambda y: p.pdf(y) * (p.logpdf(y) - np.log(density(y))), -8, 9)[0]
    assert Gaussian(np.array([0.5]), 0.64).kl(other) == pytest.approx([expected], abs=1e-6)


def test_categorical_kl_allows_an_impossible_class():
    certain = Categorical(np.array([[0.0, -np.inf]]))
    assert certain.kl(Categorical(np.log([[0.25, 0.75]]))) == pytest.approx([np.log(4)])


def test_a_confident_error_has_a_finite_loss():
    assert Categorical.from_logits(np.array([900.0])).log_prob(np.array([0])) == pytest.approx([-900])


@pytest.mark.parametrize("sigma", [0.0, 0.3, 1.5])
def test_poisson_with_an_intercept_matches_a_dense_mixture(sigma):
    y, z = np.array([0.0, 1, 4, 60]), np.linspace(-15, 15, 20_001)
    masses = stats.poisson.pmf(y[:, None], np.exp(1 + sigma * z)) @ stats.norm.pdf(z) * (z[1] - z[0])
    prediction = Poisson(np.ones(4), sigma)
    assert prediction.log_prob(y) == pytest.approx(np.log(masses), abs=1e-6)
    assert prediction.point() == pytest.approx(np.full(4, stats.lognorm.mean(sigma or 1e-9, scale=np.e)))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_prediction_that_is_not_finite_is_refused(value):
    with pytest.raises(DivergenceError, match="mean is not finite"):
        Gaussian(np.array([value]), 1.0)
