"""Projected representations, coloured by the hidden confounder: Figures 2, 4, 5 and C1 to C4 of the boosting paper."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.reports.report import Report, Results
from ood.reports.style import figure

if TYPE_CHECKING:
    import pandas as pd

_KINDS = {"tsne": "t-SNE", "pca": "PCA"}
_MARKERS = {"train": "^", "test_ood": "v"}
_SHOWN = 1500
_TREES, _DEPTH = "model.n_estimators", "model.max_depth"


class EmbeddingGrid(Report):
    """For each booster and projection, a panel per number of trees and depth, with the controls in a last row.

    ``figures`` gives each booster's file names for t-SNE and PCA. ``figure`` shows the first booster's largest model.
    """

    figures: dict[str, tuple[str, str]]

    def draw(self, results: Results, folder: Path) -> None:
        seed = results.runs["seed"].min()
        scores = {
            "ARI": ("train", "ari"),
            "NMI": ("train", "nmi"),
            "ID": ("test_id", "mse"),
            "OOD": ("test_ood", "mse"),
        }
        runs = results.table(scores).query("seed == @seed")
        controls = runs[~runs["method"].isin(list(self.figures))]
        notes = [
            f"Seed {seed}; training (▲) and shifted (▼) rows. ARI and NMI cluster the training rows' one-hot leaves. "
            "ID and OOD are the MSE on new rows without and with the shift.",
            *results.notes,
        ]
        for method, names in self.figures.items():
            part = runs[runs["method"] == method].sort_values([_TREES, _DEPTH])
            grid = [[run for _, run in row.iterrows()] for _, row in part.groupby(_TREES)]
            width = max(map(len, grid))
            beside = [run for _, run in controls.iterrows()]
            grid += [beside[start : start + width] for start in range(0, len(beside), width)]
            for kind, name in zip(_KINDS, names, strict=True):
                title = f"{method} leaves by {_KINDS[kind]} (boosting paper, Figure {name})"
                self._panels(results, folder / f"figure{name}", title, notes, grid, [kind] * len(grid))
        first = runs[runs["method"] == next(iter(self.figures))].sort_values([_TREES, _DEPTH]).iloc[-1]
        row = [first, *(run for _, run in controls.iterrows())]
        self._panels(results, folder / "figure", results.title, notes, [row, row], list(_KINDS))

    def _panels(
        self, results: Results, path: Path, title: str, notes: list[str], grid: list[list[Any]], kinds: list[str]
    ) -> None:
        width = max(map(len, grid))
        with figure(path, title, notes, (max(7.0, 1 + 2.0 * width), 0.5 + 1.9 * len(grid)), dpi=100) as canvas:
            panels, drawn = canvas.subplots(len(grid), width, squeeze=False), None
            for row, runs, kind in zip(panels, grid, kinds, strict=True):
                row[0].set_ylabel(_KINDS[kind])
                for axes in row[len(runs) :]:
                    axes.axis("off")
                for axes, run in zip(row, runs, strict=False):
                    name = run["method"]
                    if name in self.figures:
                        name += f", {run[_TREES]:g} × depth {run[_DEPTH]:g}"
                    numbers = f"ARI {run['ARI']:.2f}, NMI {run['NMI']:.2f}\nID {run['ID']:.1f}, OOD {run['OOD']:.1f}"
                    axes.set_title(f"{name}\n{numbers if run['run'] else 'missing'}", fontsize=7.5)
                    drawn = _scatter(axes, results, run, kind, list(_MARKERS)) or drawn
            if drawn:
                canvas.colorbar(drawn, ax=panels, label="hidden confounder U", shrink=0.6, aspect=30)


class TrainTestEmbedding(Report):
    """A column per method: the PCA of the training rows, of the test rows, and of both."""

    leave_out: tuple[str, ...] = ("Constant", "Stump")

    def draw(self, results: Results, folder: Path) -> None:
        seed, index = results.runs["seed"].min(), "ari_best" if "ari_best" in set(results.scores["metric"]) else "ari"
        runs = results.table({"ARI": ("test_ood", index), "support": ("test_ood", "confounder_support")})
        runs = runs[(runs["seed"] == seed) & ~runs["method"].isin(self.leave_out)]
        notes = [
            f"Seed {seed}; up to {_SHOWN:,} rows per panel, without the outermost. ARI compares clusters of the test "
            f"rows with the confounder's quintiles. {runs['support'].mean():.1%} of the test rows have a confounder "
            "within the training support.",
            *results.notes,
        ]
        with figure(folder / "figure", results.title, notes, (1.2 + 2.3 * len(runs), 7.2), dpi=130) as canvas:
            panels, drawn = canvas.subplots(3, len(runs), sharex="col", sharey="col", squeeze=False), None
            for column, (_, run) in zip(panels.T, runs.iterrows(), strict=True):
                name = "Raw features" if run["method"] == "Linear" else run["method"]
                column[0].set_title(f"{name}\n" + (f"ARI {run['ARI']:.2f}" if run["run"] else "missing"))
                column[0].set(xticks=[], yticks=[])
                drawn = self._column(column, results, run["run"]) if run["run"] else drawn
            for axes, label in zip(panels[:, 0], ("train", "test", "train (orange), test (blue)"), strict=True):
                axes.set_ylabel(label)
            if drawn:
                canvas.colorbar(
                    drawn, ax=panels, label="the hidden confounder's quintile", shrink=0.6, ticks=range(1, 6)
                )

    def _column(self, column: Any, results: Results, run: str) -> Any:
        from matplotlib import colormaps

        stored = [results.arrays(run, f"projections_{split}") for split in _MARKERS]
        hidden = [part.get("confounder", part["environment"]).reshape(len(part["pca"]), -1)[:, 0] for part in stored]
        edges, dots = (
            np.quantile(np.concatenate(hidden), [0.2, 0.4, 0.6, 0.8]),
            {"s": 7, "linewidths": 0, "rasterized": True},
        )
        for axes, part, values, color in zip(column, stored, hidden, ("#D55E00", "#0072B2"), strict=False):
            rows = np.random.default_rng(0).permutation(len(values))[
                :_SHOWN
            ]  # files are sorted, and late rows lie on top
            colors = {"c": 1 + np.searchsorted(edges, values[rows]), "vmin": 0.5, "vmax": 5.5}
            drawn = axes.scatter(*part["pca"][rows].T, cmap=colormaps["viridis"].resampled(5), **colors, **dots)
            column[2].scatter(*part["pca"][rows].T, c=color, alpha=0.45, **dots)
        low, high = np.quantile(np.vstack([part["pca"] for part in stored]), [0.01, 0.99], axis=0)
        room = 0.1 * (high - low) + 1e-9
        column[0].set(xlim=(low[0] - room[0], high[0] + room[0]), ylim=(low[1] - room[1], high[1] + room[1]))
        return drawn


def _scatter(axes: Any, results: Results, run: pd.Series, kind: str, splits: Sequence[str]) -> Any:
    """Draw a run's rows on the colour scale of both its splits, and return something for a colour bar."""
    axes.set(xticks=[], yticks=[])
    if not run["run"]:
        return None
    stored = {split: results.arrays(run["run"], f"projections_{split}") for split in _MARKERS}
    hidden = {
        s: a.get("confounder", a["environment"]).reshape(len(a["environment"]), -1)[:, 0] for s, a in stored.items()
    }
    low, high = np.quantile(np.concatenate(list(hidden.values())), [0, 1])
    for split in splits:
        options = {"vmin": low, "vmax": high, "linewidths": 0, "rasterized": True}
        few = len(np.unique(stored[split][kind], axis=0)) < 100  # rows with one representation hide each other
        drawn = axes.scatter(
            *stored[split][kind].T, s=25 if few else 5, c=hidden[split], marker=_MARKERS[split], **options
        )
    axes.margins(0.08)
    return drawn
