"""The marginal likelihood of a vector of effects per environment: an intercept per class, or random slopes."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from ood.core import Task
from ood.effects import Prior, Response, Sites, Terms
from ood.effects.posterior import place_nodes
from ood.effects.rules import rule
from ood.mixed.families import FAMILIES
from ood.mixed.segments import Segments


def loadings_of(values: Tensor, outputs: int) -> Tensor:
    """(replicas, rows, outputs, effects), from a network's ``values``: the fixed parts, then the slopes' features."""
    replicas, rows, width = values.shape
    intercepts = torch.eye(outputs, dtype=values.dtype, device=values.device).expand(replicas, rows, -1, -1)
    return torch.cat([intercepts, values[..., outputs:].view(replicas, rows, outputs, width // outputs - 1)], dim=-1)


def marginal(
    task: Task, eta: Tensor, loadings: Tensor, y: Tensor, groups: Segments, noise: Tensor | None, nodes: int
) -> Tensor:
    """log ∫ ∏ᵢ p(yᵢ | ηᵢ + loadingsᵢ · z) N(z; 0, I) dz, (replicas, slots); zero in an empty slot.

    The nodes are placed on the host, and are constants to autograd, as in ``integrals.adaptive_terms``.
    """
    placed = [
        _nodes(Response(task, 1.0 if noise is None else np.float64(noise[index].item())), *parts, groups.size, nodes)
        for index, parts in enumerate(zip(eta, loadings, y, groups.ids, strict=True))
    ]
    z, log_weights = (torch.from_numpy(np.stack(part)).to(eta) for part in zip(*placed, strict=True))
    at_nodes = eta[:, :, None] + groups.spread(z) @ loadings.mT
    if task.kind == "multiclass":
        chosen = y[..., None, None].expand(*at_nodes.shape[:3], 1)
        log_p = at_nodes.log_softmax(dim=-1).gather(-1, chosen)[..., 0]
    elif noise is None:
        family = FAMILIES["bernoulli" if task.classes else "poisson"]
        log_p = family.kernel(at_nodes[..., 0], y[..., None]) + family.base(y)[..., None]
    else:
        scale = noise[..., None]
        log_p = -((y[..., None] - at_nodes[..., 0]) / scale).square() / 2 - scale.log() - math.log(2 * math.pi) / 2
    return (log_weights + groups.sum(log_p)).logsumexp(dim=-1) * (groups.counts > 0)


def _nodes(
    response: Response, eta: Tensor, loadings: Tensor, y: Tensor, ids: Tensor, slots: int, nodes: int
) -> tuple[np.ndarray, np.ndarray]:
    """A replica that has diverged gets NaN, and the others go on."""
    fixed, slopes = (part.detach().double().cpu().numpy() for part in (eta, loadings))
    terms, sites = Terms(fixed, slopes, intercepts=False), Sites(ids.cpu().numpy(), slots)
    zeros = np.zeros((slots, slopes.shape[2]))
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        return place_nodes(response, terms, y.cpu().numpy(), sites, Prior(zeros, zeros + 1), nodes)
    points, log_weights = rule(slopes.shape[2], 1 if response.is_gaussian else nodes)
    return zeros[:, None] + points, zeros[:, :1] + log_weights + np.nan
