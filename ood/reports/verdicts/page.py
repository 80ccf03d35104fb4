"""This module assesses the papers' claims, writes the page of verdicts and reads it back."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ood.reports.markdown import escape, read_rows, table_lines, unescape
from ood.reports.report import Results, counted
from ood.reports.tables import in_words
from ood.reports.verdicts.claims import Paper
from ood.reports.verdicts.comparisons import Claim
from ood.reports.verdicts.rule import FEWEST_SEEDS, MARGINS, RULE, WIDENING, WORST_FIRST, Contrast, judge, t_interval

OPENING = "# Claims\n\n`make claims` writes this page from"


@dataclass(frozen=True)
class Evidence:
    """This holds an experiment's stored results in the largest profile that is complete, if any is."""

    results: Results | None
    reduced: bool
    partial_data: bool
    """The raw data is a subset or a stand-in."""
    shortfall: str
    """This says why there are no results at the paper's size. It is empty if there are."""
    command: str


@dataclass(frozen=True)
class Assessment:
    """This is what the page says of a claim: its text, the deciding comparison, the verdict and its section's lines."""

    claim: str
    ours: str
    verdict: str
    details: list[str]

    @property
    def weight(self) -> tuple[bool, bool, int]:
        """Return a key that orders assessments by their evidence: any runs, the paper's size, more seeds."""
        seeds = re.search(r"comparisons? on (\d+) seed", "".join(self.details))
        return self.verdict != "not run", "reduced size" not in self.verdict, int(seeds[1]) if seeds else 0


Verdicts = dict[str, list[Assessment]]
"""This maps a paper's title to the assessments of its claims, in their order."""


def assess(papers: Sequence[Paper], evidence: Mapping[str, Evidence]) -> Verdicts:
    """Return the assessment of each claim on its experiment's evidence."""
    return {
        paper.title: [Assessment(claim.text, *_assess(claim, evidence[claim.experiment])) for claim in paper.claims]
        for paper in papers
    }


def keep_stronger(verdicts: Verdicts, before: Verdicts) -> Verdicts:
    """Return ``verdicts``, except that an assessment of ``before`` stays if it had more evidence."""
    return {
        title: [
            max([new, *(old for old in before.get(title, []) if old.claim == new.claim)], key=lambda each: each.weight)
            for new in assessments
        ]
        for title, assessments in verdicts.items()
    }


def page_of(papers: Sequence[Paper], verdicts: Verdicts) -> str:
    """Return Markdown with the rule, and for each paper its margins, a table of verdicts and a section per claim."""
    intro, *kinds = RULE
    lines = [f"{OPENING} the rows of the reports and the runs in the store.", "", intro, ""]
    lines += [*(f"- {kind}" for kind in kinds), "", WIDENING, "", f"**How the margins were chosen.** {MARGINS}"]
    for paper in papers:
        rows, sections = [["id", "claim", "the paper gives", "the deciding comparison", "verdict"]], []
        for claim, assessment in zip(paper.claims, verdicts[paper.title], strict=True):
            rows.append([claim.id, claim.text, claim.reported, assessment.ours, assessment.verdict])
            sections += ["", f"### {claim.id}. {escape(claim.text)}", "", f"**{assessment.verdict.capitalize()}.**"]
            sections += assessment.details
        margins = [f"- {escape(sentence)}" for sentence in margin_sentences(paper)]
        lines += ["", f"## {escape(paper.title)}", "", *margins, "", *table_lines(rows), *sections]
    return "\n".join([*lines, ""])


def read_page(page: str) -> Verdicts:
    """Return the verdicts that ``page_of`` wrote. The page is all that is left of a verdict whose runs are gone."""
    verdicts: Verdicts = {}
    for part in page.split("\n## ")[1:]:
        head, *sections = part.split("\n### ")
        title, *lines = head.splitlines()
        details = {section.partition(".")[0]: section.strip().splitlines()[3:] for section in sections}
        for name, text, _, ours, verdict in (map(str, row) for row in read_rows(lines)[1:] if len(row) == 5):
            verdicts.setdefault(unescape(title), []).append(Assessment(text, ours, verdict, details.get(name, [])))
    return verdicts


def margin_sentences(paper: Paper) -> list[str]:
    """Return a sentence for each margin, with the metrics that it applies to and its reason."""
    metrics: dict[tuple[str, str], list[str]] = {}
    for metric, margin in paper.margins.items():
        size = f"{margin.size:g} in the log ratio" if margin.relative else f"{margin.size:g}"
        metrics.setdefault((size, margin.reason or "It is a round value."), []).append(in_words(metric))
    return [f"The margin is {size} for {', '.join(names)}. {reason}" for (size, reason), names in metrics.items()]


def _assess(claim: Claim, evidence: Evidence) -> tuple[str, str, list[str]]:
    """Return the deciding comparison in words, the verdict, and the lines of the claim's section."""
    results, how = evidence.results, f"Run `{evidence.command}`."
    if results is None:
        return "", "not run", [f"{escape(evidence.shortfall)} {how}"]
    if evidence.partial_data and not claim.subset:
        return "", "not run", [f"The stored runs are on a subset or a stand-in, not on the official data. {how}"]
    if claim.finding:
        holds = any(claim.finding in note for note in results.notes)
        said = f"The runs' notes {'say' if holds else 'do not say'}: {claim.finding}"
        return said, "reproduced" if holds else "not reproduced", ["This is a fact about the data, and needs no seeds."]
    if not (comparisons := claim.comparisons(results)):
        return "", "not run", [f"No run of `{claim.experiment}` meets the claim's conditions. Check its `where`."]
    verdict, weakest = judge(comparisons)
    counts = Counter(each.verdict(len(comparisons)) for each in comparisons)
    tally = ", ".join(f"{counts[kind]} {kind}" for kind in reversed(WORST_FIRST) if counts[kind])
    size = f"{counted(len(comparisons), 'comparison')} on {counted(len(weakest.advantage), 'seed')}"
    means = f"The deciding one has means of {weakest.ours.mean():.3f} and {weakest.theirs.mean():.3f}."
    lines = [f"The claim has {size} of `{claim.experiment}`: {tally}. {means}"]
    qualifiers = []
    if evidence.reduced:
        qualifiers.append("reduced size")
        lines.append(f"This is the quick profile, not the paper's protocol. {escape(evidence.shortfall)} {how}")
    if evidence.partial_data:
        qualifiers.append("subset")
    if not (claim.spread or claim.goes_with):
        levels = claim.levels(results)
        names = list(dict.fromkeys(name for values in levels.values() for name in values))
        rows = [[name, *(_estimate(v[name]) if name in v else "" for v in levels.values())] for name in names]
        lines += ["", *table_lines([["mean (95% interval)", *map(in_words, levels)], *rows])]
    qualified = f"{verdict} ({', '.join(qualifiers)})" if qualifiers else verdict
    return _deciding(weakest, len(comparisons)), qualified, lines


def _deciding(contrast: Contrast, among: int) -> str:
    """Return sentences that give a comparison's advantage, the interval that decides it, and where that lies."""
    advantage = f"{contrast.subject} against {contrast.rival} ({contrast.where}): the advantage is "
    advantage += f"{contrast.advantage.mean():+.4f} over {counted(len(contrast.advantage), 'seed')}."
    if len(contrast.advantage) < FEWEST_SEEDS:
        return f"{advantage} A verdict needs {FEWEST_SEEDS} seeds."
    level, (least, most) = contrast.deciding_level(among), contrast.region
    low, high = contrast.interval(level)
    claimed = f"within ±{most:g}" if contrast.relation == "level" else f"above {least:g}"
    lies = {
        "reproduced": f"lies {claimed}, as claimed",
        "not reproduced": f"lies wholly outside the claimed range, which is {claimed}",
        "no difference": f"lies within the margin of ±{contrast.margin:g}, where the claim is {claimed}",
        "inconclusive": f"lies only partly {claimed}, where the claim puts it",
    }[contrast.verdict(among)]
    widened = f" (95%, widened for {among} comparisons)" if level > 0.95 else ""
    return f"{advantage} Its {round(100 * level, 2):g}% interval{widened}, {low:+.4f} to {high:+.4f}, {lies}."


def _estimate(values: np.ndarray) -> str:
    low, high = t_interval(values)
    return f"{values.mean():.4f}" + ("" if np.isnan(low) else f" ({low:.4f} to {high:.4f})")
