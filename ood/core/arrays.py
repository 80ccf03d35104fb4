"""These functions take NumPy arrays and torch tensors alike, so that a formula is written once for both."""

from __future__ import annotations

import sys
from functools import reduce
from typing import Any

import numpy as np

Array = Any
"""This is a NumPy array or a torch tensor."""


def library(values: Array) -> Any:
    """Return the module of these values: ``numpy`` or ``torch``."""
    return np if isinstance(values, np.ndarray | np.generic) else sys.modules["torch"]


def identity(size: int, like: Array) -> Array:
    return library(like).eye(size, dtype=like.dtype, device=like.device)


def sigmoid(z: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(z / 2) if library(z) is np else z.sigmoid()


def log_sigmoid(z: Array) -> Array:
    if library(z) is np:
        tail = np.asarray(np.copysign(z, -1.0))
        return np.minimum(z, 0) - np.log1p(np.exp(tail, out=tail), out=tail)
    return library(z).nn.functional.logsigmoid(z)


def log_factorial(y: Array) -> Array:
    if library(y) is not np:
        return (y + 1.0).lgamma()
    from scipy.special import gammaln

    return gammaln(y + 1.0)


def log_sum_exp(values: Array, axis: int = -1) -> Array:
    """Return log Σ exp along an axis. SciPy's version checks its arguments too slowly for a boosting round."""
    if library(values) is not np:
        return values.logsumexp(axis)
    if values.shape[axis] <= 8:  # NumPy reduces a short last axis slowly
        parts = np.moveaxis(values, axis, 0)
        top = reduce(np.maximum, parts)
        return np.asarray(np.log(sum(np.exp(part - top) for part in parts)) + top)
    top = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def log_softmax(values: Array) -> Array:
    return values - log_sum_exp(values)[..., None] if library(values) is np else values.log_softmax(-1)


def pick(values: Array, index: Array) -> Array:
    """Return the entries of the last axis that ``index`` (..., 1) names."""
    if library(values) is np:
        return np.take_along_axis(values, index, axis=-1)
    return values.gather(-1, index.expand(*values.shape[:-1], 1))
