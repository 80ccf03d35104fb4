"""This module gives a tuned method the intervals that its errors at held-out sites call for."""

from __future__ import annotations

from dataclasses import astuple, dataclass, replace

import numpy as np

from ood.core import Gaussian, Model, Prediction, Split
from ood.core.seeds import stream
from ood.mixed.new_site import HeldOutPredictions, NewSiteError
from ood.models.inner_folds import InnerFolds
from ood.models.mixed import MixedModel
from ood.models.selection import thinned
from ood.models.tuner import Trial

MANY_SITES = 40
"""From so many sites on, the quarter that tuning holds out is enough to measure the errors."""
_FOLDS = 3


def held_out_errors(fitted: Model, best: Trial, train: Split) -> np.ndarray:
    """Return the fields of a ``NewSiteError`` for rows without a context, and in a second row for those with one.

    With few sites, the method is fitted three more times, so that every site is held out once.
    """
    sites, errors = len(train.environments()), []
    if 2 <= sites < MANY_SITES and (cross_fits := _cross_fits(fitted, thinned(train, fitted.seed))):
        rows, folds, models = cross_fits
        for with_context in (False, True):
            means = np.empty(len(rows))
            for fold, model in enumerate(models):
                held = folds.predicted(fold)
                means[held] = _at_new_sites(model, rows[held], with_context).point()
            row_folds = None if folds.site_folds is None else folds.by_site[folds.judged]
            errors.append(NewSiteError.fit(HeldOutPredictions.of(rows[folds.judged], means[folds.judged], row_folds)))
        return np.array([astuple(error) for error in errors])
    for with_context in (False, True):
        prediction = _at_new_sites(best.model, best.held, with_context)
        error = NewSiteError.fit(HeldOutPredictions.of(best.held, prediction.point()))
        if train.task.family.is_gaussian and not 2 <= sites < MANY_SITES:
            error = replace(error, interval_variance=_mean_squared_error(prediction, best.held), tail=0.0)
        errors.append(error)
    return np.array([astuple(error) for error in errors])


def _cross_fits(fitted: Model, rows: Split) -> tuple[Split, InnerFolds, list[Model]] | None:
    """Return the rows, their folds and a fit for each fold; or None if a fold leaves the method too little."""
    # A method that needs two sites cannot do without one of two, so persons are held out in its place.
    is_short_of_sites = fitted.needs_environments and len(rows.environments()) == 2
    deal = InnerFolds.of_persons if is_short_of_sites else InnerFolds.of_sites
    folds = deal(rows, _FOLDS, stream(fitted.seed, "search", 4))
    parts = [rows[folds.fitted(fold)] for fold in range(len(folds))]
    for part in parts:
        has_signal = len(part) > 1 and (rows.task.family.is_gaussian or part.target.any())
        if not has_signal or (fitted.needs_environments and len(part.environments()) < 2):
            return None
    return rows, folds, [fitted.settled().fit(part) for part in parts]


def _at_new_sites(model: Model, rows: Split, with_context: bool) -> Prediction:
    if not isinstance(model, MixedModel):
        return model.predict_split(rows, new=True)
    if with_context:
        names = np.array(rows.environment_names)[rows.environment]
        return model.with_context(rows.inputs, names).predict_split(rows, new=True)
    prediction = model.predict(rows.inputs)
    return prediction if rows.offset is None else prediction.shifted(rows.offset[:, None])


def _mean_squared_error(prediction: Prediction, rows: Split) -> float:
    return float(np.average((prediction.point() - rows.target) ** 2, weights=rows.weights))


@dataclass(frozen=True)
class Intervals:
    """These turn a method's own spread into that of its held-out errors."""

    table: np.ndarray
    """This has a row for predictions without a context and one for those with it. Each holds the fields of a
    ``NewSiteError``, and then the factors for a regression's variance at a new site and at a known one."""

    @staticmethod
    def fit(fitted: Model, errors: np.ndarray, train: Split) -> np.ndarray:
        """Return the table. A regression's variance is never less than its mean squared error in training."""
        scales = np.ones((2, 2))
        if train.task.family.is_gaussian:
            floor = 1e-12 * (train.target.var() or 1.0)
            for with_context in (False, True):
                error, prediction = NewSiteError(*errors[int(with_context)]), _at_new_sites(fitted, train, with_context)
                assert isinstance(prediction, Gaussian)
                variance = max(error.interval_variance, _mean_squared_error(prediction, train), floor)
                scales[int(with_context), 0] = variance / np.mean(prediction.variance)
            if "noise" in fitted.summary:
                scales[:, 1] = max(NewSiteError(*errors[1]).within / fitted.summary["noise"] ** 2, 1.0)
        return np.hstack([errors, scales])

    def new_site_error(self, with_context: bool = False) -> NewSiteError:
        return NewSiteError(*self.table[int(with_context), :-2])

    def apply(self, prediction: Prediction, has_context: np.ndarray, is_known: np.ndarray) -> Prediction:
        """Return the prediction with the same mean and the measured spread. Both masks have an entry per row."""
        parts, positions = [], []
        for with_context in (False, True):
            error = self.new_site_error(with_context)
            for known in (False, True):
                rows = np.flatnonzero((has_context == with_context) & (is_known == known))
                parts.append(error.spread(prediction[rows], self.table[int(with_context), -2 + known], known))
                positions.append(rows)
        return Prediction.joined(parts)[np.concatenate(positions).argsort()]
