import hashlib
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ood.core import ConfigError, MissingDataError, OodError
from ood.data.download import Locations, Remote
from ood.data.hub import HubFiles

CONTENT = bytes(range(256)) * 1000


@pytest.fixture
def remote(server):
    (server.root / "file.bin").write_bytes(CONTENT)
    return Remote("set/file.bin", f"{server.url}/file.bin", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


@pytest.fixture
def shards(server):
    (server.root / "data").mkdir()
    for name in ("data/a.parquet", "data/b.parquet", "other.parquet", "README.md"):
        (server.root / name).write_bytes(name.encode() + CONTENT)
    return HubFiles.parse("hf://datasets/owner/name/data")


def ranges(server):
    return [start for method, path, start in server.requests if method == "GET" and not path.startswith("/api")]


def test_a_file_is_downloaded_once_and_never_into_the_users_folder(server, remote, tmp_path):
    (tmp_path / "mine").mkdir()
    locations = Locations(tmp_path / "cache", tmp_path / "mine")
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda _: locations.obtain("Set", [remote])[0], range(4)))
    assert [path.read_bytes() for path in paths] == [CONTENT] * 4
    assert len(server.requests) == 1 and not list((tmp_path / "mine").iterdir())


def test_a_broken_transfer_resumes_and_a_passing_refusal_is_waited_out(server, remote, tmp_path):
    server.faults = [403, "break", 503, 429]
    assert Locations(tmp_path).obtain("Set", [remote])[0].read_bytes() == CONTENT
    assert ranges(server) == [None, None, *["bytes=128000-"] * 3]


def test_the_next_command_resumes_where_a_failed_one_stopped(server, remote, tmp_path):
    server.faults = ["break", 404]
    with pytest.raises(MissingDataError, match="HTTP 404"):
        Locations(tmp_path).obtain("Set", [remote])
    assert Locations(tmp_path).obtain("Set", [remote])[0].read_bytes() == CONTENT
    assert ranges(server)[-1] == "bytes=128000-"


def test_a_partial_file_that_is_too_long_starts_again(remote, tmp_path):
    (tmp_path / ".partial/set").mkdir(parents=True)
    (tmp_path / ".partial/set/file.bin").write_bytes(CONTENT * 2)
    assert Locations(tmp_path).obtain("Set", [remote])[0].read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("faults", "message", "attempts"),
    [([404], "HTTP 404", 1), ([500] * 9, "HTTP 500", 5), (["other bytes"], "checksum", 1)],
)
def test_a_lasting_failure_gives_its_cause_and_the_manual_route(server, remote, tmp_path, faults, message, attempts):
    server.faults = list(faults)
    with pytest.raises(MissingDataError, match=message) as caught:
        Locations(tmp_path).obtain("Set", [remote])
    assert f"download {remote.url} (0.3 MB) and save it as DIR/set/file.bin" in str(caught.value)
    assert len(server.requests) == attempts and not (tmp_path / remote.path).exists()


def test_no_connection(remote, tmp_path):
    with socket.socket() as closed, pytest.raises(MissingDataError, match=r"the connection to .* failed"):
        closed.bind(("127.0.0.1", 0))
        Locations(tmp_path).obtain("Set", [replace(remote, url=f"http://127.0.0.1:{closed.getsockname()[1]}/x")])


def test_a_mirror_replaces_the_publisher_and_download_false_asks_neither(server, remote, tmp_path):
    locations, remote = Locations(tmp_path, mirror=f"{server.url}/"), replace(remote, path="file.bin", url="unused")
    with pytest.raises(MissingDataError, match="download=false"):
        replace(locations, download=False).obtain("Set", [remote])
    locations.obtain("Set", [remote])
    assert server.requests == [("GET", "/file.bin", None)]


def test_a_disk_without_room_stops_before_any_byte_arrives(server, remote, shards, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=200_000))
    with pytest.raises(OodError, match=r"needs 0\.3 MB .* 0\.2 MB is free.* store=DIR"):
        Locations(tmp_path).obtain("Set", [remote])
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    with pytest.raises(OodError, match=r"needs 2\.5 MB"):
        shards.obtain("Set", Locations(tmp_path), decoded_size=2 * 10**6)
    assert not ranges(server)


def test_the_hub_resumes_retries_and_is_not_asked_again(server, shards, tmp_path):
    server.faults = [503, "break", None, 403]
    files = shards.obtain("Set", Locations(tmp_path))
    assert [file.read_bytes() for file in files] == [b"data/a.parquet" + CONTENT, b"data/b.parquet" + CONTENT]
    assert ranges(server) == [None, None, "bytes=128000-", None, None]
    server.requests.clear()
    assert shards.obtain("Set", Locations(tmp_path, download=False)) == files and not server.requests


def test_a_failure_on_the_hub_keeps_the_finished_files_and_names_another_route(server, shards, tmp_path):
    server.faults = [None, "other bytes"]
    with pytest.raises(MissingDataError, match=r"(?s)b\.parquet arrived with other.*hf download owner/name.*path=DIR"):
        shards.obtain("Set", Locations(tmp_path))
    assert not shards.downloaded(Locations(tmp_path))
    assert len(shards.obtain("Set", Locations(tmp_path))) == 2 and len(ranges(server)) == 3


def test_a_branch_stays_where_it_was_until_it_is_followed(server, shards, tmp_path):
    first, _ = shards.obtain("Set", Locations(tmp_path))
    (server.root / "data/a.parquet").write_bytes(b"new")
    assert shards.obtain("Set", Locations(tmp_path))[0].read_bytes() != b"new"
    shards.follow_branch(Locations(tmp_path))
    assert first.read_bytes() == b"new" and len(ranges(server)) == 3


def test_addresses_on_the_hub(shards, tmp_path):
    converted = HubFiles("a/b.c", "refs/convert/parquet", "default/train")
    assert HubFiles.parse("hf://datasets/a/b.c@refs/convert/parquet/default/train/") == converted
    assert HubFiles.parse("hf://datasets/a/b@v1") == HubFiles("a/b", "v1")
    with pytest.raises(ConfigError, match="hf://datasets/OWNER/NAME"):
        HubFiles.parse("hf://a/b")
    with pytest.raises(MissingDataError, match="no Parquet files at nowhere"):
        replace(shards, inside="nowhere").obtain("Set", Locations(tmp_path))
