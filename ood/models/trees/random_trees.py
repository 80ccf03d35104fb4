"""Trees whose splits never see a label are a control for the boosters."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from ood.core import Model, Prediction, Split
from ood.core.seeds import stream_seed
from ood.models.preprocessing import fit_scaling, residual_variance, standardize

_NODE_FIELDS = ("children_left", "children_right", "feature", "threshold")


class RandomTrees(Model):
    """Each split takes a feature and a threshold at random. ``embed`` gives each row's leaf in every tree.

    The prediction is the mean over trees of the leaf's mean training target.
    """

    n_estimators: int = Field(200, ge=1)
    max_depth: int = Field(6, ge=1, le=16)

    def _fit(self, train: Split, val: Split | None) -> None:
        from sklearn.ensemble import RandomTreesEmbedding

        self.arrays.update(fit_scaling(train.inputs))
        forest = RandomTreesEmbedding(
            self.n_estimators, max_depth=self.max_depth, random_state=stream_seed(self.seed, "weights")
        )
        trees = [each.tree_ for each in forest.fit(standardize(train.inputs, self.arrays)).estimators_]
        nodes = max(tree.node_count for tree in trees)
        for name in _NODE_FIELDS:
            self.arrays[name] = np.stack([np.pad(getattr(t, name), (0, nodes - t.node_count)) for t in trees])
        targets = self.task.family.encode(train.target)
        means = np.zeros((len(trees), nodes, targets.shape[1]))
        for leaf_means, leaves in zip(means, self._embed(train.inputs).T, strict=True):
            leaf_means[:] = np.column_stack([np.bincount(leaves, column, nodes) for column in targets.T])
            leaf_means /= np.bincount(leaves, minlength=nodes).clip(min=1)[:, None]
        self.arrays["means"] = means
        if self.task.family.is_gaussian:
            self.arrays["variance"] = residual_variance(train.target, self._mean(train.inputs))

    def _mean(self, inputs: np.ndarray) -> np.ndarray:
        pairs = zip(self.arrays["means"], self._embed(inputs).T, strict=True)
        return np.asarray(sum(means[leaves] for means, leaves in pairs)) / self.n_estimators

    def _predict(self, inputs: np.ndarray) -> Prediction:
        family = self.task.family
        floor = 0.0 if family.is_gaussian else 1e-9  # keeps the logarithm of a zero mean finite
        return self._distribution(family.link(self._mean(inputs) + floor))

    def _embed(self, inputs: np.ndarray) -> np.ndarray:
        features, rows = standardize(inputs, self.arrays).astype(np.float32), np.arange(len(inputs))
        leaves = np.zeros((self.n_estimators, len(inputs)), np.int32)
        for node, left, right, feature, threshold in zip(
            leaves, *map(self.arrays.__getitem__, _NODE_FIELDS), strict=True
        ):
            for _ in range(self.max_depth):
                child = np.where(features[rows, feature[node].clip(min=0)] <= threshold[node], left[node], right[node])
                node[:] = np.where(child < 0, node, child)
        return leaves.T
