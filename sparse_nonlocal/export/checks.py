"""Checks that a file makes of its input each time that it runs.

ONNX has no assertion. A check is a `Gather` whose index is out of bounds if the check fails, and whose name is the
message: onnxruntime stops there, and quotes the name.
"""

from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.export.primitives import MESSAGE, zero_or_error


def checked(integers: Tensor, holds: Tensor, message: str) -> Tensor:
    """Return `integers` unchanged, but fail with `message` at run time unless the scalar `holds` is true.

    Whatever reads the result depends on the check, so no graph optimizer can remove the check as unused.
    """
    return integers + zero_or_error(holds, message)


def checked_input(coordinates: Tensor, features: Tensor) -> Tensor:
    """Add the checks of the file's two inputs, and return the coordinates as int64."""
    coordinates, rows = coordinates.long(), row_count(coordinates)
    coordinates = checked(coordinates, rows > 0, "coordinates must have at least one row")
    coordinates = checked(coordinates, rows == row_count(features), "features must have as many rows as coordinates")
    coordinates = checked(coordinates, coordinates[:, 0].amin(0) >= 0, "batch indices must not be negative")
    # `x - x` is NaN unless x is finite, and a sum keeps a NaN where a maximum or a ReLU may lose it.
    return checked(coordinates, (features - features).sum() == 0, "features must be finite")


def row_count(values: Tensor) -> Tensor:
    """Return the number of rows as a tensor, so that it is compared when the file runs and not while it is traced."""
    return torch.scalar_tensor(values.shape[0], dtype=torch.int64)


def name_checks(graph: Any) -> None:
    """Name each check's node after its message, with a number because onnxruntime needs distinct names.

    Call it last, since the exporter names nodes too.
    """
    for number, node in enumerate((node for node in graph if MESSAGE in node.metadata_props), 1):
        node.name = f"Invalid input: {node.metadata_props[MESSAGE]} (check {number})"
