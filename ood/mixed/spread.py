"""The mean and variance of the sites' intercepts around a given fixed part, by restricted maximum likelihood."""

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
    """Each array has an entry per output."""

    response: Response
    mean: np.ndarray
    variance: np.ndarray
    mean_variance: np.ndarray
    """The error variance of ``mean``, which a new site's intercept inherits."""

    @property
    def doubt(self) -> np.ndarray:
        """The released name of ``mean_variance``."""
        return self.mean_variance

    @classmethod
    def first(cls, response: Response) -> Spread:
        zeros = np.zeros(response.task.outputs)
        return cls(response, zeros, zeros + response.noise**2 / 4, zeros)

    @classmethod
    def fit(cls, response: Response, terms: Terms, y: np.ndarray, sites: Sites) -> tuple[Spread, Posterior]:
        """Steps until nothing changes; and the posterior of each site's intercept."""
        spread, start = cls.first(response), None
        for _ in range(_MOST_STEPS):
            prior = spread.prior(sites.count)
            found = posterior(spread.response, terms, y, sites, prior, start=start)
            before, spread, start = spread, spread.step(terms, y, sites, prior, found), found.mean
            moves = [spread.mean - before.mean, spread.variance**0.5 - before.variance**0.5]
            if max(np.abs(moves).max(), abs(spread.response.noise - before.response.noise)) < 1e-5 * response.noise:
                break
        return spread, found

    def prior(self, sites: int, explained: Prior | None = None, new: bool = False) -> Prior:
        """``explained`` is what the context says of each site."""
        zeros = np.zeros((sites, len(self.mean)))
        explained = explained or Prior(zeros, zeros)
        return Prior(self.mean + explained.mean, self.variance + new * self.mean_variance + explained.variance)

    def step(self, terms: Terms, y: np.ndarray, sites: Sites, prior: Prior, found: Posterior) -> Spread:
        """One step of Fisher scoring, from the posterior that ``prior`` gave."""
        measured, error = found.evidence(prior)
        w, response = (
            1 / (prior.variance + error),
            with_noise(self.response, terms, y, sites.index, found, sites.weights),
        )
        mean_variance = 1 / w.sum(axis=0)
        shift = mean_variance * (w * (measured - prior.mean)).sum(axis=0)
        squares = (measured - prior.mean - shift) ** 2 + mean_variance - 1 / w
        # The classes share one variance: only their differences can be seen.
        variance = self.variance + (w**2 * squares).sum() / (w**2).sum()
        variance = variance.clip(self.variance / 4, self.variance * 4).clip(min=_SMALLEST * response.noise**2)
        if not response.is_gaussian:
            variance, shift, mean_variance = (
                variance.clip(max=_LARGEST),
                shift.clip(-1, 1),
                mean_variance.clip(max=_LARGEST),
            )
        return Spread(response, self.mean + shift, variance, mean_variance)
