"""Giving a batch's prefetched geometry the fixed structure that the compiler needs, and fixed sizes for CUDA graphs.

A padded row feeds no other row, so padding changes no result as long as reductions over rows leave it out.
`PaddedGroups` does so for pooling, and `masked_layers` for batch normalization.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.pairing import Bucket, Pairing, pair_in_buckets
from sparse_nonlocal.engine.coordinates.map import CoordinateMap
from sparse_nonlocal.experimental.prefetch import FIND_KERNEL_MAP, Plan, PrefetchingManager, arrange
from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.integers import round_up

HEADROOM = 1.15
CapacityOf = Callable[[str, int], int]  # from the name of an axis and its size to its padded size


class Capacities:
    """The padded size of each axis. A size that has never varied is kept. Any other gets headroom, and only grows."""

    def __init__(self) -> None:
        self._first: dict[Hashable, int] = {}
        self._grown: dict[Hashable, int] = {}

    def capacity(self, owner: Hashable, axis: str, size: int) -> int:
        """Return the padded size for an axis of `owner` that has `size` in this batch."""
        name = owner, axis
        first = self._first.setdefault(name, size)
        outgrown = size > self._grown[name] if name in self._grown else size != first
        if outgrown:
            self._grown[name] = round_up(int(HEADROOM * max(size, first)), 8)
        return self._grown.get(name, size)


@dataclass(frozen=True, eq=False)
class PaddedGroups(Groups):
    """Groups whose padded rows belong to the first group but are left out of `reduce`. Their `rows` are not listed."""

    valid_mask: Tensor  # `[rows, 1]`, False at the padding

    def reduce(self, values: Tensor, mode: str) -> Tensor:
        return super().reduce(values.where(self.valid_mask, -torch.inf if mode == "max" else 0), mode)


def merge_buckets(manager: PrefetchingManager) -> None:
    """Give each prefetched attention layout one bucket with a key mask, so that one graph serves every batch."""
    manager.prefetched = {name: _with_one_bucket(result) for name, result in manager.prefetched.items()}


def pad_rows(x: Any, plan: Plan, capacities: Capacities) -> Any:
    """Pad the sparse tensor `x` and all its prefetched geometry, after `merge_buckets`. Return the padded tensor."""
    manager: PrefetchingManager = x.coordinate_manager
    sets = manager.prefetched_sets
    if any(len(voxels) < 2 for voxels in sets.values()):  # batch norms must see that a single row has no variance
        return x
    rows = {name: capacities.capacity(name, "rows", len(voxels)) for name, voxels in sets.items()}
    for name, voxels in sets.items():
        manager.valid_masks[name] = torch.arange(rows[name], device=voxels.device)[:, None] < len(voxels)
        sets[name] = CoordinateMap(_padded(voxels.coordinates, rows[name]), voxels.box, voxels.order)

    padded_maps: dict[KernelMap, KernelMap] = {}  # several lookups may share a map
    for lookup, result in manager.prefetched.items():
        (method, arguments), capacity_of = plan[lookup], partial(capacities.capacity, lookup)
        if method is FIND_KERNEL_MAP:
            (_, _, in_key, _, transposed), (out_key, kernel_map) = arguments, result
            source, target = (out_key, in_key) if transposed else (in_key, out_key)
            if kernel_map not in padded_maps:
                padded_maps[kernel_map] = _padded_map(kernel_map, rows[source.name], rows[target.name], capacity_of)
            manager.prefetched[lookup] = out_key, padded_maps[kernel_map]
        else:
            manager.prefetched[lookup] = _padded_geometry(result, manager.valid_masks[arguments[0].name], capacity_of)
    return x._with(_padded(x.F, rows[x.coordinate_map_key.name]))


def _with_one_bucket(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_with_one_bucket, result))
    if not isinstance(result, Pairing) or not result.buckets:
        return result
    if len(result.buckets) > 1:
        result = pair_in_buckets(result.queries, result.keys, [list(range(len(result.queries)))])
    ((queries, keys, key_mask),) = result.buckets
    key_mask = torch.ones_like(keys, dtype=torch.bool) if key_mask is None else key_mask
    return result._replace(buckets=[Bucket(queries, keys, key_mask)])


def _padded_map(kernel_map: KernelMap, in_rows: int, out_rows: int, capacity_of: CapacityOf) -> KernelMap:
    table = F.pad(kernel_map.table, (0, out_rows - kernel_map.out_rows), value=-1)
    arrange(padded := KernelMap(table, in_rows, kernel_map.mirrored))
    # The tiled kernels' last two tensors list the pairs, whose number does not follow from the number of rows.
    padded.precomputed[-2:] = [_padded(pairs, capacity_of("pairs", len(pairs))) for pairs in padded.precomputed[-2:]]
    return padded


def _padded_geometry(result: Any, valid_mask: Tensor, capacity_of: CapacityOf) -> Tensor | Groups | Pairing:
    if isinstance(result, Pairing):
        return _padded_pairing(result, len(valid_mask), capacity_of)
    if isinstance(result, Groups):
        groups = PaddedGroups(result.rows[:0], result.counts, valid_mask)
        vars(groups)["group"] = _padded(result.group, len(valid_mask))  # fills the cached property
        return groups
    return _padded(result, len(valid_mask))


def _padded_pairing(pairing: Pairing, rows: int, capacity_of: CapacityOf) -> Pairing:
    """Nothing reads the results of the added slots, and the added rows get the result of the first slot."""
    ((queries, keys, key_mask),) = pairing.buckets
    assert key_mask is not None
    groups, old_length = capacity_of("groups", len(queries)), queries.shape[1]
    length, key_length = capacity_of("queries", old_length), capacity_of("keys", keys.shape[1])

    def padded(slots: Tensor, length: int) -> Tensor:
        return F.pad(slots, (0, length - slots.shape[1], 0, groups - len(slots)))

    key_mask = padded(key_mask, key_length)
    key_mask[:, 0] = True  # a softmax over no key is NaN
    places = _padded(pairing.places + pairing.places // old_length * (length - old_length), rows)
    bucket = Bucket(padded(queries, length), padded(keys, key_length), key_mask)
    return pairing._replace(buckets=[bucket], places=places)


def _padded(values: Tensor, rows: int) -> Tensor:
    return F.pad(values, (0, 0) * (values.ndim - 1) + (0, rows - len(values)))
