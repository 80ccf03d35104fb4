"""Where released modules are now, and the names under which stored files know their classes.

A module's first released path is its stored name for good: run ids, ``model.json``, pickles, users' YAML files and
MLflow's loader hold it. To move a module, add or change its line here.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

MOVED = {
    "ood.data.california": "ood.data.tabular.california",
    "ood.data.camelyon": "ood.data.vision.camelyon",
    "ood.data.colored_mnist": "ood.data.vision.colored_mnist",
    "ood.data.confounded": "ood.data.simulated.confounded",
    "ood.data.domains": "ood.data.vision.domains",
    "ood.data.images": "ood.data.vision.images",
    "ood.data.molecules": "ood.data.graphs.molecules",
    "ood.data.molpcba": "ood.data.graphs.molpcba",
    "ood.data.newsgroups": "ood.data.tabular.newsgroups",
    "ood.data.table": "ood.tables",
    "ood.data.table.dataset": "ood.data.tabular.user_table",
    "ood.data.tradeoff": "ood.data.simulated.tradeoff",
    "ood.effects": "ood.mixed",
    "ood.harness.cli": "ood.cli.parser",
    "ood.harness.compare": "ood.comparison",
    "ood.harness.compare.saved": "ood.comparison.saved",
    "ood.models.catboost": "ood.models.trees.catboost",
    "ood.models.mixed_xgboost": "ood.models.trees.mixed_xgboost",
    "ood.models.random_trees": "ood.models.trees.random_trees",
    "ood.models.xgboost": "ood.models.trees.xgboost",
    "ood.reports.adaptation": "ood.reports.environment_modeling.adaptation",
    "ood.reports.clusters": "ood.reports.boosting.clusters",
    "ood.reports.colored_mnist": "ood.reports.environment_modeling.colored_mnist",
    "ood.reports.decomposition": "ood.reports.environment_modeling.decomposition",
    "ood.reports.diagrams": "ood.reports.environment_modeling.diagrams",
    "ood.reports.embeddings": "ood.reports.boosting.embeddings",
    "ood.reports.graphs": "ood.reports.boosting.graphs",
    "ood.reports.information_terms": "ood.reports.boosting.information_terms",
    "ood.reports.round_bounds": "ood.reports.boosting.round_bounds",
    "ood.reports.shift": "ood.reports.boosting.shift",
    "ood.reports.tradeoff": "ood.reports.environment_modeling.tradeoff",
    "ood.reports.tree_curves": "ood.reports.boosting.tree_curves",
}
RENAMED_METHODS = {"objection": "why_unsupported"}
_STORED = {now: first for first, now in MOVED.items()}


def stored_name(path: str) -> str:
    """The dotted path of a class as stored files spell it, from either spelling. Other text is left as it is."""
    module, _, name = path.rpartition(".")
    return f"{_STORED[module]}.{name}" if module in _STORED else path


def keep_method_names(cls: type) -> None:
    """Give a class each renamed method under both names, whichever one it defines."""
    for names in RENAMED_METHODS.items():
        if len(own := [vars(cls)[name] for name in names if name in vars(cls)]) == 1:
            for name in names:
                setattr(cls, name, own[0])


class Forwarder:
    """An import hook: a released path gives the module that is now elsewhere."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, last = name.rpartition(".")
        now = MOVED.get(name) or (package in MOVED and find_spec(inner := f"{MOVED[package]}.{last}") and inner)
        return ModuleSpec(name, self, loader_state=now) if now else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = import_module(module.__spec__.loader_state)
