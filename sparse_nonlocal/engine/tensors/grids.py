"""Where voxels lie in a dense array."""

import operator

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import PerAxis
from sparse_nonlocal.errors import EngineError


def place_on_grid(
    coordinates: Tensor, tensor_stride: list[int], sizes: list[int] | None, start: PerAxis | None, contract: bool
) -> tuple[Tensor, list[int], Tensor]:
    """Place voxels in a dense grid that begins at `start`, or at 0 if that is None.

    Returns:
        Each voxel's index `[rows, 1 + D]`, the grid's sizes with the batch first, and `start` as `[1, D]`. Without a
        `start`, the last is the lowest coordinate.
    """
    places, shape = coordinates[:, 1:], (1, len(tensor_stride))
    step = places.new_tensor(tensor_stride).clamp(min=1)  # globally pooled tensors have stride 0
    if start is None:
        lowest = places.amin(0, keepdim=True) if len(places) else places.new_zeros(shape)
    else:
        lowest = torch.as_tensor(start).to(places).reshape(1, -1).expand(shape).clone()
        places = places - lowest
        if (lowest % step).any():
            raise EngineError(f"min_coordinate must be a multiple of the tensor stride {tensor_stride}")
    if (places < 0).any():
        raise EngineError(f"Coordinates start at {coordinates[:, 1:].amin(0).tolist()}: give a min_coordinate that low")
    index = torch.cat([coordinates[:, :1], places // step if contract else places], 1).long()
    needed = (index.amax(0) + 1).tolist() if len(index) else [0] * index.shape[1]
    if sizes is not None and (len(sizes) != len(needed) or any(map(operator.lt, sizes, needed))):
        raise EngineError(f"{sizes[0]} samples of size {sizes[1:]} cannot hold {needed[0]} of size {needed[1:]}")
    return index, needed if sizes is None else sizes, lowest
