"""From points to distinct voxels, before there is a sparse tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Array, Device, PerAxis, as_tensor
from sparse_nonlocal.engine.coordinates.map import CoordinateMap, floor_to_integers
from sparse_nonlocal.engine.old_spellings import naming_new_spellings
from sparse_nonlocal.errors import EngineError

_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


@naming_new_spellings
def sparse_quantize(
    coordinates: Array,
    features: Array | None = None,
    labels: Array | None = None,
    ignore_label: int | None = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: float | Sequence[float] | Array | None = None,
    device: Device = "cpu",
) -> Any:
    """Keep the first point of each voxel `floor(coordinates / quantization_size)`.

    Args:
        coordinates: The points, `[points, D]`, as a NumPy array or a tensor.
        features: Optionally, `[points, channels]`.
        labels: Optionally, `[points]`.
        ignore_label: The label of a voxel whose points' labels differ. With None it gets its first point's.
        return_index: Whether to also return each voxel's first point, `[voxels]`.
        return_inverse: Whether to also return each point's voxel, `[points]`.
        return_maps_only: Whether to return only the index, followed by the inverse if that is asked for.
        quantization_size: The voxel size, as one number or one for each axis. By default it is 1.
        device: The device on which to find the voxels.

    Returns:
        The int32 voxels `[voxels, D]`, followed by whichever of the features, labels, index and inverse were given or
        asked for. A single result is not put in a tuple.
    """
    points = as_tensor(coordinates)
    if points.ndim != 2 or any(len(given) != len(points) for given in (features, labels) if given is not None):
        raise EngineError("coordinates must be [rows, D], and features and labels must have as many rows")
    if quantization_size is not None:
        size = torch.as_tensor(quantization_size, dtype=torch.float64, device=points.device)
        if (size <= 0).any() or size.shape not in ((), points.shape[1:]):
            raise EngineError(f"quantization_size must be positive, once or per axis, not {quantization_size}")
        # As NumPy's and torch's own rules have it: a point on a voxel's border goes where MinkowskiEngine puts it.
        is_narrow = points.is_floating_point() and not (size.ndim and isinstance(coordinates, np.ndarray))
        points = points / size.to(points.dtype) if is_narrow else points.double() / size
    voxels, index, inverse = CoordinateMap.in_given_order(floor_to_integers(points).to(device))
    if return_maps_only:
        return (index, inverse) if return_inverse else index

    results: list[Array] = [voxels.coordinates]
    if features is not None:
        results.append(_like(features, as_tensor(features)[index.cpu()]))
    if labels is not None:
        results.append(_like(labels, _voxel_labels(as_tensor(labels), index, inverse, ignore_label)))
    results += [index] * return_index + [inverse] * return_inverse
    return tuple(results) if len(results) > 1 else results[0]


def _voxel_labels(labels: Tensor, index: Tensor, inverse: Tensor, ignore_label: int | None) -> Tensor:
    index, inverse = index.to(labels.device), inverse.to(labels.device)
    wide = labels if labels.dtype.is_signed else labels.long()  # torch can do little with unsigned numbers
    kept = wide[index]
    if ignore_label is not None:
        conflicts, *columns = (wide != kept[inverse]).nonzero(as_tuple=True)
        kept[(inverse[conflicts], *columns)] = ignore_label
    return kept if (ignore_label or 0) < 0 else kept.to(labels.dtype)


def _like(given: Array, result: Tensor) -> Array:
    return result.numpy() if isinstance(given, np.ndarray) else result


def unique_coordinate_map(coordinates: Tensor, tensor_stride: PerAxis = 1) -> tuple[Tensor, Tensor]:
    """Return the first row of each distinct coordinate `[voxels]`, and each row's voxel `[rows]`."""
    return sparse_quantize(coordinates, return_inverse=True, return_maps_only=True, device=coordinates.device)


def quantize(coords: Array) -> list[Array]:
    """Return what `unique_coordinate_map` returns, as NumPy arrays if `coords` is one."""
    maps = unique_coordinate_map(as_tensor(coords))
    return [rows.int().numpy() if isinstance(coords, np.ndarray) else rows for rows in maps]


def quantize_label(coords: Array, labels: Array, ignore_label: int) -> list[Array]:
    """Return what `quantize` returns, followed by each voxel's label, which is `ignore_label` if its points differ."""
    return [*quantize(coords), sparse_quantize(coords, labels=labels, ignore_label=ignore_label)[1]]


def fnv_hash_vec(arr: np.ndarray) -> np.ndarray:
    """Return uint64 `[rows]`: the FNV-1 hash of each row of `[rows, D]`, with its integers in place of bytes."""
    hashes = np.full(len(arr), _FNV_OFFSET)
    for column in arr.astype(np.int64).view(np.uint64).T:
        hashes = (hashes * _FNV_PRIME) ^ column
    return hashes


def ravel_hash_vec(arr: np.ndarray) -> np.ndarray:
    """Return uint64 `[rows]`: each row's flat index in the smallest grid that holds all rows, last axis fastest."""
    cells = (arr - arr.min(0)).astype(np.int64)
    return np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1).astype(np.uint64)
