"""Format 1 of a checkpoint was written between epochs only, and for a lone network. Format 3 added dropout's state."""

from typing import Any


def with_later_values(values: dict[str, Any]) -> dict[str, Any]:
    """Return a network's saved values, with those that format 1 lacks."""
    return {"epoch_steps": 0, "others": [], "errors": []} | values


def with_later_settings(owner: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Return the description of a checkpoint's fit, with the defaults of settings that its release did not have."""
    upgraded = dict(owner)
    if "settings" in owner:
        upgraded["settings"] = defaults | owner["settings"]
    if "others" in owner:
        upgraded["others"] = [with_later_settings(other, defaults) for other in owner["others"]]
    return upgraded
