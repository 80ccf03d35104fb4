"""Progress on long work: a bar on a terminal, an occasional line in a log."""

import sys
from collections.abc import Iterable
from typing import Any


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> Any:
    """A tqdm bar on standard error that stays silent if the work is quick."""
    from tqdm import tqdm

    live = sys.stderr.isatty()
    delay, interval = (1, 0.1) if live else (10, 10)
    return tqdm(items, desc=label, leave=False, delay=delay, mininterval=interval, **options)


def say(message: str) -> None:
    """Print a line on standard error without breaking a bar."""
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)
