"""This module takes sums within environments, without a loop over them."""

from __future__ import annotations

from functools import cached_property

import torch
from torch import Tensor


class Segments:
    """This assigns each row to one of ``size`` slots.

    ``ids`` has shape (replicas, rows). Values have shape (replicas, rows, ...) and their sums
    (replicas, size, ...). A slot may be empty.
    """

    def __init__(self, ids: Tensor, size: int) -> None:
        self.ids, self.size = ids, size

    @cached_property
    def flat(self) -> Tensor:
        """Each row's slot, with the replicas' rows and slots laid end to end."""
        if len(self.ids) == 1:
            return self.ids[0]
        return (self.ids + self.size * torch.arange(len(self.ids), device=self.ids.device)[:, None]).flatten()

    @classmethod
    def compact(cls, environment: Tensor, n_environments: int) -> Segments:
        """Return the slots of a batch. There are never more than it has rows, however many environments exist."""
        rows = environment.shape[1]
        if n_environments <= rows:
            return cls(environment, n_environments)
        if environment.is_cpu:  # an environment's slot is its last row; a GPU would pick any
            last = environment.new_empty((len(environment), n_environments))
            return cls(
                last.scatter_(1, environment, torch.arange(rows).expand_as(environment)).gather(1, environment), rows
            )
        ordered, order = environment.sort(dim=1, stable=True)
        rank = (ordered.diff(dim=1, prepend=ordered[:, :1]) != 0).cumsum(dim=1)
        return cls(torch.empty_like(rank).scatter_(1, order, rank), rows)

    @cached_property
    def counts(self) -> Tensor:
        return self.sum(torch.ones_like(self.ids))

    def sum(self, values: Tensor) -> Tensor:
        if values.ndim == 2:
            return values.new_zeros((len(values), self.size)).scatter_add_(1, self.ids, values)
        total = values.new_zeros((self.ids.shape[0] * self.size, *values.shape[2:]))
        return total.index_add(0, self.flat, values.flatten(0, 1)).view(-1, self.size, *values.shape[2:])

    def mean(self, values: Tensor) -> Tensor:
        """Return the mean over each slot's rows, or zero for an empty slot."""
        counts = self.counts.clamp(min=1)
        return self.sum(values) / (counts if values.ndim == 2 else counts.view(*counts.shape, *[1] * (values.ndim - 2)))

    def spread(self, per_slot: Tensor) -> Tensor:
        """Give each row the value of its slot."""
        if per_slot.ndim == 2:
            return per_slot.gather(1, self.ids)
        return per_slot.flatten(0, 1).index_select(0, self.flat).view(*self.ids.shape, *per_slot.shape[2:])

    def positions(self) -> Tensor:
        """Return each row's position among the rows of its slot, from 0."""
        order = self.ids.argsort(dim=1, stable=True)
        starts = self.counts.cumsum(dim=1) - self.counts
        return order.argsort(dim=1) - self.spread(starts)

    def padded(self, values: Tensor) -> Tensor:
        """Return (replicas, size, most rows, ...) with each slot's rows, followed by zeros.

        On a GPU every slot has room for the whole batch, since the host would have to wait for the largest count.
        """
        most = int(self.counts.max()) if values.is_cpu else values.shape[1]
        table = values.new_zeros((len(values) * self.size * most, *values.shape[2:]))
        filled = table.index_copy(0, self.flat * most + self.positions().flatten(), values.flatten(0, 1))
        return filled.view(len(values), self.size, most, *values.shape[2:])


class Blocks(Segments):
    """These are the segments of rows that come as equal blocks of every slot, in order, and need no gathering."""

    @cached_property
    def counts(self) -> Tensor:
        return self.ids.new_full((len(self.ids), self.size), self.ids.shape[1] // self.size)

    def padded(self, values: Tensor) -> Tensor:
        return values.unflatten(1, (self.size, -1))

    def sum(self, values: Tensor) -> Tensor:
        return self.padded(values).sum(dim=2)

    def spread(self, per_slot: Tensor) -> Tensor:
        shape = (*per_slot.shape[:2], self.ids.shape[1] // self.size, *per_slot.shape[2:])
        return per_slot[:, :, None].expand(shape).flatten(1, 2)

    def positions(self) -> Tensor:
        rows = self.ids.shape[1]
        return (torch.arange(rows, device=self.ids.device) % (rows // self.size)).expand_as(self.ids)
