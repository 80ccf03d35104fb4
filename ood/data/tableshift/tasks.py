"""What TableShift fixes for each task: the domains held out, the split rule and the published sizes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

TaskName = Literal["readmission", "foodstamps", "diabetes", "income", "unemployment"]
SPLITS = {
    "train": "train",
    "val": "validation",
    "test_id": "id_test",
    "val_ood": "ood_validation",
    "test_ood": "ood_test",
}
"""Our name for each split, and TableShift's."""
_SEED = 264738


@dataclass(frozen=True)
class Spec:
    official_name: str
    domain: str
    """What an environment is; its name is this and its code."""
    held_out: Sequence[int]
    sizes: tuple[int, ...]
    """The published rows of each of ``SPLITS``."""
    rarest_level: float = 0.0
    """Levels with a smaller share of the training rows are pooled."""

    def split(self, domain: np.ndarray) -> dict[str, np.ndarray]:
        """Return the row numbers of each split. They depend on the order of the rows."""
        from sklearn.model_selection import train_test_split

        unseen = np.isin(domain, self.held_out)
        train, rest = train_test_split(np.flatnonzero(~unseen), test_size=0.2, random_state=_SEED)
        val, test_id = train_test_split(rest, test_size=0.5, random_state=_SEED)
        test_ood, val_ood = train_test_split(np.flatnonzero(unseen), test_size=0.1, random_state=_SEED)
        return dict(zip(SPLITS, (train, val, test_id, val_ood, test_ood), strict=True))


SPECS: dict[str, Spec] = {
    "readmission": Spec("diabetes_readmission", "source", (7,), (34_288, 4_286, 4_287, 5_664, 50_968), 0.01),
    "foodstamps": Spec("acsfoodstamps", "division", (6,), (629_018, 78_627, 78_628, 5_431, 48_878)),
    "diabetes": Spec("brfss_diabetes", "race", range(2, 7), (969_229, 121_154, 121_154, 23_264, 209_375)),
    "income": Spec("acsincome", "division", (1,), (1_264_123, 158_015, 158_016, 8_435, 75_911)),
    "unemployment": Spec("acsunemployment", "schooling", range(1, 16), (1_290_915, 161_364, 161_365, 18_179, 163_611)),
}
