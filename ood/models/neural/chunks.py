"""A step on more rows than fit in memory at once goes through the network twice, a chunk at a time.

The first pass finds the objective's gradient with respect to the outputs, and to the features if the objective reads
them. The second carries that gradient through the network. The result is exact. Dropout draws the same numbers in both
passes. Batch normalisation takes its statistics from each chunk, and counts them in the second pass only.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from ood.models.neural.feeds import Feed, take
from ood.models.neural.network import Network
from ood.models.neural.objectives import Batch
from ood.models.neural.randomness import random_state, repeating


def backward_in_chunks(
    network: Network,
    objective: Callable[[Batch], Tensor],
    batch: Batch,
    feed: Feed,
    chunk_rows: Sequence[Tensor],
    chunks: Iterator[Any] | None,
) -> Tensor:
    """Add the objective's gradient to the parameters, and return its value for each replica.

    ``chunks`` gives the inputs of both passes if a thread reads them ahead. Otherwise they are taken from ``feed``.
    """
    if chunks is None:
        chunks = (take(feed, rows) for rows in [*chunk_rows, *chunk_rows])
    random_states: list[dict[str, Tensor]] = []
    leaves: list[Tensor] = []  # the outputs, and then the features if the objective asks for them

    def outputs_of_each() -> Iterator[Tensor]:
        for chunk in islice(chunks, len(chunk_rows)):
            random_states.append(random_state())
            yield network(chunk)

    def features_of_each() -> Iterator[Tensor]:
        for state, rows in zip(random_states, chunk_rows, strict=True):
            with repeating(state):
                features = network.embed(take(feed, rows))
            yield features

    def as_leaf(parts: Iterable[Tensor]) -> Tensor:
        leaves.append(_joined_without_trace(network, parts).requires_grad_())
        leaves[-1].grad = torch.zeros_like(leaves[-1])  # it stays zero if the objective does not depend on the leaf
        return leaves[-1]

    batch.outputs, batch.embed = as_leaf(outputs_of_each()), lambda: as_leaf(features_of_each())
    values = objective(batch)
    values.sum().backward()
    sizes = [rows.shape[1] for rows in chunk_rows]
    gradients = [leaf.grad.split(sizes, dim=1) for leaf in leaves if leaf.grad is not None]
    for state, *chunk_gradients in zip(random_states, *gradients, strict=True):
        with repeating(state):
            outputs, embed = network.with_features(next(chunks))
        with repeating(state):
            torch.autograd.backward([outputs, embed()] if len(leaves) > 1 else [outputs], chunk_gradients)
    return values.detach()


@torch.no_grad()
def _joined_without_trace(network: Network, parts: Iterable[Tensor]) -> Tensor:
    """Compute the parts and join their rows, leaving the network's running statistics as they were."""
    saved = [(buffer, buffer.clone()) for buffer in network.buffers()]
    joined = torch.cat(list(parts), dim=1)
    for buffer, before in saved:
        buffer.copy_(before)
    return joined
