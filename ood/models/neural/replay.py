"""A small network's step mostly waits for kernels to be launched, which replaying it as a CUDA graph avoids."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

_EAGER_STEPS = 3  # the optimiser and the libraries allocate their memory in these


def is_wanted(device: torch.device) -> bool:
    return device.type == "cuda" and os.environ.get("OOD_CUDA_GRAPHS") == "1"


@dataclass
class Replay:
    """This calls ``step`` a few times, then records it and replays the record. Its arguments must keep their shapes."""

    step: Callable[..., Tensor]
    calls: int = 0

    def __call__(self, *arguments: Tensor) -> Tensor:
        """Return the step's result, which the next call overwrites."""
        self.calls += 1
        if self.calls <= _EAGER_STEPS:
            main, side = torch.cuda.current_stream(), torch.cuda.Stream()  # recording needs a warm-up off the main one
            side.wait_stream(main)
            with torch.cuda.stream(side):
                result = self.step(*arguments)
            main.wait_stream(side)
            return result
        if self.calls == _EAGER_STEPS + 1:
            self.slots, self.graph = [argument.clone() for argument in arguments], torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.result = self.step(*self.slots)
        for slot, argument in zip(self.slots, arguments, strict=True):
            slot.copy_(argument)
        self.graph.replay()
        return self.result
