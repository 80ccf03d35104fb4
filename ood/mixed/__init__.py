"""This package gives the marginal likelihood of a site's rows, the posterior of its effects, and its context.

``NGMMLoss``, ``marginal_log_likelihood`` and ``intercept_posterior`` work on tensors, and import torch when first
used. The rest needs NumPy and SciPy only.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ood.core.errors import require
from ood.mixed.context import Context, Summary
from ood.mixed.effects import Effects, Prior, posterior
from ood.mixed.response import Response
from ood.mixed.spread import Spread
from ood.mixed.terms import Sites, Terms

if TYPE_CHECKING:
    from ood.mixed.likelihood import intercept_posterior, marginal_log_likelihood
    from ood.mixed.loss import NGMMLoss

__all__ = [
    "Context",
    "Effects",
    "NGMMLoss",
    "Prior",
    "Response",
    "Sites",
    "Spread",
    "Summary",
    "Terms",
    "intercept_posterior",
    "marginal_log_likelihood",
    "posterior",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'ood.mixed' has no attribute {name!r}")
    require("torch")
    return getattr(import_module("ood.mixed.loss" if name == "NGMMLoss" else "ood.mixed.likelihood"), name)
