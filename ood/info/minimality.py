"""This module tests Definition 7 of the environment-modeling paper, for representations with finitely many values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ood.info.variables import read


def is_minimal(representation: Any, family: Iterable[Any]) -> bool:
    """Return whether the representation is a function of every member of the family.

    The representation and each member have one value, or one row of values, per input.
    """
    candidate = read(representation, "representation", discrete=True)
    members = (read(member, "family", discrete=True) for member in family)
    return all(len(np.unique((candidate & member).codes)) == len(np.unique(member.codes)) for member in members)
