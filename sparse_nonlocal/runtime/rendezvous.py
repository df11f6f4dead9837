"""How the ranks of one attempt find each other.

torchrun's store outlives a restart, and still holds the addresses of the dead ranks. Nothing in the environment names
the attempt, since each launcher counts only its own restarts. So rank 0 makes up a name, and gives it to each rank
in answer to a random token that no earlier attempt can have used.
"""

import time
import uuid
from collections.abc import Callable

import torch.distributed as dist

from sparse_nonlocal.errors import UserError

SECONDS_TO_JOIN = 300  # the launchers have just met, so the ranks differ only in how fast they start


def store_of_this_attempt(rank: int, size: int) -> dist.Store:
    """The key-value store in which the ranks meet, kept apart from that of any attempt before a restart."""
    store = dist.PrefixStore("sparse_nonlocal", next(dist.rendezvous("env://"))[0])
    attempt = _name_attempt(store, size) if rank == 0 else _ask_for_attempt(store, rank)
    return dist.PrefixStore(attempt, store)


def _name_attempt(store: dist.Store, size: int) -> str:
    attempt, absent = uuid.uuid4().hex, set(range(1, size))

    def answer_all() -> bool:
        for rank in list(absent):
            if store.check([f"{attempt}/joined/{rank}"]):
                absent.remove(rank)
            elif store.check([f"token/{rank}"]):  # perhaps a dead rank's, which then never joins
                store.set(f"answer/{store.get(f'token/{rank}').decode()}", attempt)
        return not absent

    _wait_until(answer_all, absent)
    return attempt


def _ask_for_attempt(store: dist.Store, rank: int) -> str:
    token = uuid.uuid4().hex
    store.set(f"token/{rank}", token)
    _wait_until(lambda: store.check([f"answer/{token}"]), {0})
    attempt = store.get(f"answer/{token}").decode()
    store.set(f"{attempt}/joined/{rank}", "")
    return attempt


def _wait_until(done: Callable[[], bool], absent: set[int]) -> None:
    deadline = time.monotonic() + SECONDS_TO_JOIN
    while not done():
        if time.monotonic() > deadline:
            raise UserError(f"Rank {min(absent)} has not joined within {SECONDS_TO_JOIN} s. See its launcher's output.")
        time.sleep(0.05)
