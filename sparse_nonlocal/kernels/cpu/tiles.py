"""The innermost tiles of matrix products, whose sums stay in the vector registers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from sparse_nonlocal.kernels.cpu.bfloat16 import emit_dot_pairs
from sparse_nonlocal.kernels.cpu.vectors import (
    INDEX,
    PANEL,
    TILE,
    TILE_ROWS,
    TILE_SHAPES,
    TileShape,
    emit_multiply_add,
    emit_splat,
    instruction,
    vector_at,
)

_floats, _indices, _int = types.CPointer(types.float32), types.CPointer(types.int32), types.int64
MultiplyAdd = Callable[[ir.IRBuilder, ir.Value, ir.Value, ir.Value], ir.Value]


def emit_tile(
    builder: ir.IRBuilder,
    shape: TileShape,
    a_rows: list[ir.Value],
    a_step: ir.Value,
    b: ir.Value,
    c_rows: list[ir.Value],
    depth: ir.Value,
    adds: ir.Value = cgutils.true_bit,
    *,
    multiply_add: MultiplyAdd = emit_multiply_add,
) -> None:
    """`c_rows[r][j] += sum(a_rows[r][t * a_step] * b[t, j] for t in range(depth))`, summed in registers.

    `c_rows` are all read before any is written, so a tile that is short of rows can repeat its last. Unless
    the tile `adds`, it replaces them.
    """
    kind = ir.VectorType(ir.FloatType(), shape.lanes)

    def vectors(row: ir.Value) -> list[ir.Value]:
        return [vector_at(builder, row, INDEX(v * shape.lanes), shape.lanes) for v in range(shape.vectors)]

    sums = [[cgutils.alloca_once_value(builder, kind(None)) for _ in range(shape.vectors)] for _ in a_rows]
    with cgutils.for_range(builder, depth) as loop:
        b_row = builder.gep(b, [builder.mul(loop.index, INDEX(shape.lanes * shape.vectors))])
        b_vectors = [builder.load(place, align=4) for place in vectors(b_row)]
        for a_row, row_sums in zip(a_rows, sums, strict=True):
            a = emit_splat(builder, builder.load(builder.gep(a_row, [builder.mul(loop.index, a_step)])), shape.lanes)
            for b_vector, total in zip(b_vectors, row_sums, strict=True):
                builder.store(multiply_add(builder, a, b_vector, builder.load(total)), total)
    results = [
        result for row, totals in zip(c_rows, sums, strict=True) for result in zip(vectors(row), totals, strict=True)
    ]
    with builder.if_then(adds):
        for place, total in results:
            builder.store(builder.fadd(builder.load(place, align=4), builder.load(total)), total)
    for place, total in results:
        builder.store(builder.load(total), place, align=4)


def _emit_either_tile(builder: ir.IRBuilder, bf16: ir.Value, *operands: Any) -> None:
    """Emit a tile whose `a` and `b` hold floats or, if `bf16` is not 0, pairs of bfloat16 numbers."""
    with builder.if_else(builder.icmp_signed("!=", bf16, INDEX(0))) as branches:
        for branch, multiply_add in zip(branches, (emit_dot_pairs, emit_multiply_add), strict=True):
            with branch:
                emit_tile(builder, TILE_SHAPES[TILE], *operands, multiply_add=multiply_add)


def _tile_rows(builder: ir.IRBuilder, first: ir.Value, end: ir.Value) -> list[ir.Value]:
    last = builder.sub(end, INDEX(1))
    rows = [builder.add(first, INDEX(r)) for r in range(TILE_ROWS)]
    return [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]


@instruction(types.void(_floats, _indices, _int, _floats, _floats, _indices, _int, _int, _int))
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
    bf16: ir.Value,
) -> None:
    """`c[targets[p]] += a[sources[p]] @ panel` for a tile of `p` from `first`, short of `end`.

    `a` is `[rows, depth]`, `panel` is `[depth, PANEL]` and `c` is `[rows, PANEL]`.
    """
    pairs = _tile_rows(builder, first, end)

    def rows(matrix: ir.Value, indices: ir.Value, width: ir.Value) -> list[ir.Value]:
        chosen = [builder.sext(builder.load(builder.gep(indices, [pair])), INDEX) for pair in pairs]
        return [builder.gep(matrix, [builder.mul(row, width)]) for row in chosen]

    c_rows = rows(c, targets, INDEX(PANEL))
    _emit_either_tile(builder, bf16, rows(a, sources, depth), INDEX(1), panel, c_rows, depth)


def _multiply_columns(rows: int) -> Any:
    @instruction(types.void(_floats, _int, _int, _floats, _floats, _int, types.boolean, _int))
    def multiply(
        builder: ir.IRBuilder,
        a: ir.Value,
        a_step: ir.Value,
        depth: ir.Value,
        panel: ir.Value,
        c: ir.Value,
        c_step: ir.Value,
        adds: ir.Value,
        bf16: ir.Value,
    ) -> None:
        """Add `a[:depth, :rows].T @ panel` to `c[:rows, :PANEL]`, or else store it. Their rows lie a step apart."""
        a_columns = [builder.gep(a, [INDEX(r)]) for r in range(rows)]
        c_rows = [builder.gep(c, [builder.mul(c_step, INDEX(r))]) for r in range(rows)]
        _emit_either_tile(builder, bf16, a_columns, a_step, panel, c_rows, depth, adds)

    return multiply


SHORT_ROWS = TILE_ROWS * 2 // 3  # two such tiles waste less at the end of a matrix than two whole ones
FEWEST_ROWS = TILE_ROWS - SHORT_ROWS  # which divides both
multiply_columns, multiply_short_columns, multiply_fewest_columns = map(
    _multiply_columns, (TILE_ROWS, SHORT_ROWS, FEWEST_ROWS)
)


def _multiply_strided(rows: int, adds: bool) -> Any:
    @instruction(types.void(_floats, _int, _int, _int, _int, _floats, _floats))
    def multiply(
        builder: ir.IRBuilder,
        a: ir.Value,
        count: ir.Value,
        row_step: ir.Value,
        depth: ir.Value,
        depth_step: ir.Value,
        panel: ir.Value,
        c: ir.Value,
    ) -> None:
        """Multiply `a`, which is `[count, depth]` with these strides, by `panel`. Rows past `count` repeat its last."""
        a_rows = [builder.gep(a, [builder.mul(row, row_step)]) for row in _tile_rows(builder, INDEX(0), count)[:rows]]
        c_rows = [builder.gep(c, [INDEX(r * PANEL)]) for r in range(rows)]
        emit_tile(builder, TILE_SHAPES[TILE], a_rows, depth_step, panel, c_rows, depth, cgutils.bool_t(adds))

    return multiply


set_product, add_short_product = _multiply_strided(TILE_ROWS, adds=False), _multiply_strided(SHORT_ROWS, adds=True)
