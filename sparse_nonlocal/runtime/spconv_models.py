"""Gives a user's spconv network its input. spconv's grids are bounded, and their coordinates start at 0."""

import importlib
import math
from typing import Any

from torch import Tensor, nn

from sparse_nonlocal.batch.spconv_view import GeometryCache, SpconvView

ALIGNMENT = 64  # in voxels. Moving a batch by a multiple of every stride does not change a network's result.
_PACKAGES = {"sparse_nonlocal.spconv.": "sparse_nonlocal.spconv", "spconv.": "spconv.pytorch"}


def spconv_tensor_type(model: nn.Module) -> type | None:
    """Return the `SparseConvTensor` that a model's layers take, or None if it has no layer of spconv."""
    origins = {kind.__module__ for module in model.modules() for kind in type(module).__mro__}
    found = (package for prefix, package in _PACKAGES.items() if any(name.startswith(prefix) for name in origins))
    return importlib.import_module(package).SparseConvTensor if (package := next(found, None)) else None


def spconv_input(tensor_type: type, features: Tensor, coordinates: Tensor) -> Any:
    """Put a batch on a grid that leaves room for its kernels beyond its last voxels."""
    origin, shape = _grid_of(coordinates)
    return tensor_type(features, coordinates - origin, shape, int(coordinates[:, 0].max()) + 1)


def on_the_input_grid(x: Any, coordinates: Tensor) -> SpconvView:
    """View a network's tensor in the input's `coordinates`. Its stride follows from how far its grid has shrunk."""
    origin, shape = _grid_of(coordinates.to(x.indices.device))
    stride = 2 ** max(0, round(math.log2(shape[0] / x.spatial_shape[0])))
    return GeometryCache(x.indices * x.indices.new_tensor([1, *[stride] * len(shape)]) + origin, stride).view(
        x.features, x
    )


def _grid_of(coordinates: Tensor) -> tuple[Tensor, list[int]]:
    """The place of the grid's first cell among the `coordinates` `[rows, 4]`, and the grid's shape."""
    origin = coordinates.amin(0) // ALIGNMENT * ALIGNMENT
    origin[0] = 0
    return origin, ((coordinates.amax(0) - origin + ALIGNMENT // 4) // ALIGNMENT * ALIGNMENT + ALIGNMENT)[1:].tolist()
