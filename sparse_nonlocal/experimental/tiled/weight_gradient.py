"""The weight's gradient, from lists of pairs. Those are cut into segments of one length, each within one offset."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from functools import cache
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparse_nonlocal.experimental.tiled.launch import Kernel, tile_width
from sparse_nonlocal.experimental.tiled.layout import pairs_of
from sparse_nonlocal.kernels import reference
from sparse_nonlocal.kernels.cuda import DTYPES, dot_precision
from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.integers import ceil_div

_PROGRAMS = 512  # about this many share the work
_JOINED = 1024  # elements to a program


def weight_gradient(features: Tensor, gradient: Tensor, kernel_map: KernelMap) -> Tensor:
    """Compute `reference.weight_gradient`, without atomics."""
    if features.dtype not in DTYPES:
        return reference.weight_gradient(features, gradient, kernel_map)
    volume, height, width = kernel_map.volume, features.shape[1], gradient.shape[1]
    tiling = _tiling(volume, height, width, features.dtype)
    tiles = ceil_div(height, tiling["TILE_IN"]) * ceil_div(width, tiling["TILE_OUT"])
    shares = min(ceil_div(_PROGRAMS, tiles), 4 * volume + kernel_map.out_rows // 1024)
    segments = shares + volume  # at most, since each offset's last segment may be short
    sums = features.new_empty((segments, height, width), dtype=torch.float32)
    out, pairs = features.new_empty((volume, height, width)), pairs_of(kernel_map)
    operands = features.contiguous(), gradient.contiguous(), sums, *pairs, shares
    _sum_segments((segments, tiles, 1), *operands, PRECISION=dot_precision(out.dtype), **tiling)
    cut = {name: tiling[name] for name in ("VOLUME", "WIDE", "TILE_PAIRS")}
    grid = volume, ceil_div(height * width, _JOINED), 1
    _join_segments(grid, sums, out, pairs.starts, shares, SIZE=height * width, JOINED=_JOINED, **cut)
    return out


@cache
def _tiling(volume: int, height: int, width: int, dtype: torch.dtype) -> dict[str, Any]:
    tile_in, tile_out = (tile_width(channels, 256 // dtype.itemsize) for channels in (height, width))
    cut = {"VOLUME": volume, "WIDE": triton.next_power_of_2(volume), "TILE_PAIRS": 32}
    return cut | {"IN": height, "OUT": width, "TILE_IN": tile_in, "TILE_OUT": tile_out}


@triton.jit
def _cut(starts, share_count, VOLUME: tl.constexpr, WIDE: tl.constexpr, TILE_PAIRS: tl.constexpr):
    """The length of a segment, and how many each offset has. The host need not know the number of pairs."""
    k = tl.arange(0, WIDE)
    counts = tl.load(starts + k + 1, mask=k < VOLUME, other=0) - tl.load(starts + k, mask=k < VOLUME, other=0)
    length = (tl.load(starts + VOLUME) // (share_count * TILE_PAIRS) + 1) * TILE_PAIRS
    return length, (counts + length - 1) // length


@Kernel
def _sum_segments(
    features,
    gradient,
    sums,
    starts,
    sources,
    targets,
    share_count,
    VOLUME: tl.constexpr,
    WIDE: tl.constexpr,
    TILE_PAIRS: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """One program sums a `[TILE_IN, TILE_OUT]` tile over one segment."""
    segment = tl.program_id(0).to(tl.int64)
    length, segments = _cut(starts, share_count, VOLUME, WIDE, TILE_PAIRS)
    earlier = tl.cumsum(segments, 0) <= segment
    k = tl.sum(earlier.to(tl.int32), 0)
    if k < VOLUME:
        first = tl.load(starts + k) + (segment - tl.sum(tl.where(earlier, segments, 0), 0)) * length
        end = tl.minimum(first + length, tl.load(starts + k + 1))
        OUT_TILES: tl.constexpr = (OUT + TILE_OUT - 1) // TILE_OUT
        ins = tl.program_id(1) // OUT_TILES * TILE_IN + tl.arange(0, TILE_IN)
        outs = tl.program_id(1) % OUT_TILES * TILE_OUT + tl.arange(0, TILE_OUT)
        total = tl.zeros((TILE_IN, TILE_OUT), tl.float32)
        for step in range(tl.cdiv(end - first, TILE_PAIRS).to(tl.int32)):
            pairs = first + step * TILE_PAIRS + tl.arange(0, TILE_PAIRS)
            real = pairs < end
            inputs = features + tl.load(sources + pairs, mask=real, other=0).to(tl.int64)[:, None] * IN
            outputs = gradient + tl.load(targets + pairs, mask=real, other=0).to(tl.int64)[:, None] * OUT
            x = tl.load(inputs + ins[None, :], mask=real[:, None] & (ins < IN)[None, :], other=0.0)
            g = tl.load(outputs + outs[None, :], mask=real[:, None] & (outs < OUT)[None, :], other=0.0)
            total = tl.dot(tl.trans(x), g, total, input_precision=PRECISION)
        cells = (segment * IN + ins[:, None]) * OUT + outs[None, :]
        tl.store(sums + cells, total, mask=(ins < IN)[:, None] & (outs < OUT)[None, :])


@Kernel
def _join_segments(
    sums,
    out,
    starts,
    share_count,
    VOLUME: tl.constexpr,
    WIDE: tl.constexpr,
    TILE_PAIRS: tl.constexpr,
    SIZE: tl.constexpr,
    JOINED: tl.constexpr,
):
    k, cells = tl.program_id(0).to(tl.int64), tl.program_id(1) * JOINED + tl.arange(0, JOINED)
    _, segments = _cut(starts, share_count, VOLUME, WIDE, TILE_PAIRS)
    first = tl.sum(tl.where(tl.arange(0, WIDE) < k, segments, 0), 0)
    total = tl.zeros((JOINED,), tl.float32)
    for step in range(tl.sum(tl.where(tl.arange(0, WIDE) == k, segments, 0), 0).to(tl.int32)):
        total += tl.load(sums + (first + step) * SIZE + cells, mask=cells < SIZE, other=0.0)
    tl.store(out + k * SIZE + cells, total, mask=cells < SIZE)
