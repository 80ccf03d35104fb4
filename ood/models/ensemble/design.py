"""This module builds what the smooth members read: transformed columns, curves, a kernel, and a site's means.

A saved design gives no training row away. Each stored value and each kernel centre is a mean over five persons.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from ood.mixed import Sites
from ood.models.mixed import FEWEST_PERSONS

LINE, INDICATORS, CURVE, CONTEXT, KERNEL = range(5)
"""These are the kinds of term. Terms of one kind have like prior variances."""

_MOST_COLUMNS, _MOST_CURVES, _MOST_CONTEXT = 300, 40, 16
_WAVES, _KNOTS, _CENTRES = 8, 256, 150
_CONTEXT_PRIOR_ROWS = 5


@dataclass(frozen=True)
class Term:
    """A term is a set of columns whose coefficients share one prior variance."""

    kind: int
    values: np.ndarray
    sources: np.ndarray
    """This holds each column's position in ``Design.columns``, or −1 if it draws on several."""


def skewness(values: np.ndarray) -> float:
    standard = (values - values.mean()) / (values.std() or 1.0)
    return float(np.mean(standard * standard * standard))


def has_long_tail(values: np.ndarray, least: float) -> bool:
    """Return whether positive values are more skewed than ``least``, and their logarithms less than they are."""
    return bool((skew := skewness(values)) > least and abs(skewness(np.log(values))) < skew)


def _softened(z: np.ndarray) -> np.ndarray:
    """Return z up to a few standard deviations and its logarithm beyond, so that an odd site is extrapolated gently."""
    return 6 * np.arcsinh(z / 6)


def _empty() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True)
class Design:
    """A design is fitted to the training rows. Every field is an array, so that a model can save it."""

    columns: np.ndarray
    """These are the positions of the inputs that are used."""
    medians: np.ndarray
    spans: np.ndarray
    """This holds the distance between the values of each column that has two."""
    numeric: np.ndarray
    """These are the positions in ``columns`` of those with over two values."""
    logged: np.ndarray
    """These are the positions of those with a long tail, which enter both as they are and as logarithms."""
    shifts: np.ndarray
    floors: np.ndarray
    """The logarithm is that of the value, or of the floor if that is larger, plus the shift."""
    knots: np.ndarray
    """This holds the values at evenly spaced ranks of each column that has a curve."""
    means: np.ndarray = field(default_factory=_empty)
    scales: np.ndarray = field(default_factory=_empty)
    context: np.ndarray = field(default_factory=_empty)
    """These are the columns of ``standard`` whose site means are read."""
    context_range: np.ndarray = field(default_factory=_empty)
    """This holds a lower bound, an upper bound and the standard deviation of each such mean."""
    relevance: np.ndarray = field(default_factory=_empty)
    centres: np.ndarray = field(default_factory=_empty)

    @classmethod
    def fit(cls, inputs: np.ndarray, outcome: np.ndarray, sites: Sites, person: np.ndarray) -> Design:
        """Return the design of the columns that correlate most with ``outcome`` (rows, outputs)."""
        columns = _strongest_columns(inputs, outcome)
        values = np.asfortranarray(inputs[:, columns], dtype=float)
        lows, highs = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        is_numeric = ((values > lows) & (values < highs)).any(axis=0)
        numeric = np.flatnonzero(is_numeric)
        knots = np.array([_knots(values[:, place], person) for place in numeric]).reshape(-1, _KNOTS)
        medians = np.where((values == highs).sum(axis=0) > (values == lows).sum(axis=0), highs, lows)
        medians[numeric] = knots[:, _KNOTS // 2]
        filled = np.where(np.isnan(values), medians, values)

        gaps = np.array([_gap_below(column) for column in knots])
        shifts, floors = gaps - knots[:, 0], knots[:, 0] - gaps / 2
        is_logged = np.array(
            [
                gap > 0 and has_long_tail(np.maximum(filled[:, place], floor) + shift, 0.75)
                for place, gap, floor, shift in zip(numeric, gaps, floors, shifts, strict=True)
            ],
            bool,
        )
        design = cls(
            columns=columns,
            medians=medians,
            spans=np.where(is_numeric, 1.0, highs - lows),
            numeric=numeric,
            logged=numeric[is_logged],
            shifts=shifts[is_logged],
            floors=floors[is_logged],
            knots=knots[:_MOST_CURVES],
        )
        transformed = design._transformed(filled)
        design = replace(design, means=transformed.mean(axis=0), scales=transformed.std(axis=0))
        return design._with_context(inputs, sites)

    def _with_context(self, inputs: np.ndarray, sites: Sites) -> Design:
        """Choose the columns that differ most between sites but vary within them, and no indicator of one site."""
        z = self.standard(inputs)
        means, chance = sites.sum(z) / sites.sizes[:, None], min(sites.count / len(z), 0.99)
        between = (sites.sizes @ (means - z.mean(axis=0)) ** 2 / len(z) / z.var(axis=0) - chance) / (1 - chance)
        squares = (means - means.mean(axis=0)) ** 2
        is_shared = squares.max(axis=0) < 0.4 * squares.sum(axis=0)
        is_shared[self.numeric] = is_shared[len(self.columns) :] = True
        usable = np.flatnonzero((between > 0.02) & (between < 0.995) & is_shared)
        chosen = usable[np.argsort(-between[usable], kind="stable")[: min(_MOST_CONTEXT, max(2, sites.count // 2))]]
        contexts = _shrunk_means(z[:, chosen], sites)[sites.index]
        step = contexts.std(axis=0) / 4  # the bounds are rounded, since an extreme site may have one person
        low, high = np.floor(contexts.min(axis=0) / step) * step, np.ceil(contexts.max(axis=0) / step) * step
        return replace(self, context=chosen, context_range=np.array([low, high, 4 * step]))

    def with_kernel(
        self, inputs: np.ndarray, person: np.ndarray, effects: np.ndarray, rng: np.random.Generator
    ) -> Design:
        """Add a kernel whose centres are the means of small neighbourhoods of persons.

        Its distances count each column by the root of its effect's size, so that idle columns do not blur them.
        """
        relevance = np.sqrt(effects / (effects.sum() or 1.0))
        order = rng.permutation(len(inputs))
        one_row_each = order[np.sort(np.unique(person[order], return_index=True)[1])]
        points = self.standard(inputs[one_row_each])[:, : len(self.columns)] * relevance
        distances = _squared_distances(points[:_CENTRES], points).round(6)
        neighbours = distances.argsort(axis=1, kind="stable")[:, :FEWEST_PERSONS]
        return replace(self, relevance=relevance, centres=points[neighbours].mean(axis=1))

    def _filled(self, inputs: np.ndarray) -> np.ndarray:
        values = inputs[:, self.columns]
        return np.where(np.isnan(values), self.medians, values)

    def _transformed(self, filled: np.ndarray) -> np.ndarray:
        values = np.hstack([filled, filled[:, self.logged]])
        values[:, self.logged] = np.log(np.maximum(filled[:, self.logged], self.floors) + self.shifts)
        return values

    def standard(self, inputs: np.ndarray) -> np.ndarray:
        """Return each column or its logarithm, standardised, and then the logged ones without the logarithm."""
        z = (self._transformed(self._filled(inputs)) - self.means) / self.scales
        soft = np.append(self.numeric, np.arange(len(self.columns), z.shape[1])).astype(int)
        z[:, soft] = _softened(z[:, soft])
        return z

    def site_context(self, inputs: np.ndarray, sites: Sites) -> np.ndarray:
        """Return each site's means of the context columns, kept close to the range of the training sites."""
        low, high, scale = self.context_range
        means = _shrunk_means(self.standard(inputs)[:, self.context], sites)
        return np.asarray(means.clip(low - scale / 2, high + scale / 2) / scale)

    def terms(self, inputs: np.ndarray, context: np.ndarray) -> list[Term]:
        """Return all terms, given each row's context. There is a kernel only after ``with_kernel``."""
        z, count, several = self.standard(inputs), len(self.columns), np.array([-1])
        lines = zip([*self.numeric, *range(count, z.shape[1])], [*self.numeric, *self.logged], strict=True)
        terms = [Term(LINE, z[:, [place]], np.array([source])) for place, source in lines]
        if len(pairs := np.setdiff1d(np.arange(count), self.numeric)):
            # The scale is halfway between 0 or 1 and standardised, so a rare level is shrunk more than a common one.
            terms.append(Term(INDICATORS, z[:, pairs] * 1.4 * np.sqrt(self.scales[pairs] / self.spans[pairs]), pairs))
        for source, knots in zip(self.numeric, self.knots, strict=False):
            values, counts = np.unique(knots, return_counts=True)
            if len(waves := np.arange(1, min(len(values), _WAVES + 1))):
                x = np.nan_to_num(inputs[:, self.columns[source]].astype(float), nan=self.medians[source])
                rank = np.interp(x, values, (counts.cumsum() - counts / 2) / _KNOTS)
                curve = np.cos(np.pi * rank[:, None] * waves) / np.maximum(waves - 1, 1) ** 1.5
                terms.append(Term(CURVE, curve, np.full(len(waves), source)))
        terms += [Term(CONTEXT, column[:, None], several) for column in context.T]
        if len(self.centres):
            terms.append(Term(KERNEL, self._kernel(z[:, :count] * self.relevance), several.repeat(len(self.centres))))
        return terms

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        """Return Nyström's features of a Matérn kernel of order 3/2."""

        def matern(rows: np.ndarray) -> np.ndarray:
            distances = np.sqrt(_squared_distances(rows, self.centres))
            return np.asarray((1 + distances) * np.exp(-distances))

        root = np.linalg.cholesky(matern(self.centres) + 1e-4 * np.eye(len(self.centres)))
        return np.asarray(2 * matern(points) @ np.linalg.inv(root).T)


def _strongest_columns(inputs: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Return the positions of the columns that vary, from the largest correlation with an outcome down."""
    columns = np.flatnonzero(np.fmax.reduce(inputs, initial=-np.inf) > np.fmin.reduce(inputs, initial=np.inf))
    means = np.nanmean(inputs[:, columns], axis=0, dtype=float)
    centred = np.nan_to_num(inputs[:, columns] - means, copy=False)
    scales = centred.std(axis=0)
    varies = scales > 1e-12 * np.abs(means)
    strength = np.abs((outcome - outcome.mean(axis=0)).T @ centred).max(axis=0)[varies] / scales[varies]
    return np.asarray(columns[varies][np.argsort(-strength.astype(np.float32), kind="stable")[:_MOST_COLUMNS]])


def _knots(column: np.ndarray, person: np.ndarray) -> np.ndarray:
    """Return a column's values at evenly spaced ranks, each as a mean of five neighbouring values.

    A value that a person repeats counts once.
    """
    known = np.flatnonzero(~np.isnan(column))
    known = known[np.lexsort((person[known], column[known]))]
    values = column[known][np.append(True, (np.diff(column[known]) != 0) | (np.diff(person[known]) != 0))]
    size = min(FEWEST_PERSONS, len(values))
    # The groups do not overlap, since the differences of a moving mean would give the values back.
    groups = len(values) // size
    starts = ((np.arange(_KNOTS) + 0.5) / _KNOTS * groups).astype(int) * len(values) // groups
    members = values[starts[:, None] + np.arange(size)]
    return np.asarray(members[:, 0] + (members - members[:, :1]).mean(axis=1))  # exact for equal values


def _gap_below(knots: np.ndarray) -> float:
    """Return how far below its lowest knot a column has the origin from which its logarithm is symmetric.

    This is the quantile estimate of a lognormal distribution's threshold, so the column's own zero plays no part.
    It is 0 if the column has no such origin.
    """
    heights = knots - knots[0]
    low, middle, high = heights[[_KNOTS // 20, _KNOTS // 2, -1 - _KNOTS // 20]]
    if high - middle <= middle - low and high > 0:
        return 0.0
    least = low / 2 if low > 0 else np.median(heights[heights > 0]) / 10 if heights.any() else 0.0
    threshold = (middle**2 - low * high) / (low + high - 2 * middle) if high > 0 else 0.0
    return float(max(threshold, least))


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = (first * first).sum(axis=1)[:, None] + (second * second).sum(axis=1) - 2 * first @ second.T
    return np.asarray(squares.clip(min=0))


def _shrunk_means(values: np.ndarray, sites: Sites) -> np.ndarray:
    return sites.sum(values) / (sites.sizes[:, None] + _CONTEXT_PRIOR_ROWS)
