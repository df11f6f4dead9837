"""Prints the package's log to the console: progress on stdout, and warnings on stderr."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

_LOGS = [logging.getLogger(name) for name in ("sparse_nonlocal", "hydra_plugins")]


class _TqdmHandler(logging.Handler):
    """Writes through tqdm, so that a message does not break a progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        stream, prefix = (sys.stderr, "warning: ") if record.levelno >= logging.WARNING else (sys.stdout, "")
        tqdm.write(prefix + record.getMessage().encode(errors="backslashreplace").decode(), stream)
        stream.flush()


def show_log(every_rank: bool = False) -> None:
    """Print the log from now on, by default only on rank 0. DEBUG messages go to a run's text log alone."""
    for log in _LOGS:
        log.handlers, log.propagate = [_TqdmHandler(logging.INFO)], False
        log.setLevel(logging.DEBUG if every_rank or os.environ.get("RANK", "0") == "0" else logging.ERROR)


@contextmanager
def console_logging() -> Iterator[None]:
    """Print the log within a block, and then restore the calling program's logging setup."""
    before = [(log, log.handlers, log.propagate, log.level) for log in _LOGS]
    show_log()
    try:
        yield
    finally:
        for log, handlers, propagate, level in before:
            log.handlers, log.propagate = handlers, propagate
            log.setLevel(level)
