"""Random-intercept likelihoods. Importing this package imports torch."""

from ood.core.errors import require

require("torch")

from ood.mixed.likelihood import intercept_posterior, marginal_log_likelihood  # noqa: E402
from ood.mixed.loss import NGMMLoss  # noqa: E402

__all__ = ["NGMMLoss", "intercept_posterior", "marginal_log_likelihood"]
