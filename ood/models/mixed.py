"""The mixed models share this base, which predicts at named sites, takes a context and adapts to a few labels."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import fields
from typing import Any, Self, TypeVar

import numpy as np

from ood.core import DataError, DataInfo, Graphs, Model, Prediction, Split
from ood.mixed import Context, Effects, Prior, Response, Sites, Summary, Terms, posterior
from ood.mixed.adaptation import cautious_posterior
from ood.models.preprocessing import Inputs, table

Part = TypeVar("Part", Summary, Context, Effects)
FEWEST_PERSONS = 5
"""A saved model holds no mean over fewer persons."""
UNNAMED = ""
"""This is the site of rows that come without one."""


class MixedModel(Model):
    """A mixed model has a fixed part and normal effects per site.

    Subclasses write ``_terms``, ``_response`` and ``_prior``. With ``known_sites``, the posterior of each training
    site is kept, and serves the rows of that site. A prediction depends on its own row alone, unless ``with_context``
    has handed over a site's rows or the subclass ``reads_context``.
    """

    needs_environments = True

    known_sites: bool = True

    _given_contexts: dict[str, np.ndarray] | None = None

    @abstractmethod
    def _terms(self, inputs: Any) -> Terms: ...

    @abstractmethod
    def _response(self) -> Response: ...

    @abstractmethod
    def _prior(self, sites: int, explained: Prior | None) -> Prior:
        """Return the prior of new sites' effects, given the part that their context explains, if there is one."""

    def why_unsupported(self, data: DataInfo) -> str | None:
        if "offset" in data.extras and data.task.classes:
            return "it would ignore the offset of these rows"
        return super().why_unsupported(data)

    @property
    def has_context(self) -> bool:
        """Return whether a site's unlabelled rows would change the predictions of this fit."""
        return self._kept(Context) is not None

    @property
    def sites(self) -> list[str]:
        """Return the sites that have a posterior of their own, from training or from ``adapt``."""
        return list(self.arrays.get("sites", np.empty(0)).tolist())

    def site_places(self, environment: Any) -> np.ndarray:
        """Return the position of each row's site in ``sites``, or −1 if it is new."""
        names, sites = named_sites(environment, len(environment))
        places = {name: place for place, name in enumerate(self.sites)}
        return np.array([places.get(name, -1) for name in names], int)[sites.index]

    def known_effects(self) -> Effects:
        """Return the posterior of each of ``sites``."""
        if (known := self._kept(Effects)) is None:
            raise DataError("The model knows no site. Fit it with known_sites, or give it labels with adapt.")
        return known

    def effects(self, site: Any = UNNAMED) -> tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean and covariance of a site's effects: an intercept per output, then the slopes."""
        if str(site) not in self.sites:
            raise DataError(f"The model has no labels of the site {site!r}. Give it some with adapt.")
        effects = self.known_effects()[np.array([self.sites.index(str(site))])]
        return effects.mean[0], effects.covariance[0]

    def with_context(self, inputs: Any, environment: Any) -> Self:
        """Return a copy that takes these unlabelled rows to show what their sites are like. It is not saved."""
        copy = self.detached()
        copy._given_contexts = self._contexts_by_name(self._checked(inputs), environment)
        return copy

    def _contexts_by_name(self, inputs: Any, environment: Any) -> dict[str, np.ndarray]:
        names, sites = named_sites(environment, len(inputs))
        return dict(zip(names, self._site_contexts(inputs, sites), strict=True)) if self.has_context else {}

    def _site_contexts(self, inputs: Any, sites: Sites) -> np.ndarray:
        """Return a row of numbers for each site, which holds all that the model takes from its unlabelled rows."""
        explained = self._explained(context_features(inputs), sites)
        assert explained is not None
        return np.hstack([explained.mean, explained.variance])

    def _row_contexts(self, inputs: Any, environment: Any) -> np.ndarray:
        """Return the context of each row's site. Where none was handed over, the row is a site of its own."""
        contexts = self._contexts_by_name(inputs, environment) if self.reads_context else {}
        contexts |= self._given_contexts or {}
        names, sites = named_sites(environment, len(inputs))
        row_contexts = self._lone_contexts(inputs)
        if (is_given := np.array([name in contexts for name in names], bool)).any():
            given = np.array([contexts[name] for name in names if name in contexts])
            rows = is_given[sites.index]
            row_contexts[rows] = given[(is_given.cumsum() - 1)[sites.index[rows]]]
        return row_contexts

    def has_context_for(self, environment: Any) -> np.ndarray:
        """Return which rows are predicted with a context of their site."""
        if self.reads_context:
            return np.full(len(environment), self.has_context)
        return np.isin(np.asarray(environment, str), list(self._given_contexts or ()))

    def _lone_contexts(self, inputs: Any) -> np.ndarray:
        return self._site_contexts(inputs, Sites(np.arange(len(inputs)), len(inputs)))

    def predict(self, inputs: Any) -> Prediction:
        """Predict each row at a new site of its own, or after ``adapt`` without sites, at the site adapted to."""
        if UNNAMED in self.sites or UNNAMED in (self._given_contexts or {}):
            return self.predict_in(inputs, np.full(len(inputs), UNNAMED))
        return super().predict(inputs)

    def predict_in(self, inputs: Any, environment: Any, new: bool = False) -> Prediction:
        inputs = self._checked(inputs)
        check_one_site_per_row(environment, len(inputs))
        places = np.full(len(inputs), -1) if new else self.site_places(environment)
        if not self.has_context and (places < 0).all():
            return self._predict(inputs)
        if self.has_context:
            prior = self._prior(len(inputs), Prior(*np.hsplit(self._row_contexts(inputs, environment), 2)))
        else:
            prior = self._prior(len(inputs), None)
        return self._integrated(self._terms(inputs), prior, places)

    def _integrated(self, terms: Terms, prior: Prior, places: np.ndarray) -> Prediction:
        """Integrate out each row's effects: over its known site's posterior, or else over its row of ``prior``."""
        new_rows, known_rows = np.flatnonzero(places < 0), np.flatnonzero(places >= 0)
        parts = [prior.predict(self._response(), terms[new_rows], new_rows)]
        if len(known_rows):
            parts.append(self.known_effects().predict(self._response(), terms[known_rows], places[known_rows]))
        return Prediction.joined(parts)[np.append(new_rows, known_rows).argsort()]

    def adapt(
        self,
        inputs: Any,
        target: Any,
        environment: Any = None,
        unlabelled: Any = None,
        *,
        offset: np.ndarray | None = None,
        trust_prior: bool = False,
    ) -> Self:
        """Replace the effects of these rows' sites by their posterior given these labels. Nothing is retrained.

        Without ``environment`` the rows are of one site, for which ``predict`` then answers. ``unlabelled`` holds
        further rows of those sites for the context: their inputs, or with ``environment`` a pair of inputs and sites.
        A site may turn out to differ by more than the training sites did, unless ``trust_prior`` is set.
        """
        inputs = self._checked(inputs)
        if environment is None:
            environment = np.full(len(inputs), UNNAMED)
            unlabelled = None if unlabelled is None else (unlabelled, np.full(len(unlabelled), UNNAMED))
        names, sites = named_sites(environment, len(inputs))
        target = Split(inputs, target, sites.index, self.task, offset=offset).target
        if not len(target):
            raise DataError("adapt has no rows. Give it one label or more, or call forget.")
        terms, prior = self._before_labels(inputs, environment, unlabelled)
        update = posterior if trust_prior else cautious_posterior
        self._remember(names, update(self._response(), terms.shifted(offset), target, sites, prior))
        return self

    def _before_labels(self, inputs: Any, environment: Any, unlabelled: tuple[Any, Any] | None) -> tuple[Terms, Prior]:
        """Return the terms of the rows to adapt to, and the prior of their sites in the order of their names."""
        names, sites = named_sites(environment, len(inputs))
        if unlabelled is None or not self.has_context:
            return self._terms(inputs), self._prior_of(inputs, sites)
        features = np.concatenate([context_features(inputs), context_features(self._checked(unlabelled[0]))])
        all_names, all_sites = named_sites(joined_names(environment, unlabelled[1]), len(features))
        prior = self._prior(all_sites.count, self._explained(features, all_sites))
        return self._terms(inputs), prior[np.searchsorted(all_names, names)]

    def detached(self) -> Self:
        """Return a copy that can be adapted while this one stays as it is."""
        copy = self.model_copy()
        copy._arrays = dict(self._arrays)
        return copy

    def forget(self, site: Any = UNNAMED) -> Self:
        """Treat a site as new again."""
        return self.forget_all([str(site)])

    def forget_all(self, names: list[str]) -> Self:
        """Drop all that is stored of these sites."""
        if known := self._kept(Effects):
            others = np.flatnonzero(~np.isin(self.arrays["sites"], names))
            self._keep(known[others])
            self.arrays["sites"] = self.arrays["sites"][others]
        return self

    def _predict(self, inputs: Any) -> Prediction:
        return self._alone(inputs, self._terms(inputs))

    def _alone(self, inputs: Any, terms: Terms) -> Prediction:
        rows = len(inputs)
        sites = Sites(np.arange(rows), rows) if self.has_context else Sites(np.zeros(rows, int), 1)
        return self._prior_of(inputs, sites).predict(self._response(), terms, sites.index)

    def _prior_of(self, inputs: Any, sites: Sites) -> Prior:
        return self._prior(sites.count, self._explained(context_features(inputs), sites) if self.has_context else None)

    def _explained(self, features: np.ndarray, sites: Sites) -> Prior | None:
        summary, context = self._kept(Summary), self._kept(Context)
        return context.of(summary.of(features, sites)) if summary and context else None

    def _learn_sites(self, train: Split, prior: Prior, nodes: int | None = None) -> None:
        if self.known_sites:
            terms = self._terms(train.inputs).shifted(train.offset)
            effects = posterior(self._response(), terms, train.target, weighted_sites_of(train), prior, nodes)
            self._remember(train.environments(), effects)
            self.summary["log_likelihood"] = float(effects.log_likelihood.sum())

    def _remember(self, names: list[str], effects: Effects) -> None:
        effects = Effects(effects.points, effects.log_weights)
        if known := self._kept(Effects):
            others = np.flatnonzero(~np.isin(self.arrays["sites"], names))
            names, effects = [*self.arrays["sites"][others], *names], known[others].followed_by(effects)
        self._keep(effects)
        self.arrays["sites"] = np.array(names, str)

    def _keep(self, part: Summary | Context | Effects) -> None:
        prefix = type(part).__name__.lower()
        self.arrays.update({f"{prefix}_{field.name}": getattr(part, field.name) for field in fields(part)})

    def _kept(self, kind: type[Part]) -> Part | None:
        keys = [f"{kind.__name__.lower()}_{field.name}" for field in fields(kind)]
        return kind(*(self.arrays[key] for key in keys)) if keys[0] in self.arrays else None


def sites_of(split: Split) -> Sites:
    """Return the rows of each of ``split.environments()``."""
    return Sites(split.environment_index(), len(split.environments()))


def effective_weights(split: Split) -> np.ndarray:
    """Return the sampling weights, scaled to add up to Kish's effective number of rows."""
    if split.weights is None:
        return np.ones(len(split))
    return np.asarray(split.weights * split.weights.sum() / (split.weights**2).sum())


def weighted_sites_of(split: Split) -> Sites:
    """Return ``sites_of`` with the sampling weights, scaled to add up to each site's effective number of rows."""
    sites = sites_of(split)
    if split.weights is None:
        return sites
    scales = sites.sum(split.weights) / sites.sum(split.weights**2).clip(min=1e-300)
    return Sites(sites.index, sites.count, split.weights * scales[sites.index])


def context_features(inputs: Inputs) -> np.ndarray:
    """Return what a site's context averages: a table's features, a molecule's counts or an image's channel means."""
    if isinstance(inputs, Graphs) or inputs.ndim == 2:
        return table(inputs)
    starts = range(0, len(inputs), 1024)
    return np.concatenate([np.asarray(inputs[start : start + 1024]).mean(axis=(2, 3)) for start in starts])


def check_one_site_per_row(environment: Any, rows: int) -> None:
    if (shape := np.shape(environment)) != (rows,):
        raise DataError(f"There are {rows} rows, and the sites have shape {shape}. Give one site per row.")


def named_sites(environment: Any, rows: int) -> tuple[list[str], Sites]:
    """Return the sorted names of the sites, and the rows of each."""
    check_one_site_per_row(environment, rows)
    names, index = np.unique(np.asarray(environment, str), return_inverse=True)
    return names.tolist(), Sites(index, len(names))


def joined_names(first: Any, second: Any) -> np.ndarray:
    return np.append(np.asarray(first, str), np.asarray(second, str))
