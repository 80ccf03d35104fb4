"""A run's identity: a hash of what decides its result."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from ood.core import Component, Model

RESULTS_VERSION = 1
"""Raise this when shared numerics change; a single class has its own ``results_version``."""


def short_hash(*parts: Any, length: int = 16) -> str:
    return hashlib.sha256(json.dumps([RESULTS_VERSION, *parts], sort_keys=True).encode()).hexdigest()[:length]


def fingerprint(component: Component) -> dict[str, Any]:
    """A component's class, version and settings.

    Settings at their class default are left out, so that a key added in a later release keeps stored runs
    valid; ``same_settings`` catches a default that has changed. A user's own class adds its source.
    """
    beside = component.identity() if isinstance(component, Model) else {}
    settings = component.model_dump(mode="json", exclude_defaults=True)
    return (
        ({"identity": beside} if beside else {})
        | component.code()
        | {"target": component.target(), "settings": settings}
    )


def same_settings(stored: dict[str, Any], component: Component) -> bool:
    """Whether a stored config agrees with a component on every key that both have."""
    return all(stored[name] == value for name, value in component.settings().items() if name in stored)
