"""The page of verdicts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ood.reports.claims import RULE, Claim, Paper, t_interval
from ood.reports.report import Results
from ood.reports.tables import escape_markdown, markdown_table


@dataclass(frozen=True)
class Evidence:
    """An experiment's stored results in the largest profile that is complete, if any is."""

    results: Results | None
    reduced: bool
    partial_data: bool
    """The raw data is a subset or a stand-in."""
    shortfall: str
    """Why there are no results at the paper's size; empty if there are."""
    command: str


def claims_page(papers: Sequence[Paper], evidence: Mapping[str, Evidence]) -> str:
    """Markdown: the rule, then for each paper a table of verdicts and a section per claim."""
    intro, *verdicts = RULE
    lines = ["# Claims", "", "`make claims` writes this page from the runs in the store.", "", intro, ""]
    lines += [f"- {verdict}" for verdict in verdicts]
    for paper in papers:
        rows, sections = [["", "claim", "reported", "ours: the weakest comparison", "verdict"]], []
        for number, claim in enumerate(paper.claims, 1):
            ours, verdict, details = _assess(claim, evidence[claim.experiment])
            rows.append([str(number), claim.text, claim.reported, ours, verdict])
            sections += [
                "",
                f"### {number}. {escape_markdown(claim.text)}",
                "",
                f"**{verdict.capitalize()}.**",
                *details,
            ]
        lines += ["", f"## {escape_markdown(paper.title)}", "", *markdown_table(rows), *sections]
    return "\n".join([*lines, ""])


def _assess(claim: Claim, evidence: Evidence) -> tuple[str, str, list[str]]:
    """Our number, the verdict, and the lines of the claim's section."""
    results, how = evidence.results, f"Run `{evidence.command}`."
    if results is None:
        return "", "not run", [f"{escape_markdown(evidence.shortfall)} {how}"]
    if evidence.partial_data and not claim.subset:
        return "", "not run", [f"The stored runs are on a subset or a stand-in, not on the official data. {how}"]
    comparisons = claim.comparisons(results)
    verdict, weakest = claim.judge(comparisons)
    ours = (
        f"advantage {_estimate(weakest.advantage, '+')} over {weakest.rival} ({weakest.where}); margin {claim.margin:g}"
    )
    above = sum(comparison.interval()[0] > claim.margin for comparison in comparisons)
    below = sum(comparison.interval()[1] < claim.margin for comparison in comparisons)
    lines = [
        f"Of {len(comparisons)} comparisons on {len(weakest.advantage)} seeds of `{claim.experiment}`, {above} "
        f"intervals lie above the margin of {claim.margin:g} and {below} below it. The weakest is "
        + escape_markdown(
            f"{weakest.ours.mean():.3f} against {weakest.theirs.mean():.3f} for {weakest.rival} ({weakest.where})."
        )
    ]
    if evidence.reduced:
        lines.append(
            f"This is the quick profile, not the paper's protocol. {escape_markdown(evidence.shortfall)} {how}"
        )
    if not claim.spread:
        levels = claim.levels(results)
        names = list(dict.fromkeys(name for values in levels.values() for name in values))
        rows = [[name, *(_estimate(v[name]) if name in v else "" for v in levels.values())] for name in names]
        lines += ["", *markdown_table([["mean over the claim's cells", *levels], *rows])]
    qualifiers = ["reduced size"] * evidence.reduced + ["subset"] * evidence.partial_data
    return ours, verdict + (f" ({', '.join(qualifiers)})" if qualifiers else ""), lines


def _estimate(values: np.ndarray, sign: str = "") -> str:
    low, high = t_interval(values)
    return f"{values.mean():{sign}.4f}" + ("" if np.isnan(low) else f" ({low:{sign}.4f} to {high:{sign}.4f})")
