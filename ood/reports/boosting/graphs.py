"""This module draws causal graphs, among them Figure 1 of the boosting paper."""

from __future__ import annotations

from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from ood.reports.report import Report, Results
from ood.reports.style import COLUMN_WIDTH, figure

Point = tuple[float, float]


def draw_graph(
    axes: Any, nodes: Mapping[str, Point], observed: Container[str], arrows: Mapping[tuple[str, str], Mapping[str, Any]]
) -> None:
    """Draw a disc per node, which is grey if it is observed, and each arrow with its matplotlib options."""
    from matplotlib.patches import Circle, FancyArrowPatch

    discs = {}
    for name, centre in nodes.items():
        fill = "#cccccc" if name in observed else "white"
        discs[name] = axes.add_patch(Circle(centre, 0.26, facecolor=fill, edgecolor="black"))
        axes.text(*centre, name, ha="center", va="center", fontsize=9.5, style="italic")
    for (start, end), options in arrows.items():
        style: dict[str, Any] = {"arrowstyle": "-|>", "mutation_scale": 9, "color": "black", **options}
        axes.add_patch(FancyArrowPatch(nodes[start], nodes[end], patchA=discs[start], patchB=discs[end], **style))
    axes.set_aspect("equal")
    axes.axis("off")


class ConfoundingGraph(Report):
    """This report needs no runs."""

    def draw(self, results: Results, folder: Path) -> None:
        nodes = {
            "E": (-0.3, 1.0),
            "U": (0.8, 1.0),
            "X": (0.2, 0.0),
            "Y": (1.4, 0.0),
            "φ(X)": (0.2, -1.0),
            "Ŷ": (1.4, -1.0),
        }
        causal: Any = {edge: {} for edge in (("E", "U"), ("U", "X"), ("U", "Y"), ("X", "Y"))}
        computed = {edge: {"linestyle": "--"} for edge in (("X", "φ(X)"), ("φ(X)", "Ŷ"))}
        key = (
            "The environment E shifts the confounder U, which affects the covariates X and the label Y. "
            "The prediction Ŷ is computed from the representation φ(X). "
            "White variables are hidden. Solid arrows are causes, and dashed ones computations."
        )
        with figure(folder / "figure", results.title, [key, *results.notes], (COLUMN_WIDTH, 2.1)) as canvas:
            axes = canvas.subplots()
            draw_graph(axes, nodes, set(nodes) - {"E", "U"}, causal | computed)
            axes.set(xlim=(-0.7, 1.9), ylim=(-1.35, 1.35))
