"""What drives the saved model, and what the sites are like."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ood.comparison.folds import Folds
from ood.core import Categorical, Model, Prediction, Split
from ood.core.scores import row_losses, site_weights
from ood.core.seeds import stream
from ood.models.glmm import GLMM
from ood.models.tuned import Tuned
from ood.tables.features import Feature

_ROWS_PER_FOLD, _CURVE_ROWS, _MOST_CURVES, _MOST_POINTS, _DESCRIBED = 400, 100, 6, 12, 4

Record = dict[str, Any]


def _blocks(features: Sequence[Feature]) -> Iterator[tuple[Feature, slice]]:
    ends = np.cumsum([len(feature.columns) for feature in features]).tolist()
    return ((feature, slice(end - len(feature.columns), end)) for feature, end in zip(features, ends, strict=True))


def importance(
    rows: Split, features: Sequence[Feature], models: Sequence[Model], folds: Folds, seed: int
) -> list[Record]:
    """How much each fold's loss at its held-out sites rises when a feature is shuffled, from the largest mean down."""
    rng, blocks, rises = stream(seed, "scoring", 4), list(_blocks(features)), []
    for fold, model in enumerate(models):
        held = rows[np.flatnonzero(folds.split(fold)[1])]
        sizes = np.bincount(held.environment, held.weights)
        shares = (site_weights(sizes) / sizes.clip(min=1e-12))[held.environment] * (
            1 if held.weights is None else held.weights
        )
        chosen = rng.choice(len(held), min(len(held), _ROWS_PER_FOLD), replace=False)
        stack = held[np.tile(chosen, len(blocks) + 1)]
        inputs, copy = (
            stack.inputs.reshape(len(blocks) + 1, len(chosen), -1).copy(),
            np.arange(len(stack)) // len(chosen),
        )
        for own, (_, columns) in zip(inputs[1:], blocks, strict=True):
            own[:, columns] = own[rng.permutation(len(chosen)), columns]
        stack = replace(
            stack,
            inputs=np.concatenate(inputs),
            environment=stack.environment + copy * len(sizes),
            environment_names=(),
        )
        losses = row_losses(rows.task.family.losses[0], model.predict_split(stack, new=True), stack.target)
        means = np.average(losses.reshape(len(inputs), -1), axis=1, weights=shares[chosen])
        rises.append(means[1:] - means[0])
    found = [
        {"feature": feature.name, "rise": float(own.mean()), "folds": own.tolist()}
        for feature, own in zip(features, np.transpose(rises), strict=bool(rises))
    ]
    return sorted(found, key=lambda line: -line["rise"])


def effect_curves(
    rows: Split, features: Sequence[Feature], names: Sequence[str], model: Model, seed: int
) -> list[Record]:
    """The mean prediction for a sample of rows, with one of the named features set to each of some values."""
    sample, found, stacks = rows.inputs[stream(seed, "scoring", 5).permutation(len(rows))[:_CURVE_ROWS]], [], []
    blocks = {feature.name: (feature, columns) for feature, columns in _blocks(features) if feature.kind != "text"}
    for feature, columns in [blocks[name] for name in names if name in blocks][:_MOST_CURVES]:
        if feature.kind == "category":
            values = np.array(feature.levels[:_MOST_POINTS], object)
        else:
            shares = np.linspace(0.02, 0.98, _MOST_POINTS)
            values = (
                np.unique(np.nanquantile(rows.inputs[:, columns.start], shares, method="nearest")).astype(float)
                + feature.origin
            )
        stacks.append(np.tile(sample, (len(values), 1)))
        stacks[-1][:, columns] = feature.encode(values).repeat(len(sample), axis=0)
        found.append({"feature": feature.name, "kind": feature.kind, "values": values.tolist()})
    if found:
        means = _means(model.predict(np.concatenate(stacks)))
        means = means.reshape(-1, len(sample), means.shape[1]).mean(axis=1)
        for line, own in zip(
            found, np.split(means, np.cumsum([len(line["values"]) for line in found])[:-1]), strict=True
        ):
            line["means"] = own.T.tolist()
    return found


def _means(prediction: Prediction) -> np.ndarray:
    if not isinstance(prediction, Categorical):
        return prediction.point()[:, None]
    return prediction.probabilities[:, int(prediction.probabilities.shape[1] == 2) :]


def described(rows: Split, features: Sequence[Feature], names: Sequence[str]) -> dict[str, list[float]]:
    """For each site that has rows: the mean of a few features, or the share of their commonest level; and of gaps."""
    import pandas as pd

    blocks, found, gaps = {feature.name: (feature, own) for feature, own in _blocks(features)}, {}, []
    for feature, columns in blocks.values():
        if feature.kind != "category":
            gaps.append(np.isnan(rows.inputs[:, columns.start]))
        else:
            gaps.append(rows.inputs[:, columns.start + feature.levels.index("")] if "" in feature.levels else 0)
    for feature, columns in [blocks[name] for name in names if blocks[name][0].kind in ("number", "category")][
        :_DESCRIBED
    ]:
        title = f"mean {feature.name}" if feature.kind == "number" else f"share with {feature.columns[0]}"
        found[title] = rows.inputs[:, columns.start].astype(float) + feature.origin
    table = pd.DataFrame(
        found | {"share of cells missing": sum(1.0 * each for each in gaps) / len(gaps)}, range(len(rows))
    )
    return dict(table.groupby(rows.environment).mean().to_dict("list"))


def coefficients(model: Tuned, features: Sequence[Feature]) -> Record:
    """Those of a fitted ``glmm``, with 95% intervals, and the standard deviation of its intercepts."""
    glmm = model.inner
    assert isinstance(glmm, GLMM)
    names = [name for feature in features for name in feature.columns[: -1 if feature.numbered else None]]
    names += [f"{feature.name}: its level's effect" for feature in features if feature.numbered]
    lines = [
        {"column": name, "estimate": slope, "lower": slope - 1.959964 * error, "upper": slope + 1.959964 * error}
        for name, slope, error in zip(names, *np.array(glmm.coefficients()).tolist(), strict=True)
    ]
    return {"lines": lines, "sigma": glmm.summary["sigma"]}
