import os
import signal

import pandas as pd
import pytest

from ood.core import OodError
from ood.core.files import atomic_folder, read_record, write_record
from ood.core.signals import uninterrupted
from ood.core.tables import read_csv, write_csv


def test_a_failed_write_leaves_the_old_folder_and_no_scratch(tmp_path):
    with atomic_folder(tmp_path / "run") as folder:
        (folder / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "run") as folder:
        (folder / "a").write_text("new")
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert (tmp_path / "run" / "a").read_text() == "old"


def test_a_signal_waits_for_the_block_and_is_then_delivered():
    reached = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        os.kill(os.getpid(), signal.SIGINT)
        reached.append("end")
    assert reached == ["end"]


def test_a_newer_format_is_refused(tmp_path):
    write_record(tmp_path / "run.json", 2, {})
    with pytest.raises(OodError, match=r"format 2.*Upgrade"):
        read_record(tmp_path / "run.json", 1)


def test_text_stays_text_in_a_spreadsheet_and_when_read_back(tmp_path):
    names = ["=1+1", "@cmd", "-x", "'quoted", "007", "NA", "-0.5", "a,b", ""]
    write_csv(pd.DataFrame({"site": names, "value": 0.1 + 0.2}), tmp_path / "t.csv")
    raw = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)["site"]
    assert raw.tolist() == ["'=1+1", "'@cmd", "'-x", "''quoted", "007", "NA", "-0.5", "a,b", ""]
    table = read_csv(tmp_path / "t.csv", numeric=["value"])
    assert table["site"].tolist() == names
    assert (table["value"] == 0.1 + 0.2).all()
