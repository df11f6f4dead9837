"""The functions of `cpu.batch_norm`, for features of any of `DTYPES`. Statistics and parameters are float32.

Each direction takes two launches. In the first, each program sums its share of the rows. In the second, every program
joins those partial sums for itself, which costs less than a launch in between would.
"""

# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparse_nonlocal.experimental.tiled.launch import Kernel
from sparse_nonlocal.kernels.folded import FoldedNorm, RunningStats
from sparse_nonlocal.utils.integers import ceil_div

_ROWS, _COLUMNS = 128, 32  # of a tile
_PARTS = 128  # at most this many programs share the rows


def normalize(x: Tensor, norm: FoldedNorm) -> Tensor:
    """Apply `norm`, with its shortcut and ReLU, to `x` (`[rows, width]`)."""
    out, (grid, shape) = torch.empty_like(x), _tiling(x)
    _normalize(grid, x, out, *norm[:-1], x.shape[0], None, None, None, None, None, RELU=norm.relu, **shape)
    return out


def normalize_batch(x: Tensor, norm: FoldedNorm, running: RunningStats) -> Tensor:
    """Put each column's mean and biased variance into `norm`, update `running`, and return `normalize(x, norm)`."""
    out, (grid, shape) = torch.empty_like(x), _tiling(x)
    sums = norm.mean.new_empty((grid[0], 2, x.shape[1]))
    _sum_rows(grid, x, sums, running.batches, x.shape[0], **shape)
    _normalize(grid, x, out, *norm[:-1], x.shape[0], sums, *running, RELU=norm.relu, **shape)
    return out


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
    """Compute the same gradients as `cpu.batch_norm.gradients`."""
    grid, shape = _tiling(x)
    results = torch.empty_like(x), torch.empty_like(mean), torch.empty_like(mean)
    passed = torch.empty_like(x) if keep_passed else None
    shared = gradient, relu_out, x, mean, mean.new_empty((grid[0], 2, x.shape[1])), x.shape[0]
    _sum_gradient(grid, *shared, **shape)
    _input_gradient(grid, *shared, variance, weight, eps, *results, passed, OF_THIS_BATCH=of_this_batch, **shape)
    return *results, x.new_empty(0) if passed is None else passed


def _tiling(x: Tensor) -> tuple[tuple[int, int, int], dict[str, Any]]:
    rows, width = x.shape
    grid = min(ceil_div(rows, _ROWS), _PARTS), ceil_div(width, _COLUMNS), 1
    return grid, {"WIDTH": width, "ROWS": _ROWS, "COLUMNS": _COLUMNS, "PARTS": _PARTS}


@triton.jit
def load_columns(values, columns, WIDTH: tl.constexpr):
    """Load one value for each column, as float32."""
    return tl.load(values + columns, mask=columns < WIDTH, other=1.0).to(tl.float32)


@triton.jit
def normalized(value, cells, inside, mean, scale, bias, shortcut, RELU: tl.constexpr):
    """Apply a `FoldedNorm` to a tile of float32. `scale` is its weight over its standard deviation."""
    value = (value - mean[None, :]) * scale[None, :] + bias[None, :]
    if shortcut is not None:
        value += _load_tile(shortcut, cells, inside)
    if RELU:
        value = tl.where(value <= 0, 0.0, value)  # lets a NaN through, as torch does
    return value


@triton.jit
def _columns(COLUMNS: tl.constexpr):
    return tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit
def _tile(number, columns, row_count, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    rows = tl.cast(number, tl.int64) * ROWS + tl.arange(0, ROWS)
    return rows[:, None] * WIDTH + columns[None, :], (rows < row_count)[:, None] & (columns < WIDTH)[None, :]


@triton.jit
def _load_tile(values, cells, inside):
    return tl.load(values + cells, mask=inside, other=0.0).to(tl.float32)


@triton.jit
def _store_part(sums, first, second, columns, WIDTH: tl.constexpr):
    part = sums + 2 * tl.program_id(0) * WIDTH + columns
    tl.store(part, tl.sum(first, 0), mask=columns < WIDTH)
    tl.store(part + WIDTH, tl.sum(second, 0), mask=columns < WIDTH)


@triton.jit
def _joined(sums, columns, WIDTH: tl.constexpr, PARTS: tl.constexpr):
    parts = tl.arange(0, PARTS)[:, None]
    cells, inside = 2 * parts * WIDTH + columns[None, :], (parts < tl.num_programs(0)) & (columns < WIDTH)[None, :]
    return tl.sum(_load_tile(sums, cells, inside), 0), tl.sum(_load_tile(sums + WIDTH, cells, inside), 0)


@triton.jit
def _store_once(out, values, columns, WIDTH: tl.constexpr):
    tl.store(out + columns, values, mask=(columns < WIDTH) & (tl.program_id(0) == 0))


@triton.jit
def _move_towards(running, values, share, columns, WIDTH: tl.constexpr):
    before = load_columns(running, columns, WIDTH)
    _store_once(running, (1 - share) * before + share * values, columns, WIDTH)


@triton.jit
def _passed(gradient, relu_out, cells, inside):
    value = _load_tile(gradient, cells, inside)
    if relu_out is not None:
        value = tl.where(_load_tile(relu_out, cells, inside) <= 0, 0.0, value)
    return value


@Kernel
def _sum_rows(
    x, sums, batches, row_count, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr, PARTS: tl.constexpr
):
    """Sums and squares about the first row, or a large mean would swamp the variance."""
    columns = _columns(COLUMNS)
    pivot = load_columns(x, columns, WIDTH)[None, :]
    total, squares = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    for number in range(tl.program_id(0), tl.cdiv(row_count, ROWS), tl.num_programs(0)):
        cells, inside = _tile(number, columns, row_count, WIDTH, ROWS)
        value = tl.where(inside, _load_tile(x, cells, inside) - pivot, 0.0)
        total += value
        squares += value * value
    _store_part(sums, total, squares, columns, WIDTH)
    if tl.program_id(0) + tl.program_id(1) == 0:  # counted here, since all programs of the second launch may read it
        tl.store(batches, tl.load(batches) + 1)


@Kernel
def _normalize(
    x,
    out,
    mean,
    variance,
    weight,
    bias,
    shortcut,
    eps,
    row_count,
    sums,
    running_mean,
    running_variance,
    batches,
    momentum,
    RELU: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PARTS: tl.constexpr,
):
    """With `sums`, the mean and the variance are written and the running ones updated. Without, they are read."""
    columns = _columns(COLUMNS)
    if sums is None:
        centre, spread = load_columns(mean, columns, WIDTH), load_columns(variance, columns, WIDTH)
    else:
        total, squares = _joined(sums, columns, WIDTH, PARTS)
        shift = total / row_count
        centre, spread = load_columns(x, columns, WIDTH) + shift, squares / row_count - shift * shift
        spread = tl.where(spread < 0, 0.0, spread)
        _store_once(mean, centre, columns, WIDTH)
        _store_once(variance, spread, columns, WIDTH)
        share = 1 / tl.load(batches).to(tl.float32) if momentum is None else momentum
        _move_towards(running_mean, centre, share, columns, WIDTH)
        _move_towards(running_variance, spread * row_count / (row_count - 1), share, columns, WIDTH)
    scale, offset = load_columns(weight, columns, WIDTH) / tl.sqrt_rn(spread + eps), load_columns(bias, columns, WIDTH)
    for number in range(tl.program_id(0), tl.cdiv(row_count, ROWS), tl.num_programs(0)):
        cells, inside = _tile(number, columns, row_count, WIDTH, ROWS)
        value = normalized(_load_tile(x, cells, inside), cells, inside, centre, scale, offset, shortcut, RELU)
        tl.store(out + cells, value, mask=inside)


@Kernel
def _sum_gradient(
    gradient,
    relu_out,
    x,
    mean,
    sums,
    row_count,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PARTS: tl.constexpr,
):
    columns = _columns(COLUMNS)
    centre = load_columns(mean, columns, WIDTH)[None, :]
    total, products = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    for number in range(tl.program_id(0), tl.cdiv(row_count, ROWS), tl.num_programs(0)):
        cells, inside = _tile(number, columns, row_count, WIDTH, ROWS)
        value = _passed(gradient, relu_out, cells, inside)
        total += value
        products += value * (_load_tile(x, cells, inside) - centre)
    _store_part(sums, total, products, columns, WIDTH)


@Kernel
def _input_gradient(
    gradient,
    relu_out,
    x,
    mean,
    sums,
    row_count,
    variance,
    weight,
    eps,
    for_x,
    for_weight,
    for_bias,
    passed,
    OF_THIS_BATCH: tl.constexpr,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    PARTS: tl.constexpr,
):
    columns = _columns(COLUMNS)
    total, products = _joined(sums, columns, WIDTH, PARTS)
    inverse = 1 / tl.sqrt_rn(load_columns(variance, columns, WIDTH) + eps)
    _store_once(for_weight, products * inverse, columns, WIDTH)
    _store_once(for_bias, total, columns, WIDTH)
    centre, scale = load_columns(mean, columns, WIDTH), load_columns(weight, columns, WIDTH) * inverse
    offset, slope = total / row_count, products * inverse * inverse / row_count
    for number in range(tl.program_id(0), tl.cdiv(row_count, ROWS), tl.num_programs(0)):
        cells, inside = _tile(number, columns, row_count, WIDTH, ROWS)
        value = _passed(gradient, relu_out, cells, inside)
        if passed is not None:
            tl.store(passed + cells, value, mask=inside)
        if OF_THIS_BATCH:  # stored statistics do not move with x
            value -= offset[None, :] + (_load_tile(x, cells, inside) - centre[None, :]) * slope[None, :]
        tl.store(for_x + cells, value * scale[None, :], mask=inside)
