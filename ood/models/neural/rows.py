"""The training loop reads a split as tensors on the network's device."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from ood.models.neural.feeds import Feed, Stream

_NARROW = 16  # features


@dataclass
class SplitTensors:
    """This holds a split's inputs, targets and environments, which are numbered from 0.

    In a stack, a replica's rows run from its entry of ``starts`` to the next larger entry.
    """

    inputs: Feed
    target: Tensor
    environment: Tensor
    n_environments: int
    starts: tuple[int, ...] = (0,)
    context: Tensor | None = None
    """What a lone model knows of each environment, along the first axis."""
    names: tuple[tuple[str, ...], ...] = ()
    """These are the names of each replica's environments, by their numbers."""
    _arranged: list[Tensor] = field(default_factory=list, repr=False)

    @classmethod
    def stacked(cls, replicas: Sequence[SplitTensors]) -> SplitTensors:
        """Return the replicas' splits end to end. One that several replicas share is held once."""
        distinct = list({id(rows): rows for rows in replicas}.values())
        places = dict(zip(map(id, distinct), accumulate((rows.size for rows in distinct), initial=0), strict=False))
        joined = (torch.cat([getattr(rows, name) for rows in distinct]) for name in ("inputs", "target", "environment"))
        inputs, target, environment = joined
        most = max(rows.n_environments for rows in distinct)
        starts, names = tuple(places[id(rows)] for rows in replicas), sum((rows.names for rows in replicas), ())
        return cls(inputs, target, environment, most, starts, names=names)

    @property
    def sizes(self) -> list[int]:
        """Each replica's number of rows."""
        ends = dict(pairwise([*sorted(set(self.starts)), len(self.target)]))
        return [ends[start] - start for start in self.starts]

    @property
    def size(self) -> int:
        return max(self.sizes)

    def all(self) -> Tensor:
        """Return every row number, (replicas, rows). A replica with fewer rows than another starts over."""
        places, sizes = torch.arange(self.size), self.sizes
        places = places if len(set(sizes)) == 1 else places % torch.tensor(sizes)[:, None]
        return (torch.tensor(self.starts)[:, None] + places).to(self.target.device)

    def labels(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the targets and environments of these rows."""
        return self.target.take(rows), self.environment.take(rows)

    def steps(self, order: Tensor, sizes: list[int]) -> list[tuple[Tensor, ...]] | None:
        """Return the inputs, targets and environments of each step in a stack's epoch, gathered all at once.

        ``order`` has the epoch's rows (replicas, rows), and ``sizes`` how many each step takes. One replica's narrow
        table fits in the processor's cache, so gathering replica by replica is faster than step by step. Where that
        does not hold, the result is None. The next call overwrites it.
        """
        if (
            len(order) == 1
            or order.numel() > 2 * len(self.target)  # the replicas share their rows
            or not isinstance(self.inputs, Tensor)
            or self.inputs.device.type != "cpu"
            or self.inputs[0].numel() > _NARROW
        ):
            return None
        columns = (self.inputs, self.target, self.environment)
        if not self._arranged or self._arranged[0].shape[:2] != order.shape:
            self._arranged = [each.new_empty((*order.shape, *each.shape[1:])) for each in columns]
        for column, arranged in zip(columns, self._arranged, strict=True):
            np.take(column.numpy(), order.numpy(), axis=0, out=arranged.numpy(), mode="wrap")  # "raise" would copy
        return list(zip(*(each.split(sizes, dim=1) for each in self._arranged), strict=True))

    def thinned(self, most: int) -> SplitTensors:
        """Return at most so many evenly spaced rows of a lone model's images or graphs, and all rows otherwise."""
        rows, inputs = slice(None, None, -(-len(self.target) // most)), self.inputs
        if isinstance(inputs, Stream):
            inputs = Stream(inputs.inputs[rows], inputs.device)
        elif inputs.dtype == torch.uint8 and len(self.starts) == 1:
            inputs = inputs[rows]
        else:
            return self
        return replace(self, inputs=inputs, target=self.target[rows], environment=self.environment[rows])
