"""What the ensemble's members read: transformed columns, curves, a kernel, and the means of a site's rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ood.mixed import Sites

LINE, INDICATORS, CURVE, CONTEXT, KERNEL = range(5)
"""The kinds of term. Terms of one kind have like prior variances."""

_MOST_COLUMNS, _MOST_CURVES, _MOST_CONTEXT = 300, 40, 16
_WAVES, _KNOTS, _CENTRES = 8, 256, 150
_CONTEXT_PRIOR_ROWS = 5


@dataclass(frozen=True)
class Term:
    """Columns of a design whose coefficients share one prior variance."""

    kind: int
    values: np.ndarray
    sources: np.ndarray
    """For each, its position in ``Design.columns``; −1 if it has several."""


def skewness(values: np.ndarray) -> float:
    standard = (values - values.mean()) / (values.std() or 1.0)
    return float(np.mean(standard * standard * standard))


def has_long_tail(values: np.ndarray, shift: float, least: float) -> bool:
    """Whether positive values are so skewed, and their logarithms less."""
    return bool((own := skewness(values)) > least and abs(skewness(np.log(values + shift))) < own)


def _softened(z: np.ndarray) -> np.ndarray:
    """Like z up to a few standard deviations, and logarithmic beyond: an odd site is extrapolated to, but gently."""
    return 6 * np.arcsinh(z / 6)


@dataclass(frozen=True)
class Design:
    """Fitted to the training rows. Every field is an array, so that a model can save it."""

    columns: np.ndarray
    """The inputs that are used."""
    medians: np.ndarray
    spans: np.ndarray
    numeric: np.ndarray
    """Positions in ``columns`` of those with over two values."""
    logged: np.ndarray
    """Positions of those with a long tail, which enter both as logarithms and as they are."""
    shifts: np.ndarray
    floors: np.ndarray
    means: np.ndarray
    scales: np.ndarray
    knots: np.ndarray
    """For each column with a curve, its values at evenly spaced ranks."""
    context: np.ndarray
    """The columns of ``standard`` whose site means are read."""
    context_range: np.ndarray
    """The least, the largest and the standard deviation of each."""
    relevance: np.ndarray
    centres: np.ndarray

    @classmethod
    def fit(cls, inputs: np.ndarray, outcome: np.ndarray, sites: Sites) -> Design:
        """Of a wide table it keeps the columns that correlate most with ``outcome`` (rows, outputs)."""
        columns = np.flatnonzero(np.fmax.reduce(inputs, initial=-np.inf) > np.fmin.reduce(inputs, initial=np.inf))
        medians = np.array([np.median(x[~np.isnan(x)]) for x in inputs.T[columns]], float)
        filled = np.where(np.isnan(inputs[:, columns]), medians, inputs[:, columns])
        varies = filled.std(axis=0) > 1e-12 * np.abs(medians)
        strength = np.abs((outcome - outcome.mean(axis=0)).T @ filled).max(axis=0) / np.where(
            varies, filled.std(axis=0), np.inf
        )
        kept = np.argsort(-strength, kind="stable")[: min(_MOST_COLUMNS, varies.sum())]
        filled = np.asfortranarray(filled[:, kept])
        numeric = np.flatnonzero([((x > x.min()) & (x < x.max())).any() for x in filled.T])
        shifts = {
            j: 0.0 if x.min() > 0 else np.median(x[x > 0]) / 10 for j in numeric if (x := filled[:, j]).min() >= 0
        }
        logged = np.array([j for j, shift in shifts.items() if has_long_tail(filled[:, j], shift, 0.75)], int)
        ranks, none = (np.arange(_KNOTS) + 0.5) / _KNOTS, np.empty(0)
        knots = np.array([np.quantile(filled[:, j], ranks) for j in numeric[:_MOST_CURVES]]).reshape(-1, _KNOTS)
        own = np.array([shifts[j] for j in logged]), filled[:, logged].min(axis=0) / 2
        design = cls(
            columns[kept],
            medians[kept],
            np.ptp(filled, axis=0),
            numeric,
            logged,
            *own,
            none,
            none,
            knots,
            none,
            none,
            none,
            none,
        )
        values = design._transformed(filled)
        return replace(design, means=values.mean(axis=0), scales=values.std(axis=0))._with_context(inputs, sites)

    def _with_context(self, inputs: np.ndarray, sites: Sites) -> Design:
        """The columns that differ most between sites, but vary within them; no indicator that one site dominates."""
        z = self.standard(inputs)
        means, chance = sites.sum(z) / sites.sizes[:, None], min(sites.count / len(z), 0.99)
        between = (sites.sizes @ (means - z.mean(axis=0)) ** 2 / len(z) / z.var(axis=0) - chance) / (1 - chance)
        squares = (means - means.mean(axis=0)) ** 2
        is_shared = squares.max(axis=0) < 0.4 * squares.sum(axis=0)
        is_shared[self.numeric] = is_shared[len(self.columns) :] = True
        usable = np.flatnonzero((between > 0.02) & (between < 0.995) & is_shared)
        chosen = usable[np.argsort(-between[usable], kind="stable")[: min(_MOST_CONTEXT, max(2, sites.count // 2))]]
        own = _shrunk_means(z[:, chosen], sites)[sites.index]
        return replace(
            self, context=chosen, context_range=np.array([own.min(axis=0), own.max(axis=0), own.std(axis=0)])
        )

    def with_kernel(self, inputs: np.ndarray, effects: np.ndarray, rng: np.random.Generator) -> Design:
        """Distances count each column by the root of its effect's size, so that idle columns do not blur them."""
        relevance = np.sqrt(effects / (effects.sum() or 1.0))
        centres = self.standard(inputs[rng.permutation(len(inputs))[:_CENTRES]])[:, : len(self.columns)] * relevance
        return replace(self, relevance=relevance, centres=centres)

    def _filled(self, inputs: np.ndarray) -> np.ndarray:
        own = inputs[:, self.columns]
        return np.where(np.isnan(own), self.medians, own)

    def _transformed(self, filled: np.ndarray) -> np.ndarray:
        values = np.hstack([filled, filled[:, self.logged]])
        values[:, self.logged] = np.log(np.maximum(filled[:, self.logged], self.floors) + self.shifts)
        return values

    def standard(self, inputs: np.ndarray) -> np.ndarray:
        """Each column, or its logarithm, standardised; then the logged ones once more without the logarithm."""
        z = (self._transformed(self._filled(inputs)) - self.means) / self.scales
        soft = np.append(self.numeric, np.arange(len(self.columns), z.shape[1])).astype(int)
        z[:, soft] = _softened(z[:, soft])
        return z

    def site_context(self, inputs: np.ndarray, sites: Sites) -> np.ndarray:
        """(sites, columns), kept close to the range of the training sites."""
        low, high, scale = self.context_range
        means = _shrunk_means(self.standard(inputs)[:, self.context], sites)
        return np.asarray(means.clip(low - scale / 2, high + scale / 2) / scale)

    def terms(self, inputs: np.ndarray, context: np.ndarray) -> list[Term]:
        """``context`` has a row per row. There is a kernel after ``with_kernel``."""
        z, count, several = self.standard(inputs), len(self.columns), np.array([-1])
        lines = zip([*self.numeric, *range(count, z.shape[1])], [*self.numeric, *self.logged], strict=True)
        terms = [Term(LINE, z[:, [place]], np.array([source])) for place, source in lines]
        if len(pairs := np.setdiff1d(np.arange(count), self.numeric)):
            # Halfway between 0 and 1 and standardised, so that a rare level is shrunk more than a common one.
            terms.append(Term(INDICATORS, z[:, pairs] * 1.4 * np.sqrt(self.scales[pairs] / self.spans[pairs]), pairs))
        for source, knots in zip(self.numeric, self.knots, strict=False):
            values, counts = np.unique(knots, return_counts=True)
            x = np.nan_to_num(inputs[:, self.columns[source]].astype(float), nan=self.medians[source])
            waves = np.arange(1, min(len(values), _WAVES + 1))
            rank = np.interp(x, values, (counts.cumsum() - counts / 2) / _KNOTS)
            curve = np.cos(np.pi * rank[:, None] * waves) / np.maximum(waves - 1, 1) ** 1.5
            terms += [Term(CURVE, curve, np.full(len(waves), source))] * bool(len(waves))
        terms += [Term(CONTEXT, column[:, None], several) for column in context.T]
        if len(self.centres):
            terms.append(Term(KERNEL, self._kernel(z[:, :count] * self.relevance), several.repeat(len(self.centres))))
        return terms

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        """Nyström's features of a Matérn kernel of order 3/2."""

        def matern(own: np.ndarray) -> np.ndarray:
            squares = (own * own).sum(axis=1)[:, None] + (self.centres**2).sum(axis=1) - 2 * own @ self.centres.T
            return np.asarray((1 + (distance := np.sqrt(squares.clip(min=0)))) * np.exp(-distance))

        root = np.linalg.cholesky(matern(self.centres) + 1e-4 * np.eye(len(self.centres)))
        return np.asarray(2 * matern(points) @ np.linalg.inv(root).T)


def _shrunk_means(values: np.ndarray, sites: Sites) -> np.ndarray:
    return sites.sum(values) / (sites.sizes[:, None] + _CONTEXT_PRIOR_ROWS)
