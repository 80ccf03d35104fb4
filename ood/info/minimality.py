"""Minimal representations, for those with finitely many values: Definition 7 of the environment-modeling paper."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ood.info.variables import read


def is_minimal(representation: Any, family: Iterable[Any]) -> bool:
    """Whether it is a function of every member of the family. Each has a value, or a row of them, per input."""
    own = read(representation, "representation", discrete=True)
    members = (read(member, "family", discrete=True) for member in family)
    return all(len(np.unique((own & member).codes)) == len(np.unique(member.codes)) for member in members)
