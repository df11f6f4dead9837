"""Packing coordinates into keys, and finding neighbours among those, written directly as ONNX nodes.

These steps are most of a file's nodes, and torch's exporter takes many times as long to trace a node as to be given it.
"""

# mypy: ignore-errors

from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch
from onnx_ir import tensor
from onnxscript import FLOAT, INT32, INT64
from onnxscript import opset18 as op

from sparse_nonlocal.export.primitives import onnx_search, onnx_zero_or_error, primitive


def _keys_of(coordinates: INT64, columns: int) -> INT64:
    low, high = _bounds(coordinates)
    return _keys(coordinates - low, _place_values(low, high, columns))


def _neighbours(sources: INT32, targets: INT32, offsets: Sequence[int], columns: int, run: int) -> INT64:
    """Only the first offset of each run along the first axis is searched for. The others follow it in key order."""
    moves = np.reshape(offsets, (-1, columns))
    sources, targets = (op.Cast(coordinates, to=INT64.dtype) for coordinates in (sources, targets))
    (source_low, source_high), (target_low, target_high) = _bounds(sources), _bounds(targets)
    low = op.Min(source_low, target_low + _constant(moves.min(0)))
    place_values = _place_values(low, op.Max(source_high, target_high + _constant(moves.max(0))), columns)
    keys, target_keys = (_keys(coordinates - low, place_values) for coordinates in (sources, targets))
    padded, place, rows = op.Concat(keys, _constant([-1]), axis=0), None, []
    for first in range(run):
        wanted = op.Unsqueeze(_keys(_constant(moves[first::run]), place_values), _constant([1])) + target_keys
        place = onnx_search(keys, wanted) if place is None else place
        found = op.Cast(op.Equal(op.Gather(padded, place), wanted), to=INT64.dtype)
        place = place + found
        rows.append(op.Unsqueeze(place * found, _constant([1])))
    return op.Transpose(op.Flatten(op.Concat(*rows, axis=1), axis=2), perm=[1, 0])


def _constant(values):
    return op.Constant(value=tensor(np.array(values, np.int64)))


def _bounds(coordinates):
    return [reduction(coordinates, _constant([0]), keepdims=0) for reduction in (op.ReduceMin, op.ReduceMax)]


def _keys(cells, place_values):
    """Term by term, since onnxruntime's `ReduceSum` keeps only 53 bits of an int64."""
    return reduce(op.Add, (op.Gather(cells, _constant(i), axis=1) * value for i, value in enumerate(place_values)))


def _place_values(low, high, columns):
    """Return a scalar for each column: first spatial axis fastest and batch index slowest, as in the engine."""
    sizes = high - low + _constant(1)
    cells = op.ReduceProd(op.Cast(sizes, to=FLOAT.dtype), keepdims=0)  # in floats, which cannot wrap around
    message = "the bounding box of the coordinates must hold at most 2^62 cells"
    values = [_constant(1) + onnx_zero_or_error(op.LessOrEqual(cells, op.Constant(value_float=2.0**62)), message)]
    for axis in range(1, columns):
        values.append(values[-1] * op.Gather(sizes, _constant(axis)))
    return [values[-1], *values[:-1]]


# The key of each row of int64 `[rows, columns]`, within their bounding box.
keys_of = primitive(
    "keys_of(Tensor coordinates, int columns) -> Tensor", _keys_of, lambda rows, _: rows.new_empty(rows.shape[:1])
)
# `[targets, offsets]`: the row of `sources` plus one, or 0 where there is none. Both sets are int32 `[rows, columns]`,
# and `sources` are in key order. `offsets` are flattened rows of that width, which come in runs of `run` neighbours.
neighbours = primitive(
    "neighbours(Tensor sources, Tensor targets, int[] offsets, int columns, int run) -> Tensor",
    _neighbours,
    lambda _, targets, offsets, columns, __: targets.new_empty(
        (targets.shape[0], len(offsets) // columns), dtype=torch.int64
    ),
)
