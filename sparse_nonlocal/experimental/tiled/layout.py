"""Arranging a kernel map for the GPU, as tiles of rows that have similar neighbours and as lists of pairs."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparse_nonlocal.experimental.tiled.launch import Kernel
from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.integers import ceil_div

TILE_ROWS = 64
_PATTERN_ROWS, _OFFSETS_AT_ONCE = 256, 32
_FORWARD_TILES, _BACKWARD_TILES, _PAIRS = slice(0, 4), slice(4, 8), slice(8, None)  # of `KernelMap.precomputed`


class Tiles(NamedTuple):
    """A kernel map's output rows in tiles of `TILE_ROWS`, with the offsets that each tile must multiply."""

    sources: Tensor  # [tiles, volume, TILE_ROWS]: the input rows for each of `offsets`, or -1
    order: Tensor  # the output rows, tile after tile
    offsets: Tensor  # [tiles, volume]: first those that any row of the tile has
    counts: Tensor  # how many those are


class Pairs(NamedTuple):
    """A kernel map's connections, sorted by offset. `sources` and `targets` are `[pairs]`."""

    starts: Tensor  # of each offset's pairs, and the end of the last
    sources: Tensor
    targets: Tensor


def arrange(kernel_map: KernelMap, with_pairs: bool = True) -> None:
    """Fill `kernel_map.precomputed` with the forward `Tiles`, the backward `Tiles` and, if asked, the `Pairs`.

    Only listing the pairs makes the host wait for the device, and only the weight gradient needs them.
    """
    if not kernel_map.precomputed:
        forwards = _tiles(kernel_map.table)
        backwards = forwards if kernel_map.mirrored else _tiles(kernel_map.transposed.table)
        kernel_map.precomputed = [*forwards, *backwards]
    if with_pairs and not kernel_map.precomputed[_PAIRS]:
        kernel_map.precomputed += _pairs(kernel_map.table)


def tiles_of(kernel_map: KernelMap, backwards: bool = False) -> Tiles:
    """Return a map's tiles. A mirrored map has the same tiles both ways, with the offsets' numbers reversed."""
    arrange(kernel_map, with_pairs=False)
    return Tiles(*kernel_map.precomputed[_BACKWARD_TILES if backwards else _FORWARD_TILES])


def pairs_of(kernel_map: KernelMap) -> Pairs:
    """Return a map's connections as lists of pairs."""
    arrange(kernel_map)
    return Pairs(*kernel_map.precomputed[_PAIRS])


def _tiles(table: Tensor) -> Tiles:
    table, (volume, rows) = table.contiguous(), table.shape
    ranks = table.new_empty(rows, dtype=torch.int32 if volume < 32 else torch.int64)
    tiles = ceil_div(rows, TILE_ROWS)
    constants = {"VOLUME": volume, "BITS": min(volume, 63), "ROWS": _PATTERN_ROWS}
    _rank_patterns((ceil_div(rows, _PATTERN_ROWS), 1, 1), table, ranks, rows, **constants)
    sources, offsets = table.new_empty((tiles, volume, TILE_ROWS)), table.new_empty((tiles, volume))
    result = Tiles(sources, ranks.argsort(stable=True), offsets, table.new_empty(tiles))
    group = min(triton.next_power_of_2(volume), _OFFSETS_AT_ONCE)
    _list_offsets((tiles, 1, 1), table, *result, rows, VOLUME=volume, GROUP=group, ROWS=TILE_ROWS)
    return result


def _pairs(table: Tensor) -> Pairs:
    places = (table >= 0).flatten().nonzero()[:, 0]
    starts = torch.searchsorted(places, torch.arange(len(table) + 1, device=table.device) * table.shape[1])
    return Pairs(starts, table.flatten().index_select(0, places), (places % max(table.shape[1], 1)).int())


@Kernel
def _rank_patterns(table, ranks, row_count, VOLUME: tl.constexpr, BITS: tl.constexpr, ROWS: tl.constexpr):
    """Each row's pattern of neighbours as a place in the Gray code, where the next place differs by one neighbour."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rank = tl.zeros((ROWS,), tl.int64)
    for bit in range(BITS):
        k = tl.cast(bit * VOLUME // BITS, tl.int64)
        present = tl.load(table + k * row_count + rows, mask=rows < row_count, other=-1) >= 0
        rank = rank << 1 | (rank & 1) ^ present.to(tl.int64)
    tl.store(ranks + rows, rank, mask=rows < row_count)


@Kernel
def _list_offsets(
    table, sources, order, offsets, counts, row_count, VOLUME: tl.constexpr, GROUP: tl.constexpr, ROWS: tl.constexpr
):
    """One program fills one tile's part of `Tiles`."""
    tile, within = tl.program_id(0).to(tl.int64), tl.arange(0, ROWS)
    real = tile * ROWS + within < row_count
    rows = tl.load(order + tile * ROWS + within, mask=real, other=0)
    count = 0
    for first in range(0, VOLUME, GROUP):
        k = first + tl.arange(0, GROUP)
        inside = (k < VOLUME)[:, None] & real[None, :]
        neighbours = tl.load(table + k.to(tl.int64)[:, None] * row_count + rows[None, :], mask=inside, other=-1)
        present = tl.max(neighbours, 1) >= 0
        slots = tile * VOLUME + count + tl.cumsum(present.to(tl.int32), 0) - 1
        tl.store(offsets + slots, k, mask=present)
        tl.store(sources + slots[:, None] * ROWS + within[None, :], neighbours, mask=present[:, None])
        count += tl.sum(present.to(tl.int32), 0)
    tl.store(counts + tile, count)
