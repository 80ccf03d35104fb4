"""This module estimates the mean and variance of the sites' intercepts around a given fixed part, by REML."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ood.mixed.effects import Posterior, Prior, posterior, with_noise
from ood.mixed.response import Response
from ood.mixed.terms import Sites, Terms

_SMALLEST, _LARGEST = 1e-6, 36.0  # variances, in units of the noise's; the second only for a logit or a log rate
_MOST_STEPS = 50


@dataclass(frozen=True)
class Spread:
    """This describes how the sites' intercepts are spread. Each array has an entry per output."""

    response: Response
    mean: np.ndarray
    variance: np.ndarray
    mean_variance: np.ndarray
    """This is the error variance of ``mean``, which a new site's intercept inherits."""

    @classmethod
    def first(cls, response: Response) -> Spread:
        zeros = np.zeros(response.task.outputs)
        return cls(response, zeros, zeros + response.noise**2 / 4, zeros)

    @classmethod
    def fit(cls, response: Response, terms: Terms, y: np.ndarray, sites: Sites) -> tuple[Spread, Posterior]:
        """Return the spread at which the steps converge, and the posterior of each site's intercept."""
        spread, start = cls.first(response), None
        for _ in range(_MOST_STEPS):
            prior = spread.prior(sites.count)
            effects = posterior(spread.response, terms, y, sites, prior, start=start)
            before, spread, start = spread, spread.step(terms, y, sites, prior, effects), effects.mean
            moves = [spread.mean - before.mean, spread.variance**0.5 - before.variance**0.5]
            if max(np.abs(moves).max(), abs(spread.response.noise - before.response.noise)) < 1e-5 * response.noise:
                break
        return spread, effects

    def prior(self, sites: int, explained: Prior | None = None, new: bool = False) -> Prior:
        """Return the prior of so many sites, given the part of their effects that a context has ``explained``."""
        zeros = np.zeros((sites, len(self.mean)))
        explained = explained or Prior(zeros, zeros)
        variance = self.variance + self.mean_variance if new else self.variance
        return Prior(self.mean + explained.mean, variance + explained.variance)

    def step(self, terms: Terms, y: np.ndarray, sites: Sites, prior: Prior, effects: Posterior) -> Spread:
        """Return the spread after one step of Fisher scoring, from the posterior that ``prior`` gave."""
        measured, error = effects.evidence(prior)
        response = with_noise(self.response, terms, y, sites.index, effects, sites.weights)
        w = 1 / (prior.variance + error)
        mean_variance = 1 / w.sum(axis=0)
        shift = mean_variance * (w * (measured - prior.mean)).sum(axis=0)
        squares = (measured - prior.mean - shift) ** 2 + mean_variance - 1 / w
        # The classes share one variance: only their differences can be seen.
        variance = self.variance + (w**2 * squares).sum() / (w**2).sum()
        variance = variance.clip(self.variance / 4, self.variance * 4).clip(min=_SMALLEST * response.noise**2)
        if not response.is_gaussian:
            variance, mean_variance = variance.clip(max=_LARGEST), mean_variance.clip(max=_LARGEST)
            shift = shift.clip(-1, 1)
        return Spread(response, self.mean + shift, variance, mean_variance)
