"""A result is replaced in one step, and a user's files survive it."""

import os
import signal
import sys
from itertools import count
from pathlib import Path

import pytest

from ood.core import OodError, ownership
from ood.core.files import is_scratch, scratch_beside
from ood.core.ownership import LEDGER, replacing

FILES = {"old": ["report.html", "model/a.json", "model/trees.ubj"], "new": ["report.html", "model/a.json", "model/b"]}
WHOLE = [dict.fromkeys(names, version) for version, names in FILES.items()]
NOTES = ("notes.txt", "model/notes.txt")


def write(folder, version):
    with replacing(folder, prune="model") as scratch:
        (scratch / "report.html").write_text(version)
        with replacing(scratch / "model", prune=".") as model:
            for name in FILES[version][1:]:
                (model / Path(name).name).write_text(version)


def visible(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.name != LEDGER)
    return {path.as_posix(): (folder / path).read_text() for path in paths if not any(map(is_scratch, path.parts))}


def is_killed_at(step, folder):
    """Write the new result in a child that dies just before its so-manyth change of the file system."""
    if not (child := os.fork()):
        steps = count()

        def watch(event, arguments):
            if event.startswith(("os.re", "os.link", "os.mkdir", "os.rmdir", "ctypes.dlopen")) and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(watch)
        try:
            write(folder, "new")
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux swaps two folders")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("can_swap", [True, False])
def test_a_kill_at_any_step_leaves_one_result_and_the_next_write_tidies_up(tmp_path, monkeypatch, can_swap):
    if not can_swap:
        monkeypatch.setattr(ownership, "exchange", lambda one, other: False)
    write(folder := tmp_path / "result", "old")
    for name in NOTES:
        (folder / name).write_text("mine")
    seen = []
    for step in count():
        was_killed, left = is_killed_at(step, folder), visible(folder)
        assert [left.pop(name) for name in NOTES] == ["mine", "mine"]
        assert left in WHOLE if can_swap else len(set(left.values())) <= 1
        seen.append(left)
        write(folder, "old")
        assert visible(folder) == WHOLE[0] | dict.fromkeys(NOTES, "mine") and not list(tmp_path.rglob("*.tmp"))
        if not was_killed:
            break
    assert seen[0] == WHOLE[0] and seen[-2] == WHOLE[1]


def test_the_working_folder_can_be_replaced_and_stays_the_same_folder(tmp_path, monkeypatch):
    write(tmp_path / "result", "old")
    monkeypatch.chdir(tmp_path / "result")
    write(Path(), "new")
    assert visible(Path()) == WHOLE[1] and Path().samefile(tmp_path / "result")


def test_a_running_writers_scratch_and_a_result_within_the_folder_stay(tmp_path):
    with replacing(tmp_path / "model", prune=".") as scratch:
        (scratch / "a").write_text("one")
    write(tmp_path / "model" / "another", "old")
    (in_use := scratch_beside(tmp_path / "model")).mkdir()
    with replacing(tmp_path / "model", prune=".") as scratch:
        (scratch / "b").write_text("two")
    assert in_use.exists() and visible(tmp_path / "model" / "another") == WHOLE[0]
    assert not (tmp_path / "model" / "a").exists()


def test_a_changed_file_is_not_replaced(tmp_path):
    write(tmp_path / "result", "old")
    (tmp_path / "result" / "model" / "a.json").write_text("edited")
    with pytest.raises(OodError, match="will not overwrite"):
        write(tmp_path / "result", "new")
    assert visible(tmp_path / "result") == WHOLE[0] | {"model/a.json": "edited"}
