"""This module fits boosted trees as the fixed part of a mixed model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import PrivateAttr

from ood.core import Prediction, Split
from ood.core.progress import progress
from ood.core.scores import row_losses
from ood.mixed import Context, Prior, Response, Sites, Spread, Summary, Terms, posterior
from ood.mixed.boosting import NODES, newton_terms
from ood.models.mixed import MixedModel, context_features, sites_of
from ood.models.preprocessing import residual_variance, table
from ood.models.references import Constant
from ood.models.trees.xgboost import XGBoost

_STAGE = 10  # rounds between two steps of the variances, and two looks at val
_CONTEXT_STAGES = {0, 1, 3, 5, 8, 12, *(round(18 * 1.5**power) for power in range(16))}  # later trees change less
_EXACT_CELLS, _LARGE_SITE = 15_000, 300


@dataclass(frozen=True)
class _Stage:
    """A stage holds what is known of the sites after some rounds."""

    spread: Spread
    context: Context | None = None
    explained: Prior | None = None
    loss: float = np.nan


class MixedXGBoost(MixedModel, XGBoost):
    """Each tree takes a Newton step on the marginal likelihood of whole sites (Eq 17), so none is spent on a site.

    That gives the effects within a site. What the features say about the intercept comes back through the summary of
    the site's rows, which by default is that of the one row being predicted. With ``context``, the rows that are
    predicted together are their sites' context.
    """

    results_version = 2
    row_extras = ()

    context: bool = False

    _stages: dict[int, _Stage] = PrivateAttr(default_factory=dict)

    @property
    def reads_context(self) -> bool:
        return self.context

    @property
    def sigma(self) -> float:
        """Return the standard deviation of the intercept that the context leaves unexplained."""
        return self.summary["sigma"]

    def tree_settings(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().tree_settings().items() if name not in ("context", "known_sites")
        }

    def _boost(self, settings: dict[str, Any], train: Split, val: Split | None, stop_early: bool = False) -> None:
        import xgboost

        rounds, settings, (binned, *watched) = self._matrices(settings, train, val)
        outputs, family = self.task.outputs, self.task.family
        # Without a link, XGBoost's predictions are the sums of its trees; each output has trees of its own.
        settings |= {"objective": "reg:squarederror", "base_score": 0.0, "num_target": outputs}
        settings.pop("num_class", None)
        self._booster = xgboost.Booster(settings, [binned, *watched])
        base = self.arrays["base"] = family.from_link(Constant().fit(train).arrays["output"])
        y, sites = train.target, sites_of(train)
        noise = np.sqrt(residual_variance(y, base)) if self.task.family.is_gaussian else 1.0
        stage, start = _Stage(Spread.first(Response(self.task, float(noise)))), None
        summary = Summary.fit(features := context_features(train.inputs), sites)
        summaries = summary and summary.of(features, sites)
        val_sites = val and self._context_sites(val)
        val_summaries = summary.of(context_features(val.inputs), val_sites) if summary and val and val_sites else None
        if summary:
            self._keep(summary)
        self._stages = {}
        self.curves.clear()

        is_narrow = len(y) * outputs > _EXACT_CELLS and np.median(sites.sizes[sites.index]) > _LARGE_SITE

        def terms_of(matrix: Any) -> Terms:
            sums = self._booster.predict(matrix, output_margin=True, validate_features=False)
            return Terms(self.arrays["base"] + self._unit * sums.reshape(-1, outputs).astype(float))

        for done in progress(range(rounds + 1), "trees"):
            terms, is_stage = terms_of(binned), done % _STAGE == 0 or done == rounds
            if is_stage or done in (1, 2, 3, 5):
                prior = stage.spread.prior(sites.count, stage.explained)
                effects = posterior(stage.spread.response, terms, y, sites, prior, NODES, start)
                stage = replace(stage, spread=stage.spread.step(terms, y, sites, prior, effects))
                start = effects.mean
            if is_stage:
                self.curves.setdefault("objective_every_10", []).append(float(-effects.log_likelihood.sum() / len(y)))
                if val and val_sites:
                    explained = stage.context.of(val_summaries) if stage.context and val_summaries else None
                    unseen = stage.spread.prior(val_sites.count, explained, new=True)
                    guess = unseen.predict(stage.spread.response, terms_of(watched[0]), val_sites.index, 2 * NODES)
                    stage = replace(stage, loss=float(row_losses(family.training_score, guess, val.target).mean()))
                self._stages[done] = stage
                if done == rounds or (stop_early and done - self._best_round() >= self.patience):
                    break
                if summaries and done // _STAGE in _CONTEXT_STAGES:
                    context, left_out = Context.fit(summaries, *effects.evidence(prior)) or (None, None)
                    stage = replace(stage, context=context, explained=left_out)
            believed = stage.spread.prior(sites.count, stage.explained)
            gradient, curvature, start = newton_terms(
                stage.spread.response, terms, y, sites, believed, start, is_narrow
            )
            self._booster.boost(binned, done, grad=gradient / self._unit, hess=curvature)
        self._use(self._stages[max(self._stages)])

    def _context_sites(self, held: Split) -> Sites:
        """Return the groups of held-out rows that share a context, as they will when the model is used."""
        return sites_of(held) if self.context else Sites(np.arange(len(held)), len(held))

    @property
    def _origin(self) -> float:
        return 0.0  # the base holds it

    def _labels(self, split: Split) -> np.ndarray:
        return np.zeros((len(split), self.task.outputs))  # XGBoost reads only their shape

    def _grown(self) -> int:
        return max(self._stages)

    def _best_round(self) -> int:
        return min((done for done in self._stages if done), key=lambda done: self._stages[done].loss, default=0)

    def _cut(self, rounds: int) -> None:
        super()._cut(rounds)
        self._use(self._stage(rounds))

    def _stage(self, rounds: int) -> _Stage:
        return self._stages[min(self._stages, key=lambda done: abs(done - rounds))]

    def _use(self, stage: _Stage) -> None:
        spread = stage.spread
        self.arrays.update(mean=spread.mean, variance=spread.variance, doubt=spread.mean_variance)
        self.arrays["noise"] = np.asarray(spread.response.noise)
        for key in [key for key in self.arrays if key.startswith("context_")]:
            del self.arrays[key]
        if stage.context:
            self._keep(stage.context)

    def _finish(self, train: Split, val: Split | None) -> None:
        stage = self._stage(self.rounds)
        if val is not None and self.task.family.is_gaussian:
            self._noise_from(val)
        self._learn_sites(train, stage.spread.prior(len(train.environments()), stage.explained))
        self.summary.update(sigma=float(np.sqrt(self.arrays["variance"][0])), context=float(bool(stage.context)))
        if self.task.family.is_gaussian:
            self.summary["noise"] = float(self.arrays["noise"])
        self._stages = {}

    def _noise_from(self, val: Split) -> None:
        """Take the noise from held-out residuals within sites, since trees fit their training rows too closely."""
        sites, residuals = sites_of(val), val.target - self._terms(val.inputs).fixed[:, 0]
        if len(val) - sites.count >= _STAGE:
            means = sites.sum(residuals) / sites.sizes
            variance = residual_variance(residuals, means[sites.index]) * len(val) / (len(val) - sites.count)
            self.arrays["noise"] = np.maximum(np.sqrt(variance), self.arrays["noise"])

    def _terms(self, inputs: Any, rounds: int | None = None) -> Terms:
        return Terms(self.arrays["base"] + self._outputs(table(inputs), self.rounds if rounds is None else rounds))

    def _response(self) -> Response:
        return Response(self.task, float(self.arrays["noise"]))

    def _prior(self, sites: int, explained: Prior | None) -> Prior:
        spread = Spread(self._response(), *(self.arrays[name] for name in ("mean", "variance", "doubt")))
        return spread.prior(sites, explained, new=True)

    def _predict_after(self, inputs: np.ndarray, rounds: int) -> Prediction:
        return self._alone(inputs, self._terms(inputs, rounds))

    def _held_out_after(self, held: Split, rounds: int) -> Prediction:
        self._use(self._stage(rounds))
        sites = self._context_sites(held)
        return self._prior_of(held.inputs, sites).predict(
            self._response(), self._terms(held.inputs, rounds), sites.index
        )
