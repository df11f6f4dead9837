"""SIMD vectors for Numba, written as LLVM's generic vectors so that one source serves every processor.

Memory is named by a pointer and an index into it.
"""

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


def _tile_name() -> str:
    if forced := os.environ.get("SNL_TILE"):
        if forced not in TILE_SHAPES:
            raise UserError(f"SNL_TILE must be one of {', '.join(TILE_SHAPES)}, not {forced!r}")
        return forced
    if platform.machine().lower() in ("aarch64", "arm64"):
        return "neon"
    narrowed = config.CPU_FEATURES  # type: ignore[attr-defined]
    features = (get_host_cpu_features() if narrowed is None else narrowed).split(",")
    return "avx512" if "+avx512f" in features else "avx2" if "+avx" in features else "sse"


TILE = _tile_name()
LANES, TILE_ROWS, TILE_VECTORS = TILE_SHAPES[TILE]
PANEL = LANES * TILE_VECTORS  # columns of a tile

_INDEX = ir.IntType(64)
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


def _shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes))


def _splat(builder: ir.IRBuilder, scalar: ir.Value, lanes: int = LANES) -> ir.Value:
    blank = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, scalar, _INT32(0)), blank, [0] * lanes)


def _vector_at(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value, lanes: int = LANES) -> ir.Value:
    return builder.bitcast(builder.gep(pointer, [index]), ir.VectorType(ir.FloatType(), lanes).as_pointer())


def _call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    lanes = ir.Constant(ir.VectorType(_INT32, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(count, _INT32)))


_floats, _int = types.CPointer(types.float32), types.int64


@instruction(vector(types.float32))
def splat(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    """Return a vector with `scalar` in every lane."""
    return _splat(builder, scalar)


@instruction(vector(_floats, _int, _int))
def load(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value, count: ir.Value) -> ir.Value:
    """Read a vector, but no more than `count` floats: the other lanes are zero."""
    place = _vector_at(builder, pointer, index)
    result = cgutils.alloca_once(builder, _VECTOR)
    with builder.if_else(builder.icmp_signed(">=", count, _INDEX(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(place, align=4), result)
        with part:
            operands = place, _INT32(4), _first_lanes(builder, count), _VECTOR(None)
            builder.store(_call(builder, f"llvm.masked.load.v{LANES}f32.p0", _VECTOR, *operands), result)
    return builder.load(result)


@instruction(types.void(_floats, _int, _int, vector))
def store(builder: ir.IRBuilder, pointer: ir.Value, index: ir.Value, count: ir.Value, value: ir.Value) -> None:
    """Write a vector, but no more than `count` floats."""
    place = _vector_at(builder, pointer, index)
    with builder.if_else(builder.icmp_signed(">=", count, _INDEX(LANES)), likely=True) as (whole, part):
        with whole:
            builder.store(value, place, align=4)
        with part:
            operands = value, place, _INT32(4), _first_lanes(builder, count)
            _call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *operands)


@instruction(vector(vector, vector))
def gate(builder: ir.IRBuilder, value: ir.Value, control: ir.Value) -> ir.Value:
    """Zero the lanes of `value` where `control <= 0`. A NaN lets its lane through, as in torch's ReLU."""
    return builder.select(builder.fcmp_ordered("<=", control, _VECTOR(None)), _VECTOR(None), value)


KEY_LANES = 8


@instruction(_int(types.CPointer(_int), _int, _int))
def count_below(builder: ir.IRBuilder, keys: ir.Value, index: ir.Value, bound: ir.Value) -> ir.Value:
    """How many of the `KEY_LANES` keys from `index` are less than `bound`."""
    place = builder.bitcast(builder.gep(keys, [index]), ir.VectorType(_INDEX, KEY_LANES).as_pointer())
    below = builder.icmp_signed("<", builder.load(place, align=8), _splat(builder, bound, KEY_LANES))
    return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(KEY_LANES)), _INDEX))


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
        return [_vector_at(builder, pointer, builder.add(index, builder.mul(step, _INDEX(r)))) for r in range(LANES)]

    rows = [builder.load(place, align=4) for place in places(source, source_index, source_step)]
    half = LANES
    while half := half // 2:  # swap the off-diagonal quarters of ever smaller squares
        upper = [LANES + lane - half if lane & half else lane for lane in range(LANES)]
        lower = [LANES + lane if lane & half else lane + half for lane in range(LANES)]
        rows = [_shuffle(builder, rows[r & ~half], rows[r | half], lower if r & half else upper) for r in range(LANES)]
    for row, place in zip(rows, places(target, target_index, target_step), strict=True):
        builder.store(row, place, align=4)


def emit_tile(
    builder: ir.IRBuilder,
    shape: TileShape,
    a_rows: list[ir.Value],
    a_step: ir.Value,
    b: ir.Value,
    c_rows: list[ir.Value],
    depth: ir.Value,
) -> None:
    """`c_rows[r][j] += sum(a_rows[r][t * a_step] * b[t, j] for t in range(depth))`, summed in registers.

    `c_rows` are all read before any is written, so a tile that is short of rows can repeat its last.
    """
    kind = ir.VectorType(ir.FloatType(), shape.lanes)

    def vectors(row: ir.Value) -> list[ir.Value]:
        return [_vector_at(builder, row, _INDEX(v * shape.lanes), shape.lanes) for v in range(shape.vectors)]

    sums = [[cgutils.alloca_once_value(builder, kind(None)) for _ in range(shape.vectors)] for _ in a_rows]
    with cgutils.for_range(builder, depth) as loop:
        b_row = builder.gep(b, [builder.mul(loop.index, _INDEX(shape.lanes * shape.vectors))])
        b_vectors = [builder.load(place, align=4) for place in vectors(b_row)]
        for a_row, row_sums in zip(a_rows, sums, strict=True):
            a = _splat(builder, builder.load(builder.gep(a_row, [builder.mul(loop.index, a_step)])), shape.lanes)
            for b_vector, total in zip(b_vectors, row_sums, strict=True):
                product = _call(builder, f"llvm.fmuladd.v{shape.lanes}f32", kind, a, b_vector, builder.load(total))
                builder.store(product, total)
    results = [
        (builder.fadd(builder.load(place, align=4), builder.load(total)), place)
        for c_row, row_sums in zip(c_rows, sums, strict=True)
        for place, total in zip(vectors(c_row), row_sums, strict=True)
    ]
    for result, place in results:
        builder.store(result, place, align=4)


_indices = types.CPointer(types.int32)


@instruction(_floats(_floats, _int))
def advance(builder: ir.IRBuilder, pointer: ir.Value, count: ir.Value) -> ir.Value:
    """Return `pointer` moved forwards by `count` elements."""
    return builder.gep(pointer, [count])


def _tile_rows(builder: ir.IRBuilder, first: ir.Value, end: ir.Value) -> list[ir.Value]:
    last = builder.sub(end, _INDEX(1))
    rows = [builder.add(first, _INDEX(r)) for r in range(TILE_ROWS)]
    return [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]


@instruction(types.void(_floats, _indices, _int, _floats, _floats, _indices, _int, _int))
def multiply_pairs(
    builder: ir.IRBuilder,
    a: ir.Value,
    sources: ir.Value,
    depth: ir.Value,
    panel: ir.Value,
    c: ir.Value,
    targets: ir.Value,
    first: ir.Value,
    end: ir.Value,
) -> None:
    """`c[targets[p]] += a[sources[p]] @ panel` for a tile of `p` from `first`, short of `end`.

    `a` is `[rows, depth]`, `panel` is `[depth, PANEL]` and `c` is `[rows, PANEL]`.
    """
    pairs = _tile_rows(builder, first, end)

    def rows(matrix: ir.Value, indices: ir.Value, width: ir.Value) -> list[ir.Value]:
        chosen = [builder.sext(builder.load(builder.gep(indices, [pair])), _INDEX) for pair in pairs]
        return [builder.gep(matrix, [builder.mul(row, width)]) for row in chosen]

    c_rows = rows(c, targets, _INDEX(PANEL))
    emit_tile(builder, TILE_SHAPES[TILE], rows(a, sources, depth), _INDEX(1), panel, c_rows, depth)


def _multiply_columns(rows: int) -> Any:
    @instruction(types.void(_floats, _int, _int, _floats, _floats))
    def multiply(
        builder: ir.IRBuilder, a: ir.Value, a_width: ir.Value, depth: ir.Value, panel: ir.Value, c: ir.Value
    ) -> None:
        """`c[:rows] += a[:, :rows].T @ panel`, for `a` of `[depth, a_width]`; the rest as above."""
        a_columns = [builder.gep(a, [_INDEX(r)]) for r in range(rows)]
        c_rows = [builder.gep(c, [_INDEX(r * PANEL)]) for r in range(rows)]
        emit_tile(builder, TILE_SHAPES[TILE], a_columns, a_width, panel, c_rows, depth)

    return multiply


SHORT_ROWS = TILE_ROWS * 2 // 3  # two such tiles waste less at the end of a matrix than two whole ones
multiply_columns, multiply_short_columns = _multiply_columns(TILE_ROWS), _multiply_columns(SHORT_ROWS)
