"""This is the NGMM likelihood as a torch module, for a training loop of your own."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from ood.core import ConfigError, Task
from ood.mixed.integrals import marginal_logit
from ood.mixed.likelihood import DEFAULT_NODES, marginal_log_likelihood


class NGMMLoss(nn.Module):
    """This computes the negative marginal log-likelihood per row (Eq 17) of any network's outputs.

    Its parameters are log σ and, for the Gaussian family, the log of the noise: give them to the optimiser too.

    Parameters
    ----------
    family : {"bernoulli", "poisson", "gaussian"}
    initial_sigma : float
        Where the standard deviation of the intercept starts.
    nodes : int
        The size of the quadrature rule.

    Examples
    --------
    >>> loss = NGMMLoss("bernoulli")
    >>> round(loss(torch.zeros(2), torch.ones(2), torch.tensor([0, 1])).item(), 4)
    0.6931
    """

    def __init__(self, family: str = "bernoulli", initial_sigma: float = 1.0, nodes: int = DEFAULT_NODES) -> None:
        super().__init__()
        has_noise = Task.of_distribution(family).family.is_gaussian
        if not initial_sigma > 0:
            raise ConfigError(f"initial_sigma={initial_sigma} is not allowed. Give a number above 0.")
        self.family, self.nodes = family, nodes
        self.log_sigma = nn.Parameter(torch.tensor(math.log(initial_sigma)))
        self.log_noise = nn.Parameter(torch.zeros(())) if has_noise else None

    @property
    def sigma(self) -> float:
        return self.log_sigma.exp().item()

    def forward(self, eta: Tensor, y: Tensor, groups: Tensor) -> Tensor:
        noise = None if self.log_noise is None else self.log_noise.exp()
        terms = (_column(eta), _column(y), groups, self.log_sigma.exp(), self.family)
        return -marginal_log_likelihood(*terms, noise=noise, nodes=self.nodes).sum() / len(y)

    def mean(self, eta: Tensor) -> Tensor:
        """Return the mean of y in a new environment, with the intercept integrated out (Eq 13)."""
        if self.family == "bernoulli":
            return marginal_logit(_column(eta), self.sigma, self.nodes).sigmoid()
        return _column(eta) if self.family == "gaussian" else (_column(eta) + self.sigma**2 / 2).exp()


def _column(values: Tensor) -> Tensor:
    return values.squeeze(1) if values.ndim == 2 else values
