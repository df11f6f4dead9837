"""Sparse convolution and its gradients, as tiles of a matrix product that read and write rows where they lie.

Each task sums into a private buffer in a fixed order, so no result depends on the number of threads.
"""

from array import array

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.kernels.cpu.batch_norm import norm_arguments
from sparse_nonlocal.kernels.cpu.bfloat16 import pair_rows, uses_bf16
from sparse_nonlocal.kernels.cpu.launch import Floats, Ints, Kernel, Longs, checked, require_floats
from sparse_nonlocal.kernels.cpu.memory import KEPT_IN_TRAINING, KEPT_OTHERWISE, keep_freed_memory
from sparse_nonlocal.kernels.cpu.pairs import BAND, pairs_of
from sparse_nonlocal.kernels.cpu.tiles import SHORT_ROWS, multiply_columns, multiply_pairs, multiply_short_columns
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
from sparse_nonlocal.utils.integers import ceil_div, round_up

_BLOCK_BANDS = 8  # a task's output rows, few enough that they and their inputs stay in the L2 cache
_GROUP = 64  # a task's output columns
_SEGMENT = 8192  # pairs per task of the weight gradient
_CHUNK = 96  # pairs that it packs at a time
BF16 = False  # True in the variants of the kernels that multiply in bfloat16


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
    blocks = max(ceil_div(pairs.bands, _BLOCK_BANDS), 1)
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


@Kernel
def _sum_outer_products(
    task: int,
    scratch: Floats,
    features: Floats,
    height: int,
    padded_height: int,
    gradient: Floats,
    width: int,
    sources: Ints,
    targets: Ints,
    segments: Longs,
    volume: int,
    out: Floats,
    extra: Floats,
) -> None:
    """Compute one group of columns of the weight gradient over one segment of an offset's pairs."""
    groups = (width + _GROUP - 1) // _GROUP
    left = task % groups * _GROUP
    columns = min(_GROUP, width - left)
    panels = (columns + PANEL - 1) // PANEL
    segment = task // groups
    end = segments[2 * segment + 1]

    inputs = scratch  # [_CHUNK, padded_height]
    packed = advance(inputs, _CHUNK * padded_height)  # [_CHUNK, PANEL]
    sums = advance(packed, _CHUNK * PANEL)  # [panels, padded_height, PANEL]
    for i in range(0, panels * padded_height * PANEL, LANES):
        store(sums, i, LANES, splat(0))
    for i in range(0, _CHUNK * padded_height, LANES):
        store(inputs, i, LANES, splat(0))

    for first in range(segments[2 * segment], end, _CHUNK):
        count = min(_CHUNK, end - first)
        steps = (count + 1) // 2 if BF16 else count
        for t in range(count):
            source = sources[first + t] * height
            for i in range(0, height, LANES):
                store(inputs, t * padded_height + i, LANES, load(features, source + i, height - i))
        if BF16:
            pair_rows(inputs, count, padded_height)
        for p in range(panels):
            for t in range(count):
                target = targets[first + t] * width + left + p * PANEL
                for j in range(0, PANEL, LANES):
                    store(packed, t * PANEL + j, LANES, load(gradient, target + j, columns - p * PANEL - j))
            if BF16:
                pair_rows(packed, count, PANEL)
            i = 0
            while i < height:
                tile = advance(sums, (p * padded_height + i) * PANEL)
                if height - i <= SHORT_ROWS or TILE_ROWS < height - i <= 2 * SHORT_ROWS:
                    multiply_short_columns(advance(inputs, i), padded_height, steps, packed, tile, BF16)
                    i += SHORT_ROWS
                else:
                    multiply_columns(advance(inputs, i), padded_height, steps, packed, tile, BF16)
                    i += TILE_ROWS

    size = height * width
    result = advance(out, segment * size) if segment < volume else advance(extra, (segment - volume) * size)
    for i in range(height):
        for p in range(panels):
            for j in range(0, PANEL, LANES):
                values = load(sums, (p * padded_height + i) * PANEL + j, LANES)
                store(result, i * width + left + p * PANEL + j, columns - p * PANEL - j, values)


_sum_outer_products_bf16 = _sum_outer_products.variant("BF16")


def weight_gradient(features: Tensor, gradient: Tensor, kernel_map: KernelMap) -> Tensor:
    """Compute `reference.weight_gradient` from the map's lists of pairs."""
    keep_freed_memory(KEPT_IN_TRAINING)
    height, width, volume = features.shape[1], gradient.shape[1], kernel_map.volume
    features, gradient = checked(features, kernel_map.in_rows, height), checked(gradient, kernel_map.out_rows, width)
    pairs = pairs_of(kernel_map)
    if not pairs.bands:
        return features.new_zeros((volume, height, width))
    # Each offset's first segment goes straight into the result, and any others are added to it afterwards.
    bounds = pairs.starts[:: pairs.bands].tolist()
    segments = [(k, bounds[k]) for k in range(volume)]
    segments += [(k, first) for k in range(volume) for first in range(bounds[k] + _SEGMENT, bounds[k + 1], _SEGMENT)]
    spans = array("q", [end for k, first in segments for end in (first, min(first + _SEGMENT, bounds[k + 1]))])
    out = features.new_empty((volume, height, width))
    extra = features.new_empty((len(segments) - volume, height, width))
    padded_height = round_up(round_up(height, TILE_ROWS), LANES)
    kernel = _sum_outer_products_bf16 if uses_bf16(height) else _sum_outer_products
    kernel(
        *(features, height, padded_height, gradient, width, pairs.sources, pairs.targets, spans, volume, out, extra),
        tasks=len(segments) * ceil_div(width, _GROUP),
        scratch=_CHUNK * (padded_height + PANEL) + padded_height * _GROUP,
    )
    if len(segments) > volume:
        out.index_add_(0, pairs.starts.new_tensor([k for k, _ in segments[volume:]]), extra)
    return out
