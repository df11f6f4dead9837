"""Three stages that overlap: while one file is in the network, the next is read and the last is written."""

import copy
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from sparse_nonlocal.errors import BadFileError

T = TypeVar("T")


def overlapped(
    jobs: Iterable[T],
    read: Callable[[T], Any],
    compute: Callable[[T, Any], Any],
    write: Callable[[T, Any], None],
    fit_together: Callable[[T, T], bool],
) -> Iterator[tuple[T, BadFileError | None]]:
    """Yield each job once it is written, or with what was wrong with its file.

    A job is read ahead only if it will `fit_together` in memory with the one before.
    """
    jobs = iter(jobs)
    job, writing = next(jobs, None), None
    ahead: Future[Any] | None = None
    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
        while job is not None:
            reading, following, outcome = ahead, next(jobs, None), Future[None]()
            try:
                ahead = None
                prepared = reading.result() if reading else read(job)
                if following is not None and fit_together(job, following):
                    ahead = reader.submit(read, following)
                outcome = writer.submit(write, job, compute(job, prepared))
            except BadFileError as error:
                outcome.set_exception(copy.copy(error))  # without the traceback, which holds its arrays
            reading = prepared = None
            if writing:
                yield _finished(*writing)
            writing, job = (job, outcome), following
        if writing:
            yield _finished(*writing)


def _finished(job: T, outcome: Future[None]) -> tuple[T, BadFileError | None]:
    try:
        outcome.result()
    except BadFileError as error:
        return job, copy.copy(error)
    return job, None
