"""Stopping a run at a point of its own choosing."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


class Stopped(KeyboardInterrupt):
    """A signal stopped the run, after a checkpoint."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Collects a first Ctrl-C or SIGTERM for the loop to answer. A second acts at once."""
    received: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, frame: Any) -> None:
        received.append(number)
        restore()

    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        restore()
