"""This part checks the intervals of the ranking in the report of ``ood compare``."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from ood.comparison.intervals import BySite
from ood.comparison.ranking import OPTIMISM, Record, losses_of, ranking
from ood.core import Split
from ood.core.scores import Loss
from scripts.coverage.comparisons import QuickRidge, SimulatedStudy, cross_validated, draw, folds_of
from scripts.coverage.grid import Check, StudyDesign, interval

TITLE = "The ranking of `ood compare`"
ABOUT = (
    "Two ridge regressions, one of which lacks a feature, go through the product's folds and its ranking. Sites differ "
    "in their intercepts by the spread, in their features' means by half of it, and in their slopes by a third. With "
    "weights, half of the sites oversample high targets. The truth of an error, and of the difference of two, is that "
    "of the models fitted to all sites, at 8,000 fresh sites. The truth of the other gaps is their mean over 100 "
    "further studies. The loss is the usual one of the outcome, unless the design names another."
)

CELLS = {
    StudyDesign("regression", 2, 100, 1.0): 100,
    StudyDesign("regression", 3, 100, 0.2): 300,
    StudyDesign("regression", 3, 100, 1.0): 300,
    StudyDesign("regression", 4, 100, 1.0): 300,
    StudyDesign("regression", 12, 60, 0.2, ("weights",)): 200,
    StudyDesign("regression", 12, 60, 1.0, ("persons",)): 200,
    StudyDesign("regression", 12, 100, 0.2, ("drift",)): 200,
    StudyDesign("regression", 40, 40, 1.0): 200,
    StudyDesign("binary", 4, 100, 0.2, ("persons",)): 200,
    StudyDesign("binary", 4, 300, 1.0, ("rare",)): 200,
    StudyDesign("binary", 12, 100, 0.2, ("rare",)): 200,
    StudyDesign("binary", 12, 60, 1.0, ("weights", "persons")): 200,
    StudyDesign("binary", 12, 40, 0.5, ("rare", "auroc")): 200,
    StudyDesign("binary", 200, 15, 0.5, ("weights",)): 200,
    StudyDesign("count", 6, 100, 0.5, ("exposure", "overdispersed")): 200,
    StudyDesign("count", 40, 40, 0.5, ("exposure", "weights")): 200,
}
QUICK = {StudyDesign("regression", 4, 40, 1.0): 100}

_FULL, _REDUCED = QuickRidge(3, knows_sites=True), QuickRidge(1)
_GAPS = {
    OPTIMISM: "optimism",
    "time_gap": "gap due to time",
    "site_gap": "gap due to site",
    "context_gain": "gain from context",
}


def trial(design: StudyDesign, rng: np.random.Generator) -> Iterator[Check]:
    study = draw(design, rng)
    lines = _lines(design, study)
    full = lines["full"]
    for key, name in _GAPS.items():
        if key in full:
            yield interval(name, full[f"{key}_low"], full[f"{key}_high"], _mean_gaps(design)[key])
    if study.time is not None:  # the models of earlier rows are not the saved one
        return
    population, loss = _population(design), _loss(design)
    errors = {
        name: BySite.of(population, loss).over_sites(
            losses_of(loss, method.predict(study.rows, population), population)
        )
        for name, method in (("full", QuickRidge(3)), ("reduced", _REDUCED))
    }
    yield interval("error at new sites", full["new_site_low"], full["new_site_high"], errors["full"], full["new_site"])
    best, second = lines.values()
    truth = errors[second["method"]] - errors[best["method"]]
    yield interval(
        "behind the best", second["behind_best_low"], second["behind_best_high"], truth, second["behind_best"]
    )
    fresh = draw(replace(design, sites=20), rng).rows
    sites = BySite.of(fresh, loss)
    at_fresh_sites = sites.means(losses_of(loss, QuickRidge(3).predict(study.rows, fresh), fresh))[sites.large]
    yield interval("error at one new site", full["next_site_low"], full["next_site_high"], at_fresh_sites, level=0.9)


def _loss(design: StudyDesign) -> Loss:
    usual: dict[str, Loss] = {"regression": "mse", "binary": "nll", "count": "deviance"}
    return "auroc" if "auroc" in design.traits else usual[design.task]


def _lines(design: StudyDesign, study: SimulatedStudy) -> dict[str, Record]:
    """Return the ranking's line of each method, the best first."""
    rows, folds = study.rows, folds_of(study)
    scored = {
        "full": cross_validated(_FULL, rows, folds, contrasts=True),
        "reduced": cross_validated(_REDUCED, rows, folds),
    }
    return {line["method"]: line for line in ranking(rows[folds.tested], scored, _loss(design))}


@cache
def _mean_gaps(design: StudyDesign) -> dict[str, float]:
    rng = np.random.default_rng(0)
    lines = [_lines(design, draw(design, rng))["full"] for _ in range(100)]
    return {key: float(np.mean([line[key] for line in lines])) for key in _GAPS if key in lines[0]}


@cache
def _population(design: StudyDesign) -> Split:
    """Return the rows of many fresh sites, sampled without weights or persons."""
    traits = tuple(trait for trait in design.traits if trait not in ("weights", "persons"))
    sites, rows = (1000, design.rows) if "auroc" in traits else (8000, 8)
    return draw(replace(design, sites=sites, rows=rows, traits=traits), np.random.default_rng(1)).rows
