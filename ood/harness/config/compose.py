"""From overrides to a checked config and its objects, through Hydra."""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import yaml
from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.errors import HydraException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from ood.core import Component, ConfigError, OodError
from ood.core.component import SettingsError, locate
from ood.core.errors import choices, first_line, how_to_install
from ood.harness.config.overrides import key_of, parse
from ood.harness.config.schema import Config, Method, Search

C = TypeVar("C", bound=Component)
GROUPS = ("data", "model", "eval", "profile", "experiment")

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel carries conf/ inside the package; a checkout keeps it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def _by_profile(paper: Any, quick: Any, *, _root_: DictConfig) -> Any:
    return quick if _root_.profile.reduced else paper


OmegaConf.register_new_resolver("by_profile", _by_profile, replace=True)
OmegaConf.register_new_resolver("if_set", lambda value, then, other: other if value is None else then, replace=True)


@dataclass(frozen=True)
class Composed:
    """A resolved config, and the option chosen in each group."""

    config: Config
    chosen: dict[str, str]


class Composer:
    """Composes configs. Hydra composes each choice of groups once; plain values are then set on a copy."""

    def __init__(self, config_dir: Path | None) -> None:
        self.config_dir = config_dir
        self.loader = GlobalHydra.instance().config_loader()
        self._bases: dict[tuple[str, ...], tuple[Any, dict[str, str]]] = {}
        self._resolved: dict[Any, Any] = {}
        self._options: dict[str, set[str]] = {}

    @classmethod
    @contextmanager
    def open(cls, config_dir: Path | None = None) -> Iterator[Composer]:
        """Start Hydra, with the user's folder of YAML files and modules if there is one."""
        if config_dir is not None:
            config_dir = config_dir.expanduser().resolve()
            _check_user_folder(config_dir)
            add_import_path(config_dir)
        outer = GlobalHydra.instance().hydra  # that of a program which calls ood.compare
        GlobalHydra.instance().clear()
        try:
            with initialize_config_dir(config_dir=str(CONF), job_name="ood", version_base="1.3"):
                yield cls(config_dir)
        finally:
            GlobalHydra.instance().hydra = outer

    def listed(self, name: str) -> dict[str, Any]:
        """The entries of a file in ``conf/``, with those of the user's file of that name on top."""
        entries: dict[str, Any] = {}
        for path in (folder / name for folder in (CONF, self.config_dir) if folder and (folder / name).is_file()):
            try:
                own = dict(yaml.safe_load(path.read_bytes()) or {})
            except (yaml.YAMLError, TypeError, ValueError) as error:
                raise ConfigError(f"{path} is not valid ({first_line(error)}). Give each name an entry.") from error
            entries |= {str(key): entry for key, entry in own.items() if not str(key).startswith("_")}
        return entries

    @cached_property
    def methods(self) -> dict[str, Method]:
        """What ``tuning.method`` may name: the entries of ``compare.yaml``, then any other model with one candidate."""
        entries = self.listed("compare.yaml")
        for name, entry in entries.items():
            if not isinstance(entry or {}, dict):
                raise ConfigError(f"{name} in compare.yaml is not valid. Give each method a mapping.")
        entries |= {name: {"optional": True} for name in self.options("model") if name not in entries}
        return {name: build_plain(Method, entry or {}, f"{name}.") for name, entry in entries.items()}

    @cached_property
    def searches(self) -> dict[str, Search]:
        """The entries of ``search.yaml``."""
        entries = self.listed("search.yaml")
        for name in (name for name, entry in entries.items() if not isinstance(entry or {}, dict)):
            raise ConfigError(f"{name} in search.yaml is not valid. Give it a mapping with fixed or drawn.")
        return {name: build_plain(Search, entry or {}, f"search.yaml: {name}.") for name, entry in entries.items()}

    def options(self, group: str) -> list[str]:
        if group not in self._options:
            own = (self.config_dir / group).glob("*.yaml") if self.config_dir else ()
            self._options[group] = {*self.loader.get_group_options(group, ObjectType.CONFIG), *(p.stem for p in own)}
        return sorted(self._options[group])

    def hydra_config(self, overrides: Sequence[str]) -> DictConfig:
        """The config with Hydra's own node."""
        for override in map(parse, overrides):
            group, name = override.key_or_group, override.value()
            named = not override.is_delete() and (name is not None or group != "experiment")
            if group in (*GROUPS, "hydra/launcher") and named and name not in self.options(group):
                hint = f" Launchers are plugins. {how_to_install('parallel')}" if "launcher" in group else ""
                raise ConfigError(f"Unknown {group} {name!r}. {choices(str(name), self.options(group))}{hint}")
        with _config_errors():
            return compose("config", [*self._search_path, *overrides], return_hydra_config=True)

    @property
    def _search_path(self) -> list[str]:
        return [f"hydra.searchpath=['file://{_escaped(self.config_dir)}']"] if self.config_dir else []

    def show_info(self, topic: str, overrides: Sequence[str]) -> None:
        """Print what ``--info`` does in any Hydra application."""
        self.hydra_config(overrides)  # for our own messages on a wrong name
        hydra: Any = GlobalHydra.instance().hydra
        root = logging.getLogger()
        before = root.level, list(root.handlers)
        try:
            hydra.show_info(topic, "config", [*self._search_path, *overrides])
        finally:
            root.setLevel(before[0])
            root.handlers[:] = before[1]

    def complete(self, overrides: Sequence[str]) -> None:
        """Install, uninstall or answer a shell's completion, as ``-sc`` does in any Hydra application."""
        hydra: Any = GlobalHydra.instance().hydra
        with _config_errors():
            hydra.shell_completion("config", list(overrides))

    def resolve(self, overrides: Sequence[str]) -> Composed:
        structural = tuple(text for text in overrides if _is_structural(text))
        if structural not in self._bases:
            full = self.hydra_config(structural)
            tree: Any = OmegaConf.to_container(full)
            chosen = tree.pop("hydra")["runtime"]["choices"]
            self._bases[structural] = tree, {group: chosen[group] for group in GROUPS if chosen.get(group)}
        tree, chosen = self._bases[structural]
        plain = [text for text in overrides if text not in structural]
        # The seeds of a sweep share one resolution, unless some value is computed from the seed.
        seeds = [text for text in plain if re.fullmatch(r"seed=\d+", text)]
        if len(seeds) != sum(key_of(text) == "seed" for text in plain) or _reads_the_seed(repr((tree, plain))):
            seeds = []
        key = (structural, tuple(text for text in plain if text not in seeds))
        if key not in self._resolved:
            with _config_errors():
                config = OmegaConf.create(tree)
                for override in map(parse, key[1]):
                    # An unknown key is set here, and refused by the class that it was meant for.
                    OmegaConf.update(config, override.key_or_group, override.value(), merge=False)
                self._resolved[key] = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        values = deepcopy(self._resolved[key]) | ({"seed": parse(seeds[-1]).value()} if seeds else {})
        return Composed(build_plain(Config, values, ""), chosen)


def add_import_path(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def build_plain(kind: type[C], values: dict[str, Any], prefix: str) -> C:
    try:
        return kind(**values)
    except SettingsError as error:
        raise ConfigError(error.explain(prefix)) from None


def build(base: type[C], node: dict[str, Any], key: str, **harness_values: Any) -> C:
    """The object that ``node`` names with ``_target_``."""
    if "_target_" not in node:
        raise ConfigError(f"The {key} config has no _target_. Name its class, as in _target_: my_module.MyClass")
    kind = locate(str(node["_target_"]), base)
    for name in harness_values.keys() & node.keys():
        raise ConfigError(f"Unknown key {key}.{name}. Set it for the whole run, with {name}={node[name]}.")
    settings = {name: value for name, value in node.items() if name != "_target_"}
    try:
        if not re.search(r"'_\w+_':", repr(settings)):  # nothing for Hydra to build, which takes milliseconds
            return kind(**settings, **harness_values)
        return instantiate(node, **harness_values, _convert_="all")
    except Exception as raised:
        error = raised.__cause__ or raised if isinstance(raised, HydraException) else raised
        if isinstance(error, SettingsError):
            raise ConfigError(error.explain(f"{key}.")) from None
        if isinstance(error, OodError):
            raise error from None
        raise ConfigError(f"Cannot build {node['_target_']}: {error}") from error


def _reads_the_seed(config: str) -> bool:
    return bool(re.search(r"\$\{[^}]*\bseed\b", config))


def _is_structural(text: str) -> bool:
    """Whether an override changes which files are composed, or deletes a key."""
    override = parse(text)
    key = override.key_or_group
    return key in GROUPS or key.startswith(("hydra.", "hydra/")) or override.is_delete() or bool(override.package)


def _escaped(path: Path) -> str:
    return path.as_posix().replace("'", "\\'")


def _check_user_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise ConfigError(f"--config-dir {folder} is not a folder. Name the one that holds data/ or model/.")
    if folder == CONF.resolve():
        return
    for path in (path for group in GROUPS for path in (folder / group).glob("*.yaml")):
        if (CONF / path.relative_to(folder)).exists():
            raise ConfigError(f"{path} has the name of a built-in config, and Hydra would ignore it. Rename it.")


@contextmanager
def _config_errors() -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue as error:
        raise ConfigError(f"{error.full_key} has no value. Set it with {error.full_key}=VALUE.") from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        lines = [line.strip() for line in str(error).partition("Config search path")[0].splitlines()]
        cause = " ".join(line for line in lines if line and not line.startswith("object_type"))
        raise ConfigError(f"The config is not valid: {cause}") from error
