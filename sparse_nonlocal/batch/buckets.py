"""Attention within groups of rows, run as a few padded dense batches, which are called buckets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from sparse_nonlocal import experimental
from sparse_nonlocal.batch.pairing import MAX_VOXELS, Pairing
from sparse_nonlocal.errors import UserError

# Queries, keys and values as [groups, heads, length, width], and a [groups, length] mask of the keys that
# are not padding, which is None if there is no padding.
DenseAttention = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]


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
