"""Variable-length flash attention (`SNL_ATTENTION=varlen`), which runs all groups in one call without padding."""

import torch
import torch.nn.functional as F
from torch import Tensor

from sparse_nonlocal.batch.pairing import Pairing

FLASH_TYPES, FLASH_WIDTH = (torch.float16, torch.bfloat16), 256


def attend(q: Tensor, k: Tensor, v: Tensor, pairing: Pairing, scale: float) -> Tensor | None:
    """Return softmax attention within each group, or None if the flash kernel cannot take these inputs.

    The queries, keys, values and result are `[rows, heads, width]`.
    """
    queries, keys = pairing.queries, pairing.keys
    has_padded_rows = len(q) != len(queries.rows)
    if has_padded_rows or not pairing.buckets or not has_flash_attention(v):
        return None
    bounds = [F.pad(groups.counts.cumsum(0, dtype=torch.int32), (1, 0)) for groups in (queries, keys)]
    # The buckets' shapes give the longest groups without making the host wait for the device.
    most_queries = max(bucket.queries.shape[1] for bucket in pairing.buckets)
    most_keys = max(bucket.keys.shape[1] for bucket in pairing.buckets)
    q = q.to(v.dtype).index_select(0, queries.rows)
    k, v = (part.to(v.dtype).index_select(0, keys.rows) for part in (k, v))
    # The kernel is called directly: from torch 2.14 on, `varlen_attn` prefers cuDNN, and no flag turns that off.
    attended, *_ = torch.ops.aten._flash_attention_forward(
        q, k, v, *bounds, most_queries, most_keys, dropout_p=0.0, is_causal=False, return_debug_mask=False, scale=scale
    )
    return attended.index_select(0, queries.position)


def has_flash_attention(values: Tensor) -> bool:
    """Return whether the flash kernel supports the device, the dtype and the head width of `values`."""
    fits = values.is_cuda and values.dtype in FLASH_TYPES and values.shape[-1] <= FLASH_WIDTH
    return fits and torch.cuda.get_device_capability(values.device) >= (8, 0)
