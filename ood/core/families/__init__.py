"""Each kind of outcome has a module here. The module ``count`` holds the class ``Count``, and so on."""

from functools import cache
from pkgutil import iter_modules

from ood.core.component import locate
from ood.core.errors import ConfigError, choices
from ood.core.families.base import Family

KINDS = tuple(module.name for module in iter_modules(__path__) if module.name != "base")

__all__ = ["KINDS", "Family", "family_of"]


@cache
def family_of(kind: str, classes: int = 0) -> Family:
    """Return the family that one of ``KINDS`` names, or the dotted path of a class."""
    if "." not in kind and kind not in KINDS:
        raise ConfigError(f"Unknown task {kind!r}. {choices(kind, KINDS)}")
    return locate(kind if "." in kind else f"{__name__}.{kind}.{kind.capitalize()}", Family)(classes)
