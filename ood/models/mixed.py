"""What the mixed models share: predicting at named sites, the context, and adapting to a few labels."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import fields
from typing import Any, Self, TypeVar

import numpy as np

from ood.core import DataError, Graphs, Model, Prediction, Split
from ood.mixed import Context, Effects, Prior, Response, Sites, Summary, Terms, posterior
from ood.models.preprocessing import Inputs, table

T = TypeVar("T", Summary, Context, Effects)
UNNAMED = ""
"""The site of rows that come without one."""


class MixedModel(Model):
    """A fixed part plus normal effects per site. Subclasses write ``_terms``, ``_response`` and ``_prior``.

    With ``known_sites``, the posterior of each training site is kept, and serves the rows of that site.
    """

    needs_environments = True

    known_sites: bool = True

    @abstractmethod
    def _terms(self, inputs: Any) -> Terms: ...

    @abstractmethod
    def _response(self) -> Response: ...

    @abstractmethod
    def _prior(self, sites: int, explained: Prior | None) -> Prior:
        """The effects of new sites, given what the context says of them, if there is one."""

    @property
    def sites(self) -> list[str]:
        """The sites that have a posterior of their own, from training or from ``adapt``."""
        return list(self.arrays.get("sites", np.empty(0)).tolist())

    def known_effects(self) -> Effects:
        """The posterior of each of ``sites``."""
        if (known := self._kept(Effects)) is None:
            raise DataError("The model knows no site. Fit it with known_sites, or give it labels with adapt.")
        return known

    def effects(self, site: Any = UNNAMED) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and covariance of a site's effects: an intercept per output, then the slopes."""
        if str(site) not in self.sites:
            raise DataError(f"The model has no labels of the site {site!r}. Give it some with adapt.")
        own = self.known_effects()[np.array([self.sites.index(str(site))])]
        return own.mean[0], own.covariance[0]

    def predict(self, inputs: Any) -> Prediction:
        """Each row as from a new site of its own; after ``adapt`` without sites, as from the site adapted to."""
        if UNNAMED in self.sites:
            return self.predict_in(inputs, np.full(len(inputs), UNNAMED))
        return super().predict(inputs)

    def predict_in(self, inputs: Any, environment: Any, new: bool = False) -> Prediction:
        inputs = self._checked(inputs)
        names, sites = named_sites(environment, len(inputs))
        places = {} if new else {name: place for place, name in enumerate(self.sites)}
        if not (self._kept(Context) or any(name in places for name in names)):
            return self._predict(inputs)
        place, terms = np.array([places.get(name, -1) for name in names], int)[sites.index], self._terms(inputs)
        fresh, known = np.flatnonzero(place < 0), np.flatnonzero(place >= 0)
        parts = [self._prior_of(inputs, sites).predict(self._response(), terms[fresh], sites.index[fresh])]
        if len(known):
            parts.append(self.known_effects().predict(self._response(), terms[known], place[known]))
        return Prediction.joined(parts)[np.append(fresh, known).argsort()]

    def adapt(self, inputs: Any, target: Any, environment: Any = None, unlabelled: Any = None) -> Self:
        """Replace the effects of these rows' sites by their posterior given these labels. Nothing is retrained.

        Without ``environment`` the rows are of one site, for which ``predict`` then answers. ``unlabelled`` holds
        further rows of those sites for the context: their inputs, or with ``environment`` a pair of inputs and sites.
        """
        inputs = self._checked(inputs)
        labels = np.full(len(inputs), UNNAMED) if environment is None else environment
        names, sites = named_sites(labels, len(inputs))
        target = Split(inputs, target, sites.index, self.task).target
        if not len(target):
            raise DataError("adapt has no rows. Give it one label or more, or call forget.")
        prior = self._prior_of(inputs, sites)
        if unlabelled is not None and self._kept(Context):
            more, where = (unlabelled, np.full(len(unlabelled), UNNAMED)) if environment is None else unlabelled
            every, pooled = named_sites(
                np.append(np.asarray(labels, str), np.asarray(where, str)), len(inputs) + len(more)
            )
            features = np.concatenate([context_features(inputs), context_features(self._checked(more))])
            prior = self._prior(pooled.count, self._explained(features, pooled))[np.searchsorted(every, names)]
        self._remember(names, posterior(self._response(), self._terms(inputs), target, sites, prior))
        return self

    def detached(self) -> Self:
        """A copy that can be adapted while this one stays as it is."""
        copy = self.model_copy()
        copy._arrays = dict(self._arrays)
        return copy

    def forget(self, site: Any = UNNAMED) -> Self:
        """Treat a site as new again."""
        if known := self._kept(Effects):
            others = np.flatnonzero(self.arrays["sites"] != str(site))
            self._keep(known[others])
            self.arrays["sites"] = self.arrays["sites"][others]
        return self

    def _predict(self, inputs: Any) -> Prediction:
        return self._alone(inputs, self._terms(inputs))

    def _alone(self, inputs: Any, terms: Terms) -> Prediction:
        rows = len(inputs)
        sites = Sites(np.arange(rows), rows) if self._kept(Context) else Sites(np.zeros(rows, int), 1)
        return self._prior_of(inputs, sites).predict(self._response(), terms, sites.index)

    def _prior_of(self, inputs: Any, sites: Sites) -> Prior:
        return self._prior(
            sites.count, self._explained(context_features(inputs), sites) if self._kept(Context) else None
        )

    def _explained(self, features: np.ndarray, sites: Sites) -> Prior | None:
        summary, context = self._kept(Summary), self._kept(Context)
        return context.of(summary.of(features, sites)) if summary and context else None

    def _learn_sites(self, train: Split, prior: Prior, nodes: int | None = None) -> None:
        if self.known_sites:
            sites = Sites((own := sites_of(train)).index, own.count, train.weights)
            found = posterior(self._response(), self._terms(train.inputs), train.target, sites, prior, nodes)
            self._remember(train.environments(), found)
            self.summary["log_likelihood"] = float(found.log_likelihood.sum())

    def _remember(self, names: list[str], effects: Effects) -> None:
        effects = Effects(effects.points, effects.log_weights)
        if known := self._kept(Effects):
            others = np.flatnonzero(~np.isin(self.arrays["sites"], names))
            names, effects = [*self.arrays["sites"][others], *names], known[others].followed_by(effects)
        self._keep(effects)
        self.arrays["sites"] = np.array(names, str)

    def _keep(self, part: Summary | Context | Effects) -> None:
        self.arrays.update({f"{type(part).__name__.lower()}_{f.name}": getattr(part, f.name) for f in fields(part)})

    def _kept(self, kind: type[T]) -> T | None:
        keys = [f"{kind.__name__.lower()}_{field.name}" for field in fields(kind)]
        return kind(*(self.arrays[key] for key in keys)) if keys[0] in self.arrays else None


def sites_of(split: Split) -> Sites:
    """The rows of each of ``split.environments()``."""
    return Sites(split.environment_index(), len(split.environments()))


def context_features(inputs: Inputs) -> np.ndarray:
    """What a site's summary is made from: a table's features, a molecule's counts, an image's channel means."""
    if isinstance(inputs, Graphs) or inputs.ndim == 2:
        return table(inputs)
    starts = range(0, len(inputs), 1024)
    return np.concatenate([np.asarray(inputs[start : start + 1024]).mean(axis=(2, 3)) for start in starts])


def named_sites(environment: Any, rows: int) -> tuple[list[str], Sites]:
    labels = np.asarray(environment, str)
    if labels.shape != (rows,):
        raise DataError(f"There are {rows} rows, and the sites have shape {labels.shape}. Give one site per row.")
    names, index = np.unique(labels, return_inverse=True)
    return names.tolist(), Sites(index, len(names))
