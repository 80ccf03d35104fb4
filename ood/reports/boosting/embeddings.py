"""These reports colour projected leaves by the hidden confounder: the boosting paper's Figures 2, 4, 5 and C1 to C4."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ood.reports.report import MethodsReport, Report, Results, View
from ood.reports.style import TEXT_WIDTH, figure

if TYPE_CHECKING:
    import pandas as pd

_PROJECTIONS = {"tsne": "t-SNE", "pca": "PCA"}
_SPLITS = {"train": ("training rows", "^", "#D55E00"), "test_ood": ("shifted test rows", "v", "#0072B2")}
_MOST_POINTS = 1500  # per split and panel
_TREES, _DEPTH = "model.n_estimators", "model.max_depth"
_SCORES = {"ARI": ("train", "ari"), "NMI": ("train", "nmi"), "ID": ("test_id", "mse"), "OOD": ("test_ood", "mse")}
_SCORES_KEY = (
    "ARI and NMI compare clusters of the training rows' one-hot leaves with the true environments. ID and OOD are the "
    "MSE on new rows without and with the shift."
)


class EmbeddingGrid(Report):
    """Each booster and projection has a figure with a panel per number of trees and depth.

    ``figures`` gives each booster's figure numbers for t-SNE and PCA. ``figure`` shows the first booster's largest
    model, and ``checks_figure`` sets the controls beside it.
    """

    figures: dict[str, tuple[str, str]]

    def draw(self, results: Results, folder: Path) -> None:
        seed = results.runs["seed"].min()
        runs = results.table(_SCORES).query("seed == @seed")
        key = f"A panel shows up to {_MOST_POINTS:,} rows per split, for seed {seed}. {_SCORES_KEY}"
        booster_notes = results.notes_on(list(self.figures))
        for method, numbers in self.figures.items():
            by_trees = runs[runs["method"] == method].sort_values([_TREES, _DEPTH]).groupby(_TREES)
            for projection, number in zip(_PROJECTIONS, numbers, strict=True):
                grid = [[(run, projection, _size(run)) for _, run in row.iterrows()] for _, row in by_trees]
                title = f"{method}'s leaves by {_PROJECTIONS[projection]} (boosting paper, Figure {number})"
                _grid(results, folder / f"figure{number}", title, [key, *booster_notes], grid)

        booster = next(iter(self.figures))
        largest = runs[runs["method"] == booster].sort_values([_TREES, _DEPTH]).iloc[-1]
        controls = [run for _, run in runs[~runs["method"].isin(list(self.figures))].iterrows()]
        grid = [[(run, projection, _name(run)) for run in (largest, *controls)] for projection in _PROJECTIONS]
        _grid(results, folder / "checks_figure", f"{results.title}: our checks", [key, *results.notes], grid)

        key = (
            f"{booster} has {_size(largest)}, and the seed is {seed}. Each panel shows up to {_MOST_POINTS:,} rows per "
            f"split. Clusters of the leaves have an adjusted Rand index of {largest['ARI']:.2f} with the environments."
        )
        with figure(folder / "figure", results.title, [key, *booster_notes], (TEXT_WIDTH, 2.4)) as canvas:
            panels = canvas.subplots(1, 2)
            for axes, (projection, label) in zip(panels, _PROJECTIONS.items(), strict=True):
                points = _scatter(axes, results, largest["run"], projection, is_large=True)
                axes.set(xlabel=f"first {label} coordinate", ylabel=f"second {label} coordinate")
            _keys(canvas, panels, points, "right")


def _size(run: pd.Series) -> str:
    return f"{run[_TREES]:g} trees of depth {run[_DEPTH]:g}"


def _name(run: pd.Series) -> str:
    """Return what a run's representation is called. That of a linear model is its input."""
    return "Raw features" if run["method"] == "Linear" else str(run["method"])


def _grid(results: Results, path: Path, title: str, notes: list[str], grid: list[list[tuple[Any, str, str]]]) -> None:
    """Draw a panel for each run, projection and heading."""
    columns = max(map(len, grid))
    with figure(path, title, notes, (TEXT_WIDTH, 0.7 + 1.3 * len(grid))) as canvas:
        panels, points = canvas.subplots(len(grid), columns, squeeze=False), None
        for row, entries in zip(panels, grid, strict=True):
            row[0].set_ylabel(_PROJECTIONS[entries[0][1]])
            for axes in row[len(entries) :]:
                axes.axis("off")
            for axes, (run, projection, heading) in zip(row, entries, strict=False):
                digits = 0 if run["ID"] >= 100 else 1
                scores = f"ARI {run['ARI']:.2f}, NMI {run['NMI']:.2f}\n"
                scores += f"ID {run['ID']:.{digits}f}, OOD {run['OOD']:.{digits}f}"
                axes.set_title(f"{heading}\n{scores if run['run'] else 'missing'}", fontsize=7 if columns < 6 else 6.5)
                points = _scatter(axes, results, run["run"], projection, is_large=False) or points
        _keys(canvas, panels, points, "bottom")


def _keys(canvas: Any, panels: Any, points: Any, location: str) -> None:
    """Add the colour bar of the confounder and the legend of the splits."""
    from matplotlib.lines import Line2D

    if points:
        shrink = 0.5 if location == "bottom" else 1.0
        canvas.colorbar(points, ax=panels, location=location, label="hidden confounder U", shrink=shrink, aspect=30)
    entries = [Line2D([], [], color="#555555", marker=mark, ls="", label=name) for name, mark, _ in _SPLITS.values()]
    canvas.legend(handles=entries, loc="outside lower center", ncols=2)


def _stored(results: Results, run: str) -> tuple[list[dict[str, np.ndarray]], list[np.ndarray]]:
    """Return each split's projections, and its rows' hidden confounder."""
    stored = [results.arrays(run, f"projections_{split}") for split in _SPLITS]
    hidden = [arrays.get("confounder", arrays["environment"]) for arrays in stored]
    return stored, [values.reshape(len(values), -1)[:, 0] for values in hidden]


def _sample(count: int) -> np.ndarray:
    """Return rows in a random order. The files are sorted, and late rows would otherwise cover the others."""
    return np.random.default_rng(0).permutation(count)[:_MOST_POINTS]


def _scatter(axes: Any, results: Results, run: str, projection: str, is_large: bool) -> Any:
    """Draw a run's rows on one colour scale for both splits, and return the points for a colour bar."""
    axes.set(xticks=[], yticks=[])
    if not run:
        return None
    stored, hidden = _stored(results, run)
    low, high = np.quantile(np.concatenate(hidden), [0, 1])
    for arrays, values, (_, marker, _) in zip(stored, hidden, _SPLITS.values(), strict=True):
        rows = _sample(len(values))
        places = arrays[projection][rows]
        is_sparse = len(np.unique(places, axis=0)) < 100  # rows with the same leaves hide each other
        size = 14 if is_large or is_sparse else 4
        options = {"vmin": low, "vmax": high, "linewidths": 0, "rasterized": not is_large}
        points = axes.scatter(*places.T, s=size, c=values[rows], marker=marker, **options)
    axes.margins(0.08)
    return points


class TrainTestEmbedding(MethodsReport):
    """Each method has three panels of its leaves' first two principal components: training rows, test rows, both."""

    leave_out: tuple[str, ...] = ("Constant", "Stump")

    def draw(self, results: Results, folder: Path) -> None:
        seed, index = results.runs["seed"].min(), "ari_best" if "ari_best" in set(results.scores["metric"]) else "ari"
        runs = results.table({"ARI": ("test_ood", index), "support": ("test_ood", "confounder_support")})
        runs = runs[(runs["seed"] == seed) & ~runs["method"].isin(self.leave_out)]
        key = (
            f"Each panel shows the first two principal components (PC) of up to {_MOST_POINTS:,} rows per split, "
            f"without the outermost, for seed {seed}. The adjusted Rand index (ARI) compares clusters of the test rows "
            f"with the confounder's quintiles. {runs['support'].mean():.1%} of the test rows have a confounder within "
            "the range of the training rows."
        )
        for view in self.views(results):
            drawn = runs[runs["method"].isin(view.methods)]
            self._figure(results, folder / view.name, view, [key, *view.notes], drawn)

    def _figure(self, results: Results, path: Path, view: View, notes: list[str], runs: pd.DataFrame) -> None:
        headings = ("training rows", "test rows", "both")
        with figure(
            path, view.title, notes, (TEXT_WIDTH, 1.1 + (1.45 if view.is_papers else 1.1) * len(runs))
        ) as canvas:
            panels, points = canvas.subplots(len(runs), 3, sharex="row", sharey="row", squeeze=False), None
            for row, (_, run) in zip(panels, runs.iterrows(), strict=True):
                score = f"ARI {run['ARI']:.2f}" if run["run"] else "missing"
                row[0].set(xticks=[], yticks=[], ylabel=f"{_name(run)}\n{score}\nPC 2")
                if run["run"]:
                    points = _three_panels(row, results, run["run"], rasterized=not view.is_papers)
            for top, bottom, heading in zip(panels[0], panels[-1], headings, strict=True):
                top.set_title(heading)
                bottom.set_xlabel("PC 1")
            if points:
                bar: Any = {"location": "bottom", "shrink": 0.6, "aspect": 30, "ticks": range(1, 6)}
                canvas.colorbar(points, ax=panels[:, :2], label="quintile of the hidden confounder", **bar)
                entries = next(axes for axes in panels[:, 2] if axes.collections).get_legend_handles_labels()
                legend = panels[-1, 2].legend(
                    *entries, loc="upper center", bbox_to_anchor=(0.5, -0.15), markerscale=2.5
                )
                legend.set_in_layout(False)  # the colour bar has made room for it


def _three_panels(row: Any, results: Results, run: str, rasterized: bool) -> Any:
    """Draw a run's training rows, its test rows and both, and return the points for a colour bar."""
    from matplotlib import colormaps

    stored, hidden = _stored(results, run)
    edges = np.quantile(np.concatenate(hidden), [0.2, 0.4, 0.6, 0.8])
    dots = {"s": 4, "linewidths": 0, "rasterized": rasterized}
    for axes, arrays, values, (name, _, color) in zip(row, stored, hidden, _SPLITS.values(), strict=False):
        rows = _sample(len(values))
        quintiles = {"c": 1 + np.searchsorted(edges, values[rows]), "vmin": 0.5, "vmax": 5.5}
        points = axes.scatter(*arrays["pca"][rows].T, cmap=colormaps["viridis"].resampled(5), **quintiles, **dots)
        row[2].scatter(*arrays["pca"][rows].T, c=color, alpha=0.5, label=name.removeprefix("shifted "), **dots)
    low, high = np.quantile(np.vstack([arrays["pca"] for arrays in stored]), [0.01, 0.99], axis=0)
    room = 0.1 * (high - low) + 1e-9
    row[0].set(xlim=(low[0] - room[0], high[0] + room[0]), ylim=(low[1] - room[1], high[1] + room[1]))
    return points
