"""A sampler decides which rows make each step of an epoch."""

from __future__ import annotations

import numpy as np


def shuffled(rows: int, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return batches that have every row once, in random order."""
    order = rng.permutation(rows)
    return [order[start : start + batch_size] for start in range(0, rows, batch_size)]


def balanced(environment: np.ndarray, batch_size: int, per_batch: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return batches of ``per_batch`` distinct environments with equal shares of rows, drawn with replacement."""
    order, sizes = np.argsort(environment, kind="stable"), np.bincount(environment)
    starts, slot = np.cumsum(sizes) - sizes, np.arange(batch_size) % per_batch
    steps = -(-len(environment) // batch_size)
    drawn = np.stack([rng.choice(len(sizes), per_batch, replace=False) for _ in range(steps)])[:, slot]
    return list(order[starts[drawn] + rng.integers(sizes[drawn])])


def whole_environments(environment: np.ndarray, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Return batches of undivided environments, each once. A step takes as many as fill a batch on average."""
    sizes = np.bincount(environment)
    per_step = max(1, round(batch_size / sizes.mean()))
    step = (rng.permutation(len(sizes)) // per_step)[environment]
    return np.split(np.argsort(step, kind="stable"), np.cumsum(np.bincount(step))[:-1])


def from_each(environment: np.ndarray, rows: int, steps: int | None, rng: np.random.Generator) -> np.ndarray:
    """Return (steps, environments × rows) rows: a block from each environment in turn, drawn with replacement."""
    order, sizes = np.argsort(environment, kind="stable"), np.bincount(environment)
    starts, steps = np.cumsum(sizes) - sizes, steps or -(-len(environment) // (rows * len(sizes)))
    blocks = [start + rng.integers(size, size=(steps, rows)) for start, size in zip(starts, sizes, strict=True)]
    return order[np.hstack(blocks)]
