"""This module upgrades the fitted arrays of a site ensemble, which saved models and pickled estimators hold."""

from __future__ import annotations

import numpy as np

ENSEMBLE_FORMAT = 2


def upgraded_ensemble(arrays: dict[str, np.ndarray], kind: str) -> dict[str, np.ndarray]:
    """Return the arrays in the current format, such that they predict as they did. ``kind`` is the task's."""
    version = int(arrays.get("format", 1))
    if version > ENSEMBLE_FORMAT:
        raise ValueError(f"the site ensemble has format {version}, which only a later release of ood reads")
    return arrays if version == ENSEMBLE_FORMAT else _from_format_1(arrays, kind)


def _from_format_1(arrays: dict[str, np.ndarray], kind: str) -> dict[str, np.ndarray]:
    """Format 1 had normal intervals, held the target's extremes, and kept a count's overdispersion as its spread."""
    unit = arrays["unit"][:, [0, 1, 3]]
    unit[1:, 2] += 0.2  # the ceiling of a logarithm lay so far above its largest value
    error, spread = np.zeros((2, 4)), np.zeros((2, 4))
    if kind == "regression":
        spread = arrays["spread"]
    elif kind == "count":
        within, between = arrays["spread"], arrays["site_variance"]
        error[:, :3] = np.column_stack([within, between, within + between])
    return arrays | {
        "format": np.asarray(2),
        "unit": unit,
        "error": error,
        "spread": spread,
        "variance_scales": np.ones((2, 2)),
        "offset_origin": np.zeros(()),
    }
