import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ood.core import MissingDataError
from ood.data.download import Locations, Remote

CONTENT = bytes(range(256)) * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        case = self.path.split("/")[1]
        body = b"<html>Sign in</html>" if case == "page" else CONTENT
        self.send_response(int(case) if case.isdigit() else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if not case.isdigit():
            self.wfile.write(body[: len(body) // 2] if case == "half" else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def remote(url):
    return Remote("set/file.bin", url, hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


def test_a_file_is_downloaded_once_and_never_into_the_users_folder(server, tmp_path):
    (tmp_path / "mine").mkdir()
    locations = Locations(tmp_path / "cache", tmp_path / "mine")
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda _: locations.obtain("Set", [remote(f"{server.url}/good")])[0], range(4)))
    assert [path.read_bytes() for path in paths] == [CONTENT] * 4
    assert server.requests == ["/good"] and not list((tmp_path / "mine").iterdir())


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("404", "404 .the file is not served"),
        ("500", "500 .the server is failing"),
        ("half", "broke off"),
        ("page", "checksum"),
    ],
)
def test_each_failure_has_its_message_and_the_manual_route_and_leaves_no_file(server, tmp_path, case, message):
    with pytest.raises(MissingDataError, match=message) as caught:
        Locations(tmp_path).obtain("Set", [remote(f"{server.url}/{case}")])
    assert f"download {server.url}/{case} (0.3 MB) and save it as DIR/set/file.bin" in str(caught.value)
    assert not list((tmp_path / "set").iterdir())


def test_no_connection(tmp_path):
    with socket.socket() as closed, pytest.raises(MissingDataError, match="no connection"):
        closed.bind(("127.0.0.1", 0))
        Locations(tmp_path).obtain("Set", [remote(f"http://127.0.0.1:{closed.getsockname()[1]}/x")])


def test_a_mirror_replaces_the_publisher_and_download_false_asks_neither(server, tmp_path):
    locations = Locations(tmp_path, mirror=f"{server.url}/good/")
    with pytest.raises(MissingDataError, match="download=false"):
        replace(locations, download=False).obtain("Set", [remote(f"{server.url}/404")])
    locations.obtain("Set", [remote(f"{server.url}/404")])
    assert server.requests == ["/good/set/file.bin"]
