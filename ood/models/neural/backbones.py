"""A backbone is a network from inputs to outputs, with a leading replica axis."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from math import prod
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ood.core.benchmark import InputKind
from ood.core.component import locate
from ood.core.errors import ConfigError, choices
from ood.models.neural.stacked_mlp import StackedPass, Workspace, affine


class Backbone(nn.Module):
    """This maps inputs (replicas, rows, ...) to outputs (replicas, rows, outputs).

    A subclass writes ``embed`` and has a last layer ``head``, or writes ``forward`` too.
    There is one replica per generator, and each draws its initial weights from its own. Graphs come as a
    ``GraphBatch``. A subclass's further keyword arguments come from ``model.backbone_settings``.
    """

    input_kinds: ClassVar[tuple[InputKind, ...]] = ("table", "images")
    single_thread: ClassVar[bool] = False
    """Whether to train on one thread. That is faster for small products, and the same on any number of cores."""

    def __init__(
        self, row_shape: Sequence[int], hidden: Sequence[int], outputs: int, rngs: Sequence[np.random.Generator]
    ) -> None:
        super().__init__()

    def embed(self, inputs: Any) -> Tensor:
        """Return the representation f(x) that the last linear layer reads."""
        raise NotImplementedError

    def forward(self, inputs: Any) -> Tensor:
        return self.head(self.embed(inputs))  # type: ignore[operator]

    def with_features(self, inputs: Any) -> tuple[Tensor, Tensor | None]:
        """Return the outputs, and the features of the same pass. These are None if a subclass writes ``forward``."""
        if type(self).forward is not Backbone.forward:
            return self(inputs), None
        features = self.embed(inputs)
        return self.head(features), features  # type: ignore[operator]

    @property
    def feature_count(self) -> int:
        """The width of ``embed``. Without a linear layer called ``head``, a subclass must define it."""
        head = getattr(self, "head", None)
        if not isinstance(head, nn.Linear | StackedLinear):
            raise ConfigError(
                f"This method needs the width of the features. Give {type(self).__name__} a feature_count."
            )
        return int(head.weight.shape[1])


def check_settings(backbone: str, settings: Mapping[str, Any]) -> None:
    """Refuse ``backbone_settings`` that this class does not take after the four arguments of ``Backbone``."""
    parameters = inspect.signature(locate(backbone, Backbone)).parameters.values()
    names = [each.name for place, each in enumerate(parameters) if place >= 4 or each.kind == each.KEYWORD_ONLY]
    if all(each.kind != each.VAR_KEYWORD for each in parameters) and (unknown := settings.keys() - set(names)):
        fix = choices(min(unknown), names) if names else "It has none; a pretrained backbone has."
        raise ConfigError(f"{backbone} has no setting model.backbone_settings.{min(unknown)}. {fix}")


@contextmanager
def seeded_weights(rngs: Sequence[np.random.Generator]) -> Iterator[None]:
    """Make torch's own layers draw their initial weights from the generator of a single replica."""
    (rng,) = rngs
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


class Wrapped(Backbone):
    """This runs a copy of a user's module, with the weights that it has, as one replica."""

    def __init__(self, module: nn.Module, outputs: int) -> None:
        super().__init__((), (), outputs, ())
        if not isinstance(module, nn.Module):
            raise ConfigError(f"module is a {type(module).__name__}. Give an instance of torch.nn.Module.")
        self.module, self.outputs = deepcopy(module), outputs

    def embed(self, inputs: Tensor) -> Tensor:
        return self(inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        values, rows = self.module(inputs[0]), inputs.shape[1]
        if values.numel() != rows * self.outputs:
            raise ConfigError(
                f"The module gives the shape {tuple(values.shape)} for {rows} rows. Give it {self.outputs} "
                "output(s) per row."
            )
        return values.reshape(1, rows, self.outputs)


class StackedLinear(nn.Module):
    """This computes independent linear layers as one batched product. They start as ``torch.nn.Linear`` does."""

    def __init__(self, inputs: int, outputs: int, rngs: Sequence[np.random.Generator]) -> None:
        super().__init__()
        bound = max(inputs, 1) ** -0.5
        values = torch.from_numpy(np.stack([rng.uniform(-bound, bound, (inputs + 1, outputs)) for rng in rngs]))
        self.weight = nn.Parameter(values[:, :-1].clone())
        self.bias = nn.Parameter(values[:, -1:].clone())

    def forward(self, inputs: Tensor) -> Tensor:
        return affine(inputs, self.weight, self.bias)


class MLP(Backbone):
    """This applies ReLU layers to the flattened input. With no hidden layer it is a linear model."""

    single_thread = True
    workspace: Workspace | None = None
    """The tensors that a stack reuses from step to step. It is set only while a stack trains on the CPU."""

    def __init__(
        self, row_shape: Sequence[int], hidden: Sequence[int], outputs: int, rngs: Sequence[np.random.Generator]
    ) -> None:
        super().__init__(row_shape, hidden, outputs, rngs)
        widths = [prod(row_shape), *hidden]
        self.layers = nn.ModuleList(StackedLinear(a, b, rngs) for a, b in pairwise(widths))
        self.head = StackedLinear(widths[-1], outputs, rngs)
        if not hidden:
            nn.init.zeros_(self.head.weight)  # there is no symmetry to break

    def embed(self, inputs: Tensor) -> Tensor:
        values = inputs.flatten(2)
        for layer in self.layers:
            values = layer(values).relu_()
        return values

    def with_features(self, inputs: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.workspace is None or not (self.training and torch.is_grad_enabled() and len(self.layers)):
            return super().with_features(inputs)
        layers: list[Any] = [*self.layers, self.head]
        return StackedPass.apply(self.workspace, inputs.flatten(2), *(p for a in layers for p in (a.weight, a.bias)))


class WithSlopes(Backbone):
    """This gives another backbone's outputs, followed by some linear functions of the inputs.

    Through hidden layers a random slope on x would often settle on |x|, which fits nearly as well in training.
    """

    def __init__(
        self, fixed: Backbone, row_shape: Sequence[int], count: int, rngs: Sequence[np.random.Generator]
    ) -> None:
        super().__init__(row_shape, (), count, rngs)
        self.fixed, self.slopes = fixed, StackedLinear(prod(row_shape), count, rngs)
        self.single_thread = fixed.single_thread  # type: ignore[misc]
        with torch.no_grad():
            self.slopes.weight.mul_(0.3)
            self.slopes.bias.zero_()

    @property
    def head(self) -> Any:
        return self.fixed.head

    def embed(self, inputs: Tensor) -> Tensor:
        return self.fixed.embed(inputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([self.fixed(inputs), self.slopes(inputs.flatten(2))], dim=2)


class CNN(Backbone):
    """This is the image network of the environment-modeling paper (Appendix C.4).

    It has a 3×3 convolution of stride 2 and a ReLU per entry of ``hidden``, average pooling and a linear layer.
    """

    input_kinds = ("images",)

    def __init__(
        self, row_shape: Sequence[int], hidden: Sequence[int], outputs: int, rngs: Sequence[np.random.Generator]
    ) -> None:
        super().__init__(row_shape, hidden, outputs, rngs)
        channels = [row_shape[0], *hidden]
        with seeded_weights(rngs):
            self.layers = nn.ModuleList(nn.Conv2d(a, b, 3, stride=2, padding=1) for a, b in pairwise(channels))
            self.head = nn.Linear(channels[-1], outputs)

    def embed(self, inputs: Tensor) -> Tensor:
        values = inputs[0].contiguous(memory_format=torch.channels_last)
        for layer in self.layers:
            values = layer(values).relu_()
        return values.mean(dim=(2, 3))[None]


class DomainBedCNN(CNN):
    """This is DomainBed's network for MNIST, with ``hidden=[64,128,128,128]``.

    Each 3×3 convolution has a ReLU and normalisation in 8 groups, and the second has stride 2. Average pooling follows.
    """

    def __init__(
        self, row_shape: Sequence[int], hidden: Sequence[int], outputs: int, rngs: Sequence[np.random.Generator]
    ) -> None:
        if any(width % 8 for width in hidden):
            raise ConfigError(f"DomainBedCNN needs widths that are multiples of 8, not model.hidden={list(hidden)}.")
        super().__init__(row_shape, hidden, outputs, rngs)
        for index, layer in enumerate(self.layers):
            layer.stride = (2, 2) if index == 1 else (1, 1)  # type: ignore[assignment]
        self.norms = nn.ModuleList(nn.GroupNorm(8, width) for width in hidden)

    def embed(self, inputs: Tensor) -> Tensor:
        values = inputs[0].contiguous(memory_format=torch.channels_last)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            values = norm(layer(values).relu_())
        return values.mean(dim=(2, 3))[None]
