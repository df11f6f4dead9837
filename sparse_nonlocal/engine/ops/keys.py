"""Packing coordinates into keys, and sorting and searching those. `kernels.reference` defines each."""

import torch
from torch import Tensor

from sparse_nonlocal.kernels import kernels_for
from sparse_nonlocal.kernels.operator import Operator


@Operator
def pack_keys(coordinates: Tensor, low: list[int], place_values: list[int]) -> Tensor:
    """Pack coordinates `[rows, 1 + D]` into int64 keys `[rows]`."""
    return kernels_for(coordinates.device).pack_keys(coordinates, low, place_values)


@Operator
def sort_keys(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return the keys in stable ascending order, and the row of each."""
    return kernels_for(keys.device).sort_keys(keys)


@Operator
def find_neighbours(in_keys: Tensor, in_rows: Tensor, out_keys: Tensor, out_rows: Tensor, shifts: Tensor) -> Tensor:
    """Return a `KernelMap` table `[shifts, output rows]`, from two sets of sorted keys."""
    return kernels_for(in_keys.device).find_neighbours(in_keys, in_rows, out_keys, out_rows, shifts)


pack_keys.shapes(lambda coordinates, *_: coordinates.new_empty(coordinates.shape[0], dtype=torch.int64))
sort_keys.shapes(lambda keys: (keys.new_empty(keys.shape), keys.new_empty(keys.shape)))
find_neighbours.shapes(
    lambda _, __, out_keys, ___, shifts: shifts.new_empty((shifts.shape[0], out_keys.shape[0]), dtype=torch.int32)
)
