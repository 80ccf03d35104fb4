"""``model=site_ensemble``."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from pydantic import Field

from ood.core import DataError, DataInfo, Gaussian, Poisson, Prediction, Split
from ood.core.scores import site_weights
from ood.core.seeds import stream
from ood.mixed import Prior, Response, Sites, Spread, Terms, posterior
from ood.models.ensemble.members import LARGE, Members
from ood.models.ensemble.stacking import calibration_line, fit_spread, spread_features, stacking_weights
from ood.models.mixed import UNNAMED, MixedModel, named_sites, sites_of
from ood.models.preprocessing import table

_FEWEST_SITES, _ENOUGH_ROWS, _CHUNK = 3, 5, 50_000
_ATTENUATION = 0.346  # the logit of a mean over N(0, v) is about the logit over √(1 + 0.346 v)


class SiteEnsemble(MixedModel):
    """Additive mixed models, kernels and trees, weighted and calibrated on their predictions at held-out sites.

    ``docs/ensemble.md`` describes the members. With ``context``, some also read the means of a site's unlabelled rows.
    A random intercept around the weighted mean serves known sites and ``adapt``.

    Examples
    --------
    >>> from ood.core import Task
    >>> x = np.linspace(-1, 1, 120)
    >>> model = SiteEnsemble().fit(Split(x[:, None], 3 * x, np.arange(120) % 6, Task("regression")))
    >>> model.predict(np.array([[0.5]])).point().round(1), round(sum(model.weights.values()), 6)
    (array([1.5]), 1.0)
    """

    results_version = 2
    package = "xgboost"
    input_kinds = ("table",)
    needs_environments = False
    tunes_itself = True
    row_extras = ("weights",)

    context: bool = False
    folds: int = Field(5, ge=2)

    @property
    def reads_context(self) -> bool:
        return self.context

    @property
    def has_context(self) -> bool:
        return bool(self.arrays["plan"][0])

    @property
    def weights(self) -> dict[str, float]:
        """Each member's share."""
        return {key.removeprefix("weight/"): value for key, value in self.summary.items() if key.startswith("weight/")}

    def why_unsupported(self, data: DataInfo) -> str | None:
        if "." in data.task.kind:
            return f"it has no members for a {data.task.kind} target"
        return super().why_unsupported(data)

    def resolve_device(self) -> str:
        return "cpu"

    def gpu_problem(self) -> str | None:
        return None

    @property
    def _members(self) -> Members:
        return Members(self.task, self.arrays)

    def _fit(self, train: Split, val: Split | None) -> None:
        import scipy.linalg  # noqa: F401  its own BLAS has to be loaded to be limited
        from threadpoolctl import threadpool_limits

        # On small matrices, NumPy's and SciPy's threads wait for each other, and take several times as long as one.
        with threadpool_limits(1 if len(train) <= LARGE else None, "blas"):
            self._fit_members(train)

    def _fit_members(self, train: Split) -> None:
        if len(train) < 2:
            raise DataError("The site ensemble holds rows out, and there is 1 sample. Give it more.")
        inputs, y, real, rng = table(train.inputs), train.target, sites_of(train), stream(self.seed, "weights")
        count = min(self.folds if len(y) <= LARGE else min(self.folds, 3), len(y))
        # Too few sites cannot be held out, so random parts of the rows stand in for them.
        person = np.arange(len(y)) if train.person is None else np.unique(train.person, return_inverse=True)[1]
        count = min(count, person.max() + 1) if real.count < _FEWEST_SITES else count
        sites = (
            real if real.count >= _FEWEST_SITES else Sites((rng.permutation(person.max() + 1) % count)[person], count)
        )
        times = np.ones(len(y)) if train.weights is None else train.weights
        sizes = sites.sum(times / times.mean()).clip(min=1e-12)
        balance, members = (site_weights(sizes) / sizes)[sites.index] * len(y), self._members
        folds, weights = _folds(sites, count, rng), balance * times / times.mean()
        means = members.fit(inputs, y, sites, folds, balance, times, sites is real, rng)
        counted = Sites(real.index, real.count, train.weights)

        # The second of each is for a site whose rows are too few to tell its context.
        shares, calibrations = np.zeros((2, len(means))), list[dict[str, Any]]()
        is_tree, is_blind = np.array([(bool(member.settings), not member.context) for member in members.all]).T
        for own, used in zip(shares, (np.ones_like(is_blind), is_blind), strict=True):
            if calibrations and is_blind.all():
                own[:] = shares[0]
                calibrations.append(calibrations[0])
                continue
            prior = np.where(is_tree, 0.5 / (is_tree & used).sum(), 0.5 / (~is_tree & used).sum())[used]
            own[used] = stacking_weights(means[used], members.outcome(y), self.task.family, weights, sites, prior, rng)
            calibrations.append(self._calibrated(means, own, y, weights, sites, counted))
        self.arrays.update({name: np.array([each[name] for each in calibrations]) for name in calibrations[0]})
        self.arrays.update(shares=shares, enough_rows=np.asarray(min(_ENOUGH_ROWS, np.median(real.sizes) / 2)))
        self.summary.update(
            {f"weight/{member.name}": float(share) for member, share in zip(members.all, shares[0], strict=True)}
        )
        self.summary["sigma"] = float(np.sqrt(self.arrays["site_variance"][0]))
        if self.task.family.is_gaussian:
            self.summary["noise"] = self._response().noise
        if self.known_sites:
            self._learn(train.environments(), inputs, y, counted, members.design.site_context(inputs, real), real.sizes)

    def _calibrated(
        self, means: np.ndarray, shares: np.ndarray, y: np.ndarray, weights: np.ndarray, sites: Sites, real: Sites
    ) -> dict[str, Any]:
        """The variance of the sites' intercepts and the spread within them, from the held-out predictions."""
        family, mean = self.task.family, np.tensordot(shares, means, 1)
        line = calibration_line(mean[:, 0], self._members.outcome(y)[:, 0], weights) if family.is_gaussian else (0, 1)
        mean = line[0] + line[1] * mean
        noise = float(self.arrays["unit"][0, 1]) if family.is_gaussian else 1.0
        sample = np.arange(0, len(y), 1 + len(y) * self.task.outputs // LARGE)
        present, index = np.unique(real.index[sample], return_inverse=True)
        terms = Terms(self._linked(mean[sample]))
        times = np.ones(len(y)) if real.weights is None else real.weights
        own = Sites(index, len(present), None if real.weights is None else times[sample])
        spread = Spread.fit(Response(self.task, noise), terms, y[sample], own)[0]
        found = {"site_variance": spread.variance[0], "noise": spread.response.noise, "line": line}
        if family.is_gaussian:
            errors = self._members.outcome(y)[:, 0] - mean[:, 0]
            found["spread"] = fit_spread(_spread_features(means, shares), errors, weights, sites.count)
        elif not family.has_classes:  # the variance of the log rate that gives the errors seen
            excess = (
                weights @ ((y - mean[:, 0]) ** 2 - mean[:, 0] / times.clip(min=1e-12)) / (weights @ mean[:, 0] ** 2)
            )
            found["spread"] = max(np.log1p(max(excess, 0)) - spread.variance[0], 0)
        return found

    def _linked(self, mean: np.ndarray) -> np.ndarray:
        family = self.task.family
        if family.is_gaussian:
            return np.asarray(self.arrays["unit"][0, 0] + self.arrays["unit"][0, 1] * mean)
        both = np.hstack([1 - mean, mean]) if family.classes == 2 else mean
        return family.from_link(family.link(both))

    def _fixed(self, inputs: np.ndarray, context: np.ndarray, is_lone: np.ndarray) -> tuple[Terms, np.ndarray]:
        """The η whose mean over new sites is the ensemble's, and each row's own spread. Both arguments are per row."""
        family, parts = self.task.family, []
        for start in range(0, len(inputs), _CHUNK):
            rows = slice(start, start + _CHUNK)
            means, which = self._members.predict(inputs[rows], context[rows]), is_lone[rows].astype(int)
            eta, spread = np.empty(means.shape[1:]), np.zeros(len(which))
            for kind, shares in enumerate(self.arrays["shares"]):
                own, variance = means[:, which == kind], self.arrays["site_variance"][kind]
                found = self._linked(np.polyval(self.arrays["line"][kind][::-1], np.tensordot(shares, own, 1)))
                if family.is_gaussian:
                    deviation = np.exp(_spread_features(own, shares) @ self.arrays["spread"][kind])
                    total = variance + self.arrays["noise"][kind] ** 2
                    spread[which == kind] = (deviation * self.arrays["unit"][0, 1]) ** 2 / total
                elif family.has_classes:
                    found *= np.sqrt(1 + _ATTENUATION * variance * min(self.task.outputs, 2))
                else:
                    found, spread[which == kind] = found - variance / 2, self.arrays["spread"][kind]
                eta[which == kind] = found
            parts.append((eta, spread))
        return Terms(np.concatenate([eta for eta, _ in parts])), np.concatenate([spread for _, spread in parts])

    def _prior_for(self, is_lone: np.ndarray) -> Prior:
        variance = np.tile(self.arrays["site_variance"][is_lone.astype(int), None], self.task.outputs)
        return Prior(np.zeros(variance.shape), variance)

    def _learn(
        self, names: list[str], inputs: np.ndarray, y: np.ndarray, sites: Sites, context: np.ndarray, sizes: np.ndarray
    ) -> None:
        """Keep each site's posterior, with the context that it holds for."""
        is_lone = sizes < self.arrays["enough_rows"]
        terms = self._fixed(inputs, context[sites.index], is_lone[sites.index])[0]
        found = posterior(self._response(), terms, y, sites, self._prior_for(is_lone))
        earlier = dict(zip(self.arrays.get("context_sites", ()), self.arrays.get("contexts", ()), strict=True))
        contexts = earlier | dict(zip(names, np.column_stack([is_lone, context]), strict=True))
        self.arrays.update(context_sites=np.array(list(contexts), str), contexts=np.array(list(contexts.values())))
        self._remember(names, found)
        self.summary.setdefault("log_likelihood", float(found.log_likelihood.sum()))

    def adapt(self, inputs: Any, target: Any, environment: Any = None, unlabelled: Any = None, **_: Any) -> Self:
        inputs = table(self._checked(inputs))
        labels = np.full(len(inputs), UNNAMED) if environment is None else environment
        names, sites = named_sites(labels, len(inputs))
        if not len(target := Split(inputs, target, sites.index, self.task).target):
            raise DataError("adapt has no rows. Give it one label or more, or call forget.")
        self._learn(names, inputs, target, sites, self._members.design.site_context(inputs, sites), sites.sizes)
        return self

    def _site_contexts(self, inputs: Any, sites: Sites) -> np.ndarray:
        is_lone = sites.sizes < self.arrays["enough_rows"]
        return np.column_stack([is_lone, self._members.design.site_context(table(inputs), sites)])

    def _lone_contexts(self, inputs: Any) -> np.ndarray:
        return np.column_stack([np.ones(len(inputs)), np.zeros((len(inputs), len(self._members.design.context)))])

    def predict_in(self, inputs: Any, environment: Any, new: bool = False) -> Prediction:
        inputs = table(self._checked(inputs))
        names = [] if new else np.asarray(environment, str).tolist()
        return self._at(inputs, names, self._row_contexts(inputs, environment))

    def _predict(self, inputs: Any) -> Prediction:
        return self._at(table(inputs), [], self._lone_contexts(inputs))

    def _at(self, inputs: np.ndarray, names: list[str], contexts: np.ndarray) -> Prediction:
        """Without ``names``, all sites are new."""
        context, is_lone, sites = contexts[:, 1:], contexts[:, 0] > 0, Sites(np.arange(len(inputs)), len(inputs))
        places, place = {name: index for index, name in enumerate(self.sites)}, np.full(sites.count, -1)
        kept = dict(zip(self.arrays.get("context_sites", ()), self.arrays.get("contexts", ()), strict=True))
        for index, name in enumerate(names):
            if name in places:
                place[index], is_lone[index], context[index] = places[name], kept[name][0], kept[name][1:]
        terms, spread = self._fixed(inputs, context[sites.index], is_lone[sites.index])
        fresh, known = (np.flatnonzero((place[sites.index] >= 0) == side) for side in (False, True))
        parts = [self._prior_for(is_lone).predict(self._response(), terms[fresh], sites.index[fresh])]
        if len(known):
            parts.append(self.known_effects().predict(self._response(), terms[known], place[sites.index[known]]))
        found = Prediction.joined(parts)[np.append(fresh, known).argsort()]
        if isinstance(found, Gaussian):
            return Gaussian(found.mean, found.variance * spread)
        if isinstance(found, Poisson):
            return Poisson(found.log_rate - spread / 2, np.sqrt(found.sigma**2 + spread))
        return found

    def _response(self) -> Response:
        return Response(self.task, float(self.arrays["noise"][0]))

    def _terms(self, inputs: Any) -> Terms:
        context = np.zeros((len(inputs), len(self._members.design.context)))
        return self._fixed(table(inputs), context, np.ones(len(inputs), bool))[0]

    def _prior(self, sites: int, explained: Prior | None) -> Prior:
        return self._prior_for(np.ones(sites, bool))


def _spread_features(means: np.ndarray, shares: np.ndarray) -> np.ndarray:
    mean = shares @ means[..., 0]
    return spread_features(mean, np.sqrt(shares @ (means[..., 0] - mean) ** 2))


def _folds(sites: Sites, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each site's fold. The largest go first, each to the fold that counts least so far."""
    folds, filled = np.zeros(sites.count, int), np.zeros(min(count, sites.count))
    for site in np.lexsort((rng.permutation(sites.count), -sites.sizes)):
        folds[site] = filled.argmin()
        filled[folds[site]] += min(sites.sizes[site], 30) + sites.sizes[site] / 100
    return folds
