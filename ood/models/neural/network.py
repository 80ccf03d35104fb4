"""A backbone together with the other tensors that its objective learns."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from ood.models.neural.backbones import Backbone


class Network(nn.Module):
    """``learned`` holds one scalar per replica and name, such as NGMM's log σ."""

    def __init__(self, backbone: Backbone, learned: Mapping[str, float], replicas: int = 1) -> None:
        super().__init__()
        self.backbone = backbone
        self.learned = nn.ParameterDict(
            {name: torch.full((replicas, 1), start, dtype=torch.float64) for name, start in learned.items()}
        )
        self.offset: Tensor
        self.register_buffer("offset", torch.zeros((replicas, 1, 1), dtype=torch.float64))

    def tensor(self, array: np.ndarray) -> Tensor:
        """An array on this network's device; floats take its precision, and pixels stay bytes."""
        tensor = torch.from_numpy(np.require(array, requirements=["C", "W"]))
        return tensor.to(self.offset.device, self.offset.dtype if tensor.is_floating_point() else None)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.backbone(self._numbers(inputs)) + self.offset

    def embed(self, inputs: Tensor) -> Tensor:
        return self.backbone.embed(self._numbers(inputs))

    @torch.no_grad()
    def infer(self, inputs: Tensor, chunk: int, function: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """The outputs (or ``function``) of a single replica for rows (rows, ...), a chunk at a time."""
        self.eval()
        return torch.cat([(function or self)(part[None]) for part in inputs.split(chunk)], dim=1)

    def _numbers(self, inputs: Tensor) -> Tensor:
        return inputs.to(self.offset.dtype) / 255 if inputs.dtype == torch.uint8 else inputs
