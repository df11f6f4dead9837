"""Sparse tensors from dense ones."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Device
from sparse_nonlocal.engine.tensors.sparse import SparseTensor
from sparse_nonlocal.errors import EngineError


def dense_coordinates(shape: Sequence[int]) -> Tensor:
    """Return int32 `[voxels, 1 + D]` for every voxel of a `[batch, channels, *space]` shape, last axis fastest."""
    if len(shape) < 3:
        raise EngineError(f"shape must be [batch, channels, *space], not {list(shape)}")
    return torch.cartesian_prod(*(torch.arange(size, dtype=torch.int32) for size in (shape[0], *shape[2:])))


def to_sparse(
    x: Tensor, format: str | None = None, coordinates: Tensor | None = None, device: Device = None
) -> SparseTensor:
    """Return a sparse tensor of the voxels of `x` in which any channel is not zero.

    Args:
        x: A dense tensor, by default `[batch, channels, *space]`.
        format: One letter for each axis: B for the batch, C for the channels and X for space, as in "BXXC".
        coordinates: Has no effect, as in MinkowskiEngine.
        device: The device of the result, by default that of `x`.
    """
    format = format or "BC" + "X" * (x.ndim - 2)
    if x.ndim < 3 or len(format) != x.ndim or format[0] != "B" or format.count("C") != 1:
        raise EngineError(f"format {format!r} must start with B, have one C, and name all of {x.ndim} (3 or more) axes")
    channels_last = x.movedim(format.index("C"), -1)
    occupied = (channels_last != 0).any(-1)
    return SparseTensor(channels_last[occupied], occupied.nonzero(), device=device)


def to_sparse_all(dense_tensor: Tensor, coordinates: Tensor | None = None) -> SparseTensor:
    """Return a sparse tensor of every voxel of a dense tensor, including the zeros.

    Args:
        dense_tensor: `[batch, channels, *space]`.
        coordinates: The result of `dense_coordinates` for that shape, to save computing it again.
    """
    coordinates = dense_coordinates(dense_tensor.shape) if coordinates is None else coordinates
    return SparseTensor(dense_tensor.movedim(1, -1).flatten(0, -2), coordinates)
