"""SIGINT and SIGTERM, put off until the run is saved."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

SIGNALS = (signal.SIGINT, signal.SIGTERM)
WORKER_GRACE_SECONDS = 60


class Interrupted(KeyboardInterrupt):
    """By either signal."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


class Interrupts:
    def __init__(self) -> None:
        self.pending = 0  # a signal's number
        self._at_once = False

    @contextmanager
    def deferred(self) -> Iterator[None]:
        previous = {number: signal.signal(number, self._receive) for number in SIGNALS}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """For work that leaves nothing to save."""
        self._at_once = True
        try:
            if self.pending:
                raise Interrupted(self.pending)
            yield
        finally:
            self._at_once = False

    def _receive(self, number: int, _frame: FrameType | None) -> None:
        self.pending = number
        if self._at_once:
            raise Interrupted(number)


def outlive_signals(_worker: int) -> None:
    """Terminals and schedulers signal the data workers too, and a dead one would end the run before it is saved."""
    for number in SIGNALS:
        signal.signal(number, lambda *_: signal.alarm(WORKER_GRACE_SECONDS))
