"""ood is a workbench for learning under environment shift."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ood.comparison.compare import compare as compare
    from ood.comparison.validate import validate as validate
    from ood.harness.runs.reading import load_model as load_model
    from ood.harness.runs.reading import runs as runs
    from ood.models.estimators import (
        CLoVEClassifier,
        ERMClassifier,
        ERMRegressor,
        GroupDROClassifier,
        GroupDRORegressor,
        IRMClassifier,
        IRMRegressor,
        MixedXGBoostClassifier,
        MixedXGBoostRegressor,
        NGMMClassifier,
        NGMMContextClassifier,
        NGMMContextRegressor,
        NGMMRegressor,
        SiteEnsembleClassifier,
        SiteEnsembleRegressor,
        SufficientClassifier,
        SufficientRegressor,
        VaRExClassifier,
        VaRExRegressor,
    )

__version__ = "0.1.0"
__all__ = [
    "CLoVEClassifier",
    "ERMClassifier",
    "ERMRegressor",
    "GroupDROClassifier",
    "GroupDRORegressor",
    "IRMClassifier",
    "IRMRegressor",
    "MixedXGBoostClassifier",
    "MixedXGBoostRegressor",
    "NGMMClassifier",
    "NGMMContextClassifier",
    "NGMMContextRegressor",
    "NGMMRegressor",
    "SiteEnsembleClassifier",
    "SiteEnsembleRegressor",
    "SufficientClassifier",
    "SufficientRegressor",
    "VaRExClassifier",
    "VaRExRegressor",
]


def __getattr__(name: str) -> Any:
    if name in ("compare", "validate"):  # not in __all__, since they load Hydra
        return getattr(import_module(f"ood.comparison.{name}"), name)
    if name in ("runs", "load_model"):
        return getattr(import_module("ood.harness.runs.reading"), name)
    if name in __all__:
        from ood.models import estimators

        return getattr(estimators, name)
    raise AttributeError(f"module 'ood' has no attribute {name!r}")
