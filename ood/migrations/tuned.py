"""This module upgrades the fitted arrays of a tuned method."""

from __future__ import annotations

import numpy as np


def upgraded_tuned(arrays: dict[str, np.ndarray], summary: dict[str, float]) -> dict[str, np.ndarray]:
    """Return the arrays with a table of intervals in place of the one factor by which a variance was once scaled."""
    if summary.get("variance_scale", 1.0) == 1.0:
        return arrays
    return arrays | {"intervals": np.hstack([np.zeros((2, 4)), np.full((2, 2), summary["variance_scale"])])}
