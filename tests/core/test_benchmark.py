import numpy as np
import pytest

from ood.core import DataError, Split, Task
from ood.core.seeds import stream


@pytest.mark.parametrize(
    ("kind", "target"), [("binary", np.nan), ("binary", 2), ("count", -1), ("count", 0.5), ("regression", np.inf)]
)
def test_a_blank_or_impossible_label_is_never_read_as_a_value(kind, target):
    with pytest.raises(DataError, match="target in row 1"):
        Split(np.zeros((3, 1)), [1, target, 0], [0, 0, 1], Task(kind))


def test_environment_labels_survive_row_selection():
    split = Split(np.zeros((3, 1)), [1, 2, 3], ["7", "007", "NA"], Task("regression"))
    assert split[np.array([1, 2])].environments() == ["007", "NA"]


def test_streams_repeat_and_differ():
    draws = [stream(seed, name).random() for seed in (0, 1) for name in ("data", "split", "weights", "batches")]
    assert len(set(draws)) == 8
    assert stream(0, "data").random() == draws[0]
