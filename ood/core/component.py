"""A component is anything that a YAML file can name with ``_target_``."""

from __future__ import annotations

from importlib import import_module
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from ood.core.errors import ConfigError, choices
from ood.core.sources import source_hashes
from ood.migrations.names import present_name, stored_name
from ood.migrations.pickles import add_later_attributes

T = TypeVar("T")


class Component(BaseModel):
    """A component's annotated fields are its typed config. Unknown keys and bad values are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=(), defer_build=True)

    results_version: ClassVar[int] = 1
    """Raise this when the same settings start to give other numbers; stored runs are then not reused."""

    def __init__(self, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise SettingsError(type(self), error) from None

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        add_later_attributes(self)

    @field_validator("*", mode="before")
    @classmethod
    def _no_switch_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Refuse ``epochs=true``, which pydantic would read as 1."""
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation in (int, float):
            raise ValueError("it should be a number")
        return value

    @classmethod
    def target(cls) -> str:
        """Return the dotted path that names this class in stored files, wherever its module is now."""
        return stored_name(f"{cls.__module__}.{cls.__qualname__}")

    @classmethod
    def code(cls) -> dict[str, Any]:
        """Return what stands for the class's code in a run's id: its version, and a hash of each user's module."""
        return {"version": cls.results_version, "source": source_hashes(cls, Component)}

    def settings(self) -> dict[str, Any]:
        """Return the validated settings as plain JSON values."""
        return self.model_dump(mode="json", by_alias=True)

    def unused_settings(self) -> dict[str, str]:
        """Return the settings that have no effect given the others, each with the reason."""
        return {}


class SettingsError(ConfigError):
    """This error names the first thing wrong with a component's settings."""

    def __init__(self, owner: type[BaseModel], error: ValidationError) -> None:
        self.known = [field.alias or name for name, field in owner.model_fields.items() if not field.exclude]
        self.first = error.errors()[0]
        super().__init__(self.explain(f"{owner.__name__}."))

    def explain(self, prefix: str) -> str:
        """Return the message, with ``prefix`` before the key as the user would type it."""
        key = ".".join(part for part in self.first["loc"] if isinstance(part, str))
        reason = self.first["msg"].removeprefix("Value error, ")
        if self.first["type"] == "extra_forbidden":
            return f"Unknown key {prefix}{key}. {choices(key, self.known)}"
        if self.first["type"] == "missing":
            return f"{prefix}{key} has no value. Set it with {prefix}{key}=VALUE."
        if not key:
            return reason
        reason = reason.replace("Input should", "it should").replace("valid tuple", "list, such as [1,2]")
        return f"{prefix}{key}={self.first['input']!r} is not allowed: {reason}."

    def __reduce__(self) -> tuple[Any, ...]:
        return ConfigError, (str(self),)


def locate(target: str, base: type[T]) -> type[T]:
    """Import the subclass of ``base`` that a dotted path names."""
    module, _, name = present_name(target).rpartition(".")
    try:
        located = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f"Cannot import {target}: {error}. Check the spelling, and keep your own module in the "
            "--config-dir folder or on PYTHONPATH."
        ) from error
    if not (isinstance(located, type) and issubclass(located, base)):
        raise ConfigError(f"{target} must be a subclass of {base.__module__}.{base.__name__}.")
    return located
