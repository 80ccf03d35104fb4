"""Pretrained networks use a few operations whose gradient a GPU adds up in no fixed order. These are replaced here."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode


class _ResizeOnHost(TorchFunctionMode):
    """A vision transformer resizes its learned positions to the image. They are few, so the host can do that."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is functional.interpolate and args[0].requires_grad:
            return func(args[0].cpu(), *args[1:], **kwargs).to(args[0].device)
        return func(*args, **kwargs or {})


@contextmanager
def repeatable_gradients(device: torch.device) -> Iterator[None]:
    """Make the operations in the block such that their gradients repeat, if a GPU is to train repeatably."""
    if device.type != "cpu" and torch.is_grad_enabled() and torch.are_deterministic_algorithms_enabled():
        with sdpa_kernel(SDPBackend.MATH), _ResizeOnHost():
            yield
    else:
        yield
