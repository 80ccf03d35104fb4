"""This module holds the estimators. No result is clipped: a value below zero shows the size of the noise."""

from __future__ import annotations

from typing import Any

import numpy as np

from ood.core import ConfigError, DataError
from ood.info.neighbours import map_variables, radii, within
from ood.info.variables import JITTER, Variable, comparable, read, spread

_FEWEST_ROWS = 4
_RIDGE_CORRELATION = 0.7
_RIDGE_REMAINDER = 0.1  # nats that may be left between a ridge's length and its width
_PILOT_ROWS = 2000
_WIDE_TREE_ROWS = 30_000


def mutual_information(x: Any, y: Any, *, k: int | None = None) -> float:
    """Estimate I(x; y) in nats.

    Parameters
    ----------
    x, y : vector, matrix or data frame
        A row per observation. Integers, booleans, strings and categoricals are discrete; floats are continuous, and
        may have ties.
    k : int, optional
        The number of neighbours, by default chosen from the number of rows.

    Returns
    -------
    float

    Examples
    --------
    >>> coin = np.arange(1000) % 2
    >>> round(mutual_information(coin, coin), 2)  # log 2
    0.69
    """
    return information(*prepare({"x": x, "y": y}, k), k)


def conditional_mutual_information(x: Any, y: Any, z: Any, *, k: int | None = None) -> float:
    """Estimate I(x; y | z) in nats. The arguments are read as in ``mutual_information``.

    Examples
    --------
    >>> x, y = np.arange(1000) % 2, np.arange(1000) // 2 % 2
    >>> round(conditional_mutual_information(x, y, x ^ y), 2)
    0.69
    """
    return information(*prepare({"x": x, "y": y, "z": z}, k), k)


def sufficiency(y: Any, prediction: Any, environment: Any, *, k: int | None = None) -> float:
    """Estimate the least α for which the prediction is α-predictive sufficient: I(y − ŷ; e | ŷ), which is I(y; e | ŷ).

    This is Definition 4.3 of the boosting paper.

    Parameters
    ----------
    y, prediction : vector or matrix
        For classes, the prediction is a probability and not a label.
    environment : vector
        Discrete whatever its type, with two values or more.
    k : int, optional
        The number of neighbours.

    Returns
    -------
    float
        In nats.

    Examples
    --------
    >>> site = np.arange(1000) % 2
    >>> round(sufficiency(site, np.full(1000, 0.5), site), 2)  # the site tells all that the prediction does not
    0.69
    """
    arguments = {"y": y, "environment": environment, "prediction": prediction}
    target, sites, given = prepare(arguments, k)
    if sites.is_constant:
        raise DataError("Sufficiency is undefined with one environment. Give rows from two or more.")
    return information(target, sites, given, k)


def entropy(x: Any, *, k: int | None = None) -> float:
    """Estimate H(x) in nats: Shannon's for the discrete columns, plus the others' differential entropy given those.

    Differential entropy depends on the unit, unlike the other measures, and can be negative. The arguments are read
    as in ``mutual_information``.

    Examples
    --------
    >>> round(entropy(np.arange(1000) % 4), 2)  # log 4
    1.39
    """
    from scipy.special import digamma

    variable = read(x, "x")
    _check_rows([variable], k)
    if variable.is_constant:
        return 0.0
    sizes = np.bincount(variable.codes)[variable.codes]
    discrete = float(np.log(len(variable)) - _log_counts(sizes).mean()) if variable.codes.any() else 0.0
    if not variable.values.shape[1]:
        return discrete
    scales = np.array([spread(np.sort(column)) for column in variable.values.T])
    radius, ks = radii(Variable(variable.codes, variable.values / scales), k)
    if np.isinf(radius).any():
        raise DataError("A class of x has too few rows for the entropy of its continuous part. Merge rare classes.")
    if not radius.all():
        raise DataError(
            f"x has a point mass (row {radius.argmin()}), so its differential entropy is −∞. If the ties come from "
            "rounding, add uniform noise of that width; if x is discrete, pass integers."
        )
    return discrete + float(
        np.mean(digamma(sizes) - digamma(ks) + len(scales) * np.log(2 * radius)) + np.log(scales).sum()
    )


def prepare(arguments: dict[str, Any], k: int | None) -> tuple[Variable, Variable, Variable]:
    """Return x, y and the conditioning z, checked and on comparable scales. Without a third argument, z is constant."""
    variables = [read(data, name, discrete=name == "environment") for name, data in arguments.items()]
    if len({len(variable) for variable in variables}) > 1:
        lengths = ", ".join(f"{name} has {len(v):,}" for name, v in zip(arguments, variables, strict=True))
        raise DataError(f"The lengths differ: {lengths}. Give each one value per row.")
    _check_rows(variables, k)
    x, y, z, *_ = *(comparable(v, seed) for seed, v in enumerate(variables)), Variable.nothing(len(variables[0]))
    return _detrended(x, z), _detrended(y, z), z


def information(x: Variable, y: Variable, z: Variable, k: int | None) -> float:
    """Estimate I(x; y | z) of prepared variables."""
    if x.is_constant or y.is_constant:
        return 0.0
    plain_pair = z.is_constant and all(v.values.shape[1] == 1 and not v.codes.any() for v in (x, y))
    value = _along_a_ridge(x.values[:, 0], y.values[:, 0], k) if plain_pair else None
    return _by_counting(x, y, z, k) if value is None else value


def _along_a_ridge(x: np.ndarray, y: np.ndarray, k: int | None) -> float | None:
    """Estimate I(x; y) if the points lie along a straight ridge and have no point mass; otherwise return None.

    Upright boxes fit a thin ridge badly, and overstate I by 0.025 nats at 2,000 rows and a correlation of 0.99. With
    r = y − βx, I(x; y) = I(x; r) + h(y) − h(r), and each of those terms is easy.
    """
    if abs(correlation := np.corrcoef(x, y)[0, 1]) < _RIDGE_CORRELATION:
        return None
    standard = ((line - line.mean()) / line.std() for line in (x, y))
    x, y = sorted(standard, key=lambda line: np.square(line * line).mean())  # either order gives the same value
    r, nothing = y - correlation * x, Variable.nothing(len(x))
    along, across = (Variable(nothing.codes, line[:, None] / (line.std() or 1.0)) for line in (x, r))
    pilot = np.arange(0, len(x), -(-len(x) // _PILOT_ROWS))
    if _by_counting(along[pilot], across[pilot], nothing[pilot], None) > _RIDGE_REMAINDER:
        return None
    wide = k or int(np.clip(len(x) // 64, 3, 32))  # these terms are so smooth that many neighbours add no bias
    lines = [Variable(nothing.codes, np.sort(line)[:, None]) for line in (y, r)]
    y_gaps, r_gaps = map_variables(lambda line: radii(line, wide)[0], lines)
    ordered = np.sort(x)
    if min((ordered[wide:] - ordered[:-wide]).min(), y_gaps.min(), r_gaps.min()) < 10 * JITTER:
        return None
    affordable = k or (wide if len(x) <= _WIDE_TREE_ROWS else None)
    return float(np.log(y_gaps / r_gaps).mean()) + _by_counting(along, across, nothing, affordable)


def _by_counting(x: Variable, y: Variable, z: Variable, k: int | None) -> float:
    """Apply Frenzel and Pompe's estimator, with discrete parts matched exactly.

    Without z it is that of Kraskov, Stögbauer and Grassberger, and with a discrete y that of Ross.
    """
    joint = x & y & z
    if not joint.values.shape[1]:
        xyz, xz, yz, only_z = (_log_counts(np.bincount(v.codes))[v.codes] for v in (joint, x & z, y & z, z))
        return float(np.mean(xyz - xz - yz + only_z))
    order = joint.values[:, -1].argsort()  # once, for every count along that column
    x, y, z = x[order], y[order], z[order]
    radius, ks = radii(joint[order], k)
    psi = np.append([-np.inf, 0], 1 / np.arange(1, len(joint)))
    psi[1:] = psi[1:].cumsum()  # the digamma function, less a constant that cancels
    xz, yz, only_z = map_variables(lambda variable: psi[within(variable, radius)], [x & z, y & z, z])
    return float(np.mean(psi[ks] - xz - yz + only_z))


def _check_rows(variables: list[Variable], k: int | None) -> None:
    if k is not None and (not isinstance(k, int | np.integer) or k < 1):
        raise ConfigError(f"k={k!r} is not allowed. Give a whole number from 1 up, or leave it out.")
    rows, needed = len(variables[0]), _FEWEST_ROWS if k is None else k + 1
    if rows < needed and any(variable.values.shape[1] for variable in variables):
        fix = "Give more rows." if k is None else f"Give more rows, or a k below {k}."
        raise DataError(f"There are {rows} rows, and counting neighbours needs at least {needed}. {fix}")


def _log_counts(counts: np.ndarray) -> np.ndarray:
    """Return Grassberger's (2003) stand-in for log n, whose bias falls exponentially with the expected count."""
    from scipy.special import digamma

    return digamma(counts // 2 + 0.5) + np.log(2)


def _detrended(variable: Variable, given: Variable) -> Variable:
    """Return the variable less its linear trend in the given one.

    That changes no conditional information, and makes the cloud of points rounder, which suits counting in boxes.
    """
    if not (variable.values.shape[1] and given.values.shape[1]):
        return variable
    design = np.column_stack([np.ones(len(given)), given.values])
    residuals = variable.values - design @ np.linalg.lstsq(design, variable.values)[0]
    scales = np.array([spread(np.sort(column)) for column in residuals.T])
    informative = np.abs(residuals).max(axis=0) > 1e-6  # the rest is what rounding and broken ties leave
    return Variable(variable.codes, residuals[:, informative] / scales[informative])
