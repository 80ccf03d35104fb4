"""This module parses ``key=value`` overrides, keeps users' names and paths as typed, and expands sweeps."""

from __future__ import annotations

import json
import math
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, Override, Quote, QuotedString, RangeSweep
from hydra.errors import HydraException

from ood.core import ConfigError
from ood.core.quoting import quoted, without_interpolation

MOST_RUNS = 100_000
"""One command plans at most this many runs."""

_PATH_KEYS = ("data_dir", "store", "out", "hydra.run.dir", "hydra.sweep.dir")
_NAME_KEYS = re.compile(
    r"\+*data\.(test_sites|target|environment|positive|drop|keep|categorical|columns|sheet|missing|smiles|image)"
    r"|name|\+*protocol\.(held_out|environments)"
)
_SITE_KEYS = ("test_sites", "held_out", "environments")
_LIST_ITEM = re.compile(r"""\s*("(\\.|[^"\\])*"|'(\\.|[^'\\])*'|(?P<bare>[^\[\],]+))\s*""")
_HYDRA_SYNTAX = re.compile(r"null|(range|choice|sort|shuffle|str|int|float|bool)\(.*\)|[^\"'$]*\\.*|\{.*\}")
_SWITCH_OR_NUMBER = re.compile(r"true|false|0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d{0,3}[1-9]", re.IGNORECASE | re.ASCII)
_UNESCAPED_INTERPOLATION = re.compile(r"(?<!\\)((?:\\\\)*)\$\{")


@cache
def parse(text: str) -> Override:
    """Return the override that Hydra's grammar makes of the text, with any names in it as they were typed."""
    try:
        return OverridesParser.create().parse_override(protect_names(text))
    except HydraException as error:
        key, equals, value = text.partition("=")
        if not equals:
            raise ConfigError(f"Cannot read {text!r}. Arguments have the form key=value; see --help.") from error
        is_list = value.startswith("[") and value.endswith("]")
        fixed = as_value([item.strip() for item in value[1:-1].split(",")] if is_list else value)
        raise ConfigError(
            f"Cannot read {text!r}. If the value is text with a special character, quote it twice: "
            + shlex.quote(f"{key}={fixed}")
        ) from error


def key_of(text: str) -> str:
    """Return the key or the group that an override sets."""
    override = parse(text)
    return f"{override.key_or_group}@{override.package}" if override.package else override.key_or_group


def section_of(text: str) -> str:
    """Return the top-level key below which an override sets something: ``model`` for ``model.l2`` or ``model/size``."""
    return re.split(r"[./@]", key_of(text))[0]


def tidied(texts: Iterable[str]) -> list[str]:
    """Return a command line's overrides with their paths protected, and only the last for each key."""
    texts = [protect_path(re.sub(r"^\+(?=experiment=)", "", text)) for text in texts]  # that group has a default
    return [text for text in {key_of(text): text for text in texts}.values() if text != "experiment=null"]


def for_hydra(text: str) -> list[str]:
    """Return the overrides with which Hydra's own composer does what ``text`` does here.

    A class may have settings that its YAML file does not list, so a dotted key needs no ``+``: the class refuses an
    unknown one. A mapping replaces the earlier mapping, where Hydra would merge the two.
    """
    override, key = parse(text), key_of(text)
    is_setting = key == "tags" or re.fullmatch(r"[^/@]*\.[^/@]*", key)
    if override.is_delete() or section_of(text) == "hydra" or not is_setting:
        return [protect_names(text)]
    forced = "++" + protect_names(text).lstrip("+")
    return [f"++{key}=null", forced] if isinstance(override.value(), dict) else [forced]


def as_value(value: Any) -> str:
    """Return a Python value in Hydra's override grammar."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(as_value, value))}]"
    if isinstance(value, str | Path):
        is_word = re.fullmatch(r"(?!(null|true|false|inf|nan)$)[a-z]\w*", str(value), re.IGNORECASE | re.ASCII)
        return str(value) if is_word else quoted(str(value))
    return json.dumps(value)


def literal(value: Any) -> Any:
    """Return a value in which OmegaConf finds no interpolation."""
    if isinstance(value, Mapping):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(literal, value))
    return without_interpolation(str(value)) if isinstance(value, str | Path) else value


def protect_names(text: str) -> str:
    """Quote the names of columns, sites and classes, since Hydra would read 1.10 as 1.1 and resolve ``${...}``."""
    key, equals, value = text.partition("=")
    if not (equals and _NAME_KEYS.fullmatch(key)) or _HYDRA_SYNTAX.fullmatch(value):
        return text

    def protected(item: re.Match[str]) -> str:
        if item["bare"] is None:
            return _UNESCAPED_INTERPOLATION.sub(r"\1\1\\${", item[0])
        name = item["bare"].strip()
        if not name or (_SWITCH_OR_NUMBER.fullmatch(name) and not key.endswith(_SITE_KEYS)):
            return item[0]
        return quoted(name)

    return f"{key}={_LIST_ITEM.sub(protected, value)}"


def protect_path(text: str) -> str:
    """Quote the value of a path key, since Hydra would split it at a comma and refuse an accent.

    ``data.path`` can be swept, so its value is quoted only if it exists. A ``${...}`` stays an interpolation unless
    the file or folder that has it in its name exists.
    """
    key, _, value = text.partition("=")
    is_path = key in _PATH_KEYS or (key == "data.path" and _exists(value))
    if not is_path or value in ("", "null") or value[0] in "'\"":
        return text
    value = os.path.expanduser(value)  # noqa: PTH111 - it leaves the home of no user as it is
    up_to_last_interpolation = re.match(r".*\$\{[^/]*", value, re.DOTALL)
    if up_to_last_interpolation and not _exists(up_to_last_interpolation[0]):
        return f"{key}={QuotedString(value, Quote.double).with_quotes()}"
    return f"{key}={quoted(value)}"


def _exists(path: str) -> bool:
    try:
        return Path(path).expanduser().exists()
    except (OSError, RuntimeError):  # the text is too long for a name, or names the home of no user
        return False


def without_glob(text: str, options: Callable[[str], list[str]]) -> str:
    """Replace the glob in ``model=glob(*)`` with the names that it matches among the ``options`` of its group."""
    if not isinstance(glob := parse(text).value(), Glob):
        return text
    if not (names := glob.filter(options(key_of(text)))):
        raise ConfigError(f"{text} matches nothing. A glob is for the names of a group, which --help lists.")
    return f"{parse(text).get_key_element()}={','.join(names)}"


def check_run_count(count: int, subject: str, fix: str = "Sweep fewer values, or use several commands.") -> None:
    """Refuse more runs than one command may plan."""
    if count > MOST_RUNS:
        raise ConfigError(f"{subject} has {count:,} runs, and the limit is {MOST_RUNS:,}. {fix}")


@dataclass(frozen=True)
class Sweep:
    """A sweep holds the values of each key, as overrides with one value each."""

    axes: dict[str, list[str]]

    @classmethod
    def of(cls, texts: Iterable[str]) -> Sweep:
        """Expand the overrides. A later override of a key replaces an earlier one."""
        last_of_each_key = {key_of(text): text for text in texts}
        check_run_count(math.prod(map(_value_count, last_of_each_key.values())), "This sweep")
        return cls({key: _single_overrides(text) for key, text in last_of_each_key.items()})

    def __len__(self) -> int:
        return math.prod(map(len, self.axes.values()))

    @property
    def swept(self) -> list[str]:
        """These keys have several values."""
        return [key for key, values in self.axes.items() if len(values) > 1]

    def label(self, point: Iterable[str]) -> str:
        """Return the overrides that tell a point from the others."""
        swept = self.swept
        return " ".join(text for text in point if key_of(text) in swept)

    def points(self) -> list[list[str]]:
        """Return the overrides of each combination of values."""
        return [list(point) for point in product(*self.axes.values())]


def _value_count(text: str) -> int:
    """Count an override's values without listing them."""
    values = parse(text).value()
    if isinstance(values, ChoiceSweep):
        return len(values.list)
    if not isinstance(values, RangeSweep):
        return 1
    assert values.start is not None and values.stop is not None
    if not values.step or not math.isfinite(count := (values.stop - values.start) / values.step):
        raise ConfigError(f"{text} has no end. Give the range finite bounds and a step other than 0.")
    if count <= 0:
        raise ConfigError(f"{text} has no values. List at least one.")
    return math.ceil(count)


def _single_overrides(text: str) -> list[str]:
    override = parse(text)
    if not override.is_sweep_override():
        return [text]
    if not override.is_discrete_sweep():
        raise ConfigError(
            f"{text} is continuous. List values, use range(start,stop,step), or add hydra/sweeper=optuna."
        )
    key = override.get_key_element()
    return list(dict.fromkeys(f"{key}={value}" for value in override.sweep_string_iterator()))
