"""Defers SIGINT and SIGTERM until a run is saved, and handles them in worker processes."""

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
    """Raised for SIGINT or SIGTERM, whichever `signal_number` is."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


class Interrupts:
    """Records a signal in `pending` instead of acting on it, so that training can stop at a safe point."""

    def __init__(self) -> None:
        self.pending = 0  # The number of the signal that was received, or 0.
        self._raises_at_once = False

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Within the block, record signals in `pending` instead of raising an exception."""
        # Only the main thread receives signals and may set their handlers.
        ours = SIGNALS if threading.current_thread() is threading.main_thread() else ()
        previous = {number: signal.signal(number, self._receive) for number in ours}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Inside `deferred`, raise `Interrupted` at once. This suits work that leaves nothing to save."""
        self._raises_at_once = True
        try:
            if self.pending:
                raise Interrupted(self.pending)
            yield
        finally:
            self._raises_at_once = False

    def _receive(self, number: int, _frame: FrameType | None) -> None:
        self.pending = number
        if self._raises_at_once:
            raise Interrupted(number)


@contextmanager
def interruptible() -> Iterator[None]:
    """Make SIGTERM unwind the stack as Ctrl-C does, so that the work can end its own processes."""
    interrupts = Interrupts()
    with interrupts.deferred(), interrupts.allowed():
        yield


def outlive_signals(_worker: int) -> None:
    """Make a data loader's worker survive SIGINT and SIGTERM for a while. Use it as `worker_init_fn`.

    Terminals and schedulers signal the workers too, and a dead worker would end the run before it is saved.
    """

    def leave_later(number: int, _frame: FrameType | None) -> None:
        timer = threading.Timer(WORKER_GRACE_SECONDS, os._exit, [128 + number])
        timer.daemon = True
        timer.start()

    for number in SIGNALS:
        signal.signal(number, leave_later)


@cache
def end_with_parent(parent: int) -> None:
    """Make a worker ignore Ctrl-C and exit when the process `parent` does, even if that is killed outright."""
    if os.getpid() == parent:
        return

    def watch() -> None:
        while os.getppid() == parent or os.name == "nt":  # On Windows, the parent's id never changes.
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
