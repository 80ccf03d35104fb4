"""This package offers the methods as scikit-learn estimators, which ``ood`` exports by name."""

from ood.models.estimators.invariant import (
    CLoVEClassifier,
    ERMClassifier,
    ERMRegressor,
    GroupDROClassifier,
    GroupDRORegressor,
    IRMClassifier,
    IRMRegressor,
    SufficientClassifier,
    SufficientRegressor,
    VaRExClassifier,
    VaRExRegressor,
)
from ood.models.estimators.mixed import (
    MixedXGBoostClassifier,
    MixedXGBoostRegressor,
    NGMMClassifier,
    NGMMContextClassifier,
    NGMMContextRegressor,
    NGMMRegressor,
    SiteEnsembleClassifier,
    SiteEnsembleRegressor,
)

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
