"""Stored files know a class by the path that it had when it was first released.

Run ids, ``model.json``, a report's rows and users' YAML files hold such paths. When a class that they can name moves,
add a line for it or for its module to ``MOVED``. Pickle and MLflow's loader import a module by its stored path, so a
module that they name leaves a small file behind, which calls ``forward_from``.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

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
    "ood.data.table.dataset": "ood.data.tabular.user_table",
    "ood.data.tradeoff": "ood.data.simulated.tradeoff",
    "ood.harness.compare.saved": "ood.comparison.saved",
    "ood.models.catboost": "ood.models.trees.catboost",
    "ood.models.mixed_xgboost": "ood.models.trees.mixed_xgboost",
    "ood.models.random_trees": "ood.models.trees.random_trees",
    "ood.models.xgboost": "ood.models.trees.xgboost",
    "ood.reports.comparison.Comparison": "ood.reports.comparison.MethodComparison",
}
"""This maps the stored path of a module or a class to its present path."""

_STORED = {present: stored for stored, present in MOVED.items()}


def stored_name(path: str) -> str:
    """Return the dotted path of a class as stored files spell it. Other text is returned unchanged."""
    return _translate(path, _STORED)


def present_name(path: str) -> str:
    """Return the dotted path at which a class can be imported now. Other text is returned unchanged."""
    return _translate(path, MOVED)


def forward_from(stored_module: str) -> Callable[[str], Any]:
    """Return a ``__getattr__`` for the file that a module leaves behind at its stored path."""

    def find(name: str) -> Any:
        if name.startswith("__"):  # Python's import system asks for __path__ and the like
            raise AttributeError(name)
        module, _, name = present_name(f"{stored_module}.{name}").rpartition(".")
        return getattr(import_module(module), name)

    return find


def _translate(path: str, table: dict[str, str]) -> str:
    module, _, name = path.rpartition(".")
    if path not in table and module in table:
        return f"{table[module]}.{name}"
    return table.get(path, path)
