"""Distributions whose information is known, for the tests and for ``information_benchmark.py``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit
from scipy.stats import norm

Sample = tuple[np.ndarray, ...]

_GRID, _STEP = np.linspace(-12, 12, 2401, retstep=True)
_LEVELS = norm.ppf((np.arange(8) + 0.5) / 8)  # a prediction with eight equally likely values
_FINE = norm.ppf((np.arange(2000) + 0.5) / 2000)  # stands for a standard normal one in an integral


@dataclass(frozen=True)
class Case:
    """``draw`` gives (y, prediction), or (y, prediction, environment) for a conditional case."""

    truth: float
    draw: Callable[[np.random.Generator, int], Sample]


def gaussians(correlation: float) -> Case:
    def draw(rng: np.random.Generator, n: int) -> Sample:
        p = rng.normal(size=n)
        return rng.normal(correlation * p, np.sqrt(1 - correlation**2)), p

    return Case(-np.log(1 - correlation**2) / 2, draw)


def mixture_and_label() -> Case:
    means = np.array([-2.0, 0.0, 1.5])

    def draw(rng: np.random.Generator, n: int) -> Sample:
        label = rng.integers(3, size=n)
        return label, rng.normal(means[label])

    return Case(_shift_information(means), draw)


def binary(tied: bool) -> Case:
    def draw(rng: np.random.Generator, n: int) -> Sample:
        p = expit(1.5 * _prediction(rng, n, tied))
        return rng.random(n) < p, p

    return Case(_label_information(expit(1.5 * (_LEVELS if tied else _FINE))), draw)


def capped(tied: bool) -> Case:
    """Return a price in dollars, of which an eighth sits at the cap."""
    cap, means = 1.4, (_LEVELS if tied else _FINE)[:, None]
    below = cap - (np.arange(2000) + 0.5) * _STEP
    masses = np.hstack([norm.pdf(below, means, 0.7) * _STEP, norm.sf(cap, means, 0.7)])

    def draw(rng: np.random.Generator, n: int) -> Sample:
        p = _prediction(rng, n, tied)
        return 100_000 * (np.minimum(rng.normal(p, 0.7), cap) + 3), 100_000 * (p + 3)

    return Case(float(entr(masses.mean(axis=0)).sum() - entr(masses).sum(axis=1).mean()), draw)


def conditional(labels: bool, tied: bool, environments: int, effect: float) -> Case:
    """Return a case in which each environment shifts the mean or the logit, with standard deviation ``effect``.

    Without an effect the environment follows the prediction, so that y and e are dependent until it is given.
    """
    shifts = norm.ppf((np.arange(environments) + 0.5) / environments)
    shifts *= effect / shifts.std()

    def draw(rng: np.random.Generator, n: int) -> Sample:
        p = _prediction(rng, n, tied)
        share = rng.random(n) if effect else norm.cdf(rng.normal(0.6 * p, 0.8))
        e = (share * environments).astype(int).clip(max=environments - 1)
        if labels:
            return rng.random(n) < expit(p + shifts[e]), expit(p), e
        return rng.normal(p + shifts[e]), p, e

    if labels:
        return Case(float(np.mean([_label_information(expit(p + shifts)) for p in (_LEVELS if tied else _FINE)])), draw)
    return Case(_shift_information(shifts), draw)


def cases() -> dict[str, Case]:
    """Return the cases that the estimators' stated accuracy covers."""
    by_name = {f"Gaussians, correlation {rho}": gaussians(rho) for rho in (0.0, 0.8, 0.99)}
    by_name["a Gaussian mixture and its label"] = mixture_and_label()
    for tied, prediction in ((True, "tied"), (False, "continuous")):
        by_name[f"binary label, {prediction} prediction"] = binary(tied)
        by_name[f"capped target, {prediction} prediction"] = capped(tied)
    return by_name | conditional_cases({False: (0.0, 0.47), True: (0.0, 1.1)})


def conditional_cases(effects: dict[bool, tuple[float, ...]]) -> dict[str, Case]:
    """Return the cases of sufficiency. ``effects`` has those of a continuous (False) and a binary target (True)."""
    return {
        f"sufficiency, {'binary' if labels else 'continuous'} target, {'tied' if tied else 'continuous'} prediction, "
        f"{environments} environments, effect {effect}": conditional(labels, tied, environments, effect)
        for labels in (False, True)
        for tied in (True, False)
        for environments in (4, 50)
        for effect in effects[labels]
    }


def _prediction(rng: np.random.Generator, n: int, tied: bool) -> np.ndarray:
    return rng.choice(_LEVELS, n) if tied else rng.normal(size=n)


def _shift_information(means: np.ndarray) -> float:
    """Between a unit normal and which of these equally likely means it has."""
    return float(entr(norm.pdf(_GRID[:, None], means).mean(axis=1)).sum() * _STEP - norm.entropy())


def _label_information(rates: np.ndarray) -> float:
    """Between a label and which of these equally likely rates it has."""
    return float(entr([rates.mean(), 1 - rates.mean()]).sum() - (entr(rates) + entr(1 - rates)).mean())
