"""The pictures of one model: forest plots, calibration by site, net benefit, importance and effect curves."""

from __future__ import annotations

from typing import Any

import numpy as np

from ood.comparison.page.charts import GREY, NEW, RANDOM, picture, short_name
from ood.comparison.page.wording import METRICS, Found
from ood.reports.style import series_style

_MOST_FEATURES, _MOST_NAMED = 12, 40


def site_pictures(found: Found) -> dict[str, str]:
    """Those that the findings allow."""
    own, curves = found["performance"], found.get("effects", [])
    count, rows = len(_forest_sites(found)), -(-len(curves) // 3)
    wanted = {
        "forest": (
            _forest,
            count,
            (8.4, 1.5 + 0.19 * count if count <= _MOST_NAMED else 4.2),
            (1, min(3, len(own["measures"]))),
        ),
        "curves": (_curves, own.get("curves"), (8.4, 3.8), (1, 1 + ("net_benefit" in own))),
        "importance": (
            _importance,
            found.get("importance"),
            (8.4, 1 + 0.25 * len(found.get("importance", [])[:_MOST_FEATURES])),
            (1, 1),
        ),
        "effects": (_effects, curves, (8.4, 0.3 + 2.4 * rows), (rows, min(3, len(curves)))),
    }
    return {name: picture(draw, found, size, grid) for name, (draw, has, size, grid) in wanted.items() if has}


def _forest_sites(found: Found) -> list[int]:
    """All sites if they can be named, and otherwise the pooled ones, in the order of the first measure."""
    first, count = next(iter(found["performance"]["measures"].values())), len(found["sites"]["names"])
    sites = range(count) if count <= _MOST_NAMED else first["pooled_sites"]
    return sorted(sites, key=lambda site: np.nan_to_num(first["sites"][site], nan=-np.inf), reverse=True)


def _forest(panels: Any, found: Found) -> None:
    sites = _forest_sites(found)
    places, is_named = np.arange(len(sites)), len(sites) <= _MOST_NAMED
    below = len(sites) + max(0.5, 0.04 * len(sites))
    for axes, measure in zip(panels, found["performance"]["measures"].values(), strict=False):
        values, low, high = (np.array(measure[key], float)[sites] for key in ("sites", "lower", "upper"))
        pooled, used = measure["pooled"], np.isin(sites, measure["pooled_sites"])
        for own, color in ((used, NEW), (~used, GREY)):
            axes.hlines(
                places[own],
                low[own],
                high[own],
                color,
                linewidth=1,
                alpha=1 if is_named else 0.2,
                rasterized=not is_named,
            )
            axes.plot(
                values[own], places[own], "s", color=color, markersize=4 if is_named else 1.5, rasterized=not is_named
            )
        axes.hlines(
            below, pooled["new_site_lower"], pooled["new_site_upper"], RANDOM, linewidth=1.5, label="a new site"
        )
        axes.hlines(below, pooled["lower"], pooled["upper"], "black", linewidth=4, label="pooled")
        axes.plot(pooled["estimate"], below, "D", color="black", markerfacecolor="white")
        if measure["ideal"] is not None:
            axes.axvline(measure["ideal"], color=GREY, linewidth=0.8)
        if len(shown := values[used]) > 1:  # one wide interval must not squeeze the rest
            ends = np.nanquantile([low[used], high[used]], [0.03, 0.97])
            ends = np.array([min(ends[0], np.quantile(shown, 0.01)), max(ends[1], np.quantile(shown, 0.99))])
            ends = np.array([min(ends[0], pooled["lower"]), max(ends[1], pooled["upper"])])
            axes.set_xlim(ends + 0.15 * np.ptp(ends) * np.array([-1, 1]))
        names = [short_name(found["sites"]["names"][site]) for site in sites] * is_named
        axes.set_yticks(
            [*places[: len(names)], below], [*names, "pooled"] if axes is panels[0] else [""] * (len(names) + 1)
        )
        axes.tick_params(axis="y", labelsize=9)
        axes.set(xlabel=measure["label"], ylim=(below + max(0.8, 0.04 * len(sites)), -0.8))
    panels[0].set_ylabel("" if is_named else f"{len(sites):,} sites")
    panels[0].figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)


def _curves(panels: Any, found: Found) -> None:
    axes, own = panels[0], found["performance"]
    for index, curve in enumerate(own["curves"]):
        style = series_style(index) | {"linestyle": "-" if index < 8 else "--", "linewidth": 1}
        axes.plot(
            curve["predicted"], curve["observed"], label=short_name(found["sites"]["names"][curve["site"]]), **style
        )
    axes.axline([own["curves"][0]["predicted"][0]] * 2, slope=1, color=GREY, linewidth=0.8)
    axes.set(xlabel="mean prediction", ylabel="mean observed", title="Calibration by site")
    axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside left center", fontsize=8)
    if benefit := own.get("net_benefit"):
        axes, top = panels[1], max(benefit["all"][0], 0.01)
        axes.plot(benefit["thresholds"], benefit["model"], color=NEW, label="act on the model")
        axes.plot(benefit["thresholds"], benefit["all"], color=RANDOM, linestyle="--", label="act on all")
        axes.axhline(0, color=GREY, label="act on none")
        axes.set(
            xlabel="threshold probability", ylabel="net benefit", ylim=(-0.15 * top, 1.1 * top), title="Net benefit"
        )
        axes.legend(fontsize=8)


def _importance(panels: Any, found: Found) -> None:
    axes, lines = panels[0], found["importance"][:_MOST_FEATURES]
    axes.barh(range(len(lines)), [line["rise"] for line in lines], color=NEW, height=0.6)
    for place, line in enumerate(lines):
        axes.plot(line["folds"], [place] * len(line["folds"]), ".", color="black", markersize=3)
    axes.set_yticks(range(len(lines)), [short_name(line["feature"]) for line in lines])
    axes.set(
        xlabel=f"rise in the {METRICS[found['skill_metric']]} when shuffled; a dot per fold",
        ylim=(len(lines) - 0.4, -0.6),
    )


def _effects(panels: Any, found: Found) -> None:
    every = np.concatenate([np.ravel(curve["means"]) for curve in found["effects"]])
    for axes, curve in zip(panels, found["effects"], strict=False):
        is_category, values = curve["kind"] == "category", np.array(curve["values"])
        x = np.arange(len(values)) if is_category else values
        x = x.astype(int).astype("datetime64[D]") if curve["kind"] == "date" else x
        for index, means in enumerate(curve["means"]):
            label = short_name(found["classes"][index]) if len(curve["means"]) > 1 else None
            axes.plot(x, means, linestyle="" if is_category else "-", label=label, **series_style(index + 1))
        if is_category:
            axes.set_xlim(-0.5, len(x) - 0.5)
            axes.set_xticks(x, [short_name(value or "missing")[:12] for value in values])
        axes.tick_params(
            axis="x", labelrotation=45 if curve["kind"] == "date" or (is_category and len(x) > 3) else 0, labelsize=8
        )
        axes.set(xlabel=short_name(curve["feature"]), ylim=every.min() + (np.ptp(every) or 1) * np.array([-0.08, 1.08]))
    panels[0].set_ylabel("mean prediction")
    if len(found["classes"]) > 2:
        panels[0].figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    for axes in panels[len(found["effects"]) :]:
        axes.remove()
