"""The findings in plain words."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from ood.comparison.findings import OPTIMISM
from ood.comparison.performance.pooling import FEWEST_FOR_A_NEW_SITE
from ood.core.scores import SCORES

Found = Mapping[str, Any]

METRICS = {name: score.label for name, score in SCORES.items()} | {"auroc": "1 − AUROC"}
SHIFTS = {
    "features": ("Covariate shift", "the features differ between sites"),
    "target": ("Label shift", "the target's level differs between sites"),
    "relation": ("Concept shift", "rows with like features have different targets at different sites"),
}
PROVENANCE = {
    "subset": "This is a subset of the data.",
    "synthetic": "This data is simulated.",
    "stand-in": "This is stand-in data.",
}
_FEW_SITES = 5


def number(value: float | None, sign: bool = False) -> str:
    """Three significant digits, and no exponent in the usual range."""
    if value is None or math.isnan(value):
        return "–"
    size, lead = abs(value), "+" if sign else ""
    text = f"{value:{lead},.0f}" if 1000 <= size < 1e12 else f"{value:{lead}#.3g}".rstrip(".") if size else "0"
    return text.replace("-", "−")


def error(found: Found, value: float, sign: bool = False) -> str:
    """An error or a difference of two. All have the decimals that give the best one three or four digits."""
    size = abs(found["ranking"][0]["new_site"]) or 1.0
    if not 1e-4 < size < 1e9:
        return number(value, sign)
    return f"{value:{'+' * sign}z,.{max(0, 2 - math.floor(math.log10(size / 2)))}f}".replace("-", "−")


def span(found: Found, line: Found, name: str, sign: bool = False) -> str:
    return " to ".join(error(found, line[f"{name}_{end}"], sign) for end in ("low", "high"))


def label(found: Found, method: str) -> str:
    return method + " †" * found["methods"][method]["reads_context"]


def chosen_line(found: Found) -> Found:
    return next(line for line in found["ranking"] if line["method"] == found["chosen"])


def answer(found: Found) -> list[str]:
    """Which method, how good at a new site, how much worse than a random split shows, and why."""
    sentences = [_which(found), _how_good(found), *performance(found), _how_much_worse(found), _why(found)]
    if (count := len(found["sites"]["names"])) < _FEW_SITES:
        sentences.append(
            f"All this rests on {count} sites, which is few: the next one may differ in ways that they do not."
        )
    if found["methods"][found["chosen"]]["reads_context"]:
        sentences.append(
            f"{found['chosen']} reads a new site's unlabelled rows together, so score each site in one go."
        )
    return [PROVENANCE[found["provenance"]], *sentences] if found["provenance"] in PROVENANCE else sentences


def validation(found: Found) -> list[str]:
    """How existing scores do."""
    skill = f"{abs(found['skill']):.0%} {'less' if found['skill'] >= 0 else 'more'}"
    return [
        *filter(None, [PROVENANCE.get(found["provenance"])]),
        *performance(found),
        f"As a mean over sites, its {METRICS[found['skill_metric']]} is {skill} than that of the mean of all rows.",
        "These numbers hold for a new site only if the model was made without any of these sites.",
    ]


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _which(found: Found) -> str:
    best, *others = found["ranking"]
    name, tied = best["method"], [line["method"] for line in others if line["tied_with_best"]]
    why = ", as you asked" if found["chosen_by_user"] else ", since no method is clearly better"
    if not (found["chosen_by_user"] or chosen_line(found)["tied_with_best"]):
        why = ", since your own estimators are not saved"
    saved = f"The saved model is {found['chosen']}{why * (name != found['chosen'])}."
    if not others:
        return f"Only {name} was tried. {saved}"
    if found["clear_winner"]:
        return f"Use {name}: at new sites it beats every other method tried, by more than chance. {saved}"
    if len(tied) <= 4:
        rivals = _listed(tied)
    elif len(tied) == len(others):
        rivals = f"any of the other {len(others)} methods"
    else:
        rivals = f"{len(tied)} of the other {len(others)}, among them {_listed(tied[:3])}"
    useless = " No method clearly beats ignoring the features." * ("constant" in [name, *tied])
    tie = f"The {name} model did best at new sites, but these sites cannot tell it from {rivals}.{useless}"
    return f"There is no clear winner. {tie} The simplest that ties is {found['simplest']}. {saved}"


def _how_good(found: Found) -> str:
    line, metric = chosen_line(found), METRICS[found["metric"]]
    skill = f"{abs(found['skill']):.0%} {'less' if found['skill'] >= 0 else 'more'}"
    gloss = f"its {METRICS[found['skill_metric']]} is {skill} than that of ignoring the features"
    if not found["classes"]:
        gloss += f", and a typical prediction of {found['target']} is off by {number(line['rmse'])}"
    level = error(found, line["new_site"])
    text = (
        f"At a new site, expect the {metric} of {found['chosen']} to be about {level}, as a mean over sites: {gloss}."
    )
    if line["next_site_low"] is None or math.isnan(line["next_site_low"]):
        return f"{text} Two sites are too few to say how much that varies."
    worst = f"The worst site here was {line['worst_site']}, with {error(found, line['worst'])}."
    rows = found["sites"]["rows"]
    size = " with 10 rows or more" * (min(rows) < 10 <= min(rows[site] for site in found["sites"]["large"]))
    return f"{text} At nine in ten such sites{size}, it should be {span(found, line, 'next_site')}. {worst}"


def pair(values: Found, low: str, high: str) -> str:
    return "–" if values[low] is None or math.isnan(values[low]) else f"{number(values[low])} to {number(values[high])}"


def performance(found: Found) -> list[str]:
    """The first measures, pooled over sites and for a new one."""
    measures = [each for each in list(found["performance"]["measures"].values())[:2] if each["pooled_sites"]]
    if not measures:
        return ["No site has enough rows for its own measures to be pooled."]
    count, parts = len(measures[0]["pooled_sites"]), []
    for each in measures:
        new = pair(each["pooled"], "new_site_lower", "new_site_upper")
        parts.append(
            f"{each['label']} is {number(each['pooled']['estimate'])}" + f" (at a new site, {new})" * (new != "–")
        )
    few = " That is too few sites for a prediction interval." * (count < FEWEST_FOR_A_NEW_SITE)
    return [f"Pooled over {count:,} site{'s' * (count > 1)} by meta-analysis, {_listed(parts)}.{few}"]


def _how_much_worse(found: Found) -> str:
    line = chosen_line(found)
    promise = f"An ordinary random split would have promised {error(found, line['random_split'])}"
    if line[OPTIMISM] <= 0:
        return f"{promise}. New sites were no worse than that."
    relative = found["metric"] != "nll" or found["classes"]  # a density's log loss has no natural zero
    if relative and line[OPTIMISM] < line["random_split"]:
        share = line[OPTIMISM] / line["random_split"]
        gap = f"{share:.{int(share < 0.02)}%}"
    else:
        gap = error(found, line[OPTIMISM])
    if OPTIMISM in found["alarms"]:
        return f"{promise}, so a new site is worse than that suggests, by {gap}."
    return f"{promise}. New sites were worse by {gap}, but that varies too much from site to site to be sure of."


def _why(found: Found) -> str:
    kinds = [meaning for name, (_, meaning) in SHIFTS.items() if name in found["alarms"]]
    more = " A prediction does not mean the same at every site (see Sufficiency)." * ("sufficiency" in found["alarms"])
    if kinds:
        return f"Shift was found: {'; '.join(kinds)}.{more}"
    return f"No shift between the sites was found in the features, the target or their relation.{more}"
