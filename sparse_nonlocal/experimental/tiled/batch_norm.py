"""The functions of `cpu.batch_norm`, for features of any of `DTYPES`. Statistics and parameters are float32."""

# mypy: allow-untyped-defs, allow-incomplete-defs

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sparse_nonlocal.engine.kernels.folded import FoldedNorm
from sparse_nonlocal.utils.integers import ceil_div

_ROWS, _COLUMNS = 128, 32  # of a program's tile
_PARTS = 128  # the rows are summed in this many parts, and those in turn by one program


def _shape(x: Tensor) -> dict[str, Any]:
    return {"row_count": len(x), "WIDTH": x.shape[1], "ROWS": _ROWS, "COLUMNS": _COLUMNS}


def _grids(x: Tensor) -> tuple[tuple[int, int], ...]:
    """For tiles, for parts, and for joining the parts."""
    return tuple((count, ceil_div(x.shape[1], _COLUMNS)) for count in (ceil_div(len(x), _ROWS), _PARTS, 1))


def moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and the biased variance of each column of `x` (`[rows, width]`)."""
    sums = x.new_empty((_PARTS, 2, x.shape[1]), dtype=torch.float32)
    mean, variance, (_, parts, columns) = sums.new_empty(x.shape[1]), sums.new_empty(x.shape[1]), _grids(x)
    with torch.cuda.device_of(x):
        _sum_parts[parts](x, sums, **_shape(x))
        _join_moments[columns](x, sums, mean, variance, **_shape(x) | {"ROWS": _PARTS})
    return mean, variance


def normalize(x: Tensor, norm: FoldedNorm) -> Tensor:
    """Apply `norm`, with its shortcut and ReLU, to `x` (`[rows, width]`)."""
    out = torch.empty_like(x)
    with torch.cuda.device_of(x):
        _normalize[_grids(x)[0]](x, out, *norm, **_shape(x))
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
    for_x, passed = torch.empty_like(x), torch.empty_like(x) if keep_passed else None
    sums, for_weight, for_bias = mean.new_empty((_PARTS, 2, len(mean))), torch.empty_like(mean), torch.empty_like(mean)
    (tiles, parts, columns), totals = _grids(x), (variance, eps, for_weight, for_bias)
    with torch.cuda.device_of(x):
        _sum_gradient[parts](gradient, relu_out, x, mean, sums, **_shape(x))
        _join_gradient[columns](sums, *totals, x.shape[1], _PARTS, _COLUMNS)
        _input_gradient[tiles](gradient, relu_out, x, mean, weight, *totals, for_x, passed, of_this_batch, **_shape(x))
    return for_x, for_weight, for_bias, x.new_empty(0) if passed is None else passed


@triton.jit
def normalized(
    value, cells, inside, columns, mean, variance, weight, bias, shortcut, eps, RELU: tl.constexpr, WIDTH: tl.constexpr
):
    """What `FoldedNorm` says, for a tile of float32."""
    scale = _row(weight, columns, WIDTH) / tl.sqrt_rn(_row(variance, columns, WIDTH) + eps)
    value = (value - _row(mean, columns, WIDTH)) * scale + _row(bias, columns, WIDTH)
    if shortcut is not None:
        value += tl.load(shortcut + cells, mask=inside, other=0.0).to(tl.float32)
    if RELU:
        value = tl.where(value <= 0, 0.0, value)  # lets a NaN through, as torch does
    return value


@triton.jit
def _row(values, columns, WIDTH: tl.constexpr):
    return tl.load(values + columns, mask=columns < WIDTH, other=1.0).to(tl.float32)[None, :]


@triton.jit
def _columns(COLUMNS: tl.constexpr):
    return tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)


@triton.jit
def _tile(number, columns, row_count, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    rows = tl.cast(number, tl.int64) * ROWS + tl.arange(0, ROWS)
    return rows[:, None] * WIDTH + columns[None, :], (rows < row_count)[:, None] & (columns < WIDTH)[None, :]


@triton.jit
def _store_part(sums, first, second, columns, WIDTH: tl.constexpr):
    part = sums + 2 * tl.program_id(0) * WIDTH + columns
    tl.store(part, tl.sum(first, 0), mask=columns < WIDTH)
    tl.store(part + WIDTH, tl.sum(second, 0), mask=columns < WIDTH)


@triton.jit
def _joined(sums, columns, WIDTH: tl.constexpr, PARTS: tl.constexpr):
    parts, inside = sums + 2 * tl.arange(0, PARTS)[:, None] * WIDTH + columns[None, :], (columns < WIDTH)[None, :]
    return tl.sum(tl.load(parts, mask=inside, other=0.0), 0), tl.sum(tl.load(parts + WIDTH, mask=inside, other=0.0), 0)


@triton.jit
def _passed(gradient, relu_out, cells, inside):
    value = tl.load(gradient + cells, mask=inside, other=0.0).to(tl.float32)
    if relu_out is not None:
        value = tl.where(tl.load(relu_out + cells, mask=inside, other=0.0).to(tl.float32) <= 0, 0.0, value)
    return value


@triton.jit(do_not_specialize=["row_count"])
def _sum_parts(x, sums, row_count, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Sums and squares about the first row, or a large mean would swamp the variance."""
    columns = _columns(COLUMNS)
    pivot = _row(x, columns, WIDTH)
    total, squares = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    for number in range(tl.program_id(0), tl.cdiv(row_count, ROWS), tl.num_programs(0)):
        cells, inside = _tile(number, columns, row_count, WIDTH, ROWS)
        value = tl.where(inside, tl.load(x + cells, mask=inside, other=0.0).to(tl.float32) - pivot, 0.0)
        total += value
        squares += value * value
    _store_part(sums, total, squares, columns, WIDTH)


@triton.jit(do_not_specialize=["row_count"])
def _join_moments(x, sums, mean, variance, row_count, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    columns = _columns(COLUMNS)
    total, squares = _joined(sums, columns, WIDTH, ROWS)
    shift, pivot = total / row_count, tl.load(x + columns, mask=columns < WIDTH, other=0.0).to(tl.float32)
    spread = squares / row_count - shift * shift
    tl.store(mean + columns, pivot + shift, mask=columns < WIDTH)
    tl.store(variance + columns, tl.where(spread < 0, 0.0, spread), mask=columns < WIDTH)


@triton.jit(do_not_specialize=["row_count"])
def _normalize(
    x,
    out,
    mean,
    variance,
    weight,
    bias,
    shortcut,
    eps,
    RELU: tl.constexpr,
    row_count,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    columns = _columns(COLUMNS)
    cells, inside = _tile(tl.program_id(0), columns, row_count, WIDTH, ROWS)
    value = tl.load(x + cells, mask=inside, other=0.0).to(tl.float32)
    value = normalized(value, cells, inside, columns, mean, variance, weight, bias, shortcut, eps, RELU, WIDTH)
    tl.store(out + cells, value, mask=inside)


@triton.jit(do_not_specialize=["row_count"])
def _sum_gradient(
    gradient, relu_out, x, mean, sums, row_count, WIDTH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    columns = _columns(COLUMNS)
    centre = _row(mean, columns, WIDTH)
    total, products = tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32)
    for number in range(tl.program_id(0), tl.cdiv(row_count, ROWS), tl.num_programs(0)):
        cells, inside = _tile(number, columns, row_count, WIDTH, ROWS)
        value = _passed(gradient, relu_out, cells, inside)
        total += value
        products += value * (tl.load(x + cells, mask=inside, other=0.0).to(tl.float32) - centre)
    _store_part(sums, total, products, columns, WIDTH)


@triton.jit
def _join_gradient(
    sums, variance, eps, for_weight, for_bias, WIDTH: tl.constexpr, PARTS: tl.constexpr, COLUMNS: tl.constexpr
):
    columns = _columns(COLUMNS)
    total, products = _joined(sums, columns, WIDTH, PARTS)
    deviation = tl.sqrt_rn(tl.load(variance + columns, mask=columns < WIDTH, other=1.0) + eps)
    tl.store(for_weight + columns, products / deviation, mask=columns < WIDTH)
    tl.store(for_bias + columns, total, mask=columns < WIDTH)


@triton.jit(do_not_specialize=["row_count"])
def _input_gradient(
    gradient,
    relu_out,
    x,
    mean,
    weight,
    variance,
    eps,
    for_weight,
    for_bias,
    for_x,
    passed,
    OF_THIS_BATCH: tl.constexpr,
    row_count,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
):
    columns = _columns(COLUMNS)
    cells, inside = _tile(tl.program_id(0), columns, row_count, WIDTH, ROWS)
    value, inverse = _passed(gradient, relu_out, cells, inside), 1 / tl.sqrt_rn(_row(variance, columns, WIDTH) + eps)
    if passed is not None:
        tl.store(passed + cells, value, mask=inside)
    if OF_THIS_BATCH:  # stored statistics do not move with x
        standard = (tl.load(x + cells, mask=inside, other=0.0).to(tl.float32) - _row(mean, columns, WIDTH)) * inverse
        value -= (_row(for_bias, columns, WIDTH) + standard * _row(for_weight, columns, WIDTH)) / row_count
    tl.store(for_x + cells, value * (_row(weight, columns, WIDTH) * inverse), mask=inside)
