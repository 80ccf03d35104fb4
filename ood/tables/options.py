"""What the user may say about a table. The command line's flags and the keys of ``data=table`` are these fields."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from ood.core import Component
from ood.core.benchmark import TaskKind

Decimal = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy"]


def as_text(value: Any) -> Any:
    """Hydra reads a name such as 2024 or true as a number or a switch."""
    return str(value) if isinstance(value, int | float | Path) else value


def as_texts(value: Any) -> list[Any]:
    return [as_text(each) for each in (value if isinstance(value, list | tuple) else [value])]


class Format(Component):
    """How the files are written."""

    columns: tuple[str, ...] = ()
    """The names of the columns of a file without a header."""
    sheet: str | None = None
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    missing: tuple[str, ...] = ()
    """Further spellings of a missing value. COLUMN=VALUE holds for one column."""

    @field_validator(
        "columns", "missing", "drop", "keep", "categorical", "test_sites", mode="before", check_fields=False
    )
    @classmethod
    def _as_texts(cls, value: Any) -> Any:
        return as_texts(value)

    @field_validator("sheet", "target_column", "environment", mode="before", check_fields=False)
    @classmethod
    def _as_text(cls, value: Any) -> Any:
        return as_text(value)

    def flag(self, name: str, value: str) -> str:
        """A setting as this user would type it."""
        return f"--{name} {value}"


class Options(Format):
    """And what the columns are for."""

    target_column: str = Field(alias="target")  # a field named target would hide Component.target
    environment: str | None = None
    """None: each file is a site."""
    task: TaskKind | None = None
    positive: tuple[str, ...] = ()
    """The values that make class 1; all others make class 0."""
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()

    @field_validator("positive", mode="before")
    @classmethod
    def _as_values(cls, value: Any) -> Any:
        return as_texts(value)


class Keys(Options):
    """The same, as keys under ``data``."""

    def flag(self, name: str, value: str) -> str:
        return f"data.{name}=[{value}]" if isinstance(getattr(self, name), tuple) else f"data.{name}={value}"
