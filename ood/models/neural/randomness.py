"""torch's global generators, from which a user's layers draw their initial weights and their dropout."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from ood.core.seeds import Stream, stream_seed


def random_state() -> dict[str, Tensor]:
    return {"cpu": torch.get_rng_state()} | (
        {"cuda": torch.cuda.get_rng_state()} if torch.cuda.is_initialized() else {}
    )


def set_random_state(state: Mapping[str, Tensor]) -> None:
    torch.set_rng_state(state["cpu"])
    if "cuda" in state and torch.cuda.is_initialized():
        torch.cuda.set_rng_state(state["cuda"])


@contextmanager
def repeating(state: Mapping[str, Tensor]) -> Iterator[None]:
    """Draw what was drawn from this state, and leave the generators as they were."""
    before = random_state()
    set_random_state(state)
    try:
        yield
    finally:
        set_random_state(before)


@contextmanager
def own_randomness(seed: int, purpose: Stream = "batches") -> Iterator[None]:
    """Draw what the seed decides, and leave the generators as they were."""
    with repeating(random_state()):
        torch.default_generator.manual_seed(number := stream_seed(seed, purpose, 1))
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed(number)
        yield
