"""This is the graph network of the environment-modeling paper (Appendix C.3)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.nn import BatchNorm, GINEConv

from ood.core import ConfigError
from ood.core.offline import import_offline
from ood.models.neural.backbones import Backbone, seeded_weights
from ood.models.neural.feeds import GraphBatch

_FEW_VALUES = 32


class GINE(Backbone):
    """This has ogb's atom and bond encoders, a GINE layer per entry of ``hidden``, add pooling and a linear layer.

    Each layer updates an atom by a two-layer perceptron, then applies batch normalisation and a ReLU.
    """

    input_kinds = ("graphs",)
    single_thread = True

    def __init__(
        self, row_shape: Sequence[int], hidden: Sequence[int], outputs: int, rngs: Sequence[np.random.Generator]
    ) -> None:
        super().__init__(row_shape, hidden, outputs, rngs)
        if len(set(hidden)) != 1:
            raise ConfigError(f"GINE needs layers of one width, such as model.hidden=[32,32], not {list(hidden)}.")
        encoders, width = import_offline("ogb.graphproppred.mol_encoder"), hidden[0]
        with seeded_weights(rngs):
            self.atoms, self.bonds = encoders.AtomEncoder(width), encoders.BondEncoder(width)
            self.layers = nn.ModuleList(
                GINEConv(nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))) for _ in hidden
            )
            self.norms = nn.ModuleList(BatchNorm(width, allow_single_element=True) for _ in hidden)
            self.head = nn.Linear(width, outputs)
        self.atom_starts: Tensor
        self.bond_starts: Tensor
        for name, encoder in (("atom_starts", self.atoms), ("bond_starts", self.bonds)):
            sizes = torch.tensor([len(table) for table in encoder.parameters()])
            self.register_buffer(name, sizes.cumsum(0) - sizes, persistent=False)

    def embed(self, inputs: GraphBatch) -> Tensor:
        """Return what the encoders' and layers' own ``forward`` would give, in far fewer operations."""
        atoms, bonds = (
            _encode(self.atoms, inputs.x + self.atom_starts),
            _encode(self.bonds, inputs.edge_attr + self.bond_starts),
        )
        source, target = inputs.edge_index
        for layer, norm in zip(self.layers, self.norms, strict=True):
            messages = atoms.index_select(0, source).add_(bonds).relu_()
            atoms = norm(layer.nn(atoms.index_add(0, target, messages))).relu_()  # type: ignore[operator]
        return atoms.new_zeros(inputs.size, atoms.shape[1]).index_add_(0, inputs.batch, atoms)[None]


def _encode(encoder: nn.Module, rows: Tensor) -> Tensor:
    """Return the sum of these rows of the encoder's concatenated tables, as one product with their indicators."""
    table = torch.cat(list(encoder.parameters()))
    if table.is_cpu and len(table) > _FEW_VALUES:  # a batch has few of the 119 elements; a GPU must not stop to look
        present = rows.flatten().bincount(minlength=len(table)) > 0
        table, rows = table.index_select(0, present.nonzero()[:, 0]), (present.cumsum(0) - 1).take(rows)
    return table.new_zeros(len(rows), len(table)).scatter_(1, rows, 1.0) @ table
