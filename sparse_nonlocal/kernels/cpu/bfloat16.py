"""Products of bfloat16 numbers with float32 sums, as AVX512-BF16 computes them.

Two bfloat16 numbers share the place of one float32, with the first in the low bits. A matrix of such pairs is half as
deep, and the kernels move it as they move floats. Without AVX512-BF16 the instructions are emulated, for tests.
"""

from llvmlite import ir
from numba.extending import register_jitable

from sparse_nonlocal.kernels.cpu.launch import Floats
from sparse_nonlocal.kernels.cpu.vectors import (
    CPU_FEATURES,
    LANES,
    TILE,
    emit_call,
    emit_multiply_add,
    emit_shuffle,
    emit_splat,
    instruction,
    load,
    store,
    vector,
)
from sparse_nonlocal.kernels.precision import bf16_is_allowed

IS_NATIVE = TILE == "avx512" and "+avx512bf16" in CPU_FEATURES
# SSE4a marks AMD's processors. Intel's take longer for a product in bfloat16 than for two in float32.
IS_FAST = IS_NATIVE and "+sse4a" in CPU_FEATURES
_MIN_DEPTH = 16  # Narrower products gain nothing, and this spares the network's input from rounding.

_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_HIGH_HALF, _NAN = 0xFFFF0000, 0x7FC00000


def uses_bf16(channels: int) -> bool:
    """Return whether a product is to round features that have this many channels."""
    return IS_FAST and bf16_is_allowed.get() and channels >= _MIN_DEPTH and channels % 2 == 0


def _words(builder: ir.IRBuilder, value: int) -> ir.Value:
    return emit_splat(builder, _WORDS.element(value))


def emit_dot_pairs(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, total: ir.Value) -> ir.Value:
    """Emit `total` plus, in each lane, the dot product of the pairs in `a` and `b`."""
    pairs = [builder.bitcast(operand, _WORDS) for operand in (a, b)]
    if IS_NATIVE:  # LLVM upgrades the integers in this signature to bfloat, which llvmlite cannot name
        return emit_call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _FLOATS, total, *pairs)
    seconds = [builder.and_(pair, _words(builder, _HIGH_HALF)) for pair in pairs]
    firsts = [builder.shl(pair, _words(builder, 16)) for pair in pairs]
    for left, right in seconds, firsts:
        total = emit_multiply_add(builder, builder.bitcast(left, _FLOATS), builder.bitcast(right, _FLOATS), total)
    return total


def _emit_rounded(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Round to the nearest bfloat16, with ties to even, and leave its bits in the high half of each word."""
    bits = builder.bitcast(value, _WORDS)
    is_odd = builder.and_(builder.lshr(bits, _words(builder, 16)), _words(builder, 1))
    rounded = builder.and_(builder.add(builder.add(bits, is_odd), _words(builder, 0x7FFF)), _words(builder, _HIGH_HALF))
    return builder.select(builder.fcmp_unordered("uno", value, value), _words(builder, _NAN), rounded)


@instruction(vector(vector, vector))
def round_pair(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    """Round both vectors to bfloat16, and pair them lane by lane."""
    if IS_NATIVE:  # the instruction puts its last operand into the low lanes
        halves = ir.VectorType(ir.IntType(16), 2 * LANES)
        both = emit_call(builder, "llvm.x86.avx512bf16.cvtne2ps2bf16.512", halves, second, first)
        pairs = emit_shuffle(builder, both, both, [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)])
    else:
        low = builder.lshr(_emit_rounded(builder, first), _words(builder, 16))
        pairs = builder.or_(low, _emit_rounded(builder, second))
    return builder.bitcast(pairs, _FLOATS)


@register_jitable
def pair_rows(matrix: Floats, rows: int, width: int) -> None:
    """Round rows `2t` and `2t + 1` into row `t`, in place. An odd last row is paired with zeros."""
    for t in range(0, rows, 2):
        count = LANES if t + 1 < rows else 0
        for j in range(0, width, LANES):
            pairs = round_pair(load(matrix, t * width + j, LANES), load(matrix, (t + 1) * width + j, count))
            store(matrix, t // 2 * width + j, LANES, pairs)
