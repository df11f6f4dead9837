"""Attention within groups of rows, run as a few dense batches. Internal."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.errors import UserError

MAX_VOXELS = 250_000
SMALL_ON_CPU, SMALL_ON_GPU = 64, 256

# Queries, keys and values as [groups, heads, length, width], and which keys are real as [groups, length] (None: all).
DenseAttention = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]


def softmax_attention(q: Tensor, k: Tensor, v: Tensor, queries: Groups, keys: Groups, scale: float) -> Tensor:
    """`softmax(scale * q k^T) v` within each group, without ever holding the matrix of weights."""
    for query_count, key_count in zip(queries.sizes, keys.sizes, strict=True):
        if query_count * key_count > MAX_VOXELS**2:
            raise UserError(
                f"Full attention takes at most {MAX_VOXELS:,} voxels per sample ({MAX_VOXELS**2:,} pairs), but one "
                f"has {query_count:,} queries and {key_count:,} keys. Raise data.voxel_size, move the block to a "
                "later stage (model.attention_stages), or use the serialized block (attention=serialized)."
            )
    # torch holds the whole matrix unless all widths are equal and, on a GPU, a multiple of 8. Zeros change nothing.
    value_width = v.shape[-1]
    width = max(q.shape[-1], value_width)
    width += -width % 8
    q, k, v = (F.pad(t, (0, width - t.shape[-1])) if t.shape[-1] < width else t for t in (q, k, v))
    with _without_cudnn():
        return run_in_buckets(partial(_fused, scale=scale), q, k, v, queries, keys)[..., :value_width]


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """It builds a plan for each new shape, so for nearly every batch. The caller's choice among the others stands."""
    enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(enabled)


def _fused(q: Tensor, k: Tensor, v: Tensor, real: Tensor | None, scale: float) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, None if real is None else real[:, None, None], scale=scale)


def run_in_buckets(attention: DenseAttention, q: Tensor, k: Tensor, v: Tensor, queries: Groups, keys: Groups) -> Tensor:
    """Let each group of queries attend to its group of keys. All tensors are `[rows, heads, width]`.

    `queries` lists every row of `q` once; groups of keys may overlap.
    """
    if not len(queries):
        return v.new_zeros(0, *v.shape[1:])
    buckets = defaultdict(list)
    for group, sizes in enumerate(zip(queries.sizes, keys.sizes, strict=True)):
        buckets[bucket_of(*sizes, q.device)].append(group)
    query_rows, real_queries = zip(*(_padded_rows(queries, members) for members in buckets.values()), strict=True)
    key_rows, real_keys = query_rows, real_queries
    if keys is not queries:
        key_rows, real_keys = zip(*(_padded_rows(keys, members) for members in buckets.values()), strict=True)

    inputs = zip(_gather(q, query_rows), _gather(k, key_rows), _gather(v, key_rows), real_keys, strict=True)
    results = torch.cat([attention(*bucket).transpose(1, 2).flatten(0, 1) for bucket in inputs])

    # Padding is sent to a spare slot, since selecting by a mask would make the host wait for the device.
    targets = [
        (rows if real is None else rows.where(real, len(q))).flatten()
        for rows, real in zip(query_rows, real_queries, strict=True)
    ]
    slots = torch.arange(len(results), device=q.device)
    return results.index_select(0, slots.new_empty(len(q) + 1).scatter_(0, torch.cat(targets), slots)[:-1])


def bucket_of(query_count: int, key_count: int, device: torch.device) -> tuple[int, int]:
    """Small groups share a call. Of the rest, a CPU joins equal sizes only; a GPU, which pays for calls, pads to 2x."""
    if device.type == "cpu":
        return max(query_count, SMALL_ON_CPU), max(key_count, SMALL_ON_CPU)
    return (max(query_count, SMALL_ON_GPU) - 1).bit_length(), (max(key_count, SMALL_ON_GPU) - 1).bit_length()


def _padded_rows(groups: Groups, members: list[int]) -> tuple[Tensor, Tensor | None]:
    """`[members, longest]` row numbers, and which are real. Padding repeats a group's own last row."""
    sizes = [groups.sizes[member] for member in members]
    chosen = torch.tensor(members).to(groups.rows.device, non_blocking=True)[:, None]
    steps = torch.arange(max(sizes), device=groups.rows.device)
    if min(sizes) == max(sizes):
        return groups.rows[groups.starts[chosen] + steps], None
    counts = groups.counts[chosen]
    return groups.rows[groups.starts[chosen] + steps.minimum(counts - 1)], steps < counts


def _gather(values: Tensor, rows: tuple[Tensor, ...]) -> list[Tensor]:
    # One gather for all buckets: each gather's gradient is as large as `values`.
    parts = values.index_select(0, torch.cat([r.flatten() for r in rows])).split([r.numel() for r in rows])
    return [part.unflatten(0, r.shape).transpose(1, 2) for part, r in zip(parts, rows, strict=True)]
