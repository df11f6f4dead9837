"""The operations that torch's exporter cannot translate, each as an opaque torch operator with its ONNX definition."""

# onnxscript compiles these functions from their source, and reads their annotations.
# mypy: ignore-errors

import torch
from onnxscript import BOOL, FLOAT, INT64, graph, script, values
from onnxscript import opset18 as op

OPSET = 18
MESSAGE = "sparse_nonlocal.check"  # the key of a check's message, in its node's metadata
_END = 2**63 - 1
_TO_THE_END = [_END]


@script()
def _unique(keys: INT64[...]) -> tuple[INT64[...], INT64[...], INT64[...]]:
    _, firsts, inverse, counts = op.Unique(keys, sorted=1)
    return firsts, inverse, counts


@script()
def onnx_search(keys: INT64[...], wanted: INT64[...]) -> INT64[...]:
    """The definition of `search`."""
    # A table of where each bucket of keys starts leaves few steps to the binary search.
    buckets = 4 * op.Shape(keys)
    last = op.Slice(keys, [-1], _TO_THE_END)
    width = last / buckets + 1
    ones = op.Expand(op.Constant(value_int=1), op.Shape(keys))
    counts = op.ScatterElements(op.Expand(op.Constant(value_int=0), buckets), keys / width, ones, reduction="add")
    place = op.Gather(op.CumSum(counts, 0, exclusive=1), op.Min(wanted, last) / width)
    step = op.Constant(value_int=1)
    fullest = op.ReduceMax(counts, keepdims=0)
    growing = step * 2 <= fullest
    while growing:
        step = step * 2
        growing = step * 2 <= fullest
    padded = op.Concat(keys, op.Expand(op.Constant(value_int=_END), op.Reshape(2 * step, [1])), axis=0)
    searching = step > 0
    while searching:
        ahead = op.Slice(padded, op.Reshape(step - 1, [1]), _TO_THE_END)
        place = place + op.Cast(op.Gather(ahead, place) < wanted, to=INT64.dtype) * step
        step = step / 2
        searching = step > 0
    return place


@script()
def _gather_multiply(features: FLOAT[...], weight: FLOAT[...], table: INT64[...]) -> FLOAT[...]:
    # In pieces of about 512 rows, whose gathered neighbours stay in the cache.
    rows, volume = op.Shape(table, end=1), op.Shape(table, start=1)
    pieces = (rows + 511) / 512
    height = (rows + pieces - 1) / pieces
    spare = op.Expand(op.Constant(value_int=0), op.Concat(pieces * height - rows, volume, axis=0))
    stacked = op.Reshape(op.Concat(table, spare, axis=0), op.Concat(pieces, height, volume, axis=0))

    @graph()
    def piece(sources: INT64[...]) -> FLOAT[...]:
        return op.MatMul(op.Flatten(op.Gather(features, sources), axis=1), weight)

    return op.Slice(op.Flatten(op.Scan(stacked, body=piece, num_scan_inputs=1), axis=2), [0], rows)


def _attention(softmax):
    @script(values.Opset(f"softmax_{softmax}", 1))  # functions of one name and domain would be merged in a file
    def attend(
        q: FLOAT[...],
        k: FLOAT[...],
        v: FLOAT[...],
        queries: INT64[...],
        spans: INT64[...],
        min_score: FLOAT[...],
    ) -> FLOAT[...]:
        @graph()
        def patch(rows: INT64[...], span: INT64[...]) -> FLOAT[...]:
            start, end = op.Slice(span, [0], [1]), op.Slice(span, [1], [2])
            scores = op.MatMul(op.Gather(q, rows, axis=1), op.Transpose(op.Slice(k, start, end, [1]), perm=[0, 2, 1]))
            if softmax:
                weights = op.Softmax(scores, axis=-1)
            else:
                weights = op.Max(scores, min_score) / op.Cast(end - start, to=FLOAT.dtype)
            return op.Transpose(op.MatMul(weights, op.Slice(v, start, end, [1])), perm=[1, 0, 2])

        return op.Scan(queries, spans, body=patch, num_scan_inputs=2)

    return attend


@script()
def _count_up(count: INT64[...]) -> INT64[...]:
    return op.Range(0, count, 1)


@script()
def _walk_tables(octants: INT64[...], turns: INT64[...], following: INT64[...]) -> INT64[...]:
    state = op.Expand(op.Constant(value_int=0), op.Shape(octants, start=1))
    key = op.Identity(state)
    levels = op.Gather(op.Shape(octants), 0)
    for level in range(levels):
        entry = state + op.Gather(octants, level)
        key = key * 8 + op.Gather(turns, entry)
        state = op.Gather(following, entry)
    return key


def onnx_zero_or_error(holds: BOOL, message: str) -> INT64:
    """The definition of `zero_or_error`."""
    zero = op.Gather(op.Constant(value_ints=[0]), op.Cast(op.Not(holds), to=INT64.dtype))
    zero.producer().metadata_props[MESSAGE] = message
    return zero


_library = torch.library.Library("sparse_nonlocal_export", "DEF")
TRANSLATIONS = {}


def primitive(schema, translation, shapes):
    """Define an operator that is exported as `translation`. `shapes` returns empty results of the right shapes."""
    name = _library.define(schema)
    operator = getattr(torch.ops.sparse_nonlocal_export, name).default
    torch.library.register_fake(operator, shapes, lib=_library)
    TRANSLATIONS[operator] = translation
    return operator


def _some_rows(like):
    return like.new_empty(torch.library.get_ctx().new_dynamic_size(min=2))  # 2 only spares torch its special cases


# For the distinct keys in ascending order: the first row of each, each row's place among them, and their counts.
unique = primitive(
    "unique(Tensor keys) -> (Tensor, Tensor, Tensor)",
    _unique,
    lambda keys: (firsts := _some_rows(keys), torch.empty_like(keys), torch.empty_like(firsts)),
)
# How many of the ascending `keys` are below each of `wanted`. None of either is negative.
search = primitive(
    "search(Tensor keys, Tensor wanted) -> Tensor", onnx_search, lambda _, wanted: torch.empty_like(wanted)
)
# `features[table].flatten(1) @ weight`.
gather_multiply = primitive(
    "gather_multiply(Tensor features, Tensor weight, Tensor table) -> Tensor",
    _gather_multiply,
    lambda features, weight, table: features.new_empty((table.shape[0], weight.shape[1])),
)
# From `[heads, rows, width]` to `[patches, patch size, heads, width]`. Each patch's `queries` see its span of keys,
# weighted by the scores' softmax, or else by `max(score, min_score)` over the span's length.
attend_by_softmax, attend_by_average = (
    primitive(
        f"attend_by_{form}(Tensor q, Tensor k, Tensor v, Tensor queries, Tensor spans, Tensor min_score) -> Tensor",
        _attention(softmax=form == "softmax"),
        lambda q, k, v, queries, *_: v.new_empty((*queries.shape, v.shape[0], v.shape[2])),
    )
    for form in ("softmax", "average")
)
# 0 if the scalar `holds` is true, and otherwise an error. `checks.py` explains it.
zero_or_error = primitive(
    "zero_or_error(Tensor holds, str message) -> Tensor",
    onnx_zero_or_error,
    lambda holds, _: torch.empty_like(holds, dtype=torch.int64),
)
# `arange`, up to a count that is a tensor.
count_up = primitive("count_up(Tensor count) -> Tensor", _count_up, _some_rows)
# For `[levels, rows]` octants, each row's turns as the digits of one octal number. `curves.py` explains the tables.
walk_tables = primitive(
    "walk_tables(Tensor octants, Tensor turns, Tensor following) -> Tensor",
    _walk_tables,
    lambda octants, *_: octants.new_empty(octants.shape[1:]),
)
