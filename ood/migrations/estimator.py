"""This module upgrades the state of a pickled scikit-learn estimator."""

from __future__ import annotations

from typing import Any


def upgraded_estimator(state: dict[str, Any], has_context_parameter: bool) -> dict[str, Any]:
    """Return the state with the attributes that came later, at the values that the estimator acted on."""
    added: dict[str, Any] = {"features_": [], "levels_": {}, "has_offset_": False} if "model_" in state else {}
    if has_context_parameter:
        added["context"] = True  # NGMM with context once read it without being asked
    return added | state
