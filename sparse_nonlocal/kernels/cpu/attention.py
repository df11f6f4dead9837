"""Softmax attention within groups of consecutive rows, with no n x n matrix (the method of Dao et al., 2022).

A task takes `PANEL` rows of one group and head, one to a vector lane, so narrow heads waste no lanes. The rows of the
other side pass by in chunks. The backward pass runs once with the queries in the lanes and once with the keys, so no
two tasks add to the same row, and no result depends on the number of threads.

Tensors are `[rows, heads, width]`. Scores are exponents of 2, so the caller scales the queries by `log2(e)`.
"""

from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable
from torch import Tensor

from sparse_nonlocal.kernels.cpu.launch import Floats, Kernel, Longs, checked
from sparse_nonlocal.kernels.cpu.memory import KEPT_IN_TRAINING, keep_freed_memory
from sparse_nonlocal.kernels.cpu.tiles import SHORT_ROWS, add_short_product, set_product
from sparse_nonlocal.kernels.cpu.vectors import (
    LANES,
    PANEL,
    TILE_ROWS,
    advance,
    exp2,
    larger,
    load,
    splat,
    store,
    transpose_square,
)
from sparse_nonlocal.utils.integers import round_up

_CHUNK = 96  # rows; a multiple of every tile's height, and few enough that their scores stay in the L1 cache
_LOWEST = float(np.finfo(np.float32).min)
_TASK_FIELDS = 4


def attend(q: Tensor, k: Tensor, v: Tensor, query_counts: Tensor, key_counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the attended values, and each query's largest score and sum of weights, both `[queries, heads]`."""
    (queries, heads, depth), width = q.shape, v.shape[2]
    q, k, v = _checked(q, k, v, query_counts, key_counts)
    out, largest, total = q.new_empty((queries, heads, width)), *(q.new_empty((queries, heads)) for _ in range(2))
    tasks = _tasks(query_counts, key_counts)
    scratch = (depth + _CHUNK + 2 + round_up(width, SHORT_ROWS)) * PANEL
    _attend(tasks, heads, depth, width, q, k, v, out, largest, total, tasks=len(tasks) * heads, scratch=scratch)
    return out, largest, total


def gradients(
    gradient: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    query_counts: Tensor,
    key_counts: Tensor,
    out: Tensor,
    largest: Tensor,
    total: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `attend` for `q`, `k` and `v`, given its results and the gradient of the first."""
    keep_freed_memory(KEPT_IN_TRAINING)
    (queries, heads, depth), width = q.shape, v.shape[2]
    q, k, v = _checked(q, k, v, query_counts, key_counts)
    # Dividing here spares the kernel from normalizing the weights. A logarithm of the sum, added to the largest score,
    # would do the same, but be lost to rounding where the scores are large.
    gradient = checked(gradient / total[..., None], queries, heads, width)
    per_query = checked(largest, queries, heads), checked((gradient * out).sum(2), queries, heads)
    for_q, for_k, for_v = map(torch.empty_like, (q, k, v))
    scratch = (2 * (depth + width + _CHUNK + SHORT_ROWS + 1)) * PANEL
    for tasks, *sides in (
        (_tasks(query_counts, key_counts), q, gradient, k, v, for_q, None, False),
        (_tasks(key_counts, query_counts), k, v, q, gradient, for_k, for_v, True),
    ):
        _differentiate(tasks, heads, depth, width, *per_query, *sides, tasks=len(tasks) * heads, scratch=scratch)
    return for_q, for_k, for_v


def _checked(q: Tensor, k: Tensor, v: Tensor, query_counts: Tensor, key_counts: Tensor) -> tuple[Tensor, ...]:
    (_, heads, depth), queries, keys = q.shape, int(query_counts.sum()), int(key_counts.sum())
    return checked(q, queries, heads, depth), checked(k, keys, heads, depth), checked(v, keys, heads, v.shape[2])


def _tasks(lane_counts: Tensor, other_counts: Tensor) -> Tensor:
    """Return `[tasks, 4]`: the first row and the number of rows in the lanes, and the rows that pass by as a range."""
    counts, others = lane_counts.numpy(), other_counts.numpy()
    panels, ends, other_ends = -(counts // -PANEL), counts.cumsum(), others.cumsum()
    group = np.repeat(np.arange(len(counts)), panels)
    first = (ends - counts)[group] + PANEL * (np.arange(len(group)) - (panels.cumsum() - panels)[group])
    columns = first, np.minimum(ends[group] - first, PANEL), (other_ends - others)[group], other_ends[group]
    return torch.from_numpy(np.stack(columns, 1, dtype=np.int64))


@register_jitable
def _to_lanes(rows: Floats, count: int, step: int, width: int, panel: Floats) -> None:
    """Transpose `count` rows that lie a `step` apart into `[width, PANEL]`, with zeros in the spare lanes."""
    squares = width // LANES * LANES if count == PANEL else 0
    for j in range(0, squares, LANES):
        for lane in range(0, PANEL, LANES):
            transpose_square(rows, lane * step + j, step, panel, j * PANEL + lane, PANEL)
    for j in range(squares, width):
        for lane in range(PANEL):
            panel[j * PANEL + lane] = rows[lane * step + j] if lane < count else np.float32(0)


@register_jitable
def _from_lanes(panel: Floats, count: int, step: int, width: int, rows: Floats) -> None:
    """Undo `_to_lanes`."""
    squares = width // LANES * LANES if count == PANEL else 0
    for j in range(0, squares, LANES):
        for lane in range(0, PANEL, LANES):
            transpose_square(panel, j * PANEL + lane, PANEL, rows, lane * step + j, step)
    for j in range(squares, width):
        for lane in range(count):
            rows[lane * step + j] = panel[j * PANEL + lane]


@register_jitable
def _scale(panel: Floats, height: int, lane: int, factors: Any) -> None:
    """Multiply a vector of each row, from `lane` on, by `factors`."""
    for j in range(height):
        store(panel, j * PANEL + lane, LANES, load(panel, j * PANEL + lane, LANES) * factors)


@register_jitable
def _fill(panel: Floats, height: int, value: float) -> None:
    for i in range(0, height * PANEL, LANES):
        store(panel, i, LANES, splat(value))


@register_jitable
def _dot_products(rows: Floats, count: int, step: int, width: int, panel: Floats, out: Floats) -> None:
    """`out[:count] = rows[:count] @ panel`."""
    for i in range(0, count, TILE_ROWS):
        set_product(advance(rows, i * step), count - i, step, width, 1, panel, advance(out, i * PANEL))


@register_jitable
def _add_weighted(rows: Floats, count: int, step: int, width: int, weights: Floats, sums: Floats) -> None:
    """`sums[:width] += rows[:count].T @ weights`. `sums` needs spare rows, up to a multiple of `SHORT_ROWS`."""
    for j in range(0, width, SHORT_ROWS):
        add_short_product(advance(rows, j), width - j, 1, count, step, weights, advance(sums, j * PANEL))


@Kernel
def _attend(
    task: int,
    scratch: Floats,
    tasks: Longs,
    heads: int,
    depth: int,
    width: int,
    q: Floats,
    k: Floats,
    v: Floats,
    out: Floats,
    largest: Floats,
    total: Floats,
) -> None:
    head, fields = task % heads, task // heads * _TASK_FIELDS
    place, lanes, end = tasks[fields] * heads + head, tasks[fields + 1], tasks[fields + 3]
    queries = scratch  # [depth, PANEL]
    weights = advance(queries, depth * PANEL)  # [_CHUNK, PANEL]
    peaks = advance(weights, _CHUNK * PANEL)  # [1, PANEL]
    totals = advance(peaks, PANEL)  # [1, PANEL]
    sums = advance(totals, PANEL)  # [width and spare rows, PANEL]
    _to_lanes(advance(q, place * depth), lanes, heads * depth, depth, queries)
    _fill(peaks, 1, _LOWEST)
    _fill(totals, 1 + (width + SHORT_ROWS - 1) // SHORT_ROWS * SHORT_ROWS, 0)

    for first in range(tasks[fields + 2], end, _CHUNK):
        count, key = min(_CHUNK, end - first), first * heads + head
        _dot_products(advance(k, key * depth), count, heads * depth, depth, queries, weights)
        for lane in range(0, PANEL, LANES):
            peak = before = load(peaks, lane, LANES)
            for i in range(count):
                peak = larger(load(weights, i * PANEL + lane, LANES), peak)
            added = splat(0)
            for i in range(count):
                weight = exp2(load(weights, i * PANEL + lane, LANES) - peak)
                store(weights, i * PANEL + lane, LANES, weight)
                added = added + weight
            shrink = exp2(before - peak)  # the sums so far were relative to the old peak
            store(peaks, lane, LANES, peak)
            store(totals, lane, LANES, load(totals, lane, LANES) * shrink + added)
            _scale(sums, width, lane, shrink)
        _add_weighted(advance(v, key * width), count, heads * width, width, weights, sums)

    for lane in range(0, PANEL, LANES):
        _scale(sums, width, lane, splat(1) / load(totals, lane, LANES))
    _from_lanes(sums, lanes, heads * width, width, advance(out, place * width))
    _from_lanes(peaks, lanes, heads, 1, advance(largest, place))
    _from_lanes(totals, lanes, heads, 1, advance(total, place))


@Kernel
def _differentiate(
    task: int,
    scratch: Floats,
    tasks: Longs,
    heads: int,
    depth: int,
    width: int,
    largest: Floats,
    expected: Floats,
    lane_terms: Floats,
    lane_values: Floats,
    other_terms: Floats,
    other_values: Floats,
    for_terms: Floats,
    for_values: Floats,
    keys_in_lanes: int,
) -> None:
    """The terms are the queries and the keys. The values are the result's gradient, for the queries, and `v`.

    A score's gradient is its weight times `value . gradient - expected`, where `expected` is `out . gradient`.
    """
    head, fields = task % heads, task // heads * _TASK_FIELDS
    place, lanes, end = tasks[fields] * heads + head, tasks[fields + 1], tasks[fields + 3]
    terms = scratch  # [depth, PANEL]
    values = advance(terms, depth * PANEL)  # [width, PANEL]
    weights = advance(values, width * PANEL)  # [_CHUNK, PANEL]
    slopes = advance(weights, _CHUNK * PANEL)  # [_CHUNK, PANEL]
    peaks = advance(slopes, _CHUNK * PANEL)  # [1, PANEL]
    means = advance(peaks, PANEL)  # [1, PANEL]
    term_sums = advance(means, PANEL)  # [depth + SHORT_ROWS, PANEL]
    value_sums = advance(term_sums, (depth + SHORT_ROWS) * PANEL)  # [width + SHORT_ROWS, PANEL]
    _to_lanes(advance(lane_terms, place * depth), lanes, heads * depth, depth, terms)
    _to_lanes(advance(lane_values, place * width), lanes, heads * width, width, values)
    _fill(term_sums, depth + width + 2 * SHORT_ROWS, 0)
    if not keys_in_lanes:
        _to_lanes(advance(largest, place), lanes, heads, 1, peaks)
        _to_lanes(advance(expected, place), lanes, heads, 1, means)

    for first in range(tasks[fields + 2], end, _CHUNK):
        count, other = min(_CHUNK, end - first), first * heads + head
        chunk_terms, chunk_values = advance(other_terms, other * depth), advance(other_values, other * width)
        _dot_products(chunk_terms, count, heads * depth, depth, terms, weights)
        _dot_products(chunk_values, count, heads * width, width, values, slopes)
        for i in range(count):
            for lane in range(0, PANEL, LANES):
                peak = splat(largest[other + i * heads]) if keys_in_lanes else load(peaks, lane, LANES)
                mean = splat(expected[other + i * heads]) if keys_in_lanes else load(means, lane, LANES)
                weight = exp2(load(weights, i * PANEL + lane, LANES) - peak)
                if keys_in_lanes:
                    store(weights, i * PANEL + lane, LANES, weight)
                store(slopes, i * PANEL + lane, LANES, weight * (load(slopes, i * PANEL + lane, LANES) - mean))
        _add_weighted(chunk_terms, count, heads * depth, depth, slopes, term_sums)
        if keys_in_lanes:
            _add_weighted(chunk_values, count, heads * width, width, weights, value_sums)

    for lane in range(0, PANEL, LANES):
        _scale(term_sums, depth, lane, splat(np.log(2)))  # the derivative of `exp2`
    _from_lanes(term_sums, lanes, heads * depth, depth, advance(for_terms, place * depth))
    if keys_in_lanes:
        _from_lanes(value_sums, lanes, heads * width, width, advance(for_values, place * width))
