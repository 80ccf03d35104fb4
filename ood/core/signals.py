"""A command stops on Ctrl-C, SIGTERM and a scheduler's warning, but holds them back where a stop would do harm."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_STOPS = (signal.SIGINT, signal.SIGTERM)
_received: list[int] = []


class Stopped(KeyboardInterrupt):
    """A signal asked the command to stop. Its only argument is the signal's number."""


def _warnings() -> list[int]:
    """Return the signals by which a scheduler announces a time limit or a preemption, if a launcher listens."""
    numbers = (getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name))
    return [number for number in numbers if callable(signal.getsignal(number))]


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[dict[int, Any]]:
    """Install a handler for the block, and yield the handlers that it replaces."""
    numbers = numbers if threading.current_thread() is threading.main_thread() else ()
    previous = {n: signal.signal(n, handler) for n in numbers if signal.getsignal(n) is not signal.SIG_IGN}
    try:
        yield previous
    finally:
        for number, old in previous.items():
            signal.signal(number, old)


@contextmanager
def stop_on_signals() -> Iterator[None]:
    """Raise ``Stopped`` on Ctrl-C and SIGTERM."""

    def stop(number: int, frame: object) -> None:
        _received.append(number)
        raise Stopped(number)

    try:
        with _handling(_STOPS, stop):
            yield
    finally:
        _received.clear()


@contextmanager
def stop_on_requeue() -> Iterator[None]:
    """Let the launcher's handler of a scheduler's warning end the block, whatever runs in it.

    The handler of submitit queues the task again and raises ``SystemExit``, which would pass for a failure of the fit
    that it interrupts. Inside the block that exit travels as ``Stopped``, and it is raised as itself at the end.
    """
    endings: list[BaseException] = []

    def stop(number: int, frame: object) -> None:
        if not endings:
            try:
                return launcher_handlers[number](number, frame)
            except (Exception, SystemExit) as ending:
                endings.append(ending)
        _received.append(number)
        raise Stopped(number)

    launcher_handlers: dict[int, Any] = {number: signal.getsignal(number) for number in _warnings()}
    try:
        with _handling(launcher_handlers, stop):
            yield
    finally:
        if endings:
            _received.clear()
            raise endings[0]


def raise_if_stopped() -> None:
    """Raise ``Stopped`` again if a library has swallowed it, and may have cut its work short."""
    if _received:
        raise Stopped(_received[0])


@contextmanager
def uninterrupted() -> Iterator[Callable[[], bool]]:
    """Hold Ctrl-C, SIGTERM and a scheduler's warning back until the block ends.

    This yields a function for the callbacks of a library that would swallow an exception. It runs the handlers of the
    waiting signals, and returns whether the work may go on. What a handler raises is raised when the block ends.
    """
    held: list[int] = []
    raised: list[BaseException] = []

    def may_go_on() -> bool:
        while held and callable(previous[held[0]]) and not raised:
            number = held.pop(0)
            try:
                previous[number](number, None)
            except BaseException as error:
                raised.append(error)
        return not (held or raised)

    try:
        with _handling([*_STOPS, *_warnings()], lambda number, _: held.append(number)) as previous:
            yield may_go_on
    finally:
        for number in dict.fromkeys(held):
            signal.raise_signal(number)
        if raised:
            raise raised[0]
