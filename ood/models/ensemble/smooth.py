"""Penalised mixed models with a random intercept per site, on every fold from one pass over the rows.

Each term's penalty, the noise and the intercepts' variance maximise the marginal likelihood, by MacKay's fixed-point
steps. Classes and counts take one Newton step from a pilot fit, which makes theirs a Gaussian problem too.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ood.core import Family
from ood.mixed import Sites
from ood.models.ensemble.design import CURVE, Term

_STEPS, _PILOT_STEPS, _PILOT_PENALTY = 7, 6, 30.0
_POOLING = 0.15  # the degrees of freedom with which a term's variance is drawn to that of its kind
_FLAT = 1e-6


def matrix(terms: Sequence[Term], rows: int) -> np.ndarray:
    """A column of ones, then the terms."""
    return np.hstack([np.ones((rows, 1)), *(term.values for term in terms)])


def working_response(
    design: np.ndarray, y: np.ndarray, family: Family, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The response and the weights of a weighted least squares that approximates the likelihood of one output."""
    if family.is_gaussian:
        return y, times / times.mean()
    share = (times @ y + 0.5) / (times.sum() + 1)
    coefficients, penalty = np.zeros(design.shape[1]), np.full(design.shape[1], _PILOT_PENALTY)
    coefficients[0], penalty[0] = np.log(share / (1 - share) if family.is_bounded else share), _FLAT
    every = slice(None, None, -(-len(y) // 20_000))
    rows, own = design[every], y[every]
    for _ in range(_PILOT_STEPS):
        mean = family.mean(rows @ coefficients)
        rooted = rows * np.sqrt(times[every] * family.variance(mean))[:, None]
        step = np.linalg.solve(
            rooted.T @ rooted + np.diag(penalty), rows.T @ (times[every] * (own - mean)) - penalty * coefficients
        )
        coefficients += step * min(1, 4 / (np.abs(rows @ step).max() or 1))
    mean = family.mean(eta := (design @ coefficients).clip(-12, 12 if family.is_bounded else 60))
    return eta + (y - mean) / family.variance(mean), times * family.variance(mean)


@dataclass
class Moments:
    """All that the fits need of the rows: the sums of products within each fold, and the sums within each site."""

    products: np.ndarray
    site_sums: np.ndarray
    """The response is the last column of both."""
    site_folds: np.ndarray
    site_rows: np.ndarray
    terms: np.ndarray
    """Each column's term, from 1; the ones are 0."""
    kinds: np.ndarray
    """Each term's kind."""

    @classmethod
    def of(
        cls,
        terms: Sequence[Term],
        design: np.ndarray,
        response: np.ndarray,
        weights: np.ndarray,
        sites: Sites,
        folds: np.ndarray,
    ) -> Moments:
        """``folds`` has one per site."""
        from scipy.sparse import csr_matrix

        products = []
        for fold in range(folds.max() + 1):
            rows = folds[sites.index] == fold
            rooted = np.column_stack([design[rows], response[rows]]) * np.sqrt(weights[rows])[:, None]
            products.append(rooted.T @ rooted)
        member = csr_matrix((weights, (sites.index, np.arange(len(weights)))))
        own = np.repeat(np.arange(len(terms) + 1), [1, *(term.values.shape[1] for term in terms)])
        sums = np.column_stack([member @ design, member @ response])
        return cls(np.array(products), sums, folds, sites.sizes, own, np.array([-1, *(term.kind for term in terms)]))

    def fit(self, kinds: Collection[int], site_variance: float | None, has_noise: bool) -> np.ndarray:
        """The coefficients without each fold in turn, and last those from all. Terms of other kinds get zeros.

        ``site_variance`` None is estimated. Without ``has_noise``, the weights are the rows' precisions.
        """
        used = np.flatnonzero(np.isin(self.kinds[self.terms], [-1, *kinds]))
        both = np.append(used, len(self.terms))
        products, found = self.products[:, both][:, :, both], np.zeros((len(self.products) + 1, len(self.terms)))
        for fold, row in enumerate(found):
            own, kept = products.sum(axis=0) - products[fold : fold + 1].sum(axis=0), self.site_folds != fold
            sums, rows = self.site_sums[kept][:, both], self.site_rows[kept].sum()
            row[used] = _solve(own, sums, rows, self.terms[used], self.kinds, site_variance, has_noise)
        return found


def _solve(
    products: np.ndarray,
    sums: np.ndarray,
    rows: int,
    terms: np.ndarray,
    kinds: np.ndarray,
    site_variance: float | None,
    has_noise: bool,
) -> np.ndarray:
    from scipy.linalg import lapack

    variances, sizes = np.where(kinds == CURVE, 0.01, 0.05), sums[:, 0]
    noise, between = 0.5 if has_noise else 1.0, 0.1 if site_variance is None else site_variance
    for _ in range(_STEPS):
        gain = between / (noise + between * sizes)
        rooted = sums * np.sqrt(gain)[:, None]
        precision, penalty = (products - rooted.T @ rooted) / noise, np.append(_FLAT, 1 / variances[terms[1:]])
        diagonal = penalty + 1e-10 * precision.diagonal()[:-1]
        root = lapack.dtrtri(np.linalg.cholesky(precision[:-1, :-1] + np.diag(diagonal)), lower=1)[0]
        coefficients = root.T @ (root @ precision[:-1, -1])

        freedom = 1 - penalty * (root * root).sum(axis=0)
        squares, counts = (np.bincount(terms, each, len(kinds)) for each in (coefficients**2, freedom.clip(min=1e-9)))
        usual = (np.bincount(kinds + 1, squares) / np.bincount(kinds + 1, counts).clip(min=1e-9))[kinds + 1]
        variances = ((squares + _POOLING * usual) / (counts + _POOLING)).clip(1e-7, 100)
        residual = np.append(-coefficients, 1)
        intercepts, site_freedom = gain * (totals := sums @ residual), gain @ sizes
        if site_variance is None:
            between = max(intercepts @ intercepts / max(site_freedom - 1, site_freedom / 2), 1e-5)
        if has_noise:
            left = residual @ products @ residual - 2 * intercepts @ totals + sizes @ intercepts**2
            noise = max(left / max(rows - freedom.sum() - site_freedom, rows / 10), 1e-6)
    return np.asarray(coefficients)
