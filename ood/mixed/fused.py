"""On a GPU, adaptive quadrature takes a fixed, small number of large operations, and the host waits for none.

A GPU computes many points as fast as one, and its time goes into launching operations. So the mode is found by
trying many points at once where ``mode.find_mode`` takes many steps, and the gradient is written out.
``docs/speed.md`` counts the operations.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import torch
from torch import Tensor

from ood.core import Family
from ood.mixed.segments import Segments

SECTIONS = 64
"""Each step of the search makes the interval that holds a mode so many times narrower."""
_REACH = 12.0  # the search covers asinh(z) within ±12: 81,000 prior standard deviations


class Quadrature(torch.autograd.Function):
    """This is ``integrals.adaptive`` on a GPU. ``rule`` is the nodes and their log weights.

    Inside, replicas lie end to end: a row's tensors are (rows, points), and a slot's (slots, points).
    """

    @staticmethod
    def forward(
        ctx: Any,
        eta: Tensor,
        sigma: Tensor,
        y: Tensor,
        groups: Segments,
        family: Family,
        rule: tuple[Tensor, Tensor],
        steps: int,
    ) -> Tensor:
        slot, fixed, target = groups.flat, eta.reshape(-1, 1), y.reshape(-1, 1)
        scale = sigma.expand_as(eta).reshape(-1, 1)
        pull = -scale * target

        # The log-integrand is concave in z = γ/σ, so the points at which it still rises count the sections to skip.
        low = eta.new_full((len(eta) * groups.size, 1), -_REACH)
        for step in range(1, steps + 1):
            width = 2 * _REACH / SECTIONS**step
            z = low.add(_cuts(eta.dtype, eta.device), alpha=width).sinh_()
            mean = family.mean(fixed.addcmul(scale, z.index_select(0, slot)))
            rising = z.index_add_(0, slot, pull.addcmul(scale, mean)).signbit()
            low.add_(rising.sum(dim=1, keepdim=True), alpha=width)
        mode = low.add_(width / 2).sinh_()
        variance = family.variance(family.mean(fixed.addcmul(scale, mode.index_select(0, slot))))
        sd = torch.ones_like(mode).index_add_(0, slot, variance * scale.square()).rsqrt_()

        z = mode.addcmul(sd, rule[0])
        at_rows = z.index_select(0, slot)
        linear = fixed.addcmul(scale, at_rows)
        log_terms = rule[1].addcmul(z, z, value=-0.5).index_add_(0, slot, family.log_prob(linear, target))
        total = log_terms.logsumexp(dim=1, keepdim=True)

        # The gradient is the posterior mean of the integrand's: of y − μ for η, and of z·(y − μ) for σ.
        residuals = log_terms.softmax(dim=1).index_select(0, slot).mul_(target - family.mean(linear))
        ctx.slot, ctx.shape = slot, eta.shape
        ctx.save_for_backward(residuals, at_rows)
        return total.add_(sd.log_()).view(len(eta), groups.size)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        residuals, z = ctx.saved_tensors
        weighted = (gradients[0].reshape(-1, 1).index_select(0, ctx.slot) * residuals).view(*ctx.shape, -1)
        of_sigma = (weighted * z.view_as(weighted)).sum(dim=(1, 2))[:, None]
        return weighted.sum(dim=2), of_sigma, None, None, None, None, None


@cache
def _cuts(dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.arange(1, SECTIONS, dtype=dtype, device=device)
