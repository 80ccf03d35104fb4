"""This module holds the NGMM whose effects' prior depends on an environment's unlabelled rows."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ood.core import Split
from ood.mixed import Context, Prior, Summary, posterior
from ood.models.mixed import context_features, sites_of
from ood.models.neural.ngmm import NGMM
from ood.models.neural.objectives import Batch

if TYPE_CHECKING:
    from torch import Tensor

    from ood.models.neural.rows import SplitTensors

_GAIN = 3.0  # Adam moves a parameter by its learning rate at most, and these have further to go than a weight


class NGMMContext(NGMM):
    """This model fits plain NGMM, and again with the sites' summaries if they predict the effects that it leaves.

    Effect d of a site is then normal about w_d·t_d, where t_d is the regression's standardised prediction of it, with
    the variance σ_d² + w_d²·Var t_d. In training, t_d comes from the other sites. Otherwise the plain fit stands.

    With ``context``, the rows that are predicted together are their sites' context. Without it, each row stands alone
    unless ``with_context`` hands over others.
    """

    known_sites: bool = True
    context: bool = True

    _train: Split | None = None
    _left_out: Prior | None = None

    @property
    def reads_context(self) -> bool:
        return self.context

    @property
    def _informed(self) -> bool:
        return "context_unit" in self.arrays

    @property
    def _is_scalar(self) -> bool:
        return super()._is_scalar and not self._informed

    def why_alone(self) -> str:
        return "it is fitted in two stages"

    def learned(self) -> dict[str, float]:
        if not self._informed:
            return super().learned()
        gains = {f"gain_{effect}": 0.0 for effect in range(self.task.outputs + self.slopes)}
        return super().learned() | gains | {f"log_slope_{slope}": 0.0 for slope in range(self.slopes)}

    def _fit(self, train: Split, val: Split | None) -> None:
        super()._fit(train, val)
        self.summary["context"] = 0.0
        sites, features = sites_of(train), context_features(train.inputs)
        if not (summary := Summary.fit(features, sites)):
            return
        # A wide prior, since a plain fit to batches can put σ at zero although the sites differ.
        prior = self._prior(sites.count, None)
        prior = replace(prior, variance=prior.variance.clip(min=self._response().noise ** 2 * self._is_intercept / 4))
        effects = posterior(self._response(), self._terms(train.inputs), train.target, sites, prior)
        if not (fitted := Context.fit(summary.of(features, sites), *effects.evidence(prior))):
            return
        context, self._left_out = fitted
        self._arrays, self._curves, self._summary = {}, {}, {"context": 1.0}
        self._keep(summary)
        self._keep(context)
        unit = np.sqrt((self._left_out.mean**2).mean(axis=0))
        self.arrays["context_unit"] = np.where(unit > 0, unit, np.inf)
        self._train, checkpoint = train, self._checkpoint
        self._checkpoint = checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-context")
        try:
            super()._fit(train, val)
            if self._checkpoint:
                self._checkpoint.unlink(missing_ok=True)
        finally:
            self._train, self._left_out, self._checkpoint = None, None, checkpoint

    @property
    def _is_intercept(self) -> np.ndarray:
        return np.arange(self.task.outputs + self.slopes) < self.task.outputs

    def _standard(self, explained: Prior) -> Prior:
        unit = self.arrays["context_unit"]
        return Prior(explained.mean / unit, explained.variance / unit**2)

    def _rows(self, split: Split) -> SplitTensors:
        rows = super()._rows(split)
        if not self._informed:
            return rows
        explained = self._left_out
        if split is not self._train:
            explained = self._explained(context_features(split.inputs), sites_of(split))
        assert explained is not None
        standard = self._standard(explained)
        return replace(rows, context=self._network.tensor(np.stack([standard.mean, standard.variance], axis=1)))

    def _weights(self) -> tuple[Tensor, Tensor]:
        """Return w and σ of each effect, on the network's scale."""
        import torch

        learned, outputs = self._network.learned, self.task.outputs
        gains = torch.cat([learned[f"gain_{effect}"][0] for effect in range(outputs + self.slopes)])
        logs = [learned["log_sigma"][0]] * outputs + [learned[f"log_slope_{slope}"][0] for slope in range(self.slopes)]
        return _GAIN * gains, torch.cat(logs).exp()

    def _row_prior(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if batch.context is None:
            return super()._row_prior(batch)
        (w, sigma), (mean, variance) = self._weights(), batch.context.unbind(dim=2)
        return w * mean, (sigma.square() + w.square() * variance).sqrt()

    def _prior(self, sites: int, explained: Prior | None) -> Prior:
        if not self._informed:
            return super()._prior(sites, None)
        scale = np.where(self._is_intercept, self.arrays["target_scale"], 1.0)
        w, sigma = (scale * part.detach().double().cpu().numpy() for part in self._weights())
        zeros = np.zeros((sites, len(w)))
        standard = self._standard(explained or Prior(zeros, zeros))
        return Prior(w * standard.mean, sigma**2 + w**2 * standard.variance)

    def _training_prior(self, sites: int) -> Prior:
        return self._prior(sites, self._left_out)
