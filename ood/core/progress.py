"""Progress on long work: a bar on a terminal, an occasional line in a log."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_quiet = ContextVar("quiet", default=False)


@contextmanager
def quiet() -> Iterator[None]:
    """No bars: the work is one step of something that has its own."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> Any:
    """A tqdm bar on standard error that stays silent if the work is quick."""
    from tqdm import tqdm

    live = sys.stderr.isatty()
    delay, interval = (1, 0.1) if live else (10, 10)
    options |= {"disable": True} if _quiet.get() else {}
    return tqdm(items, desc=label, leave=False, delay=delay, mininterval=interval, **options)


def say(message: str) -> None:
    """Print a line on standard error without breaking a bar."""
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)
