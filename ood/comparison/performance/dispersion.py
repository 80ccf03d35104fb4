"""A dispersion is the ratio of an estimate's sandwich variance to the variance that a simple model gives it.

It takes up whatever that model leaves out: persons with several rows, overdispersion, and weights that depend on the
outcome.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from ood.comparison.performance.site_rows import SiteRows
from ood.core.metrics import ratio

_MODEL_FREEDOM = 2
"""The simple model counts as so many degrees of freedom in the common dispersion."""
_COMMON_FREEDOM = 20
"""The common dispersion counts as so many degrees of freedom in that of one site."""


@dataclass(frozen=True)
class Sandwich:
    """This holds each site's sandwich variance, with persons as clusters, and its degrees of freedom."""

    variances: np.ndarray
    freedom: np.ndarray

    @classmethod
    def of(cls, rows: SiteRows, influence: np.ndarray) -> Sandwich:
        """Return it, given each row's influence on its site's estimate. A NaN influence gives a NaN variance."""
        squares = rows.by_person(influence) ** 2
        variances = rows.over_persons(squares)
        freedom = np.nan_to_num(2 * ratio(variances**2, rows.over_persons(squares**2)))
        return cls(variances, np.minimum(freedom, rows.persons - 1))


def common_dispersion(sandwich: Sandwich, modelled: np.ndarray, precisions: np.ndarray) -> float:
    """Return the dispersion of the mean of the sites, weighted by their precisions.

    The pooling uses this one. A site's own is correlated with its estimate, and would bias the pooled value.
    """
    known = np.isfinite(sandwich.variances * modelled * precisions)
    if not (total := precisions[known] ** 2 @ modelled[known]):
        return 1.0
    freedom, dispersion = sandwich.freedom[known].sum(), precisions[known] ** 2 @ sandwich.variances[known] / total
    return float((freedom * dispersion + _MODEL_FREEDOM) / (freedom + _MODEL_FREEDOM))


def site_dispersions(sandwich: Sandwich, modelled: np.ndarray, common: float) -> np.ndarray:
    """Return the dispersion for each site's own 95% interval.

    It is the site's, raised towards the common one as far as it is uncertain, and widened as by Student's t.
    """
    dispersions = np.nan_to_num(ratio(sandwich.variances, modelled))
    borrowed = min(_COMMON_FREEDOM, sandwich.freedom.sum() + _MODEL_FREEDOM)
    freedom = sandwich.freedom + borrowed
    moderated = (sandwich.freedom * dispersions + borrowed * common) / freedom
    return np.asarray(np.maximum(dispersions, moderated) * (stdtrit(freedom, 0.975) / ndtri(0.975)) ** 2)
