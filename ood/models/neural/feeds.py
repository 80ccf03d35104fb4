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
        """The inputs of ``rows``, which has shape (1, rows)."""
        chosen = self.inputs[rows[0].cpu().numpy()]
        if isinstance(chosen, Images):
            return torch.from_numpy(np.asarray(chosen)).to(self.device)[None]
        parts = {name: torch.from_numpy(array).to(self.device) for name, array in chosen.collate().items()}
        return GraphBatch(**parts, size=len(chosen))


Feed = Tensor | Stream
