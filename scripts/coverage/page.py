"""This module writes ``docs/coverage.md`` from the stored results of the grid."""

from __future__ import annotations

import math
from statistics import median

from scripts.coverage.grid import Tally
from scripts.coverage.parts import RESULTS, ROOT, parts, stored

PAGE = ROOT / "docs" / "coverage.md"
_INTRODUCTION = """\
# Coverage of the intervals and tests

`make coverage` simulates studies whose truth is known, runs the product's own code on them, and writes this page and
`results/coverage/`. It resumes if it is stopped, and `ARGS=PART` runs one part; the parts are
{parts}. `make test` runs a few seeded designs of each.

A design reads *target, sites × mean rows per site, spread of the sites' effects, traits*. In every design a 95%
interval must cover at least 92% of the time, a 90% interval 86%, and a test at the 5% level may raise 8% false
alarms. A rate that misses its bound by more than 2.58 standard errors of the simulation is **bold**, and fails the
command.
{verdict}

## Summary

| statement | level | designs | worst rate ± its standard error | median rate |
|---|---|---|---|---|"""
_LEGEND = """
A cell below gives *the rate in percent · the median width · the bias*, the last two in the measure's own unit.
Where the report prints the interval in only some studies, the cell says in how many, and the rate is among those."""


def page() -> str:
    """Return the text of the page, with each part that has been run."""
    results = {name: stored(name) for name in parts() if (RESULTS / f"{name}.csv").exists()}
    cells = [summary for summaries in results.values() for summary in summaries if summary.printed]
    missed = sum(not summary.holds for summary in cells)
    verdict = f"Of {len(cells):,} rates, {missed or 'none'} {'miss' if missed > 1 else 'misses'} the bound."
    lines = [_INTRODUCTION.format(parts=", ".join(f"`{name}`" for name in results), verdict=verdict)]
    for summaries in results.values():
        for name in dict.fromkeys(summary.name for summary in summaries):
            if printed := [summary for summary in summaries if summary.name == name and summary.printed]:
                lines.append(_summary_row(printed))
    lines.append(_LEGEND)
    for name in results:
        part = parts()[name]
        fewest, most = min(part.CELLS.values()), max(part.CELLS.values())
        repetitions = f"{fewest:,}" if fewest == most else f"{fewest:,} to {most:,}"
        lines += ["", f"## {part.TITLE}", "", part.ABOUT, f"Each design has {repetitions} studies."]
        tables: dict[str, list[Tally]] = {}
        for summary in results[name]:
            tables.setdefault(summary.name.rpartition(": ")[0], []).append(summary)
        for heading, summaries in tables.items():
            lines += ["", *_table(heading or "design", summaries)]
    return "\n".join(lines) + "\n"


def _summary_row(summaries: list[Tally]) -> str:
    by_rate = sorted(summaries, key=lambda summary: summary.rate)
    worst, typical = by_rate[-1 if by_rate[0].is_test else 0], median(summary.rate for summary in summaries)
    worst_text = f"{worst.rate:.1%} ± {worst.rate_error:.1%}"
    return f"| {worst.name} | {worst.level:.0%} | {len(summaries)} | {worst_text} | {typical:.1%} |"


def _table(heading: str, summaries: list[Tally]) -> list[str]:
    """Return a table with a row per design and a column per statement."""
    names = list(dict.fromkeys(summary.name for summary in summaries))
    cells = {(summary.design, summary.name): _cell(summary) for summary in summaries}
    rows = [[heading, *(name.rpartition(": ")[2] for name in names)], ["---"] * (len(names) + 1)]
    for design in dict.fromkeys(summary.design for summary in summaries):
        rows.append([design, *(cells.get((design, name), "") for name in names)])
    return [f"| {' | '.join(row)} |" for row in rows]


def _cell(summary: Tally) -> str:
    if not summary.printed:
        return "not printed"
    figures = [f"{100 * summary.rate:.1f}" if summary.holds else f"**{100 * summary.rate:.1f}**"]
    if not math.isnan(summary.width):
        figures.append(f"{summary.width:.3g}")
    if not math.isnan(summary.bias):
        figures.append(f"{summary.bias:+z.3f}".replace("-", "−"))
    text = " · ".join(figures)
    return text if summary.printed >= 0.995 else f"{text} (in {summary.printed:.0%})"
