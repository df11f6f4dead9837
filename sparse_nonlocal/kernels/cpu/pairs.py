"""Compacting kernel maps into the lists of pairs that convolutions walk."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from sparse_nonlocal.kernels.cpu.launch import Floats, Ints, Kernel, Longs
from sparse_nonlocal.kernels.cpu.vectors import MASK_LANES, bit_count, non_negative, trailing_zeros
from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.integers import ceil_div

BAND = 128  # output rows: the finest division of a map among tasks
BLOCK_BANDS = 8  # few enough that these rows and their inputs stay in the L2 cache from one offset to the next


class Pairs(NamedTuple):
    """A map's connections, by offset and then output row. Offset `k` of band `b` begins at `starts[k * bands + b]`."""

    sources: Tensor
    targets: Tensor
    starts: Tensor
    bands: int


@Kernel
def _count_pairs(k: int, _: Floats, table: Ints, rows: int, bands: int, counts: Longs) -> None:
    for band in range(bands):
        count = 0
        for row in range(band * BAND, min((band + 1) * BAND, rows), MASK_LANES):
            count += bit_count(non_negative(table, k * rows + row, rows - row))
        counts[k * bands + band] = count


@Kernel
def _list_pairs(
    k: int, _: Floats, table: Ints, rows: int, sources: Ints, targets: Ints, starts: Longs, bands: int
) -> None:
    pair = starts[k * bands]
    for first in range(0, rows, MASK_LANES):
        present = non_negative(table, k * rows + first, rows - first)
        while present:
            row = first + trailing_zeros(present)
            sources[pair], targets[pair] = table[k * rows + row], row
            pair, present = pair + 1, present & present - 1


_pairs: WeakKeyDictionary[KernelMap, Pairs] = WeakKeyDictionary()


def pairs_of(kernel_map: KernelMap) -> Pairs:
    """Return a map's connections as lists of pairs, which are cached for as long as the map lives."""
    if kernel_map not in _pairs:
        table, rows = kernel_map.table.contiguous(), kernel_map.out_rows
        bands = ceil_div(rows, BAND)
        starts = table.new_zeros(kernel_map.volume * bands + 1, dtype=torch.int64)
        _count_pairs(table, rows, bands, starts[1:], tasks=kernel_map.volume)
        count = int(starts.cumsum_(0)[-1])
        pairs = Pairs(table.new_empty(count), table.new_empty(count), starts, bands)
        _list_pairs(table, rows, *pairs, tasks=kernel_map.volume)
        _pairs[kernel_map] = pairs
    return _pairs[kernel_map]
