"""SIMD vectors for Numba, written as LLVM's generic vectors so that one source serves every processor.

Memory is named by a pointer and an index into it.
"""

import math
import operator
import os
import platform
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

from sparse_nonlocal.errors import UserError


class TileShape(NamedTuple):
    """A block of `rows` by `vectors` running sums, which with its operands fills the vector registers."""

    lanes: int
    rows: int
    vectors: int


TILE_SHAPES = {
    "avx512": TileShape(lanes=16, rows=12, vectors=2),
    "avx2": TileShape(lanes=8, rows=6, vectors=2),
    "neon": TileShape(lanes=4, rows=6, vectors=4),
    "sse": TileShape(lanes=4, rows=4, vectors=2),
}


def _cpu_features() -> list[str]:
    if platform.machine().lower() in ("aarch64", "arm64"):
        return ["+neon"]
    narrowed = config.CPU_FEATURES  # type: ignore[attr-defined]
    return (get_host_cpu_features() if narrowed is None else narrowed).split(",")


def _tile_name() -> str:
    if forced := os.environ.get("SNL_TILE"):
        if forced not in TILE_SHAPES:
            raise UserError(f"SNL_TILE must be one of {', '.join(TILE_SHAPES)}, not {forced!r}")
        return forced
    tiles = {"+neon": "neon", "+avx512f": "avx512", "+avx": "avx2"}
    return next((tile for feature, tile in tiles.items() if feature in CPU_FEATURES), "sse")


CPU_FEATURES = _cpu_features()
TILE = _tile_name()
LANES, TILE_ROWS, TILE_VECTORS = TILE_SHAPES[TILE]
PANEL = LANES * TILE_VECTORS  # columns of a tile

INDEX = ir.IntType(64)
_INT32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _VectorType(types.Type):
    pass


vector = _VectorType("snl_vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(builder, *values)`, which writes LLVM instructions, into a function that kernels can call."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, _: Any, packed: Any) -> Any:
            result = emit(builder, *cgutils.unpack_tuple(builder, packed[0]))
            return context.get_dummy_value() if result is None else result

        def typer(_: Any, *arguments: types.Type) -> Any:
            return signature.return_type(types.StarArgTuple.from_types(signature.args)), generate

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return decorate


def emit_shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
    """Emit a vector of these lanes of `first` and `second`, which are numbered in one sequence."""
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))


def emit_splat(builder: ir.IRBuilder, scalar: ir.Value, lanes: int = LANES) -> ir.Value:
    """Emit a vector with `scalar` in every lane."""
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return emit_shuffle(builder, builder.insert_element(blank, scalar, _INT32(0)), blank, [0] * lanes)


def vector_at(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value, lanes: int = LANES) -> ir.Value:
    """Emit the address of the vector that starts at `pointer[index]`."""
    return builder.bitcast(builder.gep(pointer, [index]), ir.VectorType(ir.FloatType(), lanes).as_pointer())


def emit_call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Emit a call of one of LLVM's intrinsics."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def emit_multiply_add(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
    """Emit `a * b + total`, as one instruction where the processor has it."""
    return emit_call(builder, f"llvm.fmuladd.v{total.type.count}f32", total.type, a, b, total)


def _first_lanes(builder: ir.IRBuilder, count: ir.Value, lanes: int = LANES) -> ir.Value:
    numbers = ir.Constant(ir.VectorType(_INT32, lanes), list(range(lanes)))
    return builder.icmp_signed("<", numbers, emit_splat(builder, builder.trunc(count, _INT32), lanes))


def _emit_load(builder: ir.IRBuilder, place: ir.Value, count: ir.Value, others: ir.Value) -> ir.Value:
    """Emit a vector whose first `count` lanes are read from `place`, and whose other lanes are those of `others`."""
    kind = others.type
    result = cgutils.alloca_once(builder, kind)
    with builder.if_else(builder.icmp_signed(">=", count, INDEX(kind.count)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(place, align=4), result)
        with part:
            name = f"llvm.masked.load.v{kind.count}{kind.element.intrinsic_name}.p0"
            mask = _first_lanes(builder, count, kind.count)
            builder.store(emit_call(builder, name, kind, place, _INT32(4), mask, others), result)
    return builder.load(result)


_floats, _indices, _int = types.CPointer(types.float32), types.CPointer(types.int32), types.int64


@instruction(vector(types.float32))
def splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    """Return a vector with `scalar` in every lane."""
    return emit_splat(builder, scalar)


@instruction(vector(_floats, _int, _int))
def load(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value, count: ir.Value) -> ir.Value:
    """Read a vector, but no more than `count` floats: the other lanes are zero."""
    return _emit_load(builder, vector_at(builder, pointer, index), count, _VECTOR(None))


@instruction(types.void(_floats, _int, _int, vector))
def store(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value, count: ir.Value, value: ir.Value) -> None:
    """Write a vector, but no more than `count` floats."""
    place = vector_at(builder, pointer, index)
    with builder.if_else(builder.icmp_signed(">=", count, INDEX(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(value, place, align=4)
        with part:
            operands = value, place, _INT32(4), _first_lanes(builder, count)
            emit_call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *operands)


@instruction(vector(vector, vector))
def gate(builder: ir.IRBuilder, value: ir.Value, control: ir.Value) -> ir.Value:
    """Zero the lanes of `value` where `control <= 0`. A NaN lets its lane through, as in torch's ReLU."""
    return builder.select(builder.fcmp_ordered("<=", control, _VECTOR(None)), _VECTOR(None), value)


@instruction(vector(vector, vector))
def larger(builder: ir.IRBuilder, value: ir.Value, largest: ir.Value) -> ir.Value:
    """Return the larger value in each lane, or `largest` where `value` is NaN."""
    return builder.select(builder.fcmp_ordered(">", value, largest), value, largest)


_EXP2_SERIES = [math.log(2) ** power / math.factorial(power) for power in range(7)]  # within 2e-7 on [-0.5, 0.5]
_ROUNDER = 1.5 * 2**23 + 127  # adding it rounds to an integer, and leaves a float32's exponent for that in the low bits
_LEAST_EXPONENT = -64  # far below rounding, yet products stay clear of subnormal numbers, which are slow


@instruction(vector(vector))
def exp2(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Return `2 ** x` for `x <= 0`, and 0 below `_LEAST_EXPONENT`. A NaN stays one."""

    def constant(value: float) -> ir.Value:
        return _VECTOR([value] * LANES)

    rounded, integers = builder.fadd(x, constant(_ROUNDER)), ir.VectorType(_INT32, LANES)
    power = builder.bitcast(builder.shl(builder.bitcast(rounded, integers), integers([23] * LANES)), _VECTOR)
    rest, series = builder.fsub(x, builder.fsub(rounded, constant(_ROUNDER))), constant(_EXP2_SERIES[-1])
    for coefficient in reversed(_EXP2_SERIES[:-1]):
        series = emit_multiply_add(builder, series, rest, constant(coefficient))
    is_negligible = builder.fcmp_ordered("<", x, constant(_LEAST_EXPONENT))
    return builder.select(is_negligible, _VECTOR(None), builder.fmul(series, power))


KEY_LANES = 8


@instruction(_int(types.CPointer(_int), _int, _int))
def count_below(builder: ir.IRBuilder, keys: ir.Value, index: ir.Value, bound: ir.Value) -> ir.Value:
    """How many of the `KEY_LANES` keys from `index` are less than `bound`."""
    place = builder.bitcast(builder.gep(keys, [index]), ir.VectorType(INDEX, KEY_LANES).as_pointer())
    below = builder.icmp_signed("<", builder.load(place, align=8), emit_splat(builder, bound, KEY_LANES))
    return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(KEY_LANES)), INDEX))


MASK_LANES = 64


@instruction(_int(_indices, _int, _int))
def non_negative(builder: ir.IRBuilder, values: ir.Value, index: ir.Value, count: ir.Value) -> ir.Value:
    """Return a bit for each of the `MASK_LANES` values from `index` that is 0 or more. At most `count` are read."""
    kind = ir.VectorType(_INT32, MASK_LANES)
    place = builder.bitcast(builder.gep(values, [index]), kind.as_pointer())
    found = _emit_load(builder, place, count, kind([-1] * MASK_LANES))
    return builder.bitcast(builder.icmp_signed(">=", found, kind(None)), INDEX)


@instruction(_int(_int))
def bit_count(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """Return the number of bits that are set."""
    return builder.ctpop(bits)


@instruction(_int(_int))
def trailing_zeros(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    """Return the place of the lowest bit that is set."""
    return builder.cttz(bits, cgutils.false_bit)


def _define_operator(operation: Callable[..., Any], opcode: str) -> None:
    @instruction(vector(vector, vector))
    def apply(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
        return getattr(builder, opcode)(left, right)

    overload(operation, inline="always")(
        lambda left, right: (lambda left, right: apply(left, right)) if left == right == vector else None
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@instruction(types.void(_floats, _int, _int, _floats, _int, _int))
def transpose_square(
    builder: ir.IRBuilder,
    source: ir.Value,
    source_index: ir.Value,
    source_step: ir.Value,
    target: ir.Value,
    target_index: ir.Value,
    target_step: ir.Value,
) -> None:
    """Copy `LANES` vectors that lie a step apart, exchanging rows and columns."""

    def places(pointer: ir.Value, index: ir.Value, step: ir.Value) -> list[ir.Value]:
        return [vector_at(builder, pointer, builder.add(index, builder.mul(step, INDEX(r)))) for r in range(LANES)]

    rows = [builder.load(place, align=4) for place in places(source, source_index, source_step)]
    half = LANES
    while half := half // 2:  # swap the off-diagonal quarters of ever smaller squares
        upper = [LANES + lane - half if lane & half else lane for lane in range(LANES)]
        lower = [LANES + lane if lane & half else lane + half for lane in range(LANES)]
        rows = [
            emit_shuffle(builder, rows[r & ~half], rows[r | half], lower if r & half else upper) for r in range(LANES)
        ]
    for row, place in zip(rows, places(target, target_index, target_step), strict=True):
        builder.store(row, place, align=4)


def _advance(builder: ir.IRBuilder, pointer: ir.Value, count: ir.Value) -> ir.Value:
    """Return `pointer` moved forwards by `count` elements."""
    return builder.gep(pointer, [count])


advance, advance_indices = (instruction(pointer(pointer, _int))(_advance) for pointer in (_floats, _indices))
