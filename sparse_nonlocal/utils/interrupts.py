"""SIGINT and SIGTERM, put off until the run is saved, and what they mean for worker processes."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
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
        ours = SIGNALS if threading.current_thread() is threading.main_thread() else ()  # no other thread gets any
        previous = {number: signal.signal(number, self._receive) for number in ours}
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


@contextmanager
def interruptible() -> Iterator[None]:
    """Make SIGTERM unwind the stack as Ctrl-C does, so that the work can end its own processes."""
    interrupts = Interrupts()
    with interrupts.deferred(), interrupts.allowed():
        yield


def outlive_signals(_worker: int) -> None:
    """Terminals and schedulers signal the data workers too, and a dead one would end the run before it is saved."""

    def leave_later(number: int, _frame: FrameType | None) -> None:
        timer = threading.Timer(WORKER_GRACE_SECONDS, os._exit, [128 + number])
        timer.daemon = True
        timer.start()

    for number in SIGNALS:
        signal.signal(number, leave_later)


@cache
def end_with_parent(parent: int) -> None:
    """In a worker: leave Ctrl-C to the process `parent`, and end when it does, even if it is killed outright."""
    if os.getpid() == parent:
        return

    def watch() -> None:
        while os.getppid() == parent or os.name == "nt":  # where a parent's id never changes
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
