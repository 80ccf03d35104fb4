"""Training images are changed at random, with the strengths that DomainBed uses. Each image has its own draw."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

_LEAST_AREA, _JITTER, _GREY_SHARE = 0.7, 0.3, 0.1


def augmented(images: Tensor, kinds: Sequence[str]) -> Tensor:
    """Return changed images. They have the shape (rows, channels, height, width), and values in [0, 1].

    ``crop`` enlarges a square of 70% to 100% of the area. ``flip`` mirrors half of them. ``colour`` scales brightness,
    contrast and saturation by up to 30%. ``grey`` takes the colour from a tenth.
    """

    def uniform(low: float, high: float) -> Tensor:
        return images.new_empty((len(images), 1, 1, 1)).uniform_(low, high)

    if "crop" in kinds:
        side = uniform(_LEAST_AREA, 1).sqrt().view(-1, 1, 1)
        centre = (1 - side) * images.new_empty((len(images), 2, 1)).uniform_(-1, 1)
        maps = torch.cat([side * torch.eye(2, device=images.device), centre], dim=2)
        grid = affine_grid(maps, list(images.shape), align_corners=False)
        images = grid_sample(images, grid, padding_mode="border", align_corners=False)
    if "flip" in kinds:
        images = images.flip(3).where(uniform(0, 1) < 0.5, images)
    if "colour" in kinds:
        images = images * uniform(1 - _JITTER, 1 + _JITTER)
        for axes in ((1, 2, 3), (1,)):
            images = images.mean(dim=axes, keepdim=True).lerp(images, uniform(1 - _JITTER, 1 + _JITTER))
        images = images.clamp(0, 1)
    if "grey" in kinds:
        images = images.mean(dim=1, keepdim=True).where(uniform(0, 1) < _GREY_SHARE, images)
    return images
