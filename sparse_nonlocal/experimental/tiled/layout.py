"""Arranging a kernel map for the GPU, as tiles of rows that have similar neighbours and as lists of pairs."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparse_nonlocal.engine.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.integers import ceil_div

TILE_ROWS = 64
_PATTERN_ROWS = 256
_FORWARD_TILES, _BACKWARD_TILES, _PAIRS = slice(0, 4), slice(4, 8), slice(8, None)  # of `KernelMap.precomputed`


class Tiles(NamedTuple):
    """A kernel map's output rows in tiles of `TILE_ROWS`, with the offsets that each tile must multiply."""

    table: Tensor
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
    offsets, counts = table.new_empty((tiles, volume)), table.new_empty(tiles)
    with torch.cuda.device_of(table):
        _rank_patterns[(ceil_div(rows, _PATTERN_ROWS),)](table, ranks, rows, volume, min(volume, 63), _PATTERN_ROWS)
        order = ranks.argsort(stable=True)
        _list_offsets[(tiles,)](table, order, offsets, counts, rows, volume, triton.next_power_of_2(volume), TILE_ROWS)
    return Tiles(table, order, offsets, counts)


def _pairs(table: Tensor) -> Pairs:
    places = (table >= 0).flatten().nonzero()[:, 0]
    starts = torch.searchsorted(places, torch.arange(len(table) + 1, device=table.device) * table.shape[1])
    return Pairs(starts, table.flatten().index_select(0, places), (places % max(table.shape[1], 1)).int())


@triton.jit(do_not_specialize=["row_count"])
def _rank_patterns(table, ranks, row_count, VOLUME: tl.constexpr, BITS: tl.constexpr, ROWS: tl.constexpr):
    """Each row's pattern of neighbours as a place in the Gray code, where the next place differs by one neighbour."""
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rank = tl.zeros((ROWS,), tl.int64)
    for bit in range(BITS):
        k = tl.cast(bit * VOLUME // BITS, tl.int64)
        present = tl.load(table + k * row_count + rows, mask=rows < row_count, other=-1) >= 0
        rank = rank << 1 | (rank & 1) ^ present.to(tl.int64)
    tl.store(ranks + rows, rank, mask=rows < row_count)


@triton.jit(do_not_specialize=["row_count"])
def _list_offsets(
    table, order, offsets, counts, row_count, VOLUME: tl.constexpr, WIDE: tl.constexpr, ROWS: tl.constexpr
):
    tile = tl.program_id(0).to(tl.int64)
    places, k = tile * ROWS + tl.arange(0, ROWS), tl.arange(0, WIDE)
    rows = tl.load(order + places, mask=places < row_count, other=0)
    inside = (k < VOLUME)[:, None] & (places < row_count)[None, :]
    sources = tl.load(table + k.to(tl.int64)[:, None] * row_count + rows[None, :], mask=inside, other=-1)
    present = (tl.max(sources, 1) >= 0).to(tl.int32)
    tl.store(offsets + tile * VOLUME + tl.cumsum(present, 0) - 1, k, mask=present > 0)
    tl.store(counts + tile, tl.sum(present, 0))
