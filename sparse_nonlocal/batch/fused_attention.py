"""Softmax attention within each sample, in memory that grows only with the number of voxels."""

import torch

from sparse_nonlocal.batch.buckets import softmax_attention
from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.pairing import pair, within_samples
from sparse_nonlocal.batch.sparse import (
    Sparse,
    SparseT,
    batch_indices_of,
    cached_geometry,
    require_same_samples,
    with_features,
)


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
    require_same_samples(batch_indices_of(query), batch_indices_of(key))
    if not _share_voxels(key, value) and not torch.equal(key.C, value.C):
        raise ValueError("attend needs key and value on the same coordinates, in the same row order")
    widths = [x.F.shape[1] for x in (query, key, value)]
    if heads < 1 or widths[0] != widths[1] or any(width % heads for width in widths):
        raise ValueError(f"attend needs query and key equally wide, and all divisible by heads={heads}; got {widths}")
    q, k, v = (x.F.unflatten(1, (heads, -1)) for x in (query, key, value))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    if _share_voxels(query, key):
        pairing = cached_geometry(query, within_samples)
    else:
        pairing = pair(Groups.of_samples(query), Groups.of_samples(key))
    return with_features(query, softmax_attention(q, k, v, pairing, scale).flatten(1))


def _share_voxels(a: Sparse, b: Sparse) -> bool:
    return a.coordinate_manager is b.coordinate_manager and a.coordinate_map_key == b.coordinate_map_key
