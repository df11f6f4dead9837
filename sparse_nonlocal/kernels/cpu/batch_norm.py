"""Batch normalization of `[rows, width]`, with the sum and ReLU that follow it, in two passes each way.

Blocks of rows are summed in float32 and joined in float64, in a fixed order: no result depends on the threads.
All tensors are contiguous float32, and their shapes are the caller's to check.
"""

from array import array

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.kernels.cpu.launch import Floats, Kernel, Longs
from sparse_nonlocal.kernels.cpu.vectors import LANES, advance, gate, load, splat, store
from sparse_nonlocal.kernels.folded import FoldedNorm, RunningStats
from sparse_nonlocal.utils.integers import ceil_div

_BLOCK = 256  # rows per task


def _blocks(x: Tensor) -> int:
    return ceil_div(x.shape[0], _BLOCK)


@Kernel
def _sum_blocks(block: int, _: Floats, x: Floats, rows: int, width: int, sums: Floats) -> None:
    """`sums[block]` is the block's mean, less its first row, and its sum of squares about that mean."""
    first, end = block * _BLOCK, min((block + 1) * _BLOCK, rows)
    for j in range(0, width, LANES):
        pivot = load(x, first * width + j, width - j)  # or a large mean would swamp the variance
        total = squares = splat(0)
        for row in range(first, end):
            value = load(x, row * width + j, width - j) - pivot
            total, squares = total + value, squares + value * value
        mean = total * splat(np.float32(1 / (end - first)))
        store(sums, 2 * block * width + j, width - j, mean)
        store(sums, (2 * block + 1) * width + j, width - j, squares - total * mean)


@Kernel
def _join_blocks(
    _: int,
    __: Floats,
    x: Floats,
    rows: int,
    width: int,
    sums: Floats,
    mean: Floats,
    variance: Floats,
    running_mean: Floats,
    running_variance: Floats,
    batches: Longs,
    has_momentum: int,
    momentum: Floats,
) -> None:
    """Join the blocks' sums into the batch's statistics, and do the work of `RunningStats.update`."""
    batches[0] += 1
    share = momentum[0] if has_momentum else 1 / batches[0]
    for j in range(width):
        total = squares = 0.0
        for first in range(0, rows, _BLOCK):
            count, place = min(_BLOCK, rows - first), 2 * (first // _BLOCK) * width + j
            centre = np.float64(x[first * width + j]) - x[j] + sums[place]
            total += count * centre
            squares += count * centre * centre + sums[place + width]
        mean[j], variance[j] = x[j] + total / rows, squares / rows - (total / rows) ** 2
        running_mean[j] = (1 - share) * running_mean[j] + share * mean[j]
        running_variance[j] = (1 - share) * running_variance[j] + share * variance[j] * rows / (rows - 1)


def norm_arguments(norm: FoldedNorm) -> tuple:
    """A kernel's `mean, variance, weight, bias, eps, has_shortcut, shortcut, relu`."""
    return *norm[:4], array("f", [norm.eps]), norm.shortcut is not None, norm.shortcut, norm.relu


@Kernel
def _normalize(
    block: int,
    scale: Floats,
    x: Floats,
    rows: int,
    width: int,
    mean: Floats,
    variance: Floats,
    weight: Floats,
    bias: Floats,
    eps: Floats,
    has_shortcut: int,
    shortcut: Floats,
    relu: int,
    out: Floats,
) -> None:
    for j in range(width):
        scale[j] = weight[j] / np.sqrt(variance[j] + eps[0])
    for row in range(block * _BLOCK, min((block + 1) * _BLOCK, rows)):
        for j in range(0, width, LANES):
            place, count = row * width + j, width - j
            value = (load(x, place, count) - load(mean, j, count)) * load(scale, j, count) + load(bias, j, count)
            if has_shortcut:
                value = value + load(shortcut, place, count)
            store(out, place, count, gate(value, value) if relu else value)


def normalize(x: Tensor, norm: FoldedNorm) -> Tensor:
    """Apply `norm`, with its shortcut and ReLU, to `x` (`[rows, width]`)."""
    out = torch.empty_like(x)
    _normalize(x, *x.shape, *norm_arguments(norm), out, tasks=_blocks(x), scratch=x.shape[1])
    return out


def normalize_batch(x: Tensor, norm: FoldedNorm, running: RunningStats) -> Tensor:
    """Put each column's mean and biased variance into `norm`, update `running`, and return `normalize(x, norm)`."""
    rows, width = x.shape
    sums = x.new_empty((_blocks(x), 2, width))
    _sum_blocks(x, rows, width, sums, tasks=_blocks(x))
    momentum = running.momentum is not None, array("f", [running.momentum or 0])
    _join_blocks(x, rows, width, sums, norm.mean, norm.variance, *running[:3], *momentum, tasks=1)
    return normalize(x, norm)


@Kernel
def _sum_gradient(
    block: int,
    _: Floats,
    gradient: Floats,
    x: Floats,
    rows: int,
    width: int,
    mean: Floats,
    relu: int,
    out: Floats,
    passed: Floats,
    sums: Floats,
) -> None:
    total, products = advance(sums, 2 * block * width), advance(sums, (2 * block + 1) * width)
    for j in range(2 * width):
        total[j] = 0
    for row in range(block * _BLOCK, min((block + 1) * _BLOCK, rows)):  # row by row, which memory serves faster
        for j in range(0, width, LANES):
            place, count = row * width + j, width - j
            value = load(gradient, place, count)
            if relu:
                value = gate(value, load(out, place, count))
                store(passed, place, count, value)
            store(total, j, count, load(total, j, count) + value)
            store(products, j, count, load(products, j, count) + value * (load(x, place, count) - load(mean, j, count)))


@Kernel
def _join_gradient(
    _: int,
    __: Floats,
    sums: Floats,
    rows: int,
    width: int,
    variance: Floats,
    eps: Floats,
    weight: Floats,
    of_this_batch: int,
    for_weight: Floats,
    for_bias: Floats,
    terms: Floats,
) -> None:
    """`terms` are the scale, the offset and the slope of `_input_gradient`. Stored statistics do not move with x."""
    for j in range(width):
        total = products = 0.0
        for place in range(j, 2 * width * ((rows + _BLOCK - 1) // _BLOCK), 2 * width):
            total, products = total + sums[place], products + sums[place + width]
        deviation, share = np.sqrt(np.float64(variance[j] + eps[0])), of_this_batch / rows
        for_weight[j], for_bias[j] = products / deviation, total
        terms[j], terms[width + j] = weight[j] / deviation, total * share
        terms[2 * width + j] = products / (variance[j] + eps[0]) * share


@Kernel
def _input_gradient(
    block: int, _: Floats, passed: Floats, x: Floats, rows: int, width: int, mean: Floats, terms: Floats, out: Floats
) -> None:
    """`(passed - offset - slope * (x - mean)) * scale`."""
    scale, offset, slope = terms, advance(terms, width), advance(terms, 2 * width)
    for row in range(block * _BLOCK, min((block + 1) * _BLOCK, rows)):
        for j in range(0, width, LANES):
            place, count = row * width + j, width - j
            trend = (load(x, place, count) - load(mean, j, count)) * load(slope, j, count) + load(offset, j, count)
            store(out, place, count, (load(passed, place, count) - trend) * load(scale, j, count))


def gradients(
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor,
    relu_out: Tensor | None,
    eps: float,
    of_this_batch: bool,
    keep_passed: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return those for `x`, the weight and the bias; and what the ReLU passes of `gradient`, if that is to be kept."""
    (rows, width), blocks, for_x = x.shape, _blocks(x), torch.empty_like(x)
    passed = gradient if relu_out is None else torch.empty_like(x) if keep_passed else for_x
    sums, terms, for_weight, for_bias = (x.new_empty(size * width) for size in (2 * blocks, 3, 1, 1))
    _sum_gradient(gradient, x, rows, width, mean, relu_out is not None, relu_out, passed, sums, tasks=blocks)
    columns = variance, array("f", [eps]), weight
    _join_gradient(sums, rows, width, *columns, of_this_batch, for_weight, for_bias, terms, tasks=1)
    _input_gradient(passed, x, rows, width, mean, terms, for_x, tasks=blocks)
    return for_x, for_weight, for_bias, passed if keep_passed else x.new_empty(0)
