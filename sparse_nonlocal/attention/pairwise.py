"""The non-local block's pairwise functions that have no softmax, computed without their n x n matrix.

Tensors are `[samples, heads, length, width]`. `key_mask` is `[samples, length]` and False at the padding, or None.
"""

import torch
from torch import Tensor

from sparse_nonlocal.utils.segments import upcast


def dot_product(q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor | None) -> Tensor:
    """`y_i = mean_j (q_i . k_j) v_j`, computed as `q (k^T v)`."""
    with torch.autocast(q.device.type, enabled=False):
        return (upcast(q) @ (upcast(k).mT @ _values_over_count(v, key_mask))).to(v.dtype)


def concatenation(a: Tensor, b: Tensor, v: Tensor, key_mask: Tensor | None) -> Tensor:
    """`y_i = mean_j ReLU(a_i + b_j) v_j`, where `a_i + b_j = w . [q_i, k_j]`.

    With the keys in falling order of `b`, those that pass the ReLU come first, so running sums give every `y_i`.
    """
    a = upcast(a)
    b, order = upcast(b).sort(dim=2, descending=True)
    shares = _values_over_count(v, key_mask).gather(2, order.expand_as(v))
    sums = torch.nn.functional.pad(torch.cat([shares, b * shares], dim=3).cumsum(2), (0, 0, 1, 0))
    passing = torch.searchsorted(-b[..., 0].contiguous(), a[..., 0].contiguous())
    sum_v, sum_bv = sums.gather(2, passing[..., None].expand(-1, -1, -1, sums.shape[3])).chunk(2, dim=3)
    return (a * sum_v + sum_bv).to(v.dtype)


def _values_over_count(v: Tensor, key_mask: Tensor | None) -> Tensor:
    """Return each value divided by its sample's number of keys, and 0 at the padding."""
    if key_mask is None:
        return upcast(v) / v.shape[2]
    mask = key_mask[:, None, :, None]
    return upcast(v) * mask / mask.sum(2, keepdim=True)
