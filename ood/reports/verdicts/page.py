"""The page of verdicts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ood.reports.report import Results
from ood.reports.tables import escape_markdown, markdown_table
from ood.reports.verdicts.claims import Claim, Paper
from ood.reports.verdicts.rule import RULE, WIDENING, WORST_FIRST, judge, t_interval

OPENING = "# Claims\n\n`make claims` writes this page from"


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


@dataclass(frozen=True)
class Assessment:
    """What the page says of one claim: its text, our number, the verdict, and the lines of its section."""

    claim: str
    ours: str
    verdict: str
    details: list[str]

    @property
    def weight(self) -> tuple[bool, bool, int]:
        """Orders assessments by their evidence: any runs, the paper's size, more seeds."""
        seeds = re.search(r"comparisons? on (\d+) seeds", "".join(self.details))
        return self.verdict != "not run", "reduced size" not in self.verdict, int(seeds[1]) if seeds else 0


Verdicts = dict[str, list[Assessment]]
"""By the paper's title, in the order of its claims."""


def assess(papers: Sequence[Paper], evidence: Mapping[str, Evidence]) -> Verdicts:
    return {
        paper.title: [Assessment(claim.text, *_assess(claim, evidence[claim.experiment])) for claim in paper.claims]
        for paper in papers
    }


def keep_stronger(verdicts: Verdicts, before: Verdicts) -> Verdicts:
    """``verdicts``, but for the claims on which ``before`` had more evidence."""
    return {
        title: [
            max(
                [assessment, *(old for old in before.get(title, []) if old.claim == assessment.claim)],
                key=lambda each: each.weight,
            )
            for assessment in assessments
        ]
        for title, assessments in verdicts.items()
    }


def page_of(papers: Sequence[Paper], verdicts: Verdicts) -> str:
    """Markdown: the rule, then for each paper a table of verdicts and a section per claim."""
    intro, *kinds = RULE
    source = "the rows of the reports and the runs in the store."
    lines = [f"{OPENING} {source}", "", intro, "", *(f"- {kind}" for kind in kinds), "", WIDENING]
    for paper in papers:
        rows, sections = [["", "claim", "reported", "ours: the weakest comparison", "verdict"]], []
        for number, (claim, assessment) in enumerate(zip(paper.claims, verdicts[paper.title], strict=True), 1):
            rows.append([str(number), claim.text, claim.reported, assessment.ours, assessment.verdict])
            heading = f"### {number}. {escape_markdown(claim.text)}"
            sections += ["", heading, "", f"**{assessment.verdict.capitalize()}.**", *assessment.details]
        lines += ["", f"## {escape_markdown(paper.title)}", "", *_margins(paper), *markdown_table(rows), *sections]
    return "\n".join([*lines, ""])


def read_page(page: str) -> Verdicts:
    """The inverse of ``page_of``. The page is all that is left of a verdict whose runs are gone."""
    verdicts: Verdicts = {}
    for part in page.split("\n## ")[1:]:
        head, *sections = part.split("\n### ")
        title, *lines = head.splitlines()
        rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in lines if re.match(r"\| \d+ \|", line)]
        details = {section.partition(".")[0]: section.strip().splitlines()[3:] for section in sections}
        for number, text, _, ours, verdict in (map(_unescaped, cells) for cells in rows if len(cells) == 5):
            verdicts.setdefault(_unescaped(title), []).append(Assessment(text, ours, verdict, details.get(number, [])))
    return verdicts


def _margins(paper: Paper) -> list[str]:
    sizes = (f"{name} {m.size:g}" + " (log ratio)" * m.relative for name, m in paper.margins.items())
    return [escape_markdown(f"Margins: {', '.join(sizes)}."), ""] * bool(paper.margins)


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text.strip())


def _assess(claim: Claim, evidence: Evidence) -> tuple[str, str, list[str]]:
    """Our number, the verdict, and the lines of the claim's section."""
    results, how = evidence.results, f"Run `{evidence.command}`."
    if results is None:
        return "", "not run", [f"{escape_markdown(evidence.shortfall)} {how}"]
    if evidence.partial_data and not claim.subset:
        return "", "not run", [f"The stored runs are on a subset or a stand-in, not on the official data. {how}"]
    if claim.finding:
        holds = any(claim.finding in note for note in results.notes)
        said = f"the runs' notes {'say' if holds else 'do not say'}: {claim.finding}"
        return said, "reproduced" if holds else "not reproduced", ["This is a fact about the data, and needs no seeds."]
    if not (comparisons := claim.comparisons(results)):
        return "", "not run", [f"No run of `{claim.experiment}` meets the claim's conditions. Check its `where`."]
    verdict, weakest = judge(comparisons)
    seeds, counts = len(weakest.advantage), Counter(each.verdict(len(comparisons)) for each in comparisons)
    ours = (
        f"advantage {_estimate(weakest.advantage, '+')} over {weakest.rival} ({weakest.where}); "
        f"claimed {weakest.relation}; margin {weakest.margin:g}; {seeds} seeds"
    )
    tally = ", ".join(f"{counts[kind]} {kind}" for kind in reversed(WORST_FIRST) if counts[kind])
    lines = [
        f"{len(comparisons)} comparison{'s' * (len(comparisons) > 1)} on {seeds} seeds of `{claim.experiment}`: "
        f"{tally}. The weakest is "
        + escape_markdown(
            f"{weakest.ours.mean():.3f} against {weakest.theirs.mean():.3f} for {weakest.rival} ({weakest.where})."
        )
    ]
    if evidence.reduced:
        lines.append(
            f"This is the quick profile, not the paper's protocol. {escape_markdown(evidence.shortfall)} {how}"
        )
    if not (claim.spread or claim.goes_with):
        levels = claim.levels(results)
        names = list(dict.fromkeys(name for values in levels.values() for name in values))
        rows = [[name, *(_estimate(v[name]) if name in v else "" for v in levels.values())] for name in names]
        lines += ["", *markdown_table([["mean over the claim's cells", *levels], *rows])]
    qualifiers = ["reduced size"] * evidence.reduced + ["subset"] * evidence.partial_data
    return ours, verdict + (f" ({', '.join(qualifiers)})" if qualifiers else ""), lines


def _estimate(values: np.ndarray, sign: str = "") -> str:
    low, high = t_interval(values)
    return f"{values.mean():{sign}.4f}" + ("" if np.isnan(low) else f" ({low:{sign}.4f} to {high:{sign}.4f})")
