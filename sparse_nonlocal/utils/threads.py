"""Work that NumPy and torch do without Python's lock, spread over threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

import torch

A = TypeVar("A")
B = TypeVar("B")
MAX_THREADS = 4  # each holds a tile's memory, and more would queue for the lock


def in_threads(work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """As `map`, but the items share out the threads that torch may use, which is faster than each taking all.

    Only a few items are taken ahead of their results.
    """
    items, threads = iter(items), torch.get_num_threads()
    first = list(islice(items, min(threads, MAX_THREADS)))
    if len(first) < 2:
        yield from map(work, chain(first, items))
        return
    running: deque[Future[B]] = deque()
    try:
        with ThreadPoolExecutor(len(first), initializer=_use_threads, initargs=(threads // len(first),)) as pool:
            for item in chain(first, items):
                running.append(pool.submit(work, item))
                if len(running) > len(first):
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    finally:
        torch.set_num_threads(threads)  # the workers' number has become that of any new thread


def _use_threads(count: int) -> None:
    torch.get_num_threads()  # a thread's first call would overwrite what was set before it
    torch.set_num_threads(count)
