"""This module holds ``model=glmm``, a linear, logistic or Poisson regression with a random intercept per site."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ood.core import Split
from ood.mixed import Prior, Response, Sites, Terms
from ood.models.mixed import MixedModel, effective_weights, sites_of
from ood.models.preprocessing import fit_scaling, standardize

_MOST_STEPS, _TOLERANCE = 200, 1e-6
_RIDGE = 0.01  # a prior of ±10 per standard deviation, which only a feature that separates the classes feels


class GLMM(MixedModel):
    """Schall's iteration fits this model: by REML for a regression, and otherwise by penalised quasi-likelihood.

    A column that the later ones determine has no coefficient, so a category's commonest level is its reference.

    Examples
    --------
    >>> from ood.core import Task
    >>> site, (x, noise) = np.arange(400) % 8, np.random.default_rng(0).normal(size=(2, 400))
    >>> slopes, errors = GLMM().fit(Split(x[:, None], 2 * x + site + noise, site, Task("regression"))).coefficients()
    >>> slopes.round(1), errors.round(2)
    (array([2.1]), array([0.05]))
    """

    results_version = 2
    tasks = ("regression", "binary", "count")
    input_kinds = ("table",)
    row_extras = ("weights", "offset")

    @property
    def is_linear(self) -> bool:
        return True

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each feature's slope within a site, in the units of the data, and its standard error.

        The errors hold for independent rows that follow the model. A feature without a slope has NaN for both.
        """
        table = np.full((2, len(scale := self.arrays["feature_scale"])), np.nan)
        table[:, self.arrays["used"]] = self.arrays["coefficients"][1:], self.arrays["errors"][1:]
        return table[0] / scale, table[1] / scale

    def _fit(self, train: Split, val: Split | None) -> None:
        family, sites = self.task.family, sites_of(train)
        rows = replace(train, weights=effective_weights(train)).without_offset()
        weights = rows.weights
        assert weights is not None
        self.arrays.update(fit_scaling(train.inputs, train.weights))
        self.arrays["used"] = _independent(standardize(train.inputs, self.arrays))
        origin, unit = (rows.target.mean(), rows.target.std() or 1.0) if family.is_gaussian else (0.0, 1.0)
        design, y = self._design(train.inputs), (rows.target - origin) / unit
        ridge = np.append(0.0, np.full(design.shape[1] - 1, 1e-9 if family.is_gaussian else _RIDGE))
        share = (weights @ y + 0.5) / (weights.sum() + (1 if family.is_bounded else 0))
        level = 0.0 if family.is_gaussian else np.log(share / (1 - share) if family.is_bounded else share)
        eta, between, noise = np.full(len(y), level), 0.25, 1.0
        least_variance = 1e-10 / weights.mean()
        for step in range(_MOST_STEPS):
            if not (step and family.is_gaussian):
                variance = 1.0 if family.is_gaussian else family.variance(family.mean(eta)).clip(min=least_variance)
                response = y if family.is_gaussian else eta + (y - family.mean(eta)) / variance
                both = np.column_stack([design, response])
                rooted = both * np.sqrt(weights * variance)[:, None]
                products, sums = rooted.T @ rooted, Sites(sites.index, sites.count, weights * variance).sum(both)
            gain = between / (noise + between * sums[:, 0])
            precision = (products - (sums.T * gain) @ sums) / noise
            covariance = np.linalg.inv(precision[:-1, :-1] + np.diag(ridge))
            coefficients = covariance @ precision[:-1, -1]
            intercepts = gain * (sums @ np.append(-coefficients, 1))
            leverage = ((sums[:, :-1] @ covariance) * sums[:, :-1]).sum(axis=1)
            freedom = (gain * sums[:, 0]).sum() - (gain**2 * leverage).sum() / between
            move = design @ coefficients + intercepts[sites.index] - eta
            eta, before = eta + (move if family.is_gaussian else move.clip(-3, 3)), between
            between = float(np.clip(intercepts @ intercepts / max(freedom, 1e-12), 1e-8, 100))
            if family.is_gaussian:
                noise = max(weights @ (y - eta) ** 2 / max(weights.sum() - len(ridge) - freedom, 1), 1e-10)
            if max(np.abs(move).max(), abs(between**0.5 - before**0.5)) < _TOLERANCE:
                break
        coefficients = unit * coefficients + np.append(origin, ridge[1:] * 0)
        self.arrays.update(coefficients=coefficients, errors=unit * np.sqrt(covariance.diagonal()))
        self.summary.update(sigma=float(unit * between**0.5), noise=float(unit * noise**0.5))
        self._learn_sites(train, self._prior(sites.count, None))

    def _design(self, inputs: Any) -> np.ndarray:
        return np.column_stack([np.ones(len(inputs)), standardize(inputs, self.arrays)[:, self.arrays["used"]]])

    def _embed(self, inputs: Any) -> np.ndarray:
        return standardize(inputs, self.arrays)

    def _terms(self, inputs: Any) -> Terms:
        return Terms((self._design(inputs) @ self.arrays["coefficients"])[:, None])

    def _response(self) -> Response:
        return Response(self.task, self.summary["noise"])

    def _prior(self, sites: int, explained: Prior | None) -> Prior:
        return Prior(np.zeros((sites, 1)), np.full((sites, 1), self.summary["sigma"] ** 2))


def _independent(features: np.ndarray) -> np.ndarray:
    """Return the positions of the columns that neither a constant nor later columns determine."""
    centred = features - features.mean(axis=0)
    left, used = centred.T @ centred / len(features), []
    for place in reversed(range(len(left))):
        if left[place, place] > 1e-7:
            used.append(place)
            left[:place, :place] -= np.outer(left[:place, place], left[place, :place] / left[place, place])
    return np.array(used[::-1], int)
