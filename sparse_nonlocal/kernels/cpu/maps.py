"""Packing, sorting and searching keys."""

from array import array
from itertools import pairwise

import torch
from torch import Tensor

from sparse_nonlocal.kernels import reference
from sparse_nonlocal.kernels.cpu.launch import Floats, Ints, Kernel, Longs
from sparse_nonlocal.kernels.cpu.vectors import KEY_LANES, count_below
from sparse_nonlocal.utils.integers import ceil_div

_SEARCH_BLOCK = 4096  # output keys per task
_LONGEST_WALK = 64  # shifts further apart than this each get a merge of their own
_DIGIT = 11  # bits that one pass sorts by
_END_KEYS = torch.full((KEY_LANES,), torch.iinfo(torch.int64).max, device="cpu")


@Kernel
def _pack(
    task: int, _: Floats, coordinates: Ints, rows: int, columns: int, low: Longs, places: Longs, keys: Longs
) -> None:
    for row in range(task * _SEARCH_BLOCK, min((task + 1) * _SEARCH_BLOCK, rows)):
        key = 0
        for column in range(columns):
            key += (coordinates[row * columns + column] - low[column]) * places[column]
        keys[row] = key


def pack_keys(coordinates: Tensor, low: list[int], place_values: list[int]) -> Tensor:
    """Compute `reference.pack_keys`."""
    if coordinates.dtype != torch.int32:
        return reference.pack_keys(coordinates, low, place_values)
    rows, columns = coordinates.shape
    keys = coordinates.new_empty(rows, dtype=torch.int64)
    box = array("q", low), array("q", place_values)
    _pack(coordinates.contiguous(), rows, columns, *box, keys, tasks=ceil_div(rows, _SEARCH_BLOCK))
    return keys


@Kernel
def _radix_sort(_: int, starts: Ints, keys: Longs, count: int, ordered: Longs, rows: Longs, spare: Longs) -> None:
    lowest = highest = keys[0]
    is_sorted = True
    for i in range(1, count):
        lowest, highest, is_sorted = min(lowest, keys[i]), max(highest, keys[i]), is_sorted & (keys[i - 1] <= keys[i])
    for i in range(count):
        rows[i] = i
    shift, mask = 0, (1 << _DIGIT) - 1
    while not is_sorted and shift < 64 and (highest - lowest) >> shift:
        for digit in range(mask + 2):
            starts[digit] = 0
        for i in range(count):
            spare[i], ordered[i] = rows[i], (keys[rows[i]] - lowest) >> shift & mask
            starts[ordered[i] + 1] += 1
        for digit in range(mask):
            starts[digit + 1] += starts[digit]
        for i in range(count):
            rows[starts[ordered[i]]] = spare[i]
            starts[ordered[i]] += 1
        shift += _DIGIT
    for i in range(count):
        ordered[i] = keys[rows[i]]


def sort_keys(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Compute `reference.sort_keys`."""
    ordered, rows, spare = (keys.new_empty(keys.shape) for _ in range(3))
    _radix_sort(keys.contiguous(), len(keys), ordered, rows, spare, tasks=min(len(keys), 1), scratch=2 + 2**_DIGIT)
    return ordered, rows


@Kernel
def _merge(
    task: int,
    _: Floats,
    in_keys: Longs,
    in_rows: Longs,
    in_count: int,
    out_keys: Longs,
    out_rows: Longs,
    out_count: int,
    shifts: Longs,
    offsets: Longs,
    run_starts: Longs,
    runs: int,
    table: Ints,
) -> None:
    """Find the neighbours of a block of output keys for one run of close shifts, in one pass over the input keys."""
    first = task // runs * _SEARCH_BLOCK
    run_start, run_end = run_starts[task % runs], run_starts[task % runs + 1]
    lowest = shifts[run_start]
    cursor, above = 0, in_count
    while cursor < above:
        middle = (cursor + above) >> 1
        if in_keys[middle] < out_keys[first] + lowest:
            cursor = middle + 1
        else:
            above = middle
    for j in range(first, min(first + _SEARCH_BLOCK, out_count)):
        key, row = out_keys[j], out_rows[j]
        step = KEY_LANES
        while step == KEY_LANES:  # seldom twice, so this branch is well predicted
            step = count_below(in_keys, cursor, key + lowest)
            cursor += step
        place = cursor
        for s in range(run_start, run_end):
            while in_keys[place] < key + shifts[s]:
                place += 1
            found = count_below(in_keys, place, key + shifts[s] + 1)  # `==` would be compiled to a branch
            table[offsets[s] * out_count + row] = in_rows[min(place, in_count - 1)] | (found - 1)
            place = min(place + found, in_count)


@Kernel
def _mirror(task: int, rows_of: Ints, table: Ints, rows: int, volume: int, offsets: Longs) -> None:
    """Fill in the offset of a positive shift from that of its negative: if v is u's neighbour, u is v's."""
    known, opposite = offsets[task] * rows, offsets[volume - 1 - task] * rows
    for row in range(1 + rows):
        rows_of[row] = -1
    for row in range(rows):
        rows_of[1 + table[known + row]] = row  # absent neighbours land in a spare first place, to save a branch
    for row in range(rows):
        table[opposite + row] = rows_of[1 + row]


def find_neighbours(in_keys: Tensor, in_rows: Tensor, out_keys: Tensor, out_rows: Tensor, shifts: Tensor) -> Tensor:
    """Compute `reference.find_neighbours`."""
    (volume,), (in_count,), (out_count,) = shifts.shape, in_keys.shape, out_keys.shape
    table = out_keys.new_empty((volume, out_count), dtype=torch.int32)
    ascending, order = zip(*sorted(zip(shifts.tolist(), range(volume), strict=True)), strict=True)
    symmetric = in_keys is out_keys and in_rows is out_rows and ascending == tuple(-s for s in reversed(ascending))
    mirrored = volume // 2 if symmetric else 0
    searched, offsets = array("q", ascending[: volume - mirrored]), array("q", order)
    gaps = [after - before for before, after in pairwise(searched)]
    step = min([_LONGEST_WALK, *filter(None, gaps)])
    run_starts = array("q", [0, *(i for i, gap in enumerate(gaps, 1) if gap != step), len(searched)])
    runs = len(run_starts) - 1
    inputs = torch.cat([in_keys, _END_KEYS]), in_rows.long().contiguous(), in_count
    outputs = out_keys.contiguous(), out_rows.long().contiguous(), out_count
    _merge(
        *inputs, *outputs, searched, offsets, run_starts, runs, table, tasks=runs * ceil_div(out_count, _SEARCH_BLOCK)
    )
    if mirrored:
        _mirror(table, out_count, volume, offsets, tasks=mirrored, scratch=1 + out_count)
    return table
