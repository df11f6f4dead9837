"""Attention within groups of rows, run as a few dense batches or as one ragged one. Internal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from sparse_nonlocal.batch.pairing import MAX_VOXELS, Pairing
from sparse_nonlocal.errors import UserError

FLASH_TYPES, FLASH_WIDTH = (torch.float16, torch.bfloat16), 256

# Queries, keys and values as [groups, heads, length, width], and which keys are real as [groups, length] (None: all).
DenseAttention = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]


def softmax_attention(q: Tensor, k: Tensor, v: Tensor, pairing: Pairing, scale: float) -> Tensor:
    """`softmax(scale * q k^T) v` within each group, without ever holding the matrix of weights."""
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
    if pairing.ragged and has_flash_attention(v):
        return _ragged(q.to(v.dtype), k.to(v.dtype), v, pairing, scale)[..., :value_width]
    with nullcontext() if torch.compiler.is_compiling() else _without_cudnn():
        return run_in_buckets(partial(_fused, scale=scale), q, k, v, pairing)[..., :value_width]


def run_in_buckets(attention: DenseAttention, q: Tensor, k: Tensor, v: Tensor, pairing: Pairing) -> Tensor:
    """All tensors are `[rows, heads, width]`."""
    if not pairing.buckets:
        return v.new_zeros(0, *v.shape[1:])
    query_rows, key_rows, real_keys = zip(*pairing.buckets, strict=True)
    inputs = zip(_gather(q, query_rows), _gather(k, key_rows), _gather(v, key_rows), real_keys, strict=True)
    results = torch.cat([attention(*bucket).transpose(1, 2).flatten(0, 1) for bucket in inputs])
    return results.index_select(0, pairing.places)


def has_flash_attention(values: Tensor) -> bool:
    fits = values.is_cuda and values.dtype in FLASH_TYPES and values.shape[-1] <= FLASH_WIDTH
    return fits and torch.cuda.get_device_capability(values.device) >= (8, 0)


def _ragged(q: Tensor, k: Tensor, v: Tensor, pairing: Pairing, scale: float) -> Tensor:
    """The flash kernel itself. From torch 2.14 on, `varlen_attn` prefers cuDNN, and no flag turns that off."""
    assert pairing.ragged
    q, k, v = q.index_select(0, pairing.queries.rows), *(t.index_select(0, pairing.keys.rows) for t in (k, v))
    attended, *_ = torch.ops.aten._flash_attention_forward(
        q, k, v, *pairing.ragged, dropout_p=0.0, is_causal=False, return_debug_mask=False, scale=scale
    )
    return attended.index_select(0, pairing.queries.position)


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


def _gather(values: Tensor, rows: tuple[Tensor, ...]) -> list[Tensor]:
    # One gather for all buckets: each gather's gradient is as large as `values`.
    parts = values.index_select(0, torch.cat([r.flatten() for r in rows])).split([r.numel() for r in rows])
    return [part.unflatten(0, r.shape).transpose(1, 2) for part, r in zip(parts, rows, strict=True)]
