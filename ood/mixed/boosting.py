"""This module gives a boosted tree the derivatives of the marginal likelihood in each row's fixed part."""

from __future__ import annotations

import numpy as np

from ood.mixed.effects import Prior, posterior
from ood.mixed.response import Response
from ood.mixed.terms import Sites, Terms

NODES = 5
_FLATTEST = 0.1


def newton_terms(
    response: Response,
    terms: Terms,
    y: np.ndarray,
    sites: Sites,
    prior: Prior,
    start: np.ndarray | None = None,
    is_narrow: bool = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the gradient and the Hessian's diagonal of the negative log-likelihood, and the sites' posterior means.

    For a Gaussian response the first two are multiplied by the noise variance, which keeps XGBoost's penalties on
    their usual scale.
    """
    site, family = sites.index, response.task.family
    if response.is_gaussian:
        errors, sizes = terms.fixed[:, 0] - y, sites.sizes[:, None]
        gain = prior.variance / (response.noise**2 + sizes * prior.variance)
        intercepts = prior.mean - gain * (sites.sum(errors)[:, None] + sizes * prior.mean)
        return errors + intercepts[:, 0][site], (1 - gain[:, 0]).clip(min=_FLATTEST)[site], intercepts
    if is_narrow and start is not None:
        # Large sites' posteriors are so narrow that the mode stands for them, and one step keeps up with it.
        mean = family.mean(terms.fixed + start[site])
        variance = 1 / (1 / prior.variance + sites.sum(family.variance(mean)))
        pull = sites.sum(family.residual(y[:, None], mean)) - (start - prior.mean) / prior.variance
        intercepts = start + (variance * pull / 2).clip(-1, 1)
    else:
        effects = posterior(response, terms, y, sites, prior, NODES, start)
        mean = np.einsum("rn,rno->ro", effects.weights[site], family.mean(terms.eta(effects.points[site])))
        intercepts, variance = effects.mean, effects.variance
    hidden = family.variance(mean) * variance[site]
    curvature = family.variance(mean) * (1 - hidden).clip(min=_FLATTEST)
    return -family.residual(y[:, None], mean), family.tree_curvature(curvature, y[:, None]).clip(min=1e-12), intercepts
