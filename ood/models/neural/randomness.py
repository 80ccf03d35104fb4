"""A user's layers draw their initial weights and dropout from torch's global generators, which are managed here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from ood.core.seeds import Stream, stream_seed


def random_state() -> dict[str, Tensor]:
    state = {"cpu": torch.get_rng_state()}
    if torch.cuda.is_initialized():
        state["cuda"] = torch.cuda.get_rng_state()
    return state


def set_random_state(state: Mapping[str, Tensor]) -> None:
    torch.set_rng_state(state["cpu"])
    if "cuda" in state and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(state["cuda"])


@contextmanager
def repeating(state: Mapping[str, Tensor]) -> Iterator[None]:
    """Put the generators into this state for the block, and restore them afterwards."""
    before = random_state()
    set_random_state(state)
    try:
        yield
    finally:
        set_random_state(before)


@contextmanager
def own_randomness(seed: int, purpose: Stream = "batches") -> Iterator[None]:
    """Seed the generators for the block, and restore them afterwards."""
    with repeating(random_state()):
        torch.default_generator.manual_seed(number := stream_seed(seed, purpose, 1))
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(number)
        yield
