"""This package estimates entropy and mutual information of continuous, discrete and mixed variables, in nats."""

from ood.info.measures import conditional_mutual_information, entropy, mutual_information, sufficiency
from ood.info.support import common_support
from ood.info.uncertainty import Estimate, estimate

__all__ = [
    "Estimate",
    "common_support",
    "conditional_mutual_information",
    "entropy",
    "estimate",
    "mutual_information",
    "sufficiency",
]
