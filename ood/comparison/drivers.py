"""This module finds what drives the saved model, and describes the sites."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ood.comparison.folds import Folds
from ood.comparison.intervals import BySite
from ood.comparison.shifts import one_row_each
from ood.core import Categorical, Model, Prediction, Split, metrics
from ood.core.scores import row_losses
from ood.core.seeds import stream
from ood.tables.features import Feature
from ood.tables.privacy import FEWEST_PERSONS

MOST_SHUFFLED = 60
"""Each shuffled feature costs a prediction from all columns, so a wide table's features are screened first."""
_ROWS_PER_FOLD, _CELLS_PER_PREDICTION = 400, 10**6
_CURVE_ROWS, _MOST_CURVES, _MOST_POINTS, _MOST_DESCRIBED = 100, 6, 12, 4

Record = dict[str, Any]


def _columns_of(features: Sequence[Feature]) -> dict[Feature, slice]:
    """Return each feature's columns among the inputs."""
    ends = np.cumsum([len(feature.columns) for feature in features]).tolist()
    return {feature: slice(end - len(feature.columns), end) for feature, end in zip(features, ends, strict=True)}


def importance(
    rows: Split, features: Sequence[Feature], models: Sequence[Model], folds: Folds, seed: int
) -> list[Record]:
    """Return how much each fold's loss at its held-out sites rises when a feature is shuffled, the largest first."""
    rng, columns = stream(seed, "scoring", 4), _columns_of(features)
    held_out = [rows[folds.split(fold)[1]] for fold in range(len(models))]
    if len(columns) > MOST_SHUFFLED:
        columns = _screened(columns, models, held_out)
    rises = [_rises(model, held, list(columns.values()), rng) for model, held in zip(models, held_out, strict=True)]
    lines = [
        {"feature": feature.name, "rise": float(by_fold.mean()), "folds": by_fold.tolist()}
        for feature, by_fold in zip(columns, np.transpose(rises), strict=True)
    ]
    return sorted(lines, key=lambda line: -line["rise"])


def _screened(columns: dict[Feature, slice], models: Sequence[Model], held_out: list[Split]) -> dict[Feature, slice]:
    """Return the features whose level or spread correlates most with the folds' predictions. No label is read."""

    def standardised(table: np.ndarray) -> np.ndarray:
        centred = np.nan_to_num(table - np.nansum(table, axis=0) / (~np.isnan(table)).sum(axis=0).clip(min=1))
        return np.asarray(centred / np.linalg.norm(centred, axis=0).clip(min=1e-30))

    strength = np.zeros(held_out[0].inputs.shape[1])
    for model, held in zip(models, held_out, strict=True):
        inputs = held.inputs[: 10 * _ROWS_PER_FOLD]
        predicted, levels = standardised(_means(model.predict(inputs))), standardised(inputs.astype(float))
        correlations = np.hstack([levels.T @ predicted, standardised(np.abs(levels)).T @ predicted])
        strength += len(inputs) * (correlations**2).max(axis=1)
    strongest = sorted(columns, key=lambda feature: -strength[columns[feature]].max())[:MOST_SHUFFLED]
    return {feature: columns[feature] for feature in strongest}


def _rises(model: Model, held: Split, columns: list[slice], rng: np.random.Generator) -> np.ndarray:
    """Return the rise in the loss of a sample of one fold's rows, when each block of columns is shuffled.

    The sample is systematic, and draws each row in proportion to its share in the mean over sites.
    """
    sites, steps = BySite.of(held), (np.arange(_ROWS_PER_FOLD) + rng.random()) / _ROWS_PER_FOLD
    ends = (sites.weights[sites.index] * sites.row_shares).cumsum()
    sample, donors = held[np.searchsorted(ends, steps * ends[-1])], rng.permutation(_ROWS_PER_FOLD)
    blocks, losses = [slice(0), *columns], []
    per_prediction = max(1, _CELLS_PER_PREDICTION // sample.inputs.size)
    for start in range(0, len(blocks), per_prediction):
        batch = blocks[start : start + per_prediction]
        copies = sample[np.tile(np.arange(len(sample)), len(batch))]
        for inputs, block in zip(np.split(copies.inputs, len(batch)), batch, strict=True):
            inputs[:, block] = sample.inputs[donors, block]
        # A model that reads context must not take the copies of a site for one site.
        site = copies.environment + np.arange(len(copies)) // len(sample) * len(held.environment_names)
        prediction = model.predict_split(replace(copies, environment=site, environment_names=()), new=True)
        by_row = row_losses(held.task.family.losses[0], prediction, copies.target)
        losses += by_row.reshape(len(batch), -1).mean(axis=1).tolist()
    return np.array(losses[1:]) - losses[0]


def effect_curves(
    rows: Split, features: Sequence[Feature], names: Sequence[str], model: Model, seed: int
) -> list[Record]:
    """Return the mean prediction for a sample of rows, with each of the first named features set to some values."""
    sample, persons = rows[stream(seed, "scoring", 5).permutation(len(rows))[:_CURVE_ROWS]], one_row_each(rows, seed)
    columns, by_name, curves = _columns_of(features), {feature.name: feature for feature in features}, list[Record]()
    for feature in (by_name[name] for name in names if by_name[name].kind != "text"):
        if feature.kind == "category":
            values = np.array(feature.levels[:_MOST_POINTS], object)
        else:
            values = _round_quantiles(rows.inputs[persons, columns[feature].start].astype(float) + feature.origin)
        if len(values) < 2:
            continue
        inputs = np.tile(sample.inputs, (len(values), 1))
        inputs[:, columns[feature]] = feature.encode(values).repeat(len(sample), axis=0)
        predicted = _means(model.predict(inputs)).reshape(len(values), len(sample), -1)
        means = np.average(predicted, axis=1, weights=sample.weights).T.tolist()
        curves.append({"feature": feature.name, "kind": feature.kind, "values": values.tolist(), "means": means})
        if len(curves) == _MOST_CURVES:
            break
    return curves


def _round_quantiles(column: np.ndarray) -> np.ndarray:
    """Return round values across a column. None is the extreme value of a few persons, or anyone's exact value."""
    ordered = np.sort(column[~np.isnan(column)])
    if len(ordered) < 2 * FEWEST_PERSONS:
        return np.empty(0)
    ranks = np.linspace(0.02, 0.98, _MOST_POINTS) * (len(ordered) - 1)
    values = ordered[ranks.round().astype(int).clip(FEWEST_PERSONS - 1, len(ordered) - FEWEST_PERSONS)]
    if not np.ptp(values):
        return values[:1]
    holders = np.searchsorted(ordered, values, "right") - np.searchsorted(ordered, values)
    rounded = values.round(-int(np.floor(np.log10(np.ptp(values) / _MOST_POINTS))))
    return np.unique(np.where(holders >= FEWEST_PERSONS, values, rounded))


def _means(prediction: Prediction) -> np.ndarray:
    """Return the predicted mean, the probability of class 1, or that of each of several classes."""
    if not isinstance(prediction, Categorical):
        return prediction.point()[:, None]
    return prediction.probabilities[:, 1:] if prediction.probabilities.shape[1] == 2 else prediction.probabilities


def described(rows: Split, features: Sequence[Feature], names: Sequence[str]) -> dict[str, list[float]]:
    """Return for each site the mean or commonest level's share of the first named features, and its share of gaps."""
    columns, by_name, sites = _columns_of(features), {feature.name: feature for feature in features}, BySite.of(rows)
    with_a_mean = [by_name[name] for name in names if by_name[name].kind in ("number", "category")]
    table = {}
    for feature in with_a_mean[:_MOST_DESCRIBED]:
        title = f"mean {feature.name}" if feature.kind == "number" else f"share with {feature.columns[0]}"
        if feature.kind == "number" or feature.levels:
            table[title] = _site_means(rows.inputs[:, columns[feature].start].astype(float), sites) + feature.origin
    gaps = np.zeros(len(rows))
    for feature, block in columns.items():
        if feature.kind != "category":
            gaps += np.isnan(rows.inputs[:, block.start])
        elif "" in feature.levels:
            gaps += rows.inputs[:, block.start + feature.levels.index("")]
    table["share of cells missing"] = sites.means(gaps / len(columns))
    return {title: means.tolist() for title, means in table.items()}


def _site_means(values: np.ndarray, sites: BySite) -> np.ndarray:
    """Return each site's mean of the known values, or NaN where too few persons have one."""
    known = ~np.isnan(values)
    one_each = np.unique(sites.clusters[known], return_index=True)[1]
    persons = np.bincount(sites.index[known][one_each], minlength=len(sites.sizes))
    means = metrics.mean(np.nan_to_num(values), sites.index, sites.row_shares * known)
    return np.where(persons >= FEWEST_PERSONS, means, np.nan)
