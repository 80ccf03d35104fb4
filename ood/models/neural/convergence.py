"""The classical mixed model is fitted to convergence: by Newton's method where that works, or else by L-BFGS."""

from __future__ import annotations

import math
import warnings

import numpy as np
import torch
from scipy.optimize import OptimizeResult, minimize
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ood.mixed import newton
from ood.mixed.segments import Segments
from ood.models.neural.backbones import MLP
from ood.models.neural.training import Trainer

_MOST_NEWTON_COLUMNS = 100
_MAX_ITERATIONS = 1000
_LOG_SCALE_BOUNDS = (-15.0, 6.0)  # a maximum at σ = 0 has no finite logarithm
_GRADIENT_TOLERANCE = 1e-4  # per row, on standardised features
_SEPARATED = 1e-6  # a loss per row that only a perfect classifier reaches


@torch.no_grad()
def fit_by_newton(trainer: Trainer, nodes: int) -> bool:
    """Put the maximum of the likelihood into the network. Return False unless a narrow table has a clear one."""
    network, rows = trainer.network, trainer.train
    table = rows.inputs
    if not (type(network.backbone) is MLP and isinstance(table, torch.Tensor) and table.ndim == 2):
        return False
    varying, log_sigma = table.any(dim=0).cpu(), network.learned["log_sigma"]
    if varying.sum() > _MOST_NEWTON_COLUMNS:
        return False
    design = torch.cat([table.new_ones(len(table), 1).cpu(), table.cpu()[:, varying]], dim=1)
    groups = Segments(rows.environment.cpu()[None], rows.n_environments)
    maximum = newton.maximize(design, rows.target.cpu(), groups, trainer.task, log_sigma.exp().item(), nodes)
    if maximum is None:
        return False
    head, coefficients = network.backbone.head, network.tensor(maximum.coefficients)
    head.bias.copy_(coefficients[0] - network.offset)
    head.weight[0, varying, 0] = coefficients[1:]
    log_sigma.fill_(math.log(maximum.sigma))
    for loss in maximum.losses:
        trainer.record("train_objective", loss)
    trainer.model.summary.update(
        iterations=len(maximum.losses), largest_gradient=maximum.largest_gradient, nodes=maximum.nodes
    )
    trainer.model.summary["log_likelihood"] = maximum.log_likelihood
    trainer.model._fitted_on_host = True
    return True


def fit_to_convergence(trainer: Trainer) -> None:
    """Minimise the objective over all training rows at once."""
    network, rows = trainer.network, trainer.train.all()
    weights, scales = list(network.backbone.parameters()), list(network.learned.values())
    parameters = [*weights, *scales]

    def assign(vector: np.ndarray) -> None:
        vector_to_parameters(network.tensor(vector.copy()), parameters)

    def value_and_gradient(vector: np.ndarray) -> tuple[float, np.ndarray]:
        assign(vector)
        network.zero_grad()
        value = trainer.backward(rows, rows.shape[1]).item()
        gradient = torch.cat([p.grad.flatten() for p in parameters if p.grad is not None]).cpu().numpy()
        return (value, gradient) if math.isfinite(value) else (1e300, np.zeros_like(vector))

    def record(intermediate_result: OptimizeResult) -> None:
        trainer.record("train_objective", float(intermediate_result.fun))

    result = minimize(
        value_and_gradient,
        parameters_to_vector(parameters).detach().cpu().numpy(),
        jac=True,
        method="L-BFGS-B",
        bounds=[(None, None)] * sum(p.numel() for p in weights) + [_LOG_SCALE_BOUNDS] * len(scales),
        callback=record,
        options={"maxiter": _MAX_ITERATIONS, "ftol": 1e-15, "gtol": 1e-9, "maxcor": 30},
    )
    assign(result.x)
    largest = float(np.abs(result.jac).max())
    trainer.model.summary.update(iterations=int(result.nit), largest_gradient=largest)
    if trainer.task.classes == 2 and result.fun < _SEPARATED:
        _warn("The features separate the classes, so the slopes have no finite estimate. Check for a leak.")
    elif largest > _GRADIENT_TOLERANCE:
        _warn(
            f"The mixed model stopped with a gradient of {largest:.1e}. The features or the environments may "
            "determine the target exactly; otherwise raise nodes."
        )


def _warn(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=2)
