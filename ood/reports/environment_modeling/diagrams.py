"""This report draws Figures 1, 2 and 6 of the environment-modeling paper from their captions and its text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ood.reports.boosting.graphs import Point, draw_graph
from ood.reports.report import Report, Results
from ood.reports.style import TEXT_WIDTH, figure, legend_below, series_style

_NODES: dict[str, Point] = {"e": (0.5, 2.0), "s": (-0.3, 1.0), "c": (0.9, 1.0), "x": (0.2, 0.0), "y": (1.7, 0.0)}
_OBSERVED = "exy"
_ARROWS = {"es": "-", "ec": "--", "sx": "-", "cx": "-", "cy": "-"}
_ACCENT = series_style(0)["color"]


class EnvironmentDiagrams(Report):
    """This report needs no runs."""

    def draw(self, results: Results, folder: Path) -> None:
        _graphical_models(folder / "figure1", results.notes)
        _approximation(folder / "figure2", results.notes)
        _summary(folder / "figure6", results.notes)


def _graph(axes: Any, arrows: Mapping[str, str], marked: str = "", label: str = "") -> None:
    """Draw the graph of Eq 50 with these arrows and line styles. The ``marked`` arrow is coloured and labelled."""
    options = {
        (edge[0], edge[1]): {
            "linestyle": line,
            "color": _ACCENT if edge == marked else "black",
            "connectionstyle": f"arc3,rad={-0.4 if edge == 'ey' else 0}",
        }
        for edge, line in arrows.items()
    }
    draw_graph(axes, _NODES, _OBSERVED, options)
    axes.text(1.65, 1.35, label, color=_ACCENT, fontsize=11, fontweight="bold")
    axes.set(xlim=(-0.7, 2.2), ylim=(-0.35, 2.35))


def _box(axes: Any, centre: Point, text: str, fill: str = "white") -> Any:
    frame = {"boxstyle": "round,pad=0.5", "facecolor": fill, "edgecolor": "#555555"}
    return axes.text(*centre, text, ha="center", va="center", bbox=frame, linespacing=1.4)


def _arrow(axes: Any, start: Point | Any, end: Any, label: str = "") -> None:
    """Draw an arrow from a point or a box to a box."""
    source = None if isinstance(start, tuple) else start
    tail, head = start if source is None else source.get_position(), end.get_position()
    ends = {"patchA": source and source.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    axes.annotate("", head, tail, arrowprops={"arrowstyle": "-|>", "color": "black", **ends})
    if label:
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1.5}
        axes.text(
            *np.average([tail, head], axis=0, weights=[0.57, 0.43]),
            label,
            ha="center",
            va="center",
            bbox=backing,
            zorder=4,
        )


def _graphical_models(path: Path, notes: Sequence[str]) -> None:
    key = (
        "The environment e affects the spurious features s and the causal features c, which make up the input x. The "
        "label is y. Grey variables are observed. The dashed arrow may be absent."
    )
    with figure(
        path,
        "Two ways for the environment to reach the label (environment-modeling paper, Figure 1)",
        [key, *notes],
        (TEXT_WIDTH, 1.9),
    ) as canvas:
        left, right = canvas.subplots(1, 2)
        _graph(left, _ARROWS)
        _graph(right, _ARROWS | {"ey": "-"}, marked="ey")
        left.set_title("(a) only through c, so y ⊥ e | c")
        right.set_title("(b) also directly")


def _approximation(path: Path, notes: Sequence[str]) -> None:
    """Draw three environments whose conditionals differ by a level, or by a slope, and the best normal predictor."""
    x, effects, noise = np.linspace(-2, 2, 81), np.array([-1.0, 0.0, 1.0]), 0.25
    trend, rng = np.sin(1.2 * x), np.random.default_rng(0)
    cases = {
        "Environments differ by an intercept": (np.ones_like(x), "Well specified: q recovers p"),
        "Environments differ by a slope": (0.8 * x, "Misspecified: q differs from p"),
    }
    key = "This is a schematic, not a result. Bands span two standard deviations on each side of the mean."
    with figure(
        path,
        "Approximation within the random-intercept family (environment-modeling paper, Figure 2)",
        [key, *notes],
        (TEXT_WIDTH, 3.3),
    ) as canvas:
        mosaic: Any = [["data0", "model", "fit0"], ["data1", "model", "fit1"]]
        panels = canvas.subplot_mosaic(mosaic, width_ratios=[3, 2, 3])
        for row, (title, (loading, verdict)) in enumerate(cases.items()):
            data, fit = panels[f"data{row}"], panels[f"fit{row}"]
            for index, effect in enumerate(effects):
                mean, color = trend + effect * loading, series_style(index + 1)["color"]
                data.plot(x, mean, color=color, label=f"p(y | x, e = {index + 1})")
                data.plot(x[::2], rng.normal(mean, noise)[::2], ".", color=color, markersize=2.5, alpha=0.6)
            variance = noise**2 + effects.var() * loading**2
            true_width, fitted_width = 2 * np.sqrt(variance), 2 * np.sqrt(variance.mean())
            fit.fill_between(x, trend - true_width, trend + true_width, color="#d5d5d5", label="true p(y | x)")
            fit.plot(x, trend, color=_ACCENT, label="fitted q(y | x)")
            fit.plot(x, np.column_stack([trend - fitted_width, trend + fitted_width]), "--", color=_ACCENT)
            for axes, heading in ((data, title), (fit, verdict)):
                axes.set(title=heading, xlabel="x", ylabel="y", xticks=[], yticks=[], ylim=(-3.6, 3.6))
        model = panels["model"]
        model.axis("off")
        steps = [
            "map x to f(x)",
            "add a latent intercept\nγ ~ N(0, σ²)\nper environment",
            "integrate γ out\nto get q(y | x)",
        ]
        boxes = [_box(model, (0.5, height), text) for height, text in zip((0.8, 0.5, 0.2), steps, strict=True)]
        _arrow(model, boxes[0], boxes[1])
        _arrow(model, boxes[1], boxes[2])
        model.set_title("The predictors in Q")
        legend_below(canvas, [panels["data0"], panels["fit0"]])


def _summary(path: Path, notes: Sequence[str]) -> None:
    with figure(
        path, "Robustness and invariance compared (environment-modeling paper, Figure 6)", notes, (TEXT_WIDTH, 3.8)
    ) as canvas:
        axes = canvas.subplots()
        axes.axis("off")
        _graph(axes.inset_axes((0.45, 0.68, 0.24, 0.32)), _ARROWS | {"ey": ":"}, marked="ey", label="?")
        question = _box(axes, (0.32, 0.39), "Can a representation in F recover,\nfrom x, what c says about y?")
        shade = "#f0f0f0"
        direct = (
            "Invariant learning's assumptions fail.\nIf the effect of e is additive, the\nrandom-intercept model holds."
        )
        agree = "A minimal robust representation\nis also invariant."
        differ = (
            "A robust representation may keep\ninformation that is not invariant, and\n"
            "an invariant one may not be robust."
        )
        _arrow(axes, (0.55, 0.66), question, "y ⊥ e | c")
        _arrow(axes, (0.59, 0.66), _box(axes, (0.82, 0.37), direct, shade), "e affects y directly")
        _arrow(axes, question, _box(axes, (0.16, 0.09), agree, shade), "yes")
        _arrow(axes, question, _box(axes, (0.54, 0.09), differ, shade), "no")
