"""This module computes the two measures of the boosting paper's Table 1 as its scripts do, in bits.

They are not Definitions 4.1 and 4.3. They are the right sides of Eq 1 and Eq 2, with clusters of the model's own
leaves for environments, class labels for numbers, and each term clipped at zero.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ood.core import Benchmark, Model, Prediction
from ood.core.seeds import stream, stream_seed
from ood.evaluation.representation import principal_components, sample, unit_range

_K = 5
_CLUSTERS, _CLUSTERED_COMPONENTS = 5, 20
_MOST_TRAINING_ROWS = 20_000


@dataclass(frozen=True)
class Leaves:
    """These are a split's rows as the authors' scripts see them."""

    scores: np.ndarray
    """The principal components of the rows' scaled leaf numbers."""
    clusters: np.ndarray
    """The scripts' environments: the nearest of five k-means centres of the training rows."""

    @classmethod
    def of(cls, benchmark: Benchmark, name: str, model: Model, components: int) -> Leaves:
        from sklearn.cluster import KMeans

        seed, train = model.seed, benchmark["train"]
        seen = unit_range(model.embed(train.inputs[sample(len(train), _MOST_TRAINING_ROWS, seed)]))
        new = unit_range(model.embed(benchmark[name].inputs))  # the scripts scale each split on its own
        scores = principal_components(seen, max(components, _CLUSTERED_COMPONENTS), seed, np.vstack([seen, new]))
        clustered = scores[:, :_CLUSTERED_COMPONENTS]
        count = min(_CLUSTERS, len(np.unique(clustered[: len(seen)].round(6), axis=0)))
        means = KMeans(count, random_state=stream_seed(seed, "scoring", 3)).fit(clustered[: len(seen)])
        return cls(scores[len(seen) :, :components], means.predict(clustered[len(seen) :]).astype(np.intp))

    def measures(self, target: np.ndarray, prediction: Prediction, rows: int, seed: int) -> dict[str, float]:
        """Return both of Table 1's measures on a sample of so many rows, with and without the clipping."""
        chosen = sample(len(target), rows, seed)
        variables = target, self.scores, np.eye(self.clusters.max() + 1)[self.clusters], prediction.point()
        y, phi, e, y_hat = (values[chosen] for values in variables)
        return _table1_measures(y, phi, e, y_hat, rng=stream(seed, "scoring", 4))


def _table1_measures(
    y: np.ndarray, phi: np.ndarray, e: np.ndarray, y_hat: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """Return the measures from the target, the representation, the environment and the prediction."""
    target_distances = _distances(y, rng)
    distances = {"f": _distances(phi, rng), "e": _distances(e, rng), "p": _distances(y_hat, rng)}
    # A key lists the variables whose information on the target it holds: f is φ, e is E, and p is Ŷ.
    known = {
        parts: _ksg(target_distances, np.maximum.reduce([distances[part] for part in parts]))
        for parts in ("e", "p", "f", "fe", "fp", "ep", "fep")
    }
    # I(Y; φ | E), I(Y; φ | Ŷ), I(Y; E | φ) and I(Y; φ | E, Ŷ), each as a difference.
    terms = np.array([known[a] - known[b] for a, b in (("fe", "e"), ("fp", "p"), ("fe", "f"), ("fep", "ep"))])
    measures = {}
    for suffix, (informative, residual, concept, within) in (("", terms.clip(min=0)), ("_unclipped", terms)):
        measures[f"authors_information{suffix}"] = float(informative - residual)
        measures[f"authors_sufficiency{suffix}"] = float(residual + concept - within)
    return measures


def _distances(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the distances between all rows, in the maximum norm and the variable's own unit, after NPEET's noise."""
    from scipy.spatial.distance import pdist, squareform

    points = np.asarray(values, np.float64).reshape(len(values), -1)
    return squareform(pdist(points + 1e-10 * rng.random(points.shape), "chebyshev"))


def _ksg(first: np.ndarray, second: np.ndarray) -> float:
    """Return Kraskov, Stögbauer and Grassberger's estimate in bits, from two variables' matrices of distances."""
    from scipy.special import digamma

    radius = np.partition(np.maximum(first, second), _K, axis=1)[:, [_K]]
    counted = sum(digamma((distances < radius).sum(axis=1)).mean() for distances in (first, second))
    return float((digamma(_K) + digamma(len(first)) - counted) / np.log(2))
