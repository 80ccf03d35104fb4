"""These benchmarks time the training loop against plain ones, on the CPU or on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

from ood.core import Split
from ood.models.neural import samplers
from ood.models.neural.baselines import ERM, IRM
from ood.models.neural.feeds import Stream
from ood.models.neural.model import NeuralModel
from ood.models.neural.ngmm import NGMM
from ood.models.neural.training import Trainer

from . import cases, plain
from .timing import Ratio, in_turn, seconds

STACK, EPOCHS, STEPS = 55, 20, 10_000  # a stack, and a fit, of Figure 3


def plain_fit(method: str, device: str = "cpu") -> float:
    """Return the seconds of a whole plain fit, scaled from some of its steps, on one thread or all if faster."""
    train, steps, cores, timings = cases.figure_3(1)[0][0], 100 if method == "IRM" else 500, torch.get_num_threads(), []
    for threads in {1, cores}:
        torch.set_num_threads(threads)
        timings += in_turn(partial(plain.mlp_loop, train, method, steps, device), repeats=2)
    torch.set_num_threads(cores)
    return min(timings) * STEPS / steps


def stacks(device: str = "cpu") -> Iterator[Ratio]:
    splits, ours = cases.figure_3(STACK), {}
    ERM.model_validate({"epochs": 1, "device": device}).fit(splits[0][0][np.arange(500)])  # loads the libraries
    for kind, goal, penalty in ((ERM, 40, {}), (NGMM, 40, {}), (IRM, 300, {"penalty_weight": 0.01})):
        settings: dict[str, Any] = cases.FIGURE_3 | penalty | {"epochs": EPOCHS, "device": device}
        models: Any = [kind(**settings, seed=run // 11) for run in range(STACK)]
        ours[kind] = seconds(partial(kind.fit_together, models, splits)) / STACK
        name = kind.__name__
        yield Ratio(f"a fit of Figure 3, plain / stacked: {name}", plain_fit(name, device), ours[kind], at_least=goal)
    yield Ratio("NGMM / ERM: a fit of the stacked MLP", ours[NGMM], ours[ERM], at_most=2.5)


def epoch(model: NeuralModel, train: Split) -> Callable[[], object]:
    """Fit a model, and return a function that trains one more epoch with the same optimiser and CUDA graphs."""
    rows = model.fit(train)._rows(train)
    if isinstance(rows.inputs, Stream) and rows.inputs.fits_on_device():
        rows.inputs = rows.inputs.whole()
    trainer, rng = Trainer(model, model._network, rows, None), np.random.default_rng(0)
    optimizer, environment = trainer.optimizer(), trainer.train.environment.cpu().numpy()

    def run() -> None:
        rows, sizes = model.epoch_order(environment, rng)
        with trainer.threads(), model._network.arithmetic():
            trainer._epoch(torch.from_numpy(rows)[None], sizes, optimizer)

    return run


def graphs(device: str = "cpu") -> Iterator[Ratio]:
    train = cases.molecules(6400)
    settings: dict[str, Any] = cases.GINE | {"epochs": 1, "device": device}
    erm, ngmm, theirs = in_turn(
        *(epoch(kind(**settings), train) for kind in (ERM, NGMM)), plain.gine_epoch(train, device)
    )
    yield Ratio("a GINE epoch, torch-geometric / ours", theirs, erm, at_least=2)
    yield Ratio("NGMM / ERM: a GINE step", 10 * ngmm, 10 * erm, "ms", at_most=1.5)


def images(device: str = "cpu") -> Iterator[Ratio]:
    from PIL import Image

    with TemporaryDirectory() as scratch:
        steps = 20 if device == "cpu" else 100
        settings: dict[str, Any] = cases.CNN | {"epochs": 1, "device": device}
        train = cases.patches(64 * steps, Path(scratch))
        models: list[NeuralModel] = [ERM(**settings), NGMM(**settings)]
        if device == "cpu" or torch.cuda.is_bf16_supported(including_emulation=False):
            models.append(ERM(**settings, precision="mixed"))
        erm, ngmm, *mixed = (1000 * time / steps for time in in_turn(*(epoch(model, train) for model in models)))
        yield Ratio("NGMM / ERM: a CNN step", ngmm, erm, "ms", at_most=1.5)
        if mixed:
            yield Ratio("a CNN step, float32 / mixed precision", erm, mixed[0], "ms")
        if device == "cuda":
            unrepeatable, tf32 = (
                1000 * in_turn(epoch(ERM(**settings | faster), train))[0] / steps
                for faster in ({"repeatable": False}, {"precision": "tf32"})
            )
            yield Ratio("a CNN step, repeatable / not", erm, unrepeatable, "ms")
            yield Ratio("a CNN step, float32 / tf32", erm, tf32, "ms")
            yield Ratio(
                "a CNN step, launched / replayed",
                1000 * in_turn(epoch(_Eager(**settings), train))[0] / steps,
                erm,
                "ms",
            )
            return
        paths = [Path(scratch, f"{row}.png") for row in range(len(train))]
        for path, pixels in zip(paths, np.asarray(train.inputs), strict=True):
            Image.fromarray(pixels.transpose(1, 2, 0)).save(path)
        feed, batches = (
            Stream(train.inputs, torch.device("cpu")),
            samplers.shuffled(len(train), 64, np.random.default_rng(0)),
        )
        theirs, ours = in_turn(
            lambda: [len(batch) for batch in DataLoader(plain.Pngs(paths), batch_size=64, shuffle=True)],
            lambda: [feed[torch.from_numpy(rows)[None]] is None for rows in batches],
        )
        yield Ratio(
            "feeding 64 patches, a PNG per row / ours", 1000 * theirs / steps, 1000 * ours / steps, "ms", at_least=20
        )


def gpu() -> Iterator[Ratio]:
    yield from (ratio for benchmark in (stacks, graphs, images) for ratio in benchmark("cuda"))
    train = cases.figure_3(1)[0][0]
    settings: dict[str, Any] = cases.FIGURE_3 | {"epochs": 1}
    places = ((ERM, "cuda"), (_Eager, "cuda"), (ERM, "cpu"))
    lone = [epoch(kind.model_validate(settings | {"device": where}), train) for kind, where in places]
    replayed, launched, host = (2 * time for time in in_turn(*lone))
    yield Ratio("a lone MLP's step, launched / replayed", launched, replayed, "ms")
    yield Ratio("a lone MLP's step, this machine's CPU / GPU", host, replayed, "ms")


class _Eager(ERM):
    """A GPU does not replay this ERM's steps, since the class is from outside the package."""
