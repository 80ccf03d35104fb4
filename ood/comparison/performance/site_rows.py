"""``SiteRows`` holds the scored rows of all sites, and takes sums by site and by person."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ood.core import Categorical, Prediction, Split
from ood.core.metrics import ratio


class SiteRows:
    """These are the targets and predictions of all sites, sorted by site.

    Attributes
    ----------
    observed, expected : array of shape (rows, outputs)
        Numbers and their predictions, or the classes' indicators and probabilities. Two classes have one output.
    linear : array of shape (rows, outputs)
        The prediction on the link's scale, without the offset. It is infinite for a score of exactly 0 or 1.
    weights : array of shape (rows,)
        The sampling weights, with a mean of 1 at each site.
    inside : array of shape (rows,), or None
        Whether the 90% prediction interval holds the target.
    """

    def __init__(self, rows: Split, prediction: Prediction, has_intervals: bool) -> None:
        order = np.argsort(rows.environment, kind="stable")
        _, self._starts, self.sizes = np.unique(rows.environment[order], return_index=True, return_counts=True)
        self.site = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.family, target, prediction = rows.task.family, rows.target[order], prediction[order]
        self.offset = np.zeros(len(order)) if rows.offset is None else rows.offset[order]
        weights = np.ones(len(order)) if rows.weights is None else rows.weights[order]
        self.weights = weights / (self.sum(weights) / self.sizes)[self.site]

        self.observed = self.family.encode(target)[:, -self.family.outputs :].astype(float)
        if isinstance(prediction, Categorical):
            self.expected = prediction.probabilities[:, -self.family.outputs :]
            self.linear = self.family.from_link(prediction.log_probabilities)
        else:
            self.expected = prediction.point()[:, None]
            with np.errstate(divide="ignore"):
                linear = self.expected if self.family.is_gaussian else np.log(self.expected)
            self.linear = linear - self.offset[:, None]
        self.inside = None
        if has_intervals and not self.family.has_classes:
            low, high = prediction.interval(0.9)
            self.inside = 1.0 * ((low <= target) & (target <= high))

        # A unit is one person at one site. The units of a site are independent of each other.
        self._unit, self._unit_site, self._unit_person = None, self.site, None
        if rows.person is not None:
            person = np.unique(rows.person[order], return_inverse=True)[1]
            units, self._unit = np.unique(self.site * len(order) + person, return_inverse=True)
            self._unit_site, self._unit_person = np.divmod(units, len(order))

    def __len__(self) -> int:
        return len(self.sizes)

    def sum(self, values: np.ndarray) -> np.ndarray:
        """Return each site's unweighted sum of a value per row."""
        return np.add.reduceat(values, self._starts, dtype=float)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return each site's weighted mean."""
        return np.asarray(self.sum(self.weights * values) / self.sizes)

    def largest(self, values: np.ndarray, where: np.ndarray | bool = True) -> np.ndarray:
        """Return each site's largest value among some rows, or −∞ if it has none of them."""
        return np.maximum.reduceat(np.where(where, values, -np.inf), self._starts)

    def of_site(self, site: int) -> slice:
        """Return the rows of one site."""
        return slice(self._starts[site], self._starts[site] + self.sizes[site])

    @property
    def person(self) -> np.ndarray:
        """Return for each row a code that tells the persons of its site apart."""
        return np.arange(len(self.site)) if self._unit is None else self._unit

    def by_person(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of a value per row, for each person at each site."""
        return values if self._unit is None else np.bincount(self._unit, values)

    def over_persons(self, values: np.ndarray) -> np.ndarray:
        """Return each site's sum of a value per person, in the order of ``by_person``."""
        return self.sum(values) if self._unit is None else np.bincount(self._unit_site, values)

    def persons_with(self, where: np.ndarray) -> np.ndarray:
        """Return how many persons at each site have such a row."""
        return self.over_persons(self.by_person(where) > 0)

    @cached_property
    def persons(self) -> np.ndarray:
        """Return the number of persons at each site."""
        return np.bincount(self._unit_site)

    def effective_size(self, mass: np.ndarray) -> np.ndarray:
        """Return what each site's total of a weighted mass is worth in unweighted rows, by Kish's formula."""
        return np.nan_to_num(ratio(self.sum(mass) ** 2, self.sum(mass * self.weights)))

    def retained_variance(self, mass: np.ndarray) -> np.ndarray:
        """Return the share of the variance that residuals keep once a site's mean, weighted by ``mass``, is removed.

        For n persons of equal mass it is (n − 1) / n. It is NaN where one person has all the mass.
        """
        person_mass, total = self.by_person(mass), self.sum(mass)
        variances = self.by_person(mass * self.weights)
        own_pull = ratio(self.over_persons(variances * person_mass), self.over_persons(variances) * total)
        retained = 1 - 2 * own_pull + ratio(self.over_persons(person_mass**2), total**2)
        return np.where(retained > 1e-9, retained, np.nan)

    def correlation(self, influence: np.ndarray) -> float:
        """Return the mean correlation of two sites' estimates, which arises when persons have rows at both."""
        if self._unit_person is None or len(self._unit_person) == self._unit_person.max() + 1:
            return 0.0
        person_influence = self.by_person(influence)
        deviations = np.sqrt(self.over_persons(person_influence**2))
        if (count := (deviations > 0).sum()) < 2:
            return 0.0
        standardized = np.nan_to_num(ratio(person_influence, deviations[self._unit_site]))
        covariances = (np.bincount(self._unit_person, standardized) ** 2).sum() - count
        return float(np.clip(covariances / (count * (count - 1)), 0, 0.95))
