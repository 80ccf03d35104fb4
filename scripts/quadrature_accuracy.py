"""Print the largest error of ``marginal_log_likelihood`` against a dense grid, as a Markdown table."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import torch
from scipy import optimize, special

from ood.mixed import marginal_log_likelihood

ROWS = (1, 2, 20, 1_000, 20_000)


def dense_reference(eta: np.ndarray, y: np.ndarray, sigma: float, family: str) -> float:
    """Return one group's log-likelihood by the trapezoid rule, over all of the integrand above e⁻⁵⁰ of its peak."""
    base = special.gammaln(y + 1).sum() if family == "poisson" else 0.0

    def log_integrand(gamma: float) -> float:
        shifted = eta + gamma
        partition = np.exp(shifted) if family == "poisson" else np.logaddexp(0, shifted)
        return (y * shifted - partition).sum() - base - (gamma / sigma) ** 2 / 2

    peak = optimize.minimize_scalar(lambda gamma: -log_integrand(gamma), bounds=(-90, 90), options={"xatol": 1e-9})
    low, high = (
        optimize.brentq(lambda gamma: log_integrand(gamma) + peak.fun + 50, peak.x, peak.x + side * sigma)
        for side in (-11, 11)
    )
    grid, step = np.linspace(low, high, 601, retstep=True)
    total = special.logsumexp([log_integrand(gamma) for gamma in grid])
    return float(total + np.log(step / (sigma * np.sqrt(2 * np.pi))))


def draw(rng: np.random.Generator, rows: int, sigma: float, family: str) -> tuple[np.ndarray, np.ndarray]:
    """Return one group from the model, with standard normal fixed parts."""
    eta = rng.normal(size=rows)
    shifted = eta + np.clip(sigma * rng.normal(), -12, 12)
    y = rng.poisson(np.exp(shifted)) if family == "poisson" else rng.random(rows) < special.expit(shifted)
    return eta, y.astype(float)


def error(eta: np.ndarray, y: np.ndarray, sigma: float, family: str, **options: Any) -> float:
    groups = torch.zeros(len(y), dtype=torch.long)
    value = marginal_log_likelihood(torch.tensor(eta), torch.tensor(y), groups, sigma, family, **options)
    return abs(value.item() - dense_reference(eta, y, sigma, family))


def main() -> None:
    print("| family | σ | labels from the model | all labels zero | the paper's ODE, labels from the model |")
    print("|---|---|---|---|---|")
    for family, sigma in itertools.product(("bernoulli", "poisson"), (0.01, 0.5, 1, 2, 5)):
        rng = np.random.default_rng(0)
        groups = [draw(rng, rows, sigma, family) for rows in ROWS for _ in range(8)]
        worst = (
            max(error(eta, y, sigma, family) for eta, y in groups),
            max(error(eta, 0 * y, sigma, family) for eta, y in groups[::4]),
            max(error(eta, y, sigma, family, integration="ode") for eta, y in groups[::4]),
        )
        print(f"| {family} | {sigma} | " + " | ".join(f"{value:.0e}" for value in worst) + " |")


if __name__ == "__main__":
    main()
