"""The weight gradient of a sparse convolution: for each offset, the sum of its pairs' outer products.

The output rows are cut into segments, whose sums are added in order. No segment depends on the number of threads.
"""

import torch
from numba.extending import register_jitable
from torch import Tensor

from sparse_nonlocal.kernels.cpu.bfloat16 import round_pair, uses_bf16
from sparse_nonlocal.kernels.cpu.launch import Floats, Ints, Kernel, Longs, checked
from sparse_nonlocal.kernels.cpu.memory import KEPT_IN_TRAINING, keep_freed_memory
from sparse_nonlocal.kernels.cpu.pairs import BAND, BLOCK_BANDS, pairs_of
from sparse_nonlocal.kernels.cpu.tiles import (
    FEWEST_ROWS,
    SHORT_ROWS,
    multiply_columns,
    multiply_fewest_columns,
    multiply_short_columns,
)
from sparse_nonlocal.kernels.cpu.vectors import LANES, PANEL, TILE_ROWS, advance, advance_indices, load, splat, store
from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.integers import ceil_div, round_up

_WIDEST_GROUP = 256  # a task's columns
_CACHED_SUMS = 2**15  # floats that a task can come back to in the L2 cache, beside a block's rows
_CHUNK = 96  # pairs that it packs at a time
_MOST_SEGMENTS = 32
BF16 = False  # True in the variant of the kernel that multiplies in bfloat16


@register_jitable(forceinline=True)
def _copy_rows(
    matrix: Floats, step: int, span: int, columns: int, rows: Ints, count: int, out: Floats, out_step: int, bf16: bool
) -> None:
    """Copy `matrix[rows[:count], :columns]`, with zeros up to `span`. With `bf16`, round each two rows into one."""
    if bf16:
        for t in range(count // 2):
            one, other = advance(matrix, rows[2 * t] * step), advance(matrix, rows[2 * t + 1] * step)
            for j in range(0, span, LANES):
                store(out, t * out_step + j, LANES, round_pair(load(one, j, columns - j), load(other, j, columns - j)))
        for j in range(0, count % 2 * span, LANES):
            last = load(matrix, rows[count - 1] * step + j, columns - j)
            store(out, count // 2 * out_step + j, LANES, round_pair(last, splat(0)))
    else:
        for t in range(count):
            row = advance(matrix, rows[t] * step)
            for j in range(0, span, LANES):
                store(out, t * out_step + j, LANES, load(row, j, columns - j))


@register_jitable(forceinline=True)
def _pack(matrix: Floats, width: int, left: int, rows: Ints, count: int, out: Floats, step: int, bf16: bool) -> None:
    """Copy the panel that begins at the column `left`. Constant spans unroll the loops."""
    if width - left >= PANEL:
        _copy_rows(advance(matrix, left), width, PANEL, PANEL, rows, count, out, step, bf16)
    else:
        for j in range(left, width, LANES):
            _copy_rows(advance(matrix, j), width, LANES, width - j, rows, count, advance(out, j - left), step, bf16)


@register_jitable(forceinline=True)
def _multiply_panel(
    inputs: Floats, step: int, rows: int, depth: int, panel: Floats, out: Floats, out_step: int, adds: bool, bf16: bool
) -> None:
    """Do the work of `multiply_columns` for any multiple of `FEWEST_ROWS` rows, in tiles that cover them exactly."""
    i = 0
    while i < rows:
        a, c = advance(inputs, i), advance(out, i * out_step)
        if rows - i == FEWEST_ROWS:
            multiply_fewest_columns(a, step, depth, panel, c, out_step, adds, bf16)
            i += FEWEST_ROWS
        elif rows - i in (SHORT_ROWS, 2 * SHORT_ROWS):
            multiply_short_columns(a, step, depth, panel, c, out_step, adds, bf16)
            i += SHORT_ROWS
        else:
            multiply_columns(a, step, depth, panel, c, out_step, adds, bf16)
            i += TILE_ROWS


@Kernel
def _sum_outer_products(
    task: int,
    scratch: Floats,
    features: Floats,
    height: int,
    gradient: Floats,
    width: int,
    sources: Ints,
    targets: Ints,
    starts: Longs,
    bands: int,
    segment_bands: int,
    task_offsets: int,
    task_columns: int,
    step: int,
    sums: Floats,
    volume: int,
    padded_height: int,
    padded_width: int,
) -> None:
    """Compute `task_columns` of the columns of `sums[segment, k]`, for `task_offsets` of the offsets `k`."""
    task, group = divmod(task, (width + task_columns - 1) // task_columns)
    segment, share = divmod(task, (volume + task_offsets - 1) // task_offsets)
    first_band, end_band = segment * segment_bands, min((segment + 1) * segment_bands, bands)
    panel, inputs = scratch, advance(scratch, _CHUNK * PANEL)  # [_CHUNK, PANEL] and [_CHUNK, step]
    # Otherwise the columns past `width` might hold subnormal numbers, which are slow.
    for i in range(0, _CHUNK * PANEL, LANES):
        store(panel, i, LANES, splat(0))

    for band in range(first_band, end_band, BLOCK_BANDS):
        for k in range(share * task_offsets, min((share + 1) * task_offsets, volume)):
            matrix = advance(sums, (segment * volume + k) * padded_height * padded_width)
            start, end = starts[k * bands + band], starts[k * bands + min(band + BLOCK_BANDS, end_band)]
            # A segment's first chunk replaces the sums, so it runs even if it has no pairs.
            for first in range(start, max(end, start + (band == first_band)), _CHUNK):
                count, adds = min(_CHUNK, end - first), band > first_band or first > start
                depth = (count + 1) // 2 if BF16 else count
                in_rows, out_rows = advance_indices(sources, first), advance_indices(targets, first)
                for left in range(0, height, PANEL):
                    _pack(features, height, left, in_rows, count, advance(inputs, left), step, BF16)
                for left in range(group * task_columns, min((group + 1) * task_columns, width), PANEL):
                    _pack(gradient, width, left, out_rows, count, panel, PANEL, BF16)
                    columns = advance(matrix, left)
                    _multiply_panel(inputs, step, padded_height, depth, panel, columns, padded_width, adds, BF16)


_sum_outer_products_bf16 = _sum_outer_products.variant("BF16")


@Kernel
def _add_segments(
    k: int,
    _: Floats,
    sums: Floats,
    segments: int,
    volume: int,
    padded_height: int,
    padded_width: int,
    out: Floats,
    height: int,
    width: int,
) -> None:
    for segment in range(segments):
        matrix = advance(sums, (segment * volume + k) * padded_height * padded_width)
        for i in range(height):
            row = advance(out, (k * height + i) * width)
            for j in range(0, width, LANES):
                values = load(matrix, i * padded_width + j, LANES)
                store(row, j, width - j, load(row, j, width - j) + values if segment else values)


def _task_shape(segments: int, volume: int, height: int, width: int) -> tuple[int, int]:
    """Return a task's offsets and columns. Large tasks read their rows less often, but every thread needs work."""
    threads = torch.get_num_threads()
    columns = min(round_up(ceil_div(width, ceil_div(threads, segments * volume)), PANEL), _WIDEST_GROUP)
    shares = ceil_div(8 * threads, segments * ceil_div(width, columns))
    return min(ceil_div(volume, shares), ceil_div(_CACHED_SUMS, height * columns)), columns


def weight_gradient(features: Tensor, gradient: Tensor, kernel_map: KernelMap) -> Tensor:
    """Compute `reference.weight_gradient` from the map's lists of pairs."""
    keep_freed_memory(KEPT_IN_TRAINING)
    height, width, volume = features.shape[1], gradient.shape[1], kernel_map.volume
    features, gradient = checked(features, kernel_map.in_rows, height), checked(gradient, kernel_map.out_rows, width)
    pairs = pairs_of(kernel_map)
    if not (pairs.bands and height and width):
        return features.new_zeros((volume, height, width))
    # Segments are long enough that their sums take about half the memory of the narrower operand.
    shortest = max(ceil_div(2 * volume * max(height, width), BAND), BLOCK_BANDS)
    segment_bands = ceil_div(pairs.bands, min(ceil_div(pairs.bands, shortest), _MOST_SEGMENTS))
    segments = ceil_div(pairs.bands, segment_bands)
    sums = features.new_empty((segments, volume, round_up(height, FEWEST_ROWS), round_up(width, PANEL)))
    task_offsets, task_columns = _task_shape(segments, volume, height, width)
    step = round_up(height, PANEL) + LANES  # a power of two would put all rows into the same sets of the cache
    kernel = _sum_outer_products_bf16 if uses_bf16(height) else _sum_outer_products
    kernel(
        *(features, height, gradient, width),
        *pairs,
        *(segment_bands, task_offsets, task_columns, step, sums),
        *sums.shape[1:],
        tasks=segments * ceil_div(volume, task_offsets) * ceil_div(width, task_columns),
        scratch=_CHUNK * (PANEL + step),
    )
    if sums.shape == (1, volume, height, width):
        return sums.detach().squeeze_(0)  # not a view, which autograd would refuse to change in place
    out = features.new_empty((volume, height, width))
    _add_segments(sums, *sums.shape, out, height, width, tasks=volume)
    return out
