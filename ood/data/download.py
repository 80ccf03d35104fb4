"""Finding raw files on this machine, and downloading those that are absent."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ood.core import MissingDataError
from ood.core.files import atomic_file, file_lock
from ood.core.progress import progress, say

_TIMEOUTS = (8, 30)  # seconds to connect, and to wait for the next bytes


@dataclass(frozen=True)
class Remote:
    """A published file. ``path`` is its place below a data folder; ``also`` lists other accepted places."""

    path: str
    url: str
    sha256: str
    size: int
    also: tuple[str, ...] = ()


@dataclass(frozen=True)
class Locations:
    """Where raw data is sought: the user's ``data_dir``, which is never written, then the download cache."""

    cache: Path
    data_dir: Path | None = None
    download: bool = True
    mirror: str | None = None
    """A base URL laid out like a data folder, used in place of the publishers."""

    def obtain(self, name: str, remotes: Sequence[Remote]) -> list[Path]:
        """The local path of each file, after downloading those that are absent."""
        paths = []
        for remote in remotes:
            try:
                paths.append(self._find(remote) or self._fetch(remote))
            except _DownloadError as error:
                raise MissingDataError(self._manual_route(name, remotes, str(error))) from None
        return paths

    def _find(self, remote: Remote) -> Path | None:
        roots = [root for root in (self.data_dir, self.cache) if root is not None]
        places = (root / place for root in roots for place in (remote.path, *remote.also))
        return next((place for place in places if place.is_file()), None)

    def _fetch(self, remote: Remote) -> Path:
        if not self.download:
            raise _DownloadError("download=false")
        target = self.cache / remote.path
        url = f"{self.mirror.rstrip('/')}/{remote.path}" if self.mirror else remote.url
        with file_lock(self.cache / ".download.lock"):
            if not target.is_file():
                say(f"Downloading {url} ({_megabytes(remote.size)})")
                with atomic_file(target) as scratch:
                    _transfer(url, remote, scratch)
        return target

    def _manual_route(self, name: str, remotes: Sequence[Remote], cause: str) -> str:
        root = self.data_dir or Path("DIR")
        steps = [
            f"  download {remote.url} ({_megabytes(remote.size)}) and save it as {root / remote.path}"
            for remote in remotes
            if not self._find(remote)
        ]
        if self.data_dir is None:
            steps.append("  then pass data_dir=DIR, or set OOD_DATA_DIR=DIR.")
        return "\n".join([f"{name} is not on this machine, and was not downloaded: {cause}.", "To get it:", *steps])


class _DownloadError(Exception):
    """The cause of a failed download, as a clause."""


def _transfer(url: str, remote: Remote, scratch: Path) -> None:
    import requests

    try:
        # Without "identity" a server may label a .gz file as encoded, and it would arrive unpacked.
        response = requests.get(url, stream=True, timeout=_TIMEOUTS, headers={"Accept-Encoding": "identity"})
    except requests.RequestException as error:
        raise _DownloadError(f"there is no connection to {url} ({type(error).__name__})") from error
    with response:
        status = response.status_code
        if status != 200:
            meaning = "the server is failing; try later" if status >= 500 else "the file is not served there"
            raise _DownloadError(f"{url} answered HTTP {status} ({meaning})")
        total, received = hashlib.sha256(), 0
        with (
            scratch.open("wb") as file,
            progress(None, remote.path, total=remote.size, unit="B", unit_scale=True) as bar,
        ):
            try:
                for block in response.iter_content(1 << 16):
                    file.write(block)
                    total.update(block)
                    received += len(block)
                    bar.update(len(block))
            except requests.RequestException as error:
                raise _DownloadError(f"the transfer from {url} broke off after {received:,} bytes") from error
    if total.hexdigest() != remote.sha256:
        raise _DownloadError(f"{url} sent {received:,} bytes that do not match the published checksum")


def _megabytes(size: int) -> str:
    return f"{max(size / 1e6, 0.1):,.1f} MB"
