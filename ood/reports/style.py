"""The one plotting style."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLORS = ("#D55E00", "#0072B2", "#56B4E9", "#009E73", "#CC79A7", "#E69F00", "#777777", "#000000", "#882255", "#999933")
_NAMED = ("XGBoost", "CatBoost", "Stump", "Shuffled labels", "Random trees", "Linear", "Constant")
_MARKERS = "osD^vPX*"
SETTINGS: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a dollar sign in a label stays a dollar sign
}
_MAX_NOTES = 6


def series_style(index: int) -> dict[str, Any]:
    """The colour and marker of the n-th method."""
    return {"color": _COLORS[index % len(_COLORS)], "marker": _MARKERS[index % len(_MARKERS)]}


def booster_style(method: str, index: int) -> dict[str, Any]:
    """Like ``series_style``, but a booster or one of its controls looks the same in every figure."""
    return series_style(_NAMED.index(method) if method in _NAMED else len(_NAMED) + index)


@contextmanager
def figure(path: Path, title: str, notes: Sequence[str], size: tuple[float, float], dpi: int = 150) -> Iterator[Figure]:
    """Yield a figure, then save it as PNG and PDF with its notes below. Equal input gives equal bytes."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(SETTINGS):
        canvas = Figure(figsize=size, layout="constrained")
        canvas.suptitle(title, fontweight="bold")
        yield canvas
        shown = list(notes[:_MAX_NOTES])
        if len(notes) > _MAX_NOTES:
            shown.append(f"The table lists all {len(notes)} notes.")
        for axis in (axis for axes in canvas.axes for axis in (axes.xaxis, axes.yaxis)):
            if axis.get_scale() in ("log", "symlog"):  # their own labels are written as mathematics
                axis.set_major_formatter(lambda x, _: f"{x:,.0f}" if x >= 1000 else f"{x:g}")
                axis.set_minor_formatter("")
        footer = "\n".join(textwrap.fill(note, int(size[0] * 17)) for note in shown)
        canvas.text(0.01, -0.01, footer, va="top", fontsize=7.5, color="#444444")
        canvas.savefig(path.with_suffix(".png"), dpi=dpi, bbox_inches="tight")
        canvas.savefig(path.with_suffix(".pdf"), dpi=dpi, bbox_inches="tight", metadata={"CreationDate": None})
