"""This module measures how a representation clusters by environment (the boosting paper's Figures 2–5, C1–C4)."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from ood.core import Benchmark, Model, Prediction, Split
from ood.core.seeds import stream, stream_seed
from ood.evaluation.evaluator import Arrays, Finding, Note
from ood.evaluation.representation import embed_samples, one_hot, principal_components, sample, simple_views, unit_range
from ood.evaluation.standard import Standard

_MOST_ENVIRONMENTS = 200
_TSNE_INPUTS = 30  # principal components, if one-hot leaves are projected


class Embedding(Standard):
    """This evaluator adds the agreement of k-means clusters of φ(x) with the environments.

    ``ari`` and ``nmi`` cluster the leading ``components`` of one-hot leaves, or of any other representation. Each of
    ``projections`` maps the ``splits`` together into a plane, which is stored and clustered too. ``projected`` says
    how leaves enter it: ``indices`` and ``scaled`` are the authors' readings, which take leaf numbers for quantities.

    ``best_view`` adds ``ari_best`` and ``nmi_best``, in that one of several simple views of the representation whose
    clusters follow the confounder best on the training rows. Raw features need it to be a fair control.
    """

    results_version: ClassVar[int] = 2

    splits: tuple[str, ...] = Field(("train", "test_ood"), min_length=1)
    components: int = Field(10, ge=1)
    projections: tuple[Literal["pca", "tsne"], ...] = ("pca",)
    projected: Literal["one_hot", "indices", "scaled"] = "one_hot"
    best_view: bool = False
    perplexity: float = Field(30.0, gt=0)
    max_rows: int | None = Field(5000, ge=10)

    def unused_settings(self) -> dict[str, str]:
        unused = {} if "tsne" in self.projections else {"perplexity": "eval.projections has no tsne"}
        return unused | ({} if self.projections else {"projected": "eval.projections is empty"})

    def evaluate(self, benchmark: Benchmark, model: Model, predictions: Mapping[str, Prediction]) -> Iterator[Finding]:
        yield from super().evaluate(benchmark, model, predictions)
        embedding, rows = embed_samples(benchmark, model, self.named_splits(benchmark, self.splits), self.max_rows)
        features, part = one_hot(embedding), np.repeat(list(rows), [len(chosen) for chosen in rows.values()])
        planes: dict[str, np.ndarray] = {kind: self._project(kind, embedding, model.seed) for kind in self.projections}
        gathered, best = _gather_equals(planes, embedding), ""
        for name, chosen in rows.items():
            split, of_split = benchmark[name], np.flatnonzero(part == name)
            environment = split.environment[chosen]
            if planes:
                hidden = {} if split.truth.confounder is None else {"confounder": split.truth.confounder[chosen]}
                points = {kind: plane[of_split].astype(np.float32) for kind, plane in planes.items()}
                yield Arrays(f"projections_{name}", {**points, **hidden, "environment": environment})
            if not 1 < (count := len(np.unique(environment))) <= _MOST_ENVIRONMENTS:
                yield Note(f"ARI and NMI need 2 to {_MOST_ENVIRONMENTS} environments, and {name} has {count:,}.")
                continue
            views = {"": principal_components(features[of_split], self.components, model.seed)}
            if self.best_view:
                best = best or self._best_view(benchmark["train"], model, count)
                views["_best"] = simple_views(embedding[of_split], self.components, model.seed)[best]
            views |= {f"_{kind}": plane[of_split] for kind, plane in gathered.items()}
            for suffix, view in views.items():
                for metric, value in agreement(view, environment, model.seed).items():
                    yield name, "all", metric + suffix, value

    def _best_view(self, train: Split, model: Model, count: int) -> str:
        """Return the name of the view whose clusters best match the training environments.

        If training has only one, ``count`` quantiles of the confounder take their place.
        """
        rows = train[sample(len(train), self.max_rows, model.seed)]
        groups, hidden = rows.environment, rows.truth.confounder
        if len(rows.environments()) == 1 and hidden is not None:
            hidden = hidden.reshape(len(rows), -1)[:, 0]
            groups = np.searchsorted(np.quantile(hidden, np.arange(1, count) / count), hidden)
        views = simple_views(model.embed(rows.inputs), self.components, model.seed)
        return max(views, key=lambda name: agreement(views[name], groups, model.seed)["ari"])

    def _project(self, kind: str, embedding: np.ndarray, seed: int) -> np.ndarray:
        from sklearn.manifold import TSNE

        are_leaves = embedding.dtype.kind in "iu"
        encode = {"one_hot": one_hot, "indices": np.float32, "scaled": unit_range}[self.projected]
        features = encode(embedding) if are_leaves else embedding
        plane = principal_components(features, 2, seed)
        if kind == "pca" or not plane.any():
            return plane
        if not isinstance(features, np.ndarray):
            features = principal_components(features, _TSNE_INPUTS, seed)
        # Among equal rows t-SNE takes neighbours by position, which would give away data sorted by environment.
        rng = stream(seed, "scoring", 2)
        order, perplexity = rng.permutation(len(plane)), min(self.perplexity, (len(plane) - 1) / 3)
        # Without the noise, a representation with one direction could never leave its line.
        start = 1e-4 * plane / plane[:, 0].std() + rng.normal(0, 1e-7, plane.shape)
        shuffled_plane = TSNE(perplexity=perplexity, init=start[order], random_state=0).fit_transform(features[order])
        return shuffled_plane[order.argsort()]


def _gather_equals(planes: Mapping[str, np.ndarray], embedding: np.ndarray) -> dict[str, np.ndarray]:
    """Return the planes, with each point moved to the median of those with its representation.

    t-SNE spreads equal rows into a cloud and may throw a few far off, by amounts that differ between processors.
    """
    import pandas as pd

    if not planes:
        return {}
    same = np.unique(embedding, axis=0, return_inverse=True)[1].ravel()
    return {kind: np.asarray(pd.DataFrame(plane).groupby(same).transform("median")) for kind, plane in planes.items()}


def agreement(points: np.ndarray, environment: np.ndarray, seed: int) -> dict[str, float]:
    """Return the ARI and NMI between the environments and as many k-means clusters."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    means = KMeans(len(np.unique(environment)), n_init=10, random_state=stream_seed(seed, "scoring", 3))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a stump has fewer distinct points than clusters
        clusters = means.fit_predict(points)
    return {
        "ari": float(adjusted_rand_score(environment, clusters)),
        "nmi": float(normalized_mutual_info_score(environment, clusters)),
    }
