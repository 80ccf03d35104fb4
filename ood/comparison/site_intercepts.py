"""This module adapts a model that has no site effects of its own, by an intercept per site around its predictions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ood.core import Gaussian, Poisson, Prediction, Task
from ood.mixed import Effects, Prior, Response, Terms
from ood.mixed.adaptation import cautious_posterior
from ood.mixed.new_site import NewSiteError
from ood.models.mixed import named_sites


@dataclass(frozen=True)
class SiteIntercepts:
    """These are the posteriors of some sites' intercepts, given a few labels of each."""

    names: list[str]
    effects: Effects
    within: float
    """This is the variance within a site: of a number, or of a count's log rate."""

    @classmethod
    def fit(
        cls,
        task: Task,
        prediction: Prediction,
        y: np.ndarray,
        sites: np.ndarray,
        error: NewSiteError | None,
        between: float | None = None,
    ) -> SiteIntercepts:
        """Return the posteriors, given the model's held-out ``error`` or else the variance ``between`` sites.

        Without either, the sites are taken to have a quarter of a number's variance, or a deviation of half a logit.
        """
        total = float(np.mean(prediction.variance)) if isinstance(prediction, Gaussian) else 1.0
        between = total / 4 if between is None else between
        within = max(total - between, total / 4) if task.family.is_gaussian else 0.0
        if error is not None:
            within, between = error.within, error.between
        names, rows = named_sites(sites, len(y))
        zeros = np.zeros((len(names), task.outputs))
        response = Response(task, float(np.sqrt(within)) if task.family.is_gaussian else 1.0)
        terms, y = Terms(task.family.linear_predictor(prediction)), y.astype(int if task.classes else float)
        return cls(names, cautious_posterior(response, terms, y, rows, Prior(zeros, zeros + between)), within)

    def apply(self, prediction: Prediction, sites: np.ndarray) -> Prediction:
        """Return the prediction with these sites' rows moved by their intercepts, and spread as within a site."""
        import pandas as pd

        places = pd.Index(self.names, object).get_indexer(sites)
        known, others = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        adapted = prediction[known].shifted(self.effects.mean[places[known]])
        doubt, error = self.effects.variance[places[known], 0], NewSiteError(self.within, 0.0, 0.0, 0.0)
        if isinstance(adapted, Gaussian):
            adapted = error.spread(Gaussian(adapted.mean, self.within + doubt), 1.0, is_known=True)
        elif isinstance(adapted, Poisson):
            adapted = error.spread(Poisson(np.log(adapted.point()), np.sqrt(doubt)), 1.0, is_known=True)
        return Prediction.joined([adapted, prediction[others]])[np.append(known, others).argsort()]
