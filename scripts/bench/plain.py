"""The baselines are what one would write without this project, with each library's defaults."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, TensorDataset

from ood.core import Graphs, Split
from ood.core.offline import import_offline


def mlp_loop(train: Split, method: str, steps: int, device: str = "cpu") -> None:
    """Take so many steps of a fit of Figure 3: a 2×32 MLP, batches of 100 from a DataLoader, Adam."""
    columns = (torch.tensor(train.inputs).float(), torch.tensor(train.target).float(), torch.tensor(train.environment))
    network = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1)).to(device)
    log_scales = nn.Parameter(torch.zeros(2, device=device))
    optimizer = torch.optim.Adam([*network.parameters(), log_scales], lr=0.01)
    losses: dict[str, Callable[..., Tensor]] = {"ERM": _erm, "IRM": _irm, "NGMM": _ngmm}
    for batch in islice(DataLoader(TensorDataset(*columns), batch_size=100, shuffle=True), steps):
        x, y, e = (column.to(device) for column in batch)
        optimizer.zero_grad()
        losses[method](network(x)[:, 0], y, e, log_scales).backward()
        optimizer.step()


def _erm(output: Tensor, y: Tensor, e: Tensor, log_scales: Tensor) -> Tensor:
    return nn.functional.mse_loss(output, y)


def _irm(output: Tensor, y: Tensor, e: Tensor, log_scales: Tensor) -> Tensor:
    """Return IRM's objective from a loop over the batch's environments, with autograd for the dummy scale."""
    penalties = []
    for environment in e.unique():
        rows, scale = e == environment, torch.ones((), device=y.device, requires_grad=True)
        risk = nn.functional.mse_loss(output[rows] * scale, y[rows])
        penalties.append(torch.autograd.grad(risk, scale, create_graph=True)[0] ** 2)
    return nn.functional.mse_loss(output, y) + 0.01 * torch.stack(penalties).mean()


def _ngmm(output: Tensor, y: Tensor, e: Tensor, log_scales: Tensor) -> Tensor:
    """Return NGMM's objective in closed form, without a loop."""
    (between, within), residual = (2 * log_scales).exp(), y - output
    n = torch.zeros(50, device=y.device).index_add(0, e, torch.ones_like(y))
    total = torch.zeros(50, device=y.device).index_add(0, e, residual)
    squares = residual.square().sum() - (between * total.square() / (within + n * between)).sum()
    return (squares / within + (n * between / within).log1p().sum() + len(y) * within.log()) / (2 * len(y))


def gine_epoch(train: Split, device: str = "cpu") -> Callable[[], None]:
    """Build the graphs, and return a function that trains GINE for an epoch with torch-geometric's own parts."""
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader as GraphLoader
    from torch_geometric.nn import GINEConv, global_add_pool

    encoders, graphs = import_offline("ogb.graphproppred.mol_encoder"), train.inputs
    assert isinstance(graphs, Graphs)
    items = [
        Data(
            **{name: torch.tensor(v) for name, v in graphs[row : row + 1].collate().items() if name != "batch"},
            y=float(y),
        )
        for row, y in enumerate(train.target)
    ]
    atoms, bonds, head = encoders.AtomEncoder(32), encoders.BondEncoder(32), nn.Linear(32, 1)
    layers = [GINEConv(nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32))) for _ in range(2)]
    norms = [nn.BatchNorm1d(32) for _ in layers]
    optimizer = torch.optim.Adam(nn.ModuleList([atoms, bonds, head, *layers, *norms]).to(device).parameters())

    def epoch() -> None:
        for batch in GraphLoader(items, batch_size=64, shuffle=True):
            batch = batch.to(device)
            x, edges = atoms(batch.x), bonds(batch.edge_attr)
            for layer, norm in zip(layers, norms, strict=True):
                x = norm(layer(x, batch.edge_index, edges)).relu()
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(
                head(global_add_pool(x, batch.batch))[:, 0], batch.y
            ).backward()
            optimizer.step()
        next(head.parameters()).sum().item()  # waits for a GPU

    return epoch


class Pngs(Dataset[Tensor]):
    """Each row is a PNG file that is opened and decoded whenever the row is read, as in wilds."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: Any) -> Tensor:
        from PIL import Image

        return torch.from_numpy(np.array(Image.open(self.paths[row]).convert("RGB"))).permute(2, 0, 1)
