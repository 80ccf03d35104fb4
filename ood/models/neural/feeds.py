"""A split's inputs as the training loop reads them: a batch of rows at a time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ood.core import Graphs, Images


@dataclass(frozen=True)
class GraphBatch:
    """``size`` graphs as one, under torch-geometric's names."""

    x: Tensor
    edge_index: Tensor
    edge_attr: Tensor
    batch: Tensor
    size: int


@dataclass(frozen=True)
class Stream:
    """Stands in for a tensor of inputs that is never built whole. It serves one replica."""

    inputs: Images | Graphs
    device: torch.device

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: Tensor) -> Tensor | GraphBatch:
        """The inputs of ``rows`` (1, rows). Unless those lie on the host, this waits for the device."""
        chosen = self.inputs[rows[0].cpu().numpy()]
        if isinstance(chosen, Images):
            return send(torch.from_numpy(np.asarray(chosen)), self.device)[None]
        parts = {name: send(torch.from_numpy(array), self.device) for name, array in chosen.collate().items()}
        return GraphBatch(**parts, size=len(chosen))


Feed = Tensor | Stream


def take(feed: Feed, rows: Tensor) -> Tensor | GraphBatch:
    """The inputs of ``rows`` (replicas, rows)."""
    if isinstance(feed, Stream):
        return feed[rows]
    return feed.index_select(0, rows.reshape(-1)).view(*rows.shape, *feed.shape[1:])


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy to a GPU through pinned memory, which lets the host go on."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
