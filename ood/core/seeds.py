"""One seed gives an independent random stream for each purpose."""

from typing import Literal, get_args

import numpy as np

# A stream's position is part of its seed, so new names go at the end.
Stream = Literal["data", "split", "weights", "batches", "search", "scoring"]


def stream(seed: int, name: Stream, *substream: int) -> np.random.Generator:
    """Return the generator for one purpose. Drawing from it never moves another stream."""
    key = (get_args(Stream).index(name), *substream)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def stream_seed(seed: int, name: Stream, *substream: int) -> int:
    """Return an integer from a stream, for libraries that take no generator."""
    return int(stream(seed, name, *substream).integers(2**31 - 1))
