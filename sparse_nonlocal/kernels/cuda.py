"""The kernels in Triton, with the functions of `reference`. None of them waits for the device.

A convolution is an implicit GEMM: a program gathers the rows of its tile straight from the features, so no gathered
copy is stored, and it alone writes its part of the result, so there are no atomics and every run gives the same bits.
Channel counts and the kernel's volume are compiled in. Row counts never are, and tiles follow from the former alone.
"""

# Triton reads a kernel's annotations, and infers the types that are left out.
# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparse_nonlocal.kernels import reference
from sparse_nonlocal.kernels.kernel_map import KernelMap

DTYPES = (torch.float32, torch.float16, torch.bfloat16)  # any other goes to the reference
_PROGRAMS = 1024  # the weight gradient splits its rows until about this many programs share the work
_SEARCH_TILE = 256

pack_keys, sort_keys = reference.pack_keys, reference.sort_keys
gather_scatter, largest_sources = reference.gather_scatter, reference.largest_sources


def find_neighbours(in_keys: Tensor, in_rows: Tensor, out_keys: Tensor, out_rows: Tensor, shifts: Tensor) -> Tensor:
    """Compute `reference.find_neighbours` by a binary search for each offset and key."""
    table = out_keys.new_empty((len(shifts), len(out_keys)), dtype=torch.int32)
    inputs = [tensor.contiguous() for tensor in (in_keys, in_rows, out_keys, out_rows, shifts)]
    grid = (len(shifts) * triton.cdiv(len(out_keys), _SEARCH_TILE),)
    with torch.cuda.device_of(table):
        _search[grid](*inputs, table, len(in_keys), len(out_keys), len(in_keys).bit_length(), TILE=_SEARCH_TILE)
    return table


def convolve(features: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
    """Compute `reference.convolve` as an implicit GEMM."""
    if features.dtype not in DTYPES or not kernel_map.out_rows:
        return reference.convolve(features, weight, kernel_map)
    _, in_channels, out_channels = weight.shape
    out = features.new_empty((kernel_map.out_rows, out_channels))
    tile_rows, _, tile_out = tiles = _tiles(in_channels, out_channels, features.dtype)
    grid = (triton.cdiv(kernel_map.out_rows, tile_rows), triton.cdiv(out_channels, tile_out))
    with torch.cuda.device_of(out):
        _gather_multiply[grid](
            features.contiguous(),
            weight.contiguous(),  # in float32, reading transposed weights costs far more than this copy
            kernel_map.table.contiguous(),
            out,
            kernel_map.out_rows,
            **_constants(weight.shape, tiles, features.dtype),
        )
    return out


def input_gradient(gradient: Tensor, weight: Tensor, kernel_map: KernelMap) -> Tensor:
    """Compute `reference.input_gradient` as a convolution over the transposed map."""
    return convolve(gradient, weight.mT, kernel_map.transposed)


def weight_gradient(features: Tensor, gradient: Tensor, kernel_map: KernelMap) -> Tensor:
    """Compute `reference.weight_gradient`, from partial sums over splits of the rows."""
    if features.dtype not in DTYPES or not kernel_map.out_rows:
        return reference.weight_gradient(features, gradient, kernel_map)
    shape = volume, in_channels, out_channels = kernel_map.volume, features.shape[1], gradient.shape[1]
    tile_rows, tile_in, tile_out = _tiles(in_channels, out_channels, features.dtype)
    tiles = volume * triton.cdiv(in_channels, tile_in) * triton.cdiv(out_channels, tile_out)
    splits = min(triton.cdiv(_PROGRAMS, tiles), triton.cdiv(kernel_map.out_rows, 4 * tile_rows))
    partial_sums = features.new_empty((splits, *shape), dtype=torch.float32)
    with torch.cuda.device_of(partial_sums):
        _gather_outer_product[tiles, splits](
            features.contiguous(),
            gradient.contiguous(),
            kernel_map.table.contiguous(),
            partial_sums,
            kernel_map.out_rows,
            **_constants(shape, (tile_rows, tile_in, tile_out), features.dtype),
        )
    return partial_sums.sum(0).to(features.dtype)


def _tiles(in_channels: int, out_channels: int, dtype: torch.dtype) -> tuple[int, int, int]:
    """Rows, input and output channels, as timed on an H200. `tl.dot` takes powers of two from 16."""
    widest = 128 // dtype.itemsize
    tile_in, tile_out = (min(max(triton.next_power_of_2(n), 16), widest) for n in (in_channels, out_channels))
    return 128 if max(in_channels, out_channels) <= 32 else 64, tile_in, tile_out


def _constants(weight_shape: tuple[int, ...], tiles: tuple[int, int, int], dtype: torch.dtype) -> dict[str, Any]:
    names = ("VOLUME", "IN", "OUT", "TILE_ROWS", "TILE_IN", "TILE_OUT", "PRECISION")
    return dict(zip(names, (*weight_shape, *tiles, dot_precision(dtype)), strict=True))


def dot_precision(dtype: torch.dtype) -> str:
    """Return the `input_precision` for `tl.dot` that follows torch's TF32 setting."""
    return "tf32" if dtype == torch.float32 and torch.backends.cuda.matmul.fp32_precision == "tf32" else "ieee"


@triton.jit(do_not_specialize=["in_count", "out_count", "steps"])
def _search(in_keys, in_rows, out_keys, out_rows, shifts, table, in_count, out_count, steps, TILE: tl.constexpr):
    """One program looks up one offset of `TILE` consecutive keys, whose searches mostly read the same memory."""
    tiles = tl.cdiv(out_count, TILE)
    k = (tl.program_id(0) // tiles).to(tl.int64)
    j = (tl.program_id(0) % tiles).to(tl.int64) * TILE + tl.arange(0, TILE)
    inside = j < out_count
    wanted = tl.load(out_keys + j, mask=inside, other=0) + tl.load(shifts + k)
    place = tl.zeros((TILE,), tl.int64)  # becomes that of the last key not above `wanted`, one bit a step
    for step in range(steps):
        probe = tl.minimum(place + (1 << (steps - 1 - step)), in_count - 1)
        place = tl.where(tl.load(in_keys + probe) <= wanted, probe, place)
    source = tl.load(in_rows + place, mask=tl.load(in_keys + place) == wanted, other=-1)
    tl.store(table + k * out_count + tl.load(out_rows + j, mask=inside, other=0), source.to(tl.int32), mask=inside)


@triton.jit(do_not_specialize=["out_rows"])
def _gather_multiply(
    features,
    weight,
    table,
    out,
    out_rows,
    VOLUME: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """One program sums a `[TILE_ROWS, TILE_OUT]` tile of `out` over all offsets and input channels."""
    rows = tl.program_id(0).to(tl.int64) * TILE_ROWS + tl.arange(0, TILE_ROWS)
    outs = tl.program_id(1).to(tl.int64) * TILE_OUT + tl.arange(0, TILE_OUT)
    total = tl.zeros((TILE_ROWS, TILE_OUT), tl.float32)
    IN_TILES: tl.constexpr = (IN + TILE_IN - 1) // TILE_IN
    # One loop with no branch, so that its loads are pipelined.
    for step in range(VOLUME * IN_TILES):
        k = tl.cast(step // IN_TILES, tl.int64)
        ins = step % IN_TILES * TILE_IN + tl.arange(0, TILE_IN)
        sources = tl.load(table + k * out_rows + rows, mask=rows < out_rows, other=-1)
        gathered = features + sources.to(tl.int64)[:, None] * IN
        x = tl.load(gathered + ins[None, :], mask=(sources >= 0)[:, None] & (ins < IN)[None, :], other=0.0)
        weight_rows = weight + k * IN * OUT + ins[:, None] * OUT
        w = tl.load(weight_rows + outs[None, :], mask=(ins < IN)[:, None] & (outs < OUT)[None, :], other=0.0)
        total = tl.dot(x, w, total, input_precision=PRECISION)
    tl.store(out + rows[:, None] * OUT + outs[None, :], total, mask=(rows < out_rows)[:, None] & (outs < OUT)[None, :])


@triton.jit(do_not_specialize=["out_rows"])
def _gather_outer_product(
    features,
    gradient,
    table,
    partial_sums,
    out_rows,
    VOLUME: tl.constexpr,
    IN: tl.constexpr,
    OUT: tl.constexpr,
    TILE_ROWS: tl.constexpr,
    TILE_IN: tl.constexpr,
    TILE_OUT: tl.constexpr,
    PRECISION: tl.constexpr,
):
    """One program sums a `[TILE_IN, TILE_OUT]` tile of one offset's gradient over its split's share of the rows."""
    tile, split = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    in_tiles, out_tiles = tl.cdiv(IN, TILE_IN), tl.cdiv(OUT, TILE_OUT)
    k = tile // (in_tiles * out_tiles)
    ins = tile // out_tiles % in_tiles * TILE_IN + tl.arange(0, TILE_IN)
    outs = tile % out_tiles * TILE_OUT + tl.arange(0, TILE_OUT)
    total = tl.zeros((TILE_IN, TILE_OUT), tl.float32)
    for row_tile in range(tl.program_id(1), tl.cdiv(out_rows, TILE_ROWS), tl.num_programs(1)):
        rows = tl.arange(0, TILE_ROWS).to(tl.int64) + row_tile * TILE_ROWS
        sources = tl.load(table + k * out_rows + rows, mask=rows < out_rows, other=-1)
        present = (sources >= 0)[:, None]
        gathered = features + sources.to(tl.int64)[:, None] * IN
        x = tl.load(gathered + ins[None, :], mask=present & (ins < IN)[None, :], other=0.0)
        g = tl.load(gradient + rows[:, None] * OUT + outs[None, :], mask=present & (outs < OUT)[None, :], other=0.0)
        total = tl.dot(tl.trans(x), g, total, input_precision=PRECISION)
    place = ((split * VOLUME + k) * IN + ins[:, None]) * OUT + outs[None, :]
    tl.store(partial_sums + place, total, mask=(ins < IN)[:, None] & (outs < OUT)[None, :])
