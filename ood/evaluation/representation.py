"""This module turns a model's representation φ(x) into numbers between which distances are meaningful."""

from __future__ import annotations

from typing import Any

import numpy as np

from ood.core import Benchmark, Model
from ood.core.seeds import stream, stream_seed


def sample(rows: int, most: int | None, seed: int) -> np.ndarray:
    """Return a sorted sample of row numbers. Models that are scored at one seed get the same sample."""
    return np.sort(stream(seed, "scoring").permutation(rows)[:most])


def embed_samples(
    benchmark: Benchmark, model: Model, names: list[str], most: int | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return the stacked embeddings of up to ``most`` rows of each split, and the row numbers by split."""
    rows = {name: sample(len(benchmark[name]), most, model.seed) for name in names}
    return np.vstack([model.embed(benchmark[name].inputs[part]) for name, part in rows.items()]), rows


def one_hot(embedding: np.ndarray) -> Any:
    """Turn integers, which number leaves and have no order, into sparse indicators. Floats stay as they are."""
    from sklearn.preprocessing import OneHotEncoder

    return OneHotEncoder(dtype=np.float32).fit_transform(embedding) if embedding.dtype.kind in "iu" else embedding


def unit_range(embedding: np.ndarray) -> np.ndarray:
    """Scale each column to [0, 1], as the boosting paper's scripts scale leaf numbers."""
    return ((embedding - embedding.min(axis=0)) / np.maximum(np.ptp(embedding, axis=0), 1e-300)).astype(np.float32)


def principal_components(features: Any, count: int, seed: int, apply_to: Any = None) -> np.ndarray:
    """Return a dense or sparse matrix's scores on its leading components; a component without variance gives zeros."""
    from scipy.sparse import issparse
    from sklearn.decomposition import PCA

    rows = features if apply_to is None else apply_to
    scores, kept = np.zeros((rows.shape[0], count)), min(count, *features.shape)
    if issparse(features) and min(features.shape) <= 2 * count + 100:  # the sparse solver needs room to spare
        features, rows = features.toarray(), rows.toarray()
    if (features.max(axis=0) != features.min(axis=0)).sum():
        pca = PCA(kept, random_state=stream_seed(seed, "scoring", 1)).fit(features)
        scores[:, :kept] = pca.transform(rows) * (pca.explained_variance_ > 1e-6 * pca.explained_variance_[0])
    return scores


def simple_views(embedding: np.ndarray, count: int, seed: int) -> dict[str, np.ndarray]:
    """Return several views of the embedding by name, each with ``count`` columns for k-means.

    Every embedding has the view of its leading principal components. One of floats also has its leading columns, and
    both views again after taking ranks or scaling each row to length 1. Each view comes with and without its first
    column, which often measures size, and with and without scaling its own rows to length 1.
    """
    from scipy.stats import rankdata
    from sklearn.preprocessing import normalize

    bases = {"components": principal_components(one_hot(embedding), count + 1, seed)}
    if embedding.dtype.kind == "f":
        scaled = {"ranks": rankdata(embedding, axis=0) / len(embedding) - 0.5, "unit rows": normalize(embedding)}
        bases |= {
            f"components of {name}": principal_components(table, count + 1, seed) for name, table in scaled.items()
        }
        bases |= {"columns": embedding, **scaled}
    views = {
        f"{name} from {first + 1}": base[:, first : first + count] for name, base in bases.items() for first in (0, 1)
    }
    views = {name: view for name, view in views.items() if view.shape[1]}
    return views | {f"{name}, unit rows": normalize(view) for name, view in views.items()}
