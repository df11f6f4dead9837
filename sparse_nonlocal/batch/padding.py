"""A sparse batch as one padded dense tensor, and back."""

import torch
from torch import Tensor

from sparse_nonlocal.batch.groups import Groups
from sparse_nonlocal.batch.sparse import Sparse, SparseT, with_features
from sparse_nonlocal.batch.spconv_view import as_sparse


def pad(x: Sparse, value: float = 0.0) -> tuple[Tensor, Tensor]:
    """Convert a sparse tensor to one padded dense batch, in ascending batch order.

    Args:
        x: A sparse tensor of `[rows, channels]`.
        value: The value of the padding.

    Returns:
        The features `[samples, channels, longest]`, and a mask `[samples, longest]` that is False at the padding.
    """
    x = as_sparse(x)
    samples = Groups.of_samples(x)
    longest = max(samples.sizes, default=0)
    dense = x.F.new_full((len(samples), longest, x.F.shape[1]), value).index_put(_places(samples), x.F)
    return dense.mT, torch.arange(longest, device=dense.device) < samples.counts[:, None]


def unpad(x: SparseT, dense: Tensor) -> SparseT:
    """Undo `pad`.

    Args:
        x: The sparse tensor that was padded.
        dense: `[samples, channels, longest]`, with any number of channels.

    Returns:
        A sparse tensor of `[rows, channels]`, with the coordinates and the row order of `x`.
    """
    x = as_sparse(x)
    samples = Groups.of_samples(x)
    longest = max(samples.sizes, default=0)
    if dense.dim() != 3 or dense.shape[::2] != (len(samples), longest):
        raise ValueError(f"unpad needs [{len(samples)}, channels, {longest}]; got {list(dense.shape)}")
    return with_features(x, dense.mT[_places(samples)])


def _places(samples: Groups) -> tuple[Tensor, Tensor]:
    return samples.group, samples.position - samples.starts[samples.group]
