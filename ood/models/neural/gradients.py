"""A penalty whose gradient is known in closed form, which spares autograd's copies of the features."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor


class _Known(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, features: Tensor, gradient: Tensor) -> Tensor:
        ctx.save_for_backward(gradient)
        return value.clone()

    @staticmethod
    def backward(ctx: Any, *weights: Tensor) -> tuple[None, Tensor, None]:
        (gradient,) = ctx.saved_tensors
        return None, gradient * weights[0].view(-1, *[1] * (gradient.ndim - 1)), None


def with_gradient(value: Tensor, features: Tensor, gradient: Tensor) -> Tensor:
    """``value`` (replicas,), as a function of ``features`` that has this gradient."""
    return _Known.apply(value, features, gradient)
