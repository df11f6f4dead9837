"""Checks on the arguments that the engine shares with MinkowskiEngine."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from sparse_nonlocal.errors import EngineError

Ints = tuple[int, ...]
PerAxis = int | Sequence[int] | np.ndarray | torch.Tensor
Array = np.ndarray | torch.Tensor
Device = torch.device | str | int | None


def checked_dimension(dimension: int | None) -> int:
    """Return `dimension`, or raise a `ValueError` unless it is a positive number of spatial axes."""
    if dimension is None or dimension < 1:
        raise EngineError(f"dimension must be the number of spatial axes, not {dimension}")
    return dimension


def convert_to_int_list(arg: PerAxis, dimension: int) -> list[int]:
    """Return a list of `dimension` integers, from one integer for all axes or one for each."""
    if type(arg) is list and list(map(type, arg)) == [int] * dimension:  # as each layer passes them on every call
        return arg.copy()
    values = arg.tolist() if isinstance(arg, np.ndarray | torch.Tensor) else arg
    if not isinstance(values, Sequence):
        values = [values] * dimension
    if len(values) != dimension or any(value != int(value) for value in values):
        raise EngineError(f"Expected an integer or {dimension} of them, not {arg}")
    return [int(value) for value in values]


def convert_to_int_tensor(arg: PerAxis, dimension: int) -> torch.Tensor:
    """Return an int32 tensor of `[dimension]`, from one integer for all axes or one for each."""
    return torch.IntTensor(convert_to_int_list(arg, dimension))


def per_axis(name: str, value: PerAxis, dimension: int, minimum: int = 1) -> Ints:
    """Return one integer of at least `minimum` for each axis, or raise a `ValueError` about the argument `name`."""
    try:
        values = convert_to_int_list(value, dimension)
        if min(values) >= minimum:
            return tuple(values)
    except (TypeError, ValueError):
        pass
    raise EngineError(f"{name} must be a positive integer or {dimension} of them, not {value}")


def as_tensor(values: Any) -> torch.Tensor:
    """Convert to a tensor, even from the arrays that torch refuses: reversed, byte-swapped, or a record's field."""
    if isinstance(values, np.ndarray):
        values = np.asarray(values, values.dtype.newbyteorder("="), order="C")
    return torch.as_tensor(values)


def times(first: Sequence[int], second: Sequence[int]) -> Ints:
    """Return the elementwise product of two sequences of equal length."""
    return tuple(a * b for a, b in zip(first, second, strict=True))
