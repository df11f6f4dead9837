"""Convolution as an implicit GEMM over the offsets that each tile has, and the norm that may be folded into it."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparse_nonlocal.engine.kernels import reference
from sparse_nonlocal.engine.kernels.cuda import DTYPES, dot_precision
from sparse_nonlocal.engine.kernels.folded import FoldedNorm
from sparse_nonlocal.engine.kernels.kernel_map import KernelMap
from sparse_nonlocal.experimental.tiled.batch_norm import normalized
from sparse_nonlocal.experimental.tiled.layout import TILE_ROWS, Tiles, tiles_of
from sparse_nonlocal.utils.integers import ceil_div, round_up

_BUSY = 128  # programs: about one for each multiprocessor. With fewer, each tile's sum is split among several.
_LEAST_STEPS = 8  # in a split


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
    (volume, depth, width), rows = weight.shape, len(tiles.order)
    out = features.new_empty((rows, width))
    if not rows:
        return out
    whole = round_up(depth, 16)  # `tl.dot` takes powers of two from 16
    tile_in = min(whole & -whole, 128 // features.itemsize)
    tile_out = min(max(triton.next_power_of_2(width), 16), 256 // features.itemsize)
    grid = len(tiles.counts), ceil_div(width, tile_out)
    splits = max(min(_BUSY // (grid[0] * grid[1]), volume * whole // tile_in // _LEAST_STEPS), 1)
    sums = out if splits == 1 else features.new_empty((splits, rows, width), dtype=torch.float32)
    # Tensor cores read half types either way round. In float32 that costs far more than a copy.
    transposed = features.itemsize == 2 and not weight.is_contiguous() and weight.mT.is_contiguous()
    operands = features.contiguous(), weight if transposed else weight.contiguous(), *tiles, sums, rows
    shape: dict[str, Any] = {"OUT": width, "TILE_ROWS": TILE_ROWS, "TILE_OUT": tile_out}
    product = {"VOLUME": volume, "IN": depth, "TILE_IN": tile_in, "FLIP": flip, "TRANSPOSED": transposed}
    with torch.cuda.device_of(out):
        _multiply_tiles[(*grid, splits)](
            *operands, *_norm(folded if splits == 1 else None), **shape, **product, PRECISION=dot_precision(out.dtype)
        )
        if splits > 1:
            _join_splits[grid](sums, out, rows, splits, *_norm(folded), **shape)
    return out


def _norm(folded: FoldedNorm | None) -> tuple[Any, ...]:
    return tuple(folded) if folded else (None, None, None, None, None, 0.0, False)


@triton.jit(do_not_specialize=["row_count"])
def _multiply_tiles(
    features,
    weight,
    table,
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
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_OUT: tl.constexpr,
    VOLUME: tl.constexpr,
    IN: tl.constexpr,
    TILE_IN: tl.constexpr,
    FLIP: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """One program sums a `[TILE_ROWS, TILE_OUT]` tile over its split's share of the offsets and input channels."""
    tile, split, splits = tl.program_id(0).to(tl.int64), tl.program_id(2), tl.num_programs(2)
    places, outs = tile * TILE_ROWS + tl.arange(0, TILE_ROWS), tl.program_id(1) * TILE_OUT + tl.arange(0, TILE_OUT)
    real = places < row_count
    rows = tl.load(order + places, mask=real, other=0)
    IN_TILES: tl.constexpr = (IN + TILE_IN - 1) // TILE_IN
    steps = tl.load(counts + tile) * IN_TILES
    total = tl.zeros((TILE_ROWS, TILE_OUT), tl.float32)
    # A list of offsets in place of a branch, so that the loop's loads can be pipelined.
    for step in range(steps * split // splits, steps * (split + 1) // splits):
        k = tl.load(offsets + tile * VOLUME + step // IN_TILES).to(tl.int64)
        ins = step % IN_TILES * TILE_IN + tl.arange(0, TILE_IN)
        sources = tl.load(table + k * row_count + rows, mask=real, other=-1)
        gathered = features + sources.to(tl.int64)[:, None] * IN
        x = tl.load(gathered + ins[None, :], mask=(sources >= 0)[:, None] & (ins < IN)[None, :], other=0.0)
        matrix = weight + (VOLUME - 1 - k if FLIP else k) * IN * OUT
        within = ins[:, None] + outs[None, :] * IN if TRANSPOSED else ins[:, None] * OUT + outs[None, :]
        w = tl.load(matrix + within, mask=(ins < IN)[:, None] & (outs < OUT)[None, :], other=0.0)
        total = tl.dot(x, w, total, input_precision=PRECISION)
    cells, inside = rows[:, None] * OUT + outs[None, :], real[:, None] & (outs < OUT)[None, :]
    if mean is not None:
        total = normalized(total, cells, inside, outs, mean, variance, scale, bias, shortcut, eps, RELU, OUT)
    tl.store(sums + split.to(tl.int64) * row_count * OUT + cells, total, mask=inside)


@triton.jit(do_not_specialize=["row_count", "splits"])
def _join_splits(
    sums,
    out,
    row_count,
    splits,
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
    for split in range(splits):
        total += tl.load(sums + split * row_count * OUT + cells, mask=inside, other=0.0)
    if mean is not None:
        total = normalized(total, cells, inside, outs, mean, variance, scale, bias, shortcut, eps, RELU, OUT)
    tl.store(out + cells, total, mask=inside)
