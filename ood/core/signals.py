"""Ctrl-C and SIGTERM: stopping on them, and holding them back where a stop would do harm."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_received: list[int] = []


class Stopped(KeyboardInterrupt):
    """A signal asked the command to stop. Its only argument is the signal's number."""


@contextmanager
def _handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {n: signal.signal(n, handler) for n in numbers if signal.getsignal(n) is not signal.SIG_IGN}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Raise ``Stopped`` on either signal."""

    def stop(number: int, frame: object) -> None:
        _received.append(number)
        raise Stopped(number)

    try:
        with _handling(stop):
            yield
    finally:
        _received.clear()


def raise_if_stopped() -> None:
    """Raise ``Stopped`` again if a library has swallowed it, and may have cut its work short."""
    if _received:
        raise Stopped(_received[0])


@contextmanager
def uninterrupted() -> Iterator[list[int]]:
    """Hold both signals back until the block ends. The yielded list shows those that are waiting."""
    held: list[int] = []
    try:
        with _handling(lambda number, _: held.append(number)):
            yield held
    finally:
        if held:
            signal.raise_signal(held[0])
