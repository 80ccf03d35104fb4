"""This module gives counts a working variance: that of a negative binomial, with one frailty per person.

The means come from the scores and the overall ratio of observed to expected, so a site's own counts hardly move them.
"""

from __future__ import annotations

import numpy as np

from ood.comparison.performance.site_rows import SiteRows
from ood.core.metrics import ratio


def count_dispersions(rows: SiteRows) -> np.ndarray:
    """Return for each site the variance of its weighted total, over the variance that Poisson counts would give it."""
    means, frailty = _means_and_frailty(rows)
    shared = rows.over_persons(rows.by_person(rows.weights * means) ** 2)
    return 1 + frailty * ratio(shared, rows.sum(rows.weights**2 * means))


def squared_error_dispersion(rows: SiteRows) -> float:
    """Return the variance of a squared error over its mean, for all sites together.

    A sample often lacks the rare large counts that carry this variance, so its sandwich alone is too small.
    """
    means, frailty = _means_and_frailty(rows)
    extra_variances = frailty * means**2
    variances = means + extra_variances
    shared = rows.by_person(np.sqrt(6 * frailty * variances**2 + 2 * extra_variances**2))
    unshared = variances + 2 * variances**2 - 2 * extra_variances**2
    return float(ratio(shared @ shared + unshared.sum(), variances.sum()))


def _means_and_frailty(rows: SiteRows) -> tuple[np.ndarray, float]:
    """Return each row's mean, and the variance of the frailty by the method of moments within sites."""
    y, expected = rows.observed[:, 0], rows.expected[:, 0]
    site_means = expected * np.nan_to_num(ratio(rows.sum(y), rows.sum(expected)))[rows.site]
    if not site_means.any():
        return expected, 0.0
    means = expected * y.sum() / expected.sum()
    return means, max(0.0, float(((y - site_means) ** 2 - y).sum() / (site_means @ means)))
