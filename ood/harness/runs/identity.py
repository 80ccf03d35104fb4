"""A run's identity is a hash of what decides its result.

A stored run is out of date when the ``results_version`` of one of its classes has been raised.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any

from ood.core import Component, Model


def short_hash(*parts: Any, length: int = 16) -> str:
    """Return a hash of JSON values. The ids of all stored runs depend on this formula, with its leading 1."""
    return hashlib.sha256(json.dumps([1, *parts], sort_keys=True).encode()).hexdigest()[:length]


def fingerprint(component: Component) -> dict[str, Any]:
    """Return a component's class, version and settings. A user's own class adds its source.

    Settings at their class default are left out, so that a key added in a later release keeps stored runs valid.
    ``same_settings`` catches a default that has changed.
    """
    parts = {"target": component.target(), "settings": component.model_dump(mode="json", exclude_defaults=True)}
    if isinstance(component, Model) and (identity := component.identity()):
        parts["identity"] = identity
    return parts | component.code()


def same_settings(stored: dict[str, Any], component: Component) -> bool:
    """Return whether a stored config agrees with a component on every key that both have."""
    return all(stored[name] == value for name, value in component.settings().items() if name in stored)
