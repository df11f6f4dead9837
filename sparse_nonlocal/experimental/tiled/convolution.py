"""Convolution as an implicit GEMM over the offsets that each tile has, and the norm that may be folded into it.

A program gathers the rows of its tile straight from the features, so no gathered copy is stored.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparse_nonlocal.experimental.tiled.batch_norm import load_columns, normalized
from sparse_nonlocal.experimental.tiled.launch import Kernel, tile_width
from sparse_nonlocal.experimental.tiled.layout import TILE_ROWS, Tiles, tiles_of
from sparse_nonlocal.kernels import reference
from sparse_nonlocal.kernels.cuda import DTYPES, dot_precision
from sparse_nonlocal.kernels.folded import FoldedNorm
from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.integers import ceil_div, round_up

_BUSY = 128  # programs: about one for each multiprocessor. With fewer, each tile's sum is split among several.
_LEAST_STEPS = 8  # in a split
_NO_NORM = None, None, None, None, None, 0.0, False


def convolve(features: Tensor, weight: Tensor, kernel_map: KernelMap, folded: FoldedNorm | None = None) -> Tensor:
    """Compute `reference.convolve`, and apply a `folded` norm to each row before it is stored."""
    if features.dtype not in DTYPES:
        return reference.convolve(features, weight, kernel_map)
    return _multiply(features, weight, tiles_of(kernel_map), False, folded)


def input_gradient(gradient: Tensor, weight: Tensor, kernel_map: KernelMap, folded: FoldedNorm | None = None) -> Tensor:
    """Compute `reference.input_gradient`, and apply a `folded` norm to each row before it is stored."""
    if gradient.dtype not in DTYPES:
        return reference.input_gradient(gradient, weight, kernel_map)
    return _multiply(gradient, weight.mT, tiles_of(kernel_map, backwards=True), kernel_map.mirrored, folded)


def _multiply(features: Tensor, weight: Tensor, tiles: Tiles, flip: bool, folded: FoldedNorm | None) -> Tensor:
    (volume, depth, width), rows = weight.shape, tiles.order.shape[0]
    out = features.new_empty((rows, width))
    if not rows:
        return out
    tiling = _tiling(depth, width, out.dtype)
    grid = ceil_div(rows, TILE_ROWS), ceil_div(width, tiling["TILE_OUT"])
    splits = max(min(_BUSY // (grid[0] * grid[1]), volume * ceil_div(depth, tiling["TILE_IN"]) // _LEAST_STEPS), 1)
    sums = out if splits == 1 else features.new_empty((splits, rows, width), dtype=torch.float32)
    # Tensor cores read half types either way round. In float32 that costs far more than a copy.
    transposed = out.itemsize == 2 and weight.stride() == (depth * width, 1, depth)
    *norm, relu = folded if folded and splits == 1 else _NO_NORM
    _multiply_tiles(
        (*grid, splits),
        *(features.contiguous(), weight if transposed else weight.contiguous(), *tiles, sums, rows, *norm),
        RELU=relu,
        VOLUME=volume,
        FLIP=flip,
        TRANSPOSED=transposed,
        PRECISION=dot_precision(out.dtype),
        **tiling,
    )
    if splits > 1:
        *norm, relu = folded or _NO_NORM
        shape = {"OUT": width, "TILE_ROWS": TILE_ROWS, "TILE_OUT": tiling["TILE_OUT"]}
        _join_splits((*grid, 1), sums, out, rows, splits, *norm, RELU=relu, **shape)
    return out


@cache
def _tiling(depth: int, width: int, dtype: torch.dtype) -> dict[str, Any]:
    whole = round_up(depth, 16)
    tile_in, tile_out = min(whole & -whole, 128 // dtype.itemsize), tile_width(width, 256 // dtype.itemsize)
    return {"IN": depth, "OUT": width, "TILE_ROWS": TILE_ROWS, "TILE_IN": tile_in, "TILE_OUT": tile_out}


@Kernel
def _multiply_tiles(
    features,
    weight,
    sources,
    order,
    offsets,
    counts,
    sums,
    row_count,
    mean,
    variance,
    scale,
    bias,
    shortcut,
    eps,
    RELU: tl.constexpr,
    VOLUME: tl.constexpr,
    FLIP: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    PRECISION: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
):
    """One program sums a `[TILE_ROWS, TILE_OUT]` tile over its split's share of the offsets and input channels."""
    tile, split, splits = tl.program_id(0).to(tl.int64), tl.program_id(2), tl.num_programs(2)
    outs = tl.program_id(1) * TILE_OUT + tl.arange(0, TILE_OUT)
    IN_TILES: tl.constexpr = (IN + TILE_IN - 1) // TILE_IN
    steps = tl.load(counts + tile) * IN_TILES
    offsets += tile * VOLUME
    sources += tile * VOLUME * TILE_ROWS
    total = tl.zeros((TILE_ROWS, TILE_OUT), tl.float32)
    # A list of offsets in place of a branch, so that the loop's loads can be pipelined.
    for step in range(steps * split // splits, steps * (split + 1) // splits):
        slot, ins = step // IN_TILES, step % IN_TILES * TILE_IN + tl.arange(0, TILE_IN)
        k = tl.load(offsets + slot).to(tl.int64)
        neighbours = tl.load(sources + slot * TILE_ROWS + tl.arange(0, TILE_ROWS))
        gathered = features + neighbours.to(tl.int64)[:, None] * IN
        x = tl.load(gathered + ins[None, :], mask=(neighbours >= 0)[:, None] & (ins < IN)[None, :], other=0.0)
        matrix = weight + (VOLUME - 1 - k if FLIP else k) * IN * OUT
        within = ins[:, None] + outs[None, :] * IN if TRANSPOSED else ins[:, None] * OUT + outs[None, :]
        w = tl.load(matrix + within, mask=(ins < IN)[:, None] & (outs < OUT)[None, :], other=0.0)
        total = tl.dot(x, w, total, input_precision=PRECISION)
    places = tile * TILE_ROWS + tl.arange(0, TILE_ROWS)
    rows = tl.load(order + places, mask=places < row_count, other=0)
    cells, inside = rows[:, None] * OUT + outs[None, :], (places < row_count)[:, None] & (outs < OUT)[None, :]
    total = _folded(total, cells, inside, outs, mean, variance, scale, bias, shortcut, eps, RELU, OUT)
    tl.store(sums + split.to(tl.int64) * row_count * OUT + cells, total, mask=inside)


@Kernel
def _join_splits(
    sums,
    out,
    row_count,
    split_count,
    mean,
    variance,
    scale,
    bias,
    shortcut,
    eps,
    RELU: tl.constexpr,
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_OUT: tl.constexpr,
):
    rows = tl.program_id(0) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    outs = tl.program_id(1) * TILE_OUT + tl.arange(0, TILE_OUT)
    cells, inside = rows[:, None] * OUT + outs[None, :], (rows < row_count)[:, None] & (outs < OUT)[None, :]
    total = tl.zeros((TILE_ROWS, TILE_OUT), tl.float32)
    for split in range(split_count):
        total += tl.load(sums + split * row_count * OUT + cells, mask=inside, other=0.0)
    total = _folded(total, cells, inside, outs, mean, variance, scale, bias, shortcut, eps, RELU, OUT)
    tl.store(out + cells, total, mask=inside)


@triton.jit
def _folded(
    total, cells, inside, outs, mean, variance, scale, bias, shortcut, eps, RELU: tl.constexpr, OUT: tl.constexpr
):
    """Apply the folded norm, if there is one."""
    if mean is not None:
        factor = load_columns(scale, outs, OUT) / tl.sqrt_rn(load_columns(variance, outs, OUT) + eps)
        centre, offset = load_columns(mean, outs, OUT), load_columns(bias, outs, OUT)
        total = normalized(total, cells, inside, centre, factor, offset, shortcut, RELU)
    return total
