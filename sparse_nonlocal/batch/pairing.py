"""Which queries attend to which keys, laid out as dense batches. The layout depends only on the voxels."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.sparse import Sparse

MAX_VOXELS = 250_000
SMALL_ON_CPU, SMALL_ON_GPU = 64, 256


class Bucket(NamedTuple):
    """One dense batch of groups. `queries` and `keys` hold row numbers as `[groups, longest]`, padded by repetition.

    `key_mask` has the shape of `keys` and is False at the padding. It is None if no key is padding.
    """

    queries: Tensor
    keys: Tensor
    key_mask: Tensor | None


class Pairing(NamedTuple):
    """The layout in which each group of `queries` attends to the same group of `keys`.

    Every row is a query exactly once. Groups of keys may overlap.
    """

    queries: Groups
    keys: Groups
    buckets: list[Bucket]
    places: Tensor  # where each query's result stands among those of all buckets
    too_large: tuple[int, int] | None  # the query and key counts of a group that is too large for full attention


def pair(queries: Groups, keys: Groups) -> Pairing:
    """Pair each group of `queries` with the same group of `keys`, in buckets of groups that have similar sizes."""
    members = defaultdict(list)
    for group, counts in enumerate(zip(queries.sizes, keys.sizes, strict=True)):
        members[bucket_of(*counts, queries.rows.device)].append(group)
    return pair_in_buckets(queries, keys, members.values())


def pair_in_buckets(queries: Groups, keys: Groups, members: Iterable[list[int]]) -> Pairing:
    """Pair the groups as `pair` does, with one bucket for each list of group numbers in `members`."""
    buckets, targets, spare = [], [queries.rows[:0]], len(queries.rows)
    for groups in members:
        rows, mask = _padded_rows(queries, groups)
        buckets.append(Bucket(rows, *((rows, mask) if keys is queries else _padded_rows(keys, groups))))
        # Padding is sent to a spare slot, since selecting by a mask would make the host wait for the device.
        targets.append((rows if mask is None else rows.where(mask, spare)).flatten())
    slots = torch.cat(targets)
    places = slots.new_empty(spare + 1).scatter_(0, slots, torch.arange(len(slots), device=slots.device))[:-1]
    sizes = zip(queries.sizes, keys.sizes, strict=True)
    too_large = next((counts for counts in sizes if math.prod(counts) > MAX_VOXELS**2), None)
    return Pairing(queries, keys, buckets, places, too_large)


def within_samples(x: Sparse) -> Pairing:
    """Return the pairing in which each row of `x` attends to all rows of its sample."""
    return pair(samples := Groups.of_samples(x), samples)


def one_of(pairings: Sequence[Pairing], index: Tensor) -> Pairing:
    """Return `pairings[index]` without reading `index` (`[1]`) on the host. All must have the same group sizes."""

    def pick(rows: list[Tensor]) -> Tensor:
        return torch.stack(rows).index_select(0, index)[0]

    first = pairings[0]
    queries = Groups(pick([each.queries.rows for each in pairings]), first.queries.counts)
    keys = Groups(pick([each.keys.rows for each in pairings]), first.keys.counts)
    buckets = [
        Bucket(pick([bucket.queries for bucket in alike]), pick([bucket.keys for bucket in alike]), alike[0].key_mask)
        for alike in zip(*(each.buckets for each in pairings), strict=True)
    ]
    return Pairing(queries, keys, buckets, pick([each.places for each in pairings]), first.too_large)


def bucket_of(query_count: int, key_count: int, device: torch.device) -> tuple[int, int]:
    """Return a key that is equal for the groups that share a bucket.

    All small groups share one. Otherwise a CPU joins only equal sizes, while a GPU, on which each call is costly, pads
    a group to at most twice its size.
    """
    if device.type == "cpu":
        return max(query_count, SMALL_ON_CPU), max(key_count, SMALL_ON_CPU)
    return (max(query_count, SMALL_ON_GPU) - 1).bit_length(), (max(key_count, SMALL_ON_GPU) - 1).bit_length()


def _padded_rows(groups: Groups, members: list[int]) -> tuple[Tensor, Tensor | None]:
    sizes = [groups.sizes[member] for member in members]
    chosen = torch.tensor(members).to(groups.rows.device, non_blocking=True)[:, None]
    steps = torch.arange(max(sizes), device=groups.rows.device)
    if min(sizes) == max(sizes):
        return groups.rows[groups.starts[chosen] + steps], None
    counts = groups.counts[chosen]
    return groups.rows[groups.starts[chosen] + steps.minimum(counts - 1)], steps < counts
