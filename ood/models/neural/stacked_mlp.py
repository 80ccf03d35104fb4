"""This is a stack's pass through its MLP on the CPU, with the gradient written out.

Autograd would allocate about ten activations per step, which together do not fit in the cache. This uses a few, and
the same ones at every step. It can be differentiated once, and overwrites the features while doing so.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


class Workspace:
    """This keeps the tensors that a finished step no longer needs, for the next step."""

    def __init__(self) -> None:
        self._free: dict[tuple[int, ...], list[Tensor]] = {}

    def take(self, like: Tensor, width: int) -> Tensor:
        free = self._free.get(shape := (*like.shape[:2], width))
        return free.pop() if free else like.new_empty(shape)

    def give(self, tensor: Tensor) -> None:
        self._free.setdefault(tuple(tensor.shape), []).append(tensor)


def affine(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return ``inputs @ weight + bias`` for each replica. A product with one column is slow, so it is transposed."""
    if len(weight) > 1 and weight.shape[2] == 1:
        return torch.baddbmm(bias, weight.view(len(weight), 1, -1), inputs.mT).view(len(weight), -1, 1)
    return torch.baddbmm(bias, inputs, weight)


class StackedPass(torch.autograd.Function):
    """This maps inputs (replicas, rows, columns) and each layer's weight and bias to the outputs and the features."""

    @staticmethod
    def forward(ctx: Any, workspace: Workspace, inputs: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
        values = [inputs]
        for weight, bias in zip(parameters[:-2:2], parameters[1:-2:2], strict=True):
            values.append(torch.baddbmm(bias, values[-1], weight, out=workspace.take(inputs, weight.shape[2])).relu_())
        ctx.set_materialize_grads(False)
        ctx.workspace, ctx.values, ctx.weights = workspace, values, parameters[::2]
        return affine(values[-1], *parameters[-2:]), values[-1].detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor, of_features: Tensor | None) -> tuple[Tensor | None, ...]:
        of_parameters: list[Tensor] = []
        gradient, last = gradient.contiguous(), len(ctx.weights) - 1
        for layer in range(last, -1, -1):
            weight, read = ctx.weights[layer], ctx.values[layer]
            if is_column := weight.shape[2] == 1:
                of_weight = torch.bmm(gradient.view(len(read), 1, -1), read).view_as(weight)
            else:
                of_weight = torch.bmm(read.mT, gradient)
            of_parameters += [gradient.sum(dim=1, keepdim=True), of_weight]
            earlier = None
            if layer or ctx.needs_input_grad[1]:
                out = ctx.workspace.take(read, read.shape[2]) if layer else None
                earlier = (torch.mul if is_column else torch.bmm)(gradient, weight.mT, out=out)
            if layer < last:
                ctx.workspace.give(gradient)
            if layer:
                assert earlier is not None
                if layer == last and of_features is not None:
                    earlier.add_(of_features)
                gradient = torch.ops.aten.threshold_backward.grad_input(earlier, read, 0, grad_input=earlier)
                ctx.workspace.give(read)
        return None, earlier, *reversed(of_parameters)
