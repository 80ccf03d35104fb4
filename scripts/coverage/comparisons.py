"""This module draws the studies of the parts on ``ood compare``, and cross-validates small regressions on them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ood.comparison.folds import Folds, Scored
from ood.core import Prediction, Split, Task
from scripts.coverage.grid import StudyDesign

SLOPES = np.array([0.8, -0.3, 0.0])
_ROWS_PER_PERSON = 4


@dataclass(frozen=True)
class SimulatedStudy:
    rows: Split
    intercepts: np.ndarray
    """These are the true intercepts of the sites."""
    linear_predictor: np.ndarray
    """This is each row's true linear predictor, with its site's effects and its offset."""
    time: np.ndarray | None


def draw(design: StudyDesign, rng: np.random.Generator) -> SimulatedStudy:
    """Draw a study with three normal features. The third has no effect.

    ``spread`` is the standard deviation of the sites' intercepts. The features' means vary by half of it, and unless
    the trait ``same slopes`` is given, each slope varies by a third of it. Sites differ in size by up to a factor of 4.
    """
    task, traits, spread = Task(design.task), design.traits, design.spread
    sizes = np.maximum(1, np.round(design.rows * rng.uniform(0.4, 1.6, design.sites))).astype(int)
    site = np.repeat(np.arange(design.sites), sizes)
    count, feature_spread = len(site), 0.7 if "features differ" in traits else spread / 2
    person, first_of_person = None, np.arange(count)
    if "persons" in traits:
        keys = site * count + np.arange(count) // _ROWS_PER_PERSON
        _, first, person = np.unique(keys, return_index=True, return_inverse=True)
        first_of_person = first[person]
    inputs = rng.normal(size=(count, 3))[first_of_person] + rng.normal(0, feature_spread, (design.sites, 3))[site]
    if "site feature" in traits:
        inputs[:, 2] = rng.normal(size=design.sites)[site]
    slopes = SLOPES + rng.normal(0, 0 if "same slopes" in traits else spread / 3, (design.sites, 3))
    intercepts = rng.normal(0, spread, design.sites)
    eta = (inputs * slopes[site]).sum(axis=1) + intercepts[site] + (-3.6 if "rare" in traits else -0.5)
    time = None
    if "drift" in traits:  # some sites enrol later than others
        time = rng.random(count) ** rng.uniform(0.5, 1.5, design.sites)[site]
        eta += 2 * (time - 0.5)
    offset = None
    if "exposure" in traits:
        offset = rng.normal(rng.normal(0, 0.5, design.sites)[site], 0.5)
        eta += offset
    target = _outcome(design, eta, first_of_person, rng)
    weights = None
    if "weights" in traits:  # half of the sites sample the rows with a high target at twice the rate
        weights = rng.lognormal(0, 0.6, count)
        is_rarely_drawn = (target <= task.family.mean(eta)) & (site % 2 == 0)
        kept = ~is_rarely_drawn | (rng.random(count) < 0.5)
        rows = Split(inputs, target, site, task, weights=weights * (1 + is_rarely_drawn), offset=offset, person=person)
        return SimulatedStudy(rows[kept], intercepts, eta[kept], None if time is None else time[kept])
    return SimulatedStudy(Split(inputs, target, site, task, offset=offset, person=person), intercepts, eta, time)


def _outcome(design: StudyDesign, eta: np.ndarray, first_of_person: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the targets. A person's rows share most of their noise, which leaves each row's distribution as it is."""
    from scipy.special import expit, ndtr
    from scipy.stats import nbinom, poisson

    noise = rng.normal(size=len(eta))
    if "persons" in design.traits:
        noise = 0.6 * noise + 0.8 * rng.normal(size=len(eta))[first_of_person]
    if design.task == "regression":
        return np.asarray(eta + noise)
    if design.task == "binary":
        return np.asarray(1 * (ndtr(noise) < expit(eta)))
    if "overdispersed" in design.traits:
        return np.asarray(nbinom.ppf(ndtr(noise), 1, 1 / (1 + np.exp(eta))))
    return np.asarray(poisson.ppf(ndtr(noise), np.exp(eta)))


@dataclass(frozen=True)
class QuickRidge:
    """This is a weighted ridge regression on some of the features. It is fast enough to fit millions of times."""

    features: int
    knows_sites: bool = False
    """If so, a training site gets a shrunken intercept of its own."""
    reads_context: bool = False
    """If so, the site's mean of the first feature is a further input."""

    def predict(self, train: Split, test: Split) -> Prediction:
        """Fit the training rows, and predict the test rows."""
        family, design = train.task.family, self._design(train)
        weights = np.ones(len(train)) if train.weights is None else train.weights / train.weights.mean()
        offset = 0.0 if train.offset is None else train.offset
        ridge, slopes = np.diag([0.05] + [1.0] * (design.shape[1] - 1)), np.zeros(design.shape[1])
        for _ in range(30):
            mean = family.mean(design @ slopes + offset)
            residuals, information = weights * (train.target - mean), weights * family.variance(mean)
            step = np.linalg.solve((design.T * information) @ design + ridge, residuals @ design - ridge @ slopes)
            slopes += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-2:
                break
        eta = self._design(test) @ slopes + (0.0 if test.offset is None else test.offset)
        if self.knows_sites:
            sums = [
                np.bincount(train.environment, each, test.environment.max() + 1) for each in (residuals, information)
            ]
            eta += (sums[0] / (sums[1] + 4)).clip(-1.5, 1.5)[test.environment]
        return family.predict(eta[:, None], 1.0)

    def _design(self, rows: Split) -> np.ndarray:
        columns = [np.ones(len(rows)), rows.inputs[:, : self.features]]
        if self.reads_context:
            site = rows.environment_index()
            columns.append((np.bincount(site, rows.inputs[:, 0]) / np.bincount(site))[site])
        return np.column_stack(columns)


def folds_of(study: SimulatedStudy) -> Folds:
    """Return the folds that ``ood compare`` would make."""
    return Folds.of(study.rows, 0, late=None if study.time is None else study.time > np.quantile(study.time, 0.7))


def cross_validated(method: QuickRidge, rows: Split, folds: Folds, contrasts: bool = False) -> Scored:
    """Return a method's held-out predictions, and with ``contrasts`` those of the other splits and with context."""
    parts = []
    for fold in range(len(folds)):
        train, test = (rows[mask] for mask in folds.split(fold))
        others = {}
        if contrasts:
            others = {
                name: method.predict(rows[fit], rows[held]) for name, (fit, held) in folds.contrasts(fold).items()
            }
            others["context"] = QuickRidge(method.features, reads_context=True).predict(train, test)
        new_site, later, context = method.predict(train, test), others.get("later"), others.get("context")
        parts.append(Scored(new_site, others.get("random_split"), 0.0, later=later, with_context=context))
    return Scored.joined(parts, folds)
