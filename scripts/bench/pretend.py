"""On this pretend GPU, the CUDA path of the training loop runs and is counted without a real one.

Its tensors hold their values on the CPU and report another device. As on a GPU, mixing them with the host's tensors is
an error. torch's ``meta`` lends its name, since it is the one other device that every build knows.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from ood.core import Split
from ood.models.neural import feeds
from ood.models.neural.model import NeuralModel
from ood.models.neural.training import Trainer

DEVICE = torch.device("meta")
_COPIES = ("_to_copy", "copy_")
_INDEXING = ("index", "index_put_")  # these copy indices from the host
_READS = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_linalg_check_errors"}
_READS |= {"_unique2", "unique_dim", "unique_consecutive", "repeat_interleave"}  # their shapes depend on values
# torch's list, in use_deterministic_algorithms, of the CUDA kernels that have no deterministic form.
_NEVER_REPEATABLE = re.compile(
    r"(_?adaptive_(avg|max)_pool.d|avg_pool3d|fractional_max_pool.d|_?upsample_(bi|tri)?(linear|cubic).d(_aa)?"
    r"|reflection_pad.d|grid_sampler_.d|_ctc_loss|_embedding_bag(_dense)?)_backward"
    r"|max_unpool.d|nll_loss(2d)?_forward|put_?|histc|(nan)?median|scatter_reduce_?"
    # With warn_only, the fused kernels of attention keep their faster backward pass.
    r"|_scaled_dot_product_\w+_backward"
)
_ADDS_IN_ANY_ORDER = re.compile(r"(index_add|scatter_add|index_copy|scatter|index_put)_?|convolution_backward")
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "baddbmm_"}


@dataclass
class Counts:
    """This counts the calls to the device by name. A view launches nothing, so it is no operation."""

    operations: Counter[str] = field(default_factory=Counter)
    waits: Counter[str] = field(default_factory=Counter)
    bytes_from_host: int = 0
    unrepeatable: set[str] = field(default_factory=set)
    """The operations whose result could vary on a GPU, under the settings that torch had at the time."""
    rounded: set[str] = field(default_factory=set)
    """The operations whose float32 inputs a GPU would have rounded to TF32."""
    compiled: set[str] = field(default_factory=set)
    """The operations for which a GPU would have needed a C compiler."""


class Pretend(Tensor):
    values_on_host: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(cls, values: Tensor) -> Pretend:
        layout: dict[str, Any] = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = Tensor._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device=DEVICE, **layout)
        tensor.values_on_host = values
        return tensor

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Pretend({self.values_on_host})"

    def tolist(self) -> Any:
        return self.cpu().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        raise TypeError("A tensor on the device cannot become a NumPy array. Copy it to the host first.")

    @classmethod
    def __torch_dispatch__(cls, *call: Any, **options: Any) -> Any:
        raise RuntimeError("This tensor has outlived its pretend device.")


class _Operations(TorchDispatchMode):
    def __init__(self, counts: Counts) -> None:
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        from_device, asked = any(isinstance(tensor, Pretend) for tensor in tensors), kwargs.get("device")
        to_device = isinstance(args[0], Pretend) if name == "copy_" else asked == DEVICE if asked else from_device
        if not (from_device or to_device):
            return func(*args, **kwargs)
        if any(tensor.is_meta and not isinstance(tensor, Pretend) for tensor in tensors):
            raise NotImplementedError(f"{name} got a tensor that was made behind the pretend device's back.")
        from_host = any(not isinstance(tensor, Pretend) and tensor.ndim for tensor in tensors)  # a scalar may mix
        copies = name in _COPIES or (name in _INDEXING and isinstance(args[0], Pretend))
        if from_device and from_host and not copies:
            raise RuntimeError(f"{name} got tensors of the host and of the device.")
        self.counts.operations[name] += not func.is_view
        self._note_arithmetic(name, tensors)
        if to_device and copies:
            self.counts.bytes_from_host += sum(each.nbytes for each in tensors if not isinstance(each, Pretend))
        blocking = not (kwargs.get("non_blocking") or (name == "copy_" and args[2:] == (True,)))
        masked = name.startswith("index") and any(tensor.dtype == torch.bool for tensor in tensors[1:])
        if name in _READS or masked or (copies and (not to_device or (from_host and blocking))):
            self.counts.waits[name] += 1
        host_args, host_kwargs = tree_map_only(Pretend, lambda tensor: tensor.values_on_host, (args, kwargs))
        result = func(*host_args, **host_kwargs | ({"device": torch.device("cpu")} if asked else {}))
        if not to_device or result is None:
            return result
        return return_and_correct_aliasing(func, args, kwargs, tree_map_only(Tensor, Pretend, result))

    def _note_arithmetic(self, name: str, tensors: list[Tensor]) -> None:
        backends: Any = torch.backends
        is_float = bool(tensors) and tensors[0].is_floating_point()
        never = _NEVER_REPEATABLE.fullmatch(name) or (name == "cumsum" and is_float)
        unordered = _ADDS_IN_ANY_ORDER.fullmatch(name) and not torch.are_deterministic_algorithms_enabled()
        if never or unordered or (name.startswith("convolution") and backends.cudnn.benchmark):
            self.counts.unrepeatable.add(name)
        if name in _PRODUCTS or name.startswith("convolution"):
            library = backends.cuda.matmul if name in _PRODUCTS else backends.cudnn.conv
            if tensors[0].dtype == torch.float32 and library.fp32_precision == "tf32":
                self.counts.rounded.add(name)
        is_outer_product = name == "bmm" and tensors[0].shape[2] == 1
        if is_outer_product and hasattr(backends, "python_native") and backends.python_native.triton.enabled:
            self.counts.compiled.add(name)


class _Literals(TorchFunctionMode):
    """Python's own numbers and lists reach a device without a call that ``_Operations`` would see."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.tensor, torch.as_tensor) and torch.device(kwargs.get("device") or "cpu") == DEVICE:
            data = args[0] if isinstance(args[0], Tensor) else func(*args, **kwargs | {"device": None})
            return data.to(DEVICE, kwargs.get("dtype"))
        if func == vars(torch._C.TensorBase)["data"].__set__ and isinstance(args[0], Pretend):
            args[0].values_on_host = args[1].values_on_host
        if func in (Tensor.__getitem__, Tensor.__setitem__) and isinstance(args[1], list):
            args = (args[0], torch.tensor(args[1]), *args[2:])
        return func(*args, **kwargs)


@contextmanager
def pretend_device(free_memory: int = 2**34) -> Iterator[Counts]:
    """Make every neural model compute on the pretend device, which reports so many free bytes."""
    counts = Counts()
    with (
        patch.object(NeuralModel, "resolve_device", lambda self: DEVICE.type),
        patch("torch.optim.adam._device_dtype_check_for_fused", lambda parameter: None),
        patch.object(feeds, "free_memory", lambda device: free_memory),
        _Literals(),
        _Operations(counts),
    ):
        try:
            yield counts
        finally:
            _forget_constants()


def _forget_constants() -> None:
    from ood.mixed import fused, integrals, mode, vectors

    for cached in (fused._cuts, integrals._hermite, vectors._constants, mode._lengths):
        cached.cache_clear()


@contextmanager
def counted_steps(free_memory: int = 2**34) -> Iterator[list[Counts]]:
    """Enter ``pretend_device``, and collect the counts of each training step but an epoch's first.

    A step reaches from the end of one update to the end of the next, so it includes the feeding of its inputs. The
    sets of operations are shared, and cover the whole block.
    """
    steps: list[Counts] = []
    original = Trainer._step
    with pretend_device(free_memory) as counts:

        def step(trainer: Trainer, *arguments: Any) -> Tensor:
            losses = original(trainer, *arguments)
            if trainer.epoch_steps:
                steps.append(replace(counts, operations=counts.operations.copy(), waits=counts.waits.copy()))
            counts.operations.clear()
            counts.waits.clear()
            counts.bytes_from_host = 0
            return losses

        with patch.object(Trainer, "_step", step):
            yield steps


def per_step(model: NeuralModel, train: Split) -> tuple[int, int]:
    """Return the most device operations, and the most host waits, in one training step."""
    with counted_steps() as steps:
        model.fit(train)
    return max(step.operations.total() for step in steps), max(step.waits.total() for step in steps)
