"""Reading the 20 Newsgroups posts, and taking off what gives a post's group away."""

from __future__ import annotations

import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

_QUOTING = re.compile(r"^(?:[>|]|In article|Quoted from)|writes in|(?:writes|wrote|says|said):")
_POST = re.compile(r"(?:^|/)20news-bydate-(train|test)/([^/.][^/]*)/(\d+)$")
DAMAGE = (OSError, EOFError, ValueError, tarfile.TarError, zlib.error)


def read_posts(path: Path) -> list[tuple[str, str]]:
    """Return each post's group and body, in one order whether ``path`` is the archive or the folder it unpacks into."""
    posts = {}
    for name, content in _files(path):
        if match := _POST.search(name):
            posts[match[2], match[1], int(match[3])] = body(content.decode("latin-1").replace("\r\n", "\n"))
    if not posts:
        raise ValueError("it has no posts in 20news-bydate-train or 20news-bydate-test")
    return [(key[0], posts[key]) for key in sorted(posts)]


def body(post: str) -> str:
    """Return the post without its header, its last paragraph (taken for a signature) and the lines that quote others.

    This is the text that scikit-learn gives with ``remove=("headers", "footers", "quotes")``.
    """
    text = post.partition("\n\n")[2]
    lines = text.strip().split("\n")
    rule = max((number for number, line in enumerate(lines) if not line.strip().strip("-")), default=0)
    return "\n".join(line for line in (lines[:rule] if rule else text.split("\n")) if not _QUOTING.search(line))


def files_of(path: Path) -> list[Path]:
    return sorted(path.glob("20news-bydate-*/*/*")) if path.is_dir() else [path]


def _files(path: Path) -> Iterator[tuple[str, bytes]]:
    if path.is_dir():
        yield from ((file.as_posix(), file.read_bytes()) for file in files_of(path) if file.is_file())
        return
    with tarfile.open(path) as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content.read()
        while archive.fileobj.read(1 << 20):  # gzip checks its CRC only at the very end
            pass
