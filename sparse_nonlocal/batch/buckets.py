"""Attention within groups of rows, run as a few padded dense batches, which are called buckets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from sparse_nonlocal import experimental
from sparse_nonlocal.batch.fused import fused_attention, has_kernel
from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.pairing import MAX_VOXELS, Pairing, pair, within_samples
from sparse_nonlocal.batch.sparse import (
    Sparse,
    SparseT,
    batch_indices_of,
    cached_geometry,
    require_same_samples,
    share_voxels,
    with_features,
)
from sparse_nonlocal.batch.spconv_view import as_sparse
from sparse_nonlocal.errors import UserError

# Queries, keys and values as [groups, heads, length, width], and a [groups, length] mask of the keys that
# are not padding, which is None if there is no padding.
DenseAttention = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]


def attend(query: SparseT, key: Sparse, value: Sparse, *, heads: int = 1, scale: float | None = None) -> SparseT:
    """Compute `softmax(scale * Q K^T) V` for each sample and head, without storing the attention matrix.

    Args:
        query: A sparse tensor of `[query rows, channels]`.
        key: A sparse tensor of `[key rows, channels]` with the same samples. Its voxels may differ from the query's.
        value: A sparse tensor of `[key rows, value channels]`, on the coordinates of `key`.
        heads: The number of heads. Each takes an equal slice of the channels.
        scale: The factor on the scores. As in torch, the default is one over the square root of a head's width.

    Returns:
        A sparse tensor of `[query rows, value channels]`, on the coordinates of `query`.
    """
    query, key, value = map(as_sparse, (query, key, value))
    require_same_samples(batch_indices_of(query), batch_indices_of(key))
    if not share_voxels(key, value) and not torch.equal(key.C, value.C):
        raise ValueError("attend needs key and value on the same coordinates, in the same row order")
    widths = [x.F.shape[1] for x in (query, key, value)]
    if heads < 1 or widths[0] != widths[1] or any(width % heads for width in widths):
        raise ValueError(f"attend needs query and key equally wide, and all divisible by heads={heads}; got {widths}")
    q, k, v = (x.F.unflatten(1, (heads, -1)) for x in (query, key, value))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    if share_voxels(query, key):
        pairing = cached_geometry(query, within_samples)
    else:
        pairing = pair(Groups.of_samples(query), Groups.of_samples(key))
    return with_features(query, softmax_attention(q, k, v, pairing, scale).flatten(1))


def softmax_attention(q: Tensor, k: Tensor, v: Tensor, pairing: Pairing, scale: float) -> Tensor:
    """Return `softmax(scale * q k^T) v` within each group of `pairing`, without storing the attention matrix.

    The queries, keys, values and result are `[rows, heads, width]`.
    """
    if pairing.too_large:
        query_count, key_count = pairing.too_large
        raise UserError(
            f"Full attention takes at most {MAX_VOXELS:,} voxels per sample ({MAX_VOXELS**2:,} pairs), but one "
            f"has {query_count:,} queries and {key_count:,} keys. Raise data.voxel_size, move the block to a "
            "later stage (model.attention_stages), or use the serialized block (attention=serialized)."
        )
    if has_kernel(q, v, pairing):
        return fused_attention(q, k, v, pairing, scale)
    # torch holds the whole matrix unless all widths are equal and, on a GPU, a multiple of 8. Zeros change nothing.
    value_width = v.shape[-1]
    width = max(q.shape[-1], value_width)
    width += -width % 8
    q, k, v = (F.pad(t, (0, width - t.shape[-1])) if t.shape[-1] < width else t for t in (q, k, v))
    is_eager = not torch.compiler.is_compiling()
    if is_eager and (attended := experimental.varlen_attention(q, k, v, pairing, scale)) is not None:
        return attended[..., :value_width]
    with _without_cudnn() if is_eager else nullcontext():
        return run_in_buckets(partial(_fused, scale=scale), q, k, v, pairing)[..., :value_width]


def run_in_buckets(attention: DenseAttention, q: Tensor, k: Tensor, v: Tensor, pairing: Pairing) -> Tensor:
    """Call `attention` on each bucket, and put the results back in row order. Tensors are `[rows, heads, width]`."""
    if not pairing.buckets:
        return v.new_zeros(0, *v.shape[1:])
    query_rows, key_rows, key_masks = zip(*pairing.buckets, strict=True)
    inputs = zip(_gather(q, query_rows), _gather(k, key_rows), _gather(v, key_rows), key_masks, strict=True)
    results = torch.cat([attention(*bucket).transpose(1, 2).flatten(0, 1) for bucket in inputs])
    return results.index_select(0, pairing.places)


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """Turn off cuDNN's attention, which builds a plan for each new shape and so for nearly every batch."""
    enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(enabled)


def _fused(q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor | None, scale: float) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, None if key_mask is None else key_mask[:, None, None], scale=scale)


def _gather(values: Tensor, rows: tuple[Tensor, ...]) -> list[Tensor]:
    # One gather for all buckets: each gather's gradient is as large as `values`.
    parts = values.index_select(0, torch.cat([r.flatten() for r in rows])).split([r.numel() for r in rows])
    return [part.unflatten(0, r.shape).transpose(1, 2) for part, r in zip(parts, rows, strict=True)]
