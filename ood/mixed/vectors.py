"""This module integrates over several effects per environment: an intercept per class, or random slopes."""

from __future__ import annotations

from contextlib import suppress
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ood.core import Task
from ood.mixed.effects import Prior, place_nodes
from ood.mixed.mode import find_mode
from ood.mixed.response import Response
from ood.mixed.rules import rule
from ood.mixed.segments import Segments
from ood.mixed.terms import Sites, Terms

_BOUNDED_STEPS, _UNBOUNDED_STEPS = 5, 12


def loadings_of(values: Tensor, outputs: int) -> Tensor:
    """Return each output's loading on each effect, (replicas, rows, outputs, effects).

    A network's ``values`` hold the fixed parts first, and then the features of the slopes.
    """
    replicas, rows, width = values.shape
    intercepts = torch.eye(outputs, dtype=values.dtype, device=values.device).expand(replicas, rows, -1, -1)
    return torch.cat([intercepts, values[..., outputs:].view(replicas, rows, outputs, width // outputs - 1)], dim=-1)


def marginal(
    task: Task, eta: Tensor, loadings: Tensor, y: Tensor, groups: Segments, noise: Tensor | None, nodes: int
) -> Tensor:
    """Return log ∫ ∏ᵢ p(yᵢ | ηᵢ + loadingsᵢ · z) N(z; 0, I) dz, (replicas, slots). An empty slot has zero.

    The nodes are constants to autograd, as in ``integrals.adaptive_terms``.
    """
    with torch.no_grad():
        parts = [part.detach().double() if part.is_floating_point() else part for part in (eta, loadings, y)]
        if noise is not None:  # in units of the noise, all replicas have one response
            parts = [part / noise.view(-1, *[1] * (part.ndim - 1)) for part in parts]
        placed = (place_on_host if eta.is_cpu else place_on_device)(task, parts[0], parts[1], parts[2], groups, nodes)
        z, log_weights = (part.to(eta.dtype) for part in placed)
    at_nodes = eta[:, :, None] + groups.spread(z) @ loadings.mT
    log_p = task.family.log_prob(at_nodes, y[..., None, None], 1.0 if noise is None else noise[..., None, None])
    return (log_weights + groups.sum(log_p[..., 0])).logsumexp(dim=-1) * (groups.counts > 0)


def place_on_device(
    task: Task, eta: Tensor, loadings: Tensor, y: Tensor, groups: Segments, nodes: int
) -> tuple[Tensor, Tensor]:
    """Do what ``place_on_host`` does in a fixed number of operations, none of which the host waits for."""
    family, effects = task.family, loadings.shape[-1]
    points, log_weights = _constants(effects, 1 if family.is_gaussian else nodes, eta.device)
    terms = Terms(eta.flatten(0, 1), loadings.flatten(0, 1), intercepts=False)
    sites = Sites(groups.flat, len(eta) * groups.size)
    zeros, steps = eta.new_zeros(sites.count, effects), _BOUNDED_STEPS if family.is_bounded else _UNBOUNDED_STEPS
    mode, root = find_mode(Response(task), terms, y.flatten(), sites, zeros, steps=steps)
    z = mode[:, None] + points @ root.mT
    volume = root.diagonal(dim1=-2, dim2=-1).log().sum(dim=-1, keepdim=True)
    log_weights = log_weights + volume - z.square().sum(dim=-1) / 2
    return z.unflatten(0, (len(eta), -1)), log_weights.unflatten(0, (len(eta), -1))


@cache
def _constants(effects: int, nodes: int, device: torch.device) -> tuple[Tensor, ...]:
    """Return the rule's points, and their log weights over the normal density."""
    points, log_weights = rule(effects, nodes)
    return tuple(torch.from_numpy(part).to(device) for part in (points, log_weights + (points**2).sum(axis=1) / 2))


def place_on_host(
    task: Task, eta: Tensor, loadings: Tensor, y: Tensor, groups: Segments, nodes: int
) -> tuple[Tensor, Tensor]:
    """Return the nodes (replicas, slots, nodes, effects) and their log weights under unit noise, in float64."""
    replicas = zip(*(part.numpy() for part in (eta, loadings, y, groups.ids)), strict=True)
    placed = [
        _nodes(Response(task), Terms(fixed, slopes, intercepts=False), target, Sites(ids, groups.size), nodes)
        for fixed, slopes, target, ids in replicas
    ]
    z, log_weights = (torch.from_numpy(np.stack(part)) for part in zip(*placed, strict=True))
    return z, log_weights


def _nodes(response: Response, terms: Terms, y: np.ndarray, sites: Sites, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Place one replica's nodes. If it has diverged, its weights are NaN, so that the others can go on."""
    zeros = np.zeros((sites.count, terms.dimensions))
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        return place_nodes(response, terms, y, sites, Prior(zeros, zeros + 1), nodes)
    points, log_weights = rule(terms.dimensions, 1 if response.is_gaussian else nodes)
    return zeros[:, None] + points, zeros[:, :1] + log_weights + np.nan
