"""Sparse convolution and its input gradient, as tiles of a matrix product that read and write rows where they lie.

Each task sums into a private buffer in a fixed order, so no result depends on the number of threads.
"""

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.kernels.cpu.batch_norm import norm_arguments
from sparse_nonlocal.kernels.cpu.bfloat16 import pair_rows, uses_bf16
from sparse_nonlocal.kernels.cpu.launch import Floats, Ints, Kernel, Longs, checked, require_floats
from sparse_nonlocal.kernels.cpu.memory import KEPT_OTHERWISE, keep_freed_memory
from sparse_nonlocal.kernels.cpu.pairs import BAND, BLOCK_BANDS, pairs_of
from sparse_nonlocal.kernels.cpu.tiles import multiply_pairs
from sparse_nonlocal.kernels.cpu.vectors import (
    LANES,
    PANEL,
    TILE_ROWS,
    advance,
    gate,
    load,
    splat,
    store,
    transpose_square,
)
from sparse_nonlocal.kernels.folded import FoldedNorm
from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.integers import ceil_div

_GROUP = 64  # a task's output columns
BF16 = False  # True in the variant of the kernel that multiplies in bfloat16


@Kernel
def _convolve(
    task: int,
    scratch: Floats,
    features: Floats,
    depth: int,
    weight: Floats,
    matrix_step: int,
    row_step: int,
    volume: int,
    transpose: int,
    flip: int,
    sources: Ints,
    targets: Ints,
    starts: Longs,
    bands: int,
    block_bands: int,
    out: Floats,
    rows: int,
    width: int,
    folds: int,
    mean: Floats,
    variance: Floats,
    scale: Floats,
    bias: Floats,
    eps: Floats,
    has_shortcut: int,
    shortcut: Floats,
    relu: int,
) -> None:
    """Compute one group of columns for one block of output rows. With `BF16`, the features are bfloat16."""
    steps = depth // 2 if BF16 else depth
    groups = (width + _GROUP - 1) // _GROUP
    left = task % groups * _GROUP
    columns = min(_GROUP, width - left)
    panels = (columns + PANEL - 1) // PANEL
    first_band = task // groups * block_bands
    end_band = min(first_band + block_bands, bands)
    top = first_band * BAND
    height = min(end_band * BAND, rows) - top

    packed = scratch  # [panels, depth, PANEL]
    sums = advance(scratch, depth * _GROUP)  # [panels, height, PANEL]
    for i in range(0, panels * height * PANEL, LANES):
        store(sums, i, LANES, splat(0))

    for k in range(volume):
        first, end = starts[k * bands + first_band], starts[k * bands + end_band]
        if first == end:
            continue
        matrix = advance(weight, (volume - 1 - k if flip else k) * matrix_step)
        if transpose:
            for j in range(0, panels * PANEL, LANES):
                corner = j // PANEL * depth * PANEL + j % PANEL
                whole = depth // LANES * LANES if j + LANES <= columns else 0
                for t in range(0, whole, LANES):
                    transpose_square(matrix, (left + j) * row_step + t, row_step, packed, corner + t * PANEL, PANEL)
                for t in range(whole, depth):
                    for lane in range(LANES):
                        value = matrix[(left + j + lane) * row_step + t] if j + lane < columns else np.float32(0)
                        packed[corner + t * PANEL + lane] = value
        else:
            for t in range(depth):
                for p in range(panels):
                    for j in range(0, PANEL, LANES):
                        values = load(matrix, t * row_step + left + p * PANEL + j, columns - p * PANEL - j)
                        store(packed, (p * depth + t) * PANEL + j, LANES, values)
        for p in range(panels):
            panel, panel_sums = advance(packed, p * depth * PANEL), advance(sums, (p * height - top) * PANEL)
            if BF16:
                pair_rows(panel, depth, PANEL)
            for pair in range(first, end, TILE_ROWS):
                multiply_pairs(features, sources, steps, panel, panel_sums, targets, pair, end, BF16)

    factors = packed
    for j in range(columns * folds):
        factors[j] = scale[left + j] / np.sqrt(variance[left + j] + eps[0])
    for row in range(height):
        for j in range(0, columns, LANES):
            place, count = (top + row) * width + left + j, columns - j
            values = load(sums, (j // PANEL * height + row) * PANEL + j % PANEL, LANES)
            if folds:
                values = (values - load(mean, left + j, count)) * load(factors, j, count) + load(bias, left + j, count)
                if has_shortcut:
                    values = values + load(shortcut, place, count)
            store(out, place, count, gate(values, values) if relu else values)


_convolve_bf16 = _convolve.variant("BF16")


def _multiply(
    features: Tensor, weight: Tensor, kernel_map: KernelMap, transpose: bool, flip: bool, folded: FoldedNorm | None
) -> Tensor:
    keep_freed_memory(KEPT_OTHERWISE)  # once, and before any backward pass
    if weight.stride(2) != 1:  # a transposed view, or spconv's [out, offsets, in], neither of which needs a copy
        weight, transpose = weight.mT, not transpose
    depth, width = (weight.shape[2], weight.shape[1]) if transpose else weight.shape[1:]
    features = checked(features, kernel_map.in_rows, depth)
    require_floats(weight, kernel_map.volume, *weight.shape[1:])
    weight = weight if weight.stride(2) == 1 else weight.contiguous()
    out = features.new_empty((kernel_map.out_rows, width))
    pairs = pairs_of(kernel_map)
    groups, threads = ceil_div(width, _GROUP), torch.get_num_threads()
    # Tall blocks pack the weights less often, but every thread needs its share of tasks.
    blocks = max(ceil_div(pairs.bands, BLOCK_BANDS), 1)
    while blocks * groups % threads and blocks * groups < 8 * threads:
        blocks += 1
    block_bands = max(ceil_div(pairs.bands, blocks), 1)
    kernel, features = (_convolve_bf16, features.bfloat16()) if uses_bf16(depth) else (_convolve, features)
    kernel(
        *(features, depth, weight, weight.stride(0), weight.stride(1), kernel_map.volume, transpose, flip),
        *pairs,
        *(block_bands, out, kernel_map.out_rows, width),
        *((True, *norm_arguments(folded)) if folded else ()),  # arguments that are left out are 0
        tasks=ceil_div(pairs.bands, block_bands) * groups,
        scratch=(depth + block_bands * BAND) * _GROUP,
    )
    return out


def convolve(features: Tensor, weight: Tensor, kernel_map: KernelMap, folded: FoldedNorm | None = None) -> Tensor:
    """Compute `reference.convolve`, and apply a `folded` norm to each row before it is stored."""
    return _multiply(features, weight, kernel_map, transpose=False, flip=False, folded=folded)


def input_gradient(gradient: Tensor, weight: Tensor, kernel_map: KernelMap, folded: FoldedNorm | None = None) -> Tensor:
    """Compute `reference.input_gradient`, and apply a `folded` norm to each row before it is stored."""
    backwards = kernel_map if kernel_map.mirrored else kernel_map.transposed
    return _multiply(gradient, weight, backwards, transpose=True, flip=kernel_map.mirrored, folded=folded)
