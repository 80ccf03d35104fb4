"""The types that every other layer shares."""

from ood.core.benchmark import Benchmark, DataInfo, Split, Task, Truth
from ood.core.component import Component
from ood.core.errors import ConfigError, DataError, DivergenceError, MissingDataError, OodError
from ood.core.families import Family
from ood.core.inputs import Graphs, Images
from ood.core.model import Model
from ood.core.prediction import Categorical, Gaussian, GaussianMixture, Poisson, Prediction

__all__ = [
    "Benchmark",
    "Categorical",
    "Component",
    "ConfigError",
    "DataError",
    "DataInfo",
    "DivergenceError",
    "Family",
    "Gaussian",
    "GaussianMixture",
    "Graphs",
    "Images",
    "MissingDataError",
    "Model",
    "OodError",
    "Poisson",
    "Prediction",
    "Split",
    "Task",
    "Truth",
]
