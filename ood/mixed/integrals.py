"""This module integrates over the intercept (Eq 18 of the environment-modeling paper), in three ways.

``eta`` and ``y`` have shape (replicas, rows), ``sigma`` and ``noise`` (replicas, 1), and a log-likelihood
(replicas, slots). An empty slot has log-likelihood zero. Nothing here checks its arguments.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from ood.core import Task
from ood.core.prediction import normal_rule
from ood.mixed.fused import Quadrature
from ood.mixed.mode import find_mode
from ood.mixed.response import Response
from ood.mixed.segments import Segments
from ood.mixed.terms import Sites, Terms

_LOG_2PI = math.log(2 * math.pi)
EASY_MODE_STEPS, HARD_MODE_STEPS = 3, 5
"""The steps of a GPU's search that suffice for a batch of binary rows, and for whole environments or counts."""
_MODE_GAIN = 5e-7  # nats, or a thousandth of a posterior standard deviation


def gaussian(eta: Tensor, y: Tensor, groups: Segments, sigma: Tensor, noise: Tensor) -> Tensor:
    """Return the closed form, split into within and between parts so that nothing cancels."""
    residual, n, variance = y - eta, groups.counts, noise.square()
    mean = groups.mean(residual)
    within = groups.sum((residual - groups.spread(mean)).square())
    inflation = n * (sigma.square() / variance)
    squares = (within + n * mean.square() / (1 + inflation)) / variance
    return -0.5 * (n * (_LOG_2PI + variance.log()) + inflation.log1p() + squares)


class GaussianTotal(torch.autograd.Function):
    """This is ``gaussian`` summed over slots, (replicas,), from y − η and the logarithms of σ and the noise.

    With the gradient written out, a training step takes a third of the operations. It can be differentiated once.
    """

    @staticmethod
    def forward(ctx: Any, residual: Tensor, log_sigma: Tensor, log_noise: Tensor, groups: Segments) -> Tensor:
        ratio, precision = (log_sigma - log_noise).mul_(2).exp_(), (-2 * log_noise).exp_()
        inflation, total, rows = groups.counts * ratio, groups.sum(residual), residual.shape[1]
        kept = (inflation + 1).reciprocal_()
        intercept = total.mul_(kept) * ratio  # its posterior mean
        rest = residual - groups.spread(intercept)
        slope = rest * precision
        within = rest.mul_(slope).sum(dim=1, keepdim=True)
        between = total.mul_(intercept).sum(dim=1, keepdim=True).mul_(precision)
        shrunk = kept.mul_(inflation).sum(dim=1, keepdim=True)
        ctx.save_for_backward(slope, between - shrunk, (within + shrunk).sub_(rows))
        deviance = (
            inflation.log1p_().sum(dim=1, keepdim=True).add_(within).add_(between).add_(log_noise, alpha=2 * rows)
        )
        return deviance.add_(rows * _LOG_2PI).mul_(-0.5).view(-1)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (slope, of_sigma, of_noise), gradient = ctx.saved_tensors, gradient[:, None]
        return slope * -gradient, of_sigma * gradient, of_noise * gradient, None


def adaptive(
    eta: Tensor, y: Tensor, groups: Segments, sigma: Tensor, task: Task, nodes: int, steps: int | None = None
) -> Tensor:
    """Integrate by adaptive Gauss–Hermite quadrature.

    The search for the modes runs until it converges. On a GPU that test would make the host wait, so ``steps`` asks for
    that many steps of the search in ``fused`` instead.
    """
    if steps is not None:
        rule = _hermite(nodes, eta.dtype, eta.device)
        return Quadrature.apply(eta, sigma, y, groups, task.family, rule, steps)  # an empty slot's is zero to rounding
    return adaptive_terms(eta, y, groups, sigma, task, nodes)[1].logsumexp(dim=-1) * (groups.counts > 0)


def adaptive_terms(
    eta: Tensor, y: Tensor, groups: Segments, sigma: Tensor, task: Task, nodes: int
) -> tuple[Tensor, Tensor]:
    """Return the intercept at each node, and the logarithm of that node's term in the sum."""
    gamma, log_weights = place_nodes(eta, y, groups, sigma, task, nodes)
    return gamma, log_weights + groups.sum(task.family.log_prob(eta[..., None] + groups.spread(gamma), y[..., None]))


def place_nodes(
    eta: Tensor, y: Tensor, groups: Segments, sigma: Tensor, task: Task, nodes: int, start: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the intercept at each node, and the logarithm of that node's weight: (replicas, slots, nodes).

    The nodes are placed in z = γ/σ, which keeps σ = 0 regular. They are constants to autograd: the integral
    does not depend on where they lie, so the gradient is the same rule applied to the integrand's gradient.
    ``start`` is a guess at each slot's mode in z, which saves steps.
    """
    with torch.no_grad():
        mode, width = _mode(eta, y, groups, sigma, task, start)
        points, log_weights = _hermite(nodes, eta.dtype, eta.device)
        z = mode + width * points
        log_weights = log_weights + width.log() - z.square() / 2
    return sigma[..., None] * z, log_weights


def ode(eta: Tensor, y: Tensor, groups: Segments, sigma: Tensor, task: Task, limit: float, steps: int) -> Tensor:
    """Integrate as the paper does: solve I'(γ) = integrand from −limit to limit.

    The right side does not involve I, so fixed Runge–Kutta steps are Simpson's rule, summed here in log space.
    """
    gamma = torch.linspace(-limit, limit, 2 * steps + 1, dtype=eta.dtype, device=eta.device)
    weights = torch.full_like(gamma, 2.0)
    weights[1::2] = 4.0
    weights[:: 2 * steps] = 1.0
    log_prior = -0.5 * ((gamma / sigma[..., None]).square() + _LOG_2PI) - sigma[..., None].log()
    log_terms = groups.sum(task.family.log_prob(eta[..., None] + gamma, y[..., None])) + log_prior
    return (log_terms + (weights * limit / (3 * steps)).log()).logsumexp(dim=-1) * (groups.counts > 0)


def marginal_logit(eta: Tensor, sigma: float, nodes: int) -> Tensor:
    """Return the logit of P(y = 1) in a new environment (Eq 13), for a vector of fixed parts.

    Only the less likely class is integrated, which keeps its tail accurate and the sign of η (Proposition 1).
    """
    alone = Segments(torch.arange(len(eta), device=eta.device)[None], len(eta))
    low = -eta.abs()[None]
    log_p = adaptive(low, torch.ones_like(low), alone, eta.new_full((1, 1), sigma), Task("binary"), nodes)[0]
    return eta.sign() * ((-log_p.exp()).log1p() - log_p).abs()


@cache
def _hermite(nodes: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    points, weights = normal_rule(nodes)
    log_weights = np.log(weights) + points**2 / 2
    return torch.as_tensor(points, dtype=dtype, device=device), torch.as_tensor(log_weights, dtype=dtype, device=device)


def _mode(
    eta: Tensor, y: Tensor, groups: Segments, sigma: Tensor, task: Task, start: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return each slot's mode in z and the standard deviation there, (replicas, slots, 1), or NaN after divergence."""
    fixed, target, scale = (part.detach().cpu().numpy().astype(float) for part in (eta, y, sigma))
    sd, sites = scale.repeat(groups.size).reshape(-1, 1), Sites(groups.flat.cpu().numpy(), len(eta) * groups.size)
    terms, zeros = Terms(fixed.reshape(-1, 1)), np.zeros_like(sd)
    guess = zeros if start is None else start.numpy().reshape(-1, 1)
    with np.errstate(all="ignore"):
        mode_and_width = find_mode(Response(task), terms, target.ravel(), sites, guess, zeros, sd, _MODE_GAIN)
    mode, width = (torch.from_numpy(part.reshape(len(eta), -1, 1)).to(eta) for part in mode_and_width)
    return mode, width
