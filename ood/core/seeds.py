"""Independent random streams from one seed."""

from typing import Literal, get_args

import numpy as np

# A stream's position is part of its seed, so new names go at the end.
Stream = Literal["data", "split", "weights", "batches", "search", "scoring"]


def stream(seed: int, name: Stream, *substream: int) -> np.random.Generator:
    """The generator for one purpose; drawing from it never moves another stream."""
    key = (get_args(Stream).index(name), *substream)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def stream_seed(seed: int, name: Stream, *substream: int) -> int:
    """An integer from a stream, for libraries that take no generator."""
    return int(stream(seed, name, *substream).integers(2**31 - 1))
