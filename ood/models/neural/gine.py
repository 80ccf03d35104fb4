"""The graph network of the environment-modeling paper (Appendix C.3)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn
from torch_geometric.nn import BatchNorm, GINEConv, global_add_pool

from ood.core import ConfigError
from ood.core.offline import import_offline
from ood.models.neural.backbones import Backbone, seeded_weights
from ood.models.neural.feeds import GraphBatch


class GINE(Backbone):
    """ogb's atom and bond encoders, a GINE layer per entry of ``hidden``, add pooling and a linear layer.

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

    def embed(self, inputs: GraphBatch) -> Tensor:
        atoms, bonds = self.atoms(inputs.x), self.bonds(inputs.edge_attr)
        for layer, norm in zip(self.layers, self.norms, strict=True):
            atoms = norm(layer(atoms, inputs.edge_index, bonds)).relu()
        return global_add_pool(atoms, inputs.batch, inputs.size)[None]

    def forward(self, inputs: GraphBatch) -> Tensor:
        return self.head(self.embed(inputs))
