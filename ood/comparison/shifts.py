"""Which kinds of shift the sites show, by permuting the site over the rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ood.core import Categorical, Prediction, Split
from ood.core.seeds import stream
from ood.mixed import Sites

_PERMUTATIONS = 399
_MOST_ROWS, _MOST_CELLS = 20_000, 2 * 10**6


@dataclass(frozen=True)
class Shift:
    p_value: float
    shares: np.ndarray
    """For each column, the share of its variance that lies between sites, beyond what chance puts there."""


def between_sites(columns: np.ndarray, site: np.ndarray, seed: int) -> Shift:
    """Whether any column's mean differs by site. The test takes the largest share, so many columns count as one."""
    rng = stream(seed, "scoring", 2)
    rows = rng.permutation(len(site))[: min(_MOST_ROWS, max(_MOST_CELLS // columns.shape[1], 2000))]
    present, site, sizes = np.unique(site[rows], return_inverse=True, return_counts=True)
    values = columns[rows] - columns[rows].mean(axis=0)
    lengths = np.linalg.norm(values, axis=0)
    values /= np.where(lengths > 1e-9 * np.abs(columns).max(axis=0), lengths, np.inf)

    def shares(labels: np.ndarray) -> np.ndarray:
        return np.asarray((1 / sizes) @ Sites(labels, len(present)).sum(values) ** 2)

    observed, chance = shares(site), (len(present) - 1) / (len(site) - 1)
    larger = sum(shares(rng.permutation(site)).max() >= observed.max() - 1e-12 for _ in range(_PERMUTATIONS))
    return Shift((1 + larger) / (1 + _PERMUTATIONS), ((observed - chance) / max(1 - chance, 1e-12)).clip(min=0))


def feature_shift(rows: Split, seed: int) -> Shift:
    """In each feature's level or spread, by ranks."""
    import pandas as pd

    sample = rows[stream(seed, "scoring", 3).permutation(len(rows))[:_MOST_ROWS]]
    ranks = pd.DataFrame(sample.inputs).rank(pct=True)
    ranks = (ranks - ranks.mean()).fillna(0.0)
    varied = np.flatnonzero(ranks.nunique() > 3)
    found = between_sites(np.hstack([ranks, ranks.abs().iloc[:, varied]]), sample.environment, seed)
    shares, spreads = np.split(found.shares, [ranks.shape[1]])
    shares[varied] = np.maximum(shares[varied], spreads)
    return Shift(found.p_value, shares)


def label_shift(rows: Split, seed: int) -> Shift:
    return between_sites(rows.task.family.encode(rows.without_offset().target), rows.environment, seed)


def concept_shift(rows: Split, blind: Prediction, seed: int) -> Shift:
    """In the residuals of a model that knew no site and was fitted to random rows: in their level, or their slope on
    the prediction."""
    expected = blind.probabilities if isinstance(blind, Categorical) else blind.point()[:, None]
    residuals = rows.task.family.encode(rows.target) - expected
    if not (family := rows.task.family).is_gaussian:
        residuals /= np.sqrt(family.variance(expected) + 0.01)
    return between_sites(np.hstack([residuals, residuals * (expected - expected.mean(axis=0))]), rows.environment, seed)
