"""Hydra's ``key=value`` overrides: parsing them, and expanding sweeps."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, Quote, QuotedString
from hydra.errors import HydraException

from ood.core import ConfigError

_PATH_KEYS = ("data_dir", "store", "out")
_NAME_KEYS = re.compile(
    r"\+*data\.(test_sites|target|environment|positive|drop|keep|categorical|columns|sheet|missing|smiles|image)"
    r"|protocol\.(held_out|environments)"
)
_ITEM = re.compile(r"""\s*("(\\.|[^"\\])*"|'(\\.|[^'\\])*'|(?P<bare>[^\[\],]+))\s*""")
_GRAMMAR = re.compile(r"null|(range|choice|sort|shuffle|str|int|float|bool)\(.*\)|[^\"']*(\$\{|\\).*|\{.*\}")
_SWITCH_OR_NUMBER = re.compile(r"true|false|0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d{0,3}[1-9]", re.IGNORECASE | re.ASCII)


@cache
def parse(text: str) -> Override:
    """The name of a column, a site or a class is taken as it is written, where Hydra would read 1.10 as 1.1."""
    key, equals, value = text.partition("=")

    def as_written(item: re.Match[str]) -> str:
        name = (item["bare"] or "").strip()
        is_safe = not name or (
            _SWITCH_OR_NUMBER.fullmatch(name) and not key.endswith(("test_sites", "held_out", "environments"))
        )
        return item[0] if is_safe else quoted(name)

    has_names = _NAME_KEYS.fullmatch(key) and equals and not _GRAMMAR.fullmatch(value)
    try:
        return OverridesParser.create().parse_override(f"{key}={_ITEM.sub(as_written, value)}" if has_names else text)
    except HydraException as error:
        if not equals:
            raise ConfigError(f"Cannot read {text!r}. Arguments have the form key=value; see --help.") from error
        is_list = value.startswith("[") and value.endswith("]")
        fixed = f"[{','.join(quoted(each.strip()) for each in value[1:-1].split(','))}]" if is_list else quoted(value)
        raise ConfigError(
            f"Cannot read {text!r}. If the value is text with a special character, quote it twice: "
            + shlex.quote(f"{key}={fixed}")
        ) from error


def key_of(text: str) -> str:
    return parse(text).key_or_group


def without_glob(text: str, options: Callable[[str], list[str]]) -> str:
    """``model=glob(*)`` as the list of the names that it matches among the ``options`` of its group."""
    if not isinstance(glob := parse(text)._value, Glob):
        return text
    if not (names := glob.filter(options(key_of(text)))):
        raise ConfigError(f"{text} matches nothing. A glob is for the names of a group, which --help lists.")
    return f"{parse(text).get_key_element()}={','.join(names)}"


def protect_path(text: str) -> str:
    """Take the value of a path key literally: Hydra would split it at a comma, or refuse an accent.

    ``data.path`` can be swept, so there the value is literal only if it names something that exists.
    """
    key, _, value = text.partition("=")
    literal = key in _PATH_KEYS or (key == "data.path" and _exists(value))
    if not literal or value in ("", "null") or value[0] in "'\"":
        return text
    return f"{key}={quoted(value)}"


def quoted(text: str) -> str:
    """A value that Hydra reads as this text."""
    return QuotedString(text, Quote.double).with_quotes()


def _exists(path: str) -> bool:
    try:
        return Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # too long for a name, or the home of no user
        return False


@dataclass(frozen=True)
class Sweep:
    """The values of each key, as single-valued overrides. A later override of a key replaces an earlier one."""

    axes: dict[str, list[str]]

    @classmethod
    def of(cls, texts: Iterable[str]) -> Sweep:
        axes = {}
        for text in texts:
            override = parse(text)
            if not override.is_sweep_override():
                values = [text]
            elif override.is_discrete_sweep():
                values = [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]
            else:
                raise ConfigError(
                    f"{text} is continuous. List values, use range(start,stop,step), or add hydra/sweeper=optuna."
                )
            if not values:
                raise ConfigError(f"{text} has no values. List at least one.")
            axes[override.key_or_group] = list(dict.fromkeys(values))
        return cls(axes)

    @property
    def swept(self) -> list[str]:
        return [key for key, values in self.axes.items() if len(values) > 1]

    def label(self, point: Iterable[str]) -> str:
        """The overrides that tell a point from the others."""
        return " ".join(text for text in point if key_of(text) in self.swept)

    def points(self) -> list[list[str]]:
        return [list(point) for point in product(*self.axes.values())]
