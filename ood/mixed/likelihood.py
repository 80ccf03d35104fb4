"""This module gives the marginal likelihood of a random-intercept model and the posterior of its intercepts."""

from __future__ import annotations

from typing import Any, Literal

import torch
from torch import Tensor

from ood.core import Task
from ood.core.errors import ConfigError, DataError, choices
from ood.mixed import integrals
from ood.mixed.segments import Segments

DEFAULT_NODES = 64
MAX_NODES = 300  # beyond this the outer Hermite weights underflow


def marginal_log_likelihood(
    eta: Tensor,
    y: Tensor,
    groups: Tensor,
    sigma: Tensor | float,
    family: str = "bernoulli",
    *,
    noise: Tensor | float | None = None,
    integration: Literal["quadrature", "ode"] = "quadrature",
    nodes: int = DEFAULT_NODES,
    ode_limit: float = 10.0,
    ode_steps: int = 32,
) -> Tensor:
    """Return log ∫ ∏ᵢ p(yᵢ | ηᵢ + γ) N(γ; 0, σ²) dγ for each group (Eq 18 of the environment-modeling paper).

    Parameters
    ----------
    eta : tensor of shape (rows,)
        The fixed part of the linear predictor.
    y : tensor of shape (rows,)
    groups : tensor of shape (rows,)
        Integer ids, in any order and with any gaps.
    sigma : tensor or float
        The standard deviation of the intercept.
    family : {"bernoulli", "poisson", "gaussian"}
        With the logit link, the log link, or in closed form.
    noise : tensor or float, optional
        The Gaussian family's standard deviation.
    integration : {"quadrature", "ode"}
        Adaptive Gauss–Hermite quadrature with ``nodes`` nodes, or the paper's ODE with ``ode_steps`` steps over
        [−ode_limit, ode_limit].

    Returns
    -------
    tensor
        One value per distinct id, in ascending order of id, differentiable in ``eta``, ``sigma`` and ``noise``.

    Examples
    --------
    >>> marginal_log_likelihood(torch.zeros(2), torch.ones(2), torch.tensor([4, 7]), sigma=2.0).exp()
    tensor([0.5000, 0.5000])
    """
    eta, y, segments, sd, noise_sd = _prepare(eta, y, groups, sigma, family, noise, nodes)
    if integration not in ("quadrature", "ode"):
        raise ConfigError(f"Unknown integration {integration!r}. {choices(integration, ['quadrature', 'ode'])}")
    if noise_sd is not None:
        return integrals.gaussian(eta, y, segments, sd, noise_sd)[0]
    if integration == "quadrature":
        return integrals.adaptive(eta, y, segments, sd, Task.of_distribution(family), nodes)[0]
    if not (ode_limit > 0 and ode_steps >= 1 and sd > 0):
        raise ConfigError("The ODE needs sigma > 0, ode_limit > 0 and ode_steps >= 1.")
    return integrals.ode(eta, y, segments, sd, Task.of_distribution(family), ode_limit, ode_steps)[0]


def intercept_posterior(
    eta: Tensor,
    y: Tensor,
    groups: Tensor,
    sigma: Tensor | float,
    family: str = "bernoulli",
    *,
    noise: Tensor | float | None = None,
    nodes: int = DEFAULT_NODES,
) -> tuple[Tensor, Tensor]:
    """Return the posterior mean and standard deviation of each group's intercept.

    The parameters and the order of the groups are those of ``marginal_log_likelihood``.

    Returns
    -------
    mean, sd : tensors of shape (groups,)

    Examples
    --------
    >>> intercept_posterior(torch.zeros(3), torch.full((3,), 2.0), torch.zeros(3), 1.0, "gaussian", noise=1.0)
    (tensor([1.5000]), tensor([0.5000]))
    """
    eta, y, segments, sd, noise_sd = _prepare(eta, y, groups, sigma, family, noise, nodes)
    if noise_sd is not None:
        gain = sd.square() / (noise_sd.square() + segments.counts * sd.square())
        return (gain * segments.sum(y - eta))[0], (gain.sqrt() * noise_sd)[0]
    gamma, log_terms = integrals.adaptive_terms(eta, y, segments, sd, Task.of_distribution(family), nodes)
    weights = log_terms.softmax(dim=-1)
    mean = (weights * gamma).sum(dim=-1)
    return mean[0], (weights * (gamma - mean[..., None]).square()).sum(dim=-1).sqrt()[0]


def _prepare(
    eta: Any, y: Any, groups: Any, sigma: Any, family: str, noise: Any, nodes: int
) -> tuple[Tensor, Tensor, Segments, Tensor, Tensor | None]:
    """Check the arguments and give them a replica axis."""
    kind = Task.of_distribution(family).family
    if kind.is_gaussian != (noise is not None):
        raise ConfigError("Pass noise=, a standard deviation, with the gaussian family and with no other.")
    if not 1 <= nodes <= MAX_NODES:
        raise ConfigError(f"nodes={nodes} is out of range. Use 1 to {MAX_NODES}.")
    eta = torch.as_tensor(eta)
    if eta.dtype != torch.float64:
        eta = eta.float()
    y = torch.as_tensor(y, dtype=eta.dtype, device=eta.device)
    groups = torch.as_tensor(groups, device=eta.device)
    if eta.ndim != 1 or not len(eta) or not eta.shape == y.shape == groups.shape:
        shapes = ", ".join(str(tuple(value.shape)) for value in (eta, y, groups))
        raise DataError(f"eta, y and groups have shapes {shapes}. Give three non-empty vectors of one length.")
    if not (eta.isfinite().all() and y.isfinite().all() and groups.isfinite().all()):
        raise DataError("eta, y or groups holds NaN or infinity. Drop those rows.")
    if not kind.valid(y).all():
        raise DataError(f"In the {family} family each y must be {kind.support}.")
    distinct, ids = groups.unique(return_inverse=True)
    noise_sd = None if noise is None else _scale("noise", noise, eta)
    if noise_sd is not None and noise_sd == 0:
        raise ConfigError("noise must be greater than 0.")
    return eta[None], y[None], Segments(ids[None], len(distinct)), _scale("sigma", sigma, eta), noise_sd


def _scale(name: str, value: Any, like: Tensor) -> Tensor:
    scale = torch.as_tensor(value, dtype=like.dtype, device=like.device)
    if scale.numel() != 1 or not (scale.isfinite() & (scale >= 0)).all():
        raise ConfigError(f"{name} is a standard deviation: give one finite number that is not negative.")
    return scale.reshape(1, 1)
