"""This module loads a pretrained image network, and has the backbone that fine-tunes it."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ood.core import ConfigError, DataError, OodError
from ood.core.errors import MissingPackageError, first_line
from ood.models.neural.backbones import Backbone, StackedLinear
from ood.models.neural.pretrained import CONFIG, PREPROCESSOR, WEIGHTS, Pretrained, is_timm, read_json
from ood.models.neural.repeatable import repeatable_gradients

_RESNETS = {
    "resnet18": ("basic", [2, 2, 2, 2]),
    "resnet34": ("basic", [3, 4, 6, 3]),
    "resnet50": ("bottleneck", [3, 4, 6, 3]),
    "resnet101": ("bottleneck", [3, 4, 23, 3]),
    "resnet152": ("bottleneck", [3, 8, 36, 3]),
}
_UNPOOLED = ("vit", "deit")  # their classifiers read the class token, and leave the pooling layer untrained


class Encoder(nn.Module):
    """This maps images (rows, channels, height, width) in [0, 1] to pooled features. It normalises them itself.

    It never enters training mode. Batch normalisation keeps its pretrained statistics, as in DomainBed, and there is no
    dropout, so a step in chunks and a resumed fit are exact.
    """

    def __init__(self, folder: Path, size: int | None) -> None:
        super().__init__()
        config = read_json(folder / CONFIG)
        stated = config["pretrained_cfg"] if is_timm(config) else read_json(folder / PREPROCESSOR)
        mean, sd = (stated.get(key, stated.get(f"image_{key}")) for key in ("mean", "std"))
        if mean is None or not stated.get("do_normalize", True):
            mean, sd = 0.0, 1.0
        self.size, self.normalisation = size, {"image_mean": mean, "image_std": sd}
        self.pixels: Tensor
        self.register_buffer("pixels", torch.tensor([mean, sd]).view(2, -1, 1, 1), persistent=False)
        self.model = _load(folder, config).eval()
        takes_any_size = "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if takes_any_size else {}

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, images: Tensor) -> Tensor:
        if self.size and images.shape[2:] != (self.size, self.size):
            images = nn.functional.interpolate(images, (self.size, self.size), mode="bilinear", antialias=True)
        images = ((images - self.pixels[0]) / self.pixels[1]).contiguous(memory_format=torch.channels_last)
        with repeatable_gradients(images.device):
            outputs = self.model(pixel_values=images, **self.options)
        pooled = getattr(outputs, "pooler_output", None)
        return outputs.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)

    @torch.no_grad()
    def width(self, row_shape: Sequence[int]) -> int:
        """Return the number of features, measured on a blank image."""
        try:
            return int(self(self.pixels.new_zeros(1, *row_shape)).shape[1])
        except (RuntimeError, ValueError, TypeError, AssertionError) as error:
            raise ConfigError(
                f"The pretrained backbone cannot take images of shape {tuple(row_shape)}: {first_line(error)}. Name an "
                "image model, and give it the size that it was trained at with model.backbone_settings.size=N."
            ) from error

    def save(self, folder: Path) -> None:
        """Write a folder that can itself be named as a backbone."""
        self.model.save_pretrained(folder)
        (folder / PREPROCESSOR).write_text(json.dumps(self.normalisation), encoding="utf-8")


class FineTuned(Backbone):
    """This is a pretrained encoder with a new linear layer."""

    input_kinds = ("images",)

    def __init__(
        self,
        row_shape: Sequence[int],
        outputs: int,
        rngs: Sequence[np.random.Generator],
        folder: Path,
        settings: Pretrained,
    ) -> None:
        super().__init__(row_shape, (), outputs, rngs)
        self.encoder = Encoder(folder, settings.size)
        self.encoder.own_learning_rate = settings.learning_rate  # type: ignore[assignment]
        self.head = StackedLinear(self.encoder.width(row_shape), outputs, rngs)
        nn.init.zeros_(self.head.weight)  # the gradients of a random layer would spoil the pretrained features

    def embed(self, inputs: Tensor) -> Tensor:
        return self.encoder(inputs[0])[None]


def _load(folder: Path, config: dict[str, Any]) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()  # or it lists the weights of the classifier, which is left out
    transformers.logging.disable_progress_bar()
    try:
        if is_timm(config) and config["architecture"] in _RESNETS:
            return _timm_resnet(folder, *_RESNETS[config["architecture"]])
        if is_timm(config) and find_spec("timm") is None:
            raise MissingPackageError(
                f"{config['architecture']} needs timm, and a torchvision that matches your build of torch. Install "
                f"those, or take one of timm's {', '.join(_RESNETS)}."
            )
        options = {"add_pooling_layer": False} if config.get("model_type") in _UNPOOLED else {}
        model, loading = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, trust_remote_code=False, output_loading_info=True, **options
        )
        if loading["missing_keys"]:
            raise ValueError(f"it has no weights for {min(loading['missing_keys'])}")
    except OodError:
        raise
    except Exception as error:
        raise DataError(
            f"Cannot load the pretrained network in {folder}: {first_line(error)}. Download it again, or name another."
        ) from error
    return getattr(model, "vision_model", model)


def _timm_resnet(folder: Path, block: str, depths: list[int]) -> Any:
    """Return transformers' ResNet with timm's weights. It is the same network, and needs no torchvision."""
    from safetensors.torch import load_file
    from transformers import ResNetConfig, ResNetModel

    widths = [(64 if block == "basic" else 256) * 2**stage for stage in range(4)]
    with torch.random.fork_rng(devices=[]):
        model = ResNetModel(ResNetConfig(layer_type=block, depths=depths, hidden_sizes=widths))
    weights = load_file(folder / WEIGHTS)
    model.load_state_dict({_resnet_key(key): value for key, value in weights.items() if not key.startswith("fc.")})
    return model


def _resnet_key(key: str) -> str:
    """Translate ``layer2.0.bn1.bias`` to ``encoder.stages.1.layers.0.layer.0.normalization.bias``."""
    parts = re.fullmatch(r"(?:layer(\d)\.(\d+)\.)?(conv|bn|downsample\.)(\d)\.(\w+)", key)
    if parts is None:
        return key
    stage, block, kind, number, name = parts.groups()
    role = "convolution" if kind == "conv" or number == "0" else "normalization"
    if stage is None:
        return f"embedder.embedder.{role}.{name}"
    layer = "shortcut" if kind == "downsample." else f"layer.{int(number) - 1}"
    return f"encoder.stages.{int(stage) - 1}.layers.{block}.{layer}.{role}.{name}"
