"""A workbench for learning under environment shift."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
    "SufficientClassifier",
    "SufficientRegressor",
    "VaRExClassifier",
    "VaRExRegressor",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        from ood.models import estimators

        return getattr(estimators, name)
    raise AttributeError(f"module 'ood' has no attribute {name!r}")
