"""Input scaling and the last step from a model's outputs to a distribution."""

from __future__ import annotations

import numpy as np

from ood.core import Categorical, DataError, Gaussian, Poisson, Prediction, Task


def flatten(inputs: np.ndarray) -> np.ndarray:
    """One row of numbers per example. NaN marks a missing value; pixels are scaled to [0, 1]."""
    rows = inputs.reshape(len(inputs), int(np.prod(inputs.shape[1:])))
    if inputs.ndim == 4:
        return rows / np.float32(255)
    rows = np.asarray(rows, dtype=np.float64)
    if np.isinf(rows).any():
        row, column = np.argwhere(np.isinf(rows))[0]
        raise DataError(f"Feature {column} is infinite in row {row}. Use a number, or NaN if it is missing.")
    return rows


def fit_scaling(train: np.ndarray) -> dict[str, np.ndarray]:
    """Each feature's training mean and standard deviation. Images need none."""
    if train.ndim == 4:
        return {}
    rows = np.ma.masked_invalid(flatten(train))
    mean, scale = rows.mean(axis=0).filled(0.0), rows.std(axis=0).filled(0.0)
    # A feature that is constant in training taught the model nothing: an infinite scale keeps it at zero.
    return {"feature_mean": mean, "feature_scale": np.where(scale > 1e-12 * np.abs(mean), scale, np.inf)}


def standardize(inputs: np.ndarray, fitted: dict[str, np.ndarray]) -> np.ndarray:
    """Apply ``fit_scaling``. A missing value becomes the training mean."""
    if inputs.ndim == 4:
        return flatten(inputs)
    return np.nan_to_num((flatten(inputs) - fitted["feature_mean"]) / fitted["feature_scale"], copy=False)


def residual_variance(target: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    """The mean squared residual, kept above zero so that a perfect fit still has a density."""
    return np.asarray(max(np.mean((target - fitted.ravel()) ** 2), 1e-12 * (np.var(target) or 1.0)))


def distribution(task: Task, outputs: np.ndarray, fitted: dict[str, np.ndarray]) -> Prediction:
    """Read outputs as logits, log rates, or means with the fitted ``variance``."""
    if task.classes:
        return Categorical.from_logits(outputs)
    if task.kind == "count":
        return Poisson(outputs.ravel())
    return Gaussian(outputs.ravel(), fitted["variance"])
