"""A parallel `map` on threads, for NumPy and torch work that releases the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")
MAX_THREADS = 4  # Each thread holds a tile's memory, and more threads would only queue for the GIL.


def in_threads(work: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Yield `work(item)` for each item, in order, with several items running at once.

    The items share the threads that torch may use, which is faster than each using all of them in turn. Only a few
    items are consumed ahead of their results, which bounds the memory.
    """
    import torch  # late, since snl-inspect need not wait for it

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
        torch.set_num_threads(threads)  # The workers' setting has also become the default for new threads.


def _use_threads(count: int) -> None:
    import torch

    torch.get_num_threads()  # A thread's first call initializes the count, which would overwrite the setting below.
    torch.set_num_threads(count)
