"""How a long operation talks to its caller, and hears that it is no longer wanted."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

POLL_SECONDS = 0.2  # waits answer within a second of the event


class Cancelled(Exception):
    """Raised inside a long operation when its caller no longer waits for it."""


class Progress:
    """Carries an operation's progress to its caller, and the caller's cancellation back."""

    def __init__(self, listener: Callable[[str], None] | None = None) -> None:
        self._listener = listener
        self._cancelled = threading.Event()
        self._on_cancel: list[Callable[[], None]] = []

    def report(self, message: str) -> None:
        if self._listener and not self._cancelled.is_set():
            self._listener(message)

    def cancel(self) -> None:
        self._cancelled.set()
        for action in list(self._on_cancel):
            action()

    @contextmanager
    def on_cancel(self, action: Callable[[], None]) -> Iterator[None]:
        """For work that blocks, and so cannot poll."""
        self._on_cancel.append(action)
        try:
            yield
        finally:
            self._on_cancel.remove(action)

    def polling(self, timeout: float, interval: float = POLL_SECONDS) -> Iterator[None]:
        """Yields at once, then at each interval, and a last time at the deadline."""
        deadline = time.monotonic() + timeout
        yield
        while (left := deadline - time.monotonic()) > 0:
            if self._cancelled.wait(min(interval, left)):
                raise Cancelled
            yield
