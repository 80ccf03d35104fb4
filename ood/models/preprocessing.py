"""This module turns inputs into tables, scales them, and measures the variance that a fit leaves."""

from __future__ import annotations

from typing import Any

import numpy as np

from ood.core import DataError, Graphs, Images
from ood.core.benchmark import LARGEST

_MAX_PIXELS = 2**29  # as a table of float32, 2 GB
_SCALING_IMAGES = 10_000
_ORIGIN_ROWS = 2000
_FARTHEST_ORIGIN = 2**12  # in typical deviations; single precision then resolves a two-thousandth of one

Inputs = np.ndarray | Images | Graphs


def flatten(inputs: Inputs, dtype: Any = np.float64) -> np.ndarray:
    """Return a row of numbers per example. NaN marks a gap, pixels lie in [0, 1], and graphs become counts."""
    if isinstance(inputs, Graphs):
        return inputs.counts()
    if isinstance(inputs, Images) and (pixels := np.prod(inputs.shape)) > _MAX_PIXELS:
        raise DataError(
            f"This model needs all {len(inputs):,} images in memory as one table, {4 * pixels / 1e9:,.1f} GB. "
            "Use a neural model, which reads them in batches, or fewer rows with data.max_rows."
        )
    rows = np.asarray(inputs).reshape(len(inputs), int(np.prod(inputs.shape[1:])))
    if inputs.ndim == 4:
        return rows / np.float32(255)
    rows = np.asarray(rows, dtype=dtype)
    if rows.size and max(-np.fmin.reduce(rows, None), np.fmax.reduce(rows, None)) > LARGEST:
        row, column = np.argwhere(np.abs(rows) > LARGEST)[0]
        what = "infinite" if np.isinf(rows[row, column]) else "beyond 1e38"
        raise DataError(f"Feature {column} is {what} in row {row}. Use a smaller number, or NaN if it is missing.")
    return rows


def table(inputs: Inputs) -> np.ndarray:
    """Return ``flatten`` without copying a float32 table, since trees split in that precision anyway."""
    return flatten(inputs, np.float32 if getattr(inputs, "dtype", None) == np.float32 else np.float64)


def fit_origins(inputs: Inputs) -> dict[str, np.ndarray]:
    """Return an origin and a unit for each column, in which single precision keeps its differences.

    The result is empty if every column is fine as it is. Both are round in binary, so neither is any row's value.
    """
    if not isinstance(inputs, np.ndarray) or inputs.ndim != 2:
        return {}
    sample = flatten(inputs[:: 1 + len(inputs) // _ORIGIN_ROWS])
    origins, units = np.zeros(sample.shape[1]), np.ones(sample.shape[1])
    for place in np.flatnonzero(((sample != 0) & (sample != 1)).any(axis=0)):
        values = sample[~np.isnan(sample[:, place]), place]
        if not len(values) or not np.ptp(values):
            continue
        middle = np.median(values)
        deviation = 2.0 ** round(np.log2(np.median(np.abs(values - middle)[values != middle])))
        if abs(middle) > _FARTHEST_ORIGIN * deviation:
            origins[place] = round(middle / (16 * deviation)) * 16 * deviation
        if not 2**-14 <= deviation <= 2**60:
            units[place] = max(deviation, 2.0 ** round(np.log2(np.ptp(values)) - 60))
    if not origins.any() and (units == 1).all():
        return {}
    return {"feature_origin": origins, "feature_unit": units}


def recentred(inputs: Inputs, fitted: dict[str, np.ndarray]) -> np.ndarray:
    """Return the inputs as a table, in the origins and units from ``fit_origins``."""
    if "feature_origin" not in fitted:
        return table(inputs)
    return np.clip((flatten(inputs) - fitted["feature_origin"]) / fitted["feature_unit"], -LARGEST, LARGEST)


def fit_scaling(train: Inputs, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Return each feature's training mean and standard deviation. Images need none."""
    if _are_images(train):
        return {}
    rows: Any = flatten(train)
    if rows.dtype != np.float64 or np.isnan(rows).any():
        rows = np.ma.masked_invalid(rows)  # several times slower
    mean, scale = np.ma.filled(rows.mean(axis=0), 0.0), np.ma.filled(rows.std(axis=0), 0.0)
    if weights is not None:
        mean = np.ma.filled(np.ma.average(rows, axis=0, weights=weights), 0.0)
        scale = np.sqrt(np.ma.filled(np.ma.average((rows - mean) ** 2, axis=0, weights=weights), 0.0))
    # A feature that is constant in training taught the model nothing: an infinite scale keeps it at zero.
    return {"feature_mean": mean, "feature_scale": np.where(scale > 1e-12 * np.abs(mean), scale, np.inf)}


def fit_pixel_scaling(train: np.ndarray | Images) -> np.ndarray:
    """Return each channel's mean and standard deviation as two rows, from up to 10,000 training images."""
    rows = np.arange(0, len(train), -(-len(train) // _SCALING_IMAGES))
    shares, levels = np.zeros((train.shape[1], 256)), np.arange(256) / 255
    for part in np.split(rows, range(256, len(rows), 256)):
        shares += [np.bincount(plane.ravel(), minlength=256) for plane in np.asarray(train[part]).swapaxes(0, 1)]
    shares /= shares.sum(axis=1, keepdims=True)
    mean = shares @ levels
    scale = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
    return np.stack([mean, np.where(scale > 0, scale, 1.0)])


def standardize(inputs: Inputs, fitted: dict[str, np.ndarray]) -> np.ndarray:
    """Apply ``fit_scaling``. A missing value becomes the training mean."""
    if _are_images(inputs):
        return flatten(inputs)
    return np.nan_to_num((flatten(inputs) - fitted["feature_mean"]) / fitted["feature_scale"], copy=False)


def _are_images(inputs: Inputs) -> bool:
    return not isinstance(inputs, Graphs) and inputs.ndim == 4


def residual_variance(target: np.ndarray, fitted: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return the mean squared residual, kept above zero so that a perfect fit still has a density."""
    return np.asarray(max(np.average((target - fitted.ravel()) ** 2, weights=weights), 1e-12 * (np.var(target) or 1.0)))
