"""Sums and maxima along links. Each task follows the links into its own rows, in order, whatever the threads."""

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.kernels.cpu.launch import Floats, Kernel, Longs, checked
from sparse_nonlocal.kernels.cpu.vectors import LANES, load, splat, store
from sparse_nonlocal.utils.integers import ceil_div

_WORK_PER_TASK = 2**16  # values moved: a task with fewer costs more to start than it saves


@Kernel
def _gather_scatter(
    task: int,
    _: Floats,
    features: Floats,
    width: int,
    weights: Floats,
    per_column: int,
    sources: Longs,
    slots: Longs,
    targets: Longs,
    links: int,
    share: int,
    rows: int,
    out: Floats,
) -> None:
    first, end = task * share, min((task + 1) * share, rows)
    for place in range(first * width, end * width):
        out[place] = 0
    for i in range(links):
        if first <= targets[i] < end:
            source, target, slot = sources[i] * width, targets[i] * width, slots[i]
            for j in range(0, width, LANES):
                count = width - j
                weight = load(weights, slot * width + j, count) if per_column else splat(weights[slot])
                store(out, target + j, count, load(out, target + j, count) + load(features, source + j, count) * weight)


def gather_scatter(
    features: Tensor, sources: Tensor, weights: Tensor, slots: Tensor, targets: Tensor, rows: int
) -> Tensor:
    """Compute `reference.gather_scatter`."""
    width, per_column = features.shape[1], weights.shape[1] != 1
    weights = checked(weights, len(weights), width if per_column else 1)
    links = _checked_links((sources, len(features)), (slots, len(weights)), (targets, rows))
    out, (share, tasks) = features.new_empty((rows, width)), _split_rows(rows, len(sources) * width)
    _gather_scatter(features.contiguous(), width, weights, per_column, *links, share, rows, out, tasks=tasks)
    return out


@Kernel
def _largest_sources(
    task: int,
    _: Floats,
    features: Floats,
    width: int,
    sources: Longs,
    targets: Longs,
    links: int,
    share: int,
    best: Floats,
    out: Longs,
) -> None:
    for i in range(links):
        if task * share <= targets[i] < (task + 1) * share:
            source, target = sources[i], targets[i]
            for j in range(width):
                value, record, holder = features[source * width + j], best[target * width + j], out[target * width + j]
                wins = (value > record) | np.isnan(value) | ((value == record) & (source < holder))
                best[target * width + j] = value if wins else record
                out[target * width + j] = source if wins else holder


def largest_sources(features: Tensor, sources: Tensor, targets: Tensor, rows: int) -> Tensor:
    """Compute `reference.largest_sources`."""
    width = features.shape[1]
    links = _checked_links((sources, len(features)), (targets, rows))
    best, out = features.new_full((rows, width), -torch.inf), sources.new_full((rows, width), len(features))
    share, tasks = _split_rows(rows, len(sources) * width)
    _largest_sources(features.contiguous(), width, *links, share, best, out, tasks=tasks)
    return out


def _split_rows(rows: int, work: int) -> tuple[int, int]:
    """Return each task's rows, and the number of tasks. Every task reads all the targets, so there are few."""
    share = max(ceil_div(rows, min(torch.get_num_threads(), 1 + work // _WORK_PER_TASK)), 1)
    return share, ceil_div(rows, share)


def _checked_links(*ends: tuple[Tensor, int]) -> tuple[Tensor | int, ...]:
    """Return each list of rows, which must be below its bound, and then their common length."""
    links = len(ends[0][0])
    for rows, bound in ends:
        if rows.shape != (links,) or rows.dtype != torch.int64:
            raise RuntimeError(f"Expected torch.int64 [{links}], but got {rows.dtype} {list(rows.shape)}")
        if links and rows.numpy().view(np.uint64).max() >= bound:  # unsigned, so that a negative row is too large
            raise IndexError(f"Rows {int(rows.min())} to {int(rows.max())} are out of range for {bound} rows")
    return *(rows.contiguous() for rows, _ in ends), links
