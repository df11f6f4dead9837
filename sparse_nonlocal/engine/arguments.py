"""Checks on the arguments that the engine shares with MinkowskiEngine."""

from collections.abc import Sequence

import numpy as np
import torch

PerAxis = int | Sequence[int] | np.ndarray | torch.Tensor
MAX_DIMENSION = 4


def checked_dimension(dimension: int | None) -> int:
    if dimension is None or not 1 <= dimension <= MAX_DIMENSION:
        raise ValueError(f"dimension must be 1 to {MAX_DIMENSION}, not {dimension}")
    return dimension


def per_axis(name: str, value: PerAxis, dimension: int) -> tuple[int, ...]:
    """Spell out one positive integer for each axis."""
    values = np.asarray(value).tolist()
    if not isinstance(values, list):
        values = [values] * dimension
    if len(values) != dimension or any(v < 1 or v != int(v) for v in values):
        raise ValueError(f"{name} must be a positive integer or {dimension} of them, not {value}")
    return tuple(int(v) for v in values)


def refuse(**arguments: object) -> None:
    """Raise for any of these MinkowskiEngine arguments that was given: ignoring it would change results unseen."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(f"The built-in engine does not support {name}={value}")
