"""Readers for NumPy's NPY and NPZ files."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_limit
from sparse_nonlocal.data.formats.columns import (
    AXES,
    cloud_from_columns,
    default_column_names,
    record_columns,
    standard_names,
)
from sparse_nonlocal.errors import UserError

_MAX_COLUMNS = 256
_FEW_COLUMNS = 12  # An axis up to this long more likely counts columns than points.
_MAX_IMAGE_ASPECT = 4  # A wide table needs this many rows for each column, or it may be a depth image.


def load_array(file: IO[bytes]) -> np.ndarray:
    """Load one NPY array, after checking that its header names no pickled objects and no implausible size."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise UserError("The file holds pickled Python objects, which are never loaded. Save plain arrays.")
    check_limit(max(shape, default=0))
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def read_npy(path: Path) -> Cloud:
    """Read a structured array, a table `[rows, columns]` or its transpose, or an image-like grid of points."""
    with path.open("rb") as file:
        return cloud_from_columns(_table(load_array(file))[1])


def read_npz(path: Path) -> Cloud:
    """Read an archive that has one table of points, or arrays x, y and z. Arrays that match them become fields."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            with archive.open(member) as file:
                arrays[member.removesuffix(".npy")] = load_array(file)

    tables = [name for name, array in arrays.items() if array.ndim >= 2 or array.dtype.names]
    named = [name for name in tables if standard_names([f"{name}_0"]) == ["x"]]
    named = named or [name for name in tables if "x" in standard_names(arrays[name].dtype.names or ())]
    named = named or [name for name in tables if arrays[name].ndim <= 2] or tables
    columns: dict[str, np.ndarray]
    if set(AXES) <= {name.lower() for name in arrays}:
        axes = {name: arrays.pop(name) for name in list(arrays) if name.lower() in AXES}
        if len(grids := {_squeezed(array.shape) for array in axes.values()}) > 1:
            raise UserError("The file's arrays x, y and z differ in shape.")
        grid, columns = grids.pop(), {name: array.reshape(-1) for name, array in axes.items()}
        is_transposed = False
    elif len(named) == 1:
        grid, columns = _table(points := arrays.pop(named[0]))
        is_transposed = _has_columns_first(points)
    else:
        raise UserError(
            f"The file needs one array named points, or three named x, y and z, but has: {', '.join(arrays)}."
        )

    rows = math.prod(grid)
    for name, array in arrays.items():
        if array.dtype.names or (rows == 1 and array.shape[:1] != (1,)):
            continue
        shape = _squeezed(array.shape)
        if shape == grid:
            columns[name] = array.reshape(rows)
        elif shape[:-1] == grid:
            columns[name] = array.reshape(rows, shape[-1])
        elif is_transposed and shape[1:] == grid:
            columns[name] = array.reshape(shape[0], rows).T
    return cloud_from_columns(columns)


def _table(array: np.ndarray) -> tuple[tuple[int, ...], dict[str, np.ndarray]]:
    """Return the shape of the grid of points, such as an image's, and their columns in row-major order."""
    if array.dtype.names:
        return _squeezed(array.shape), record_columns(array.reshape(-1))
    table = array.squeeze() if array.ndim > 2 else array
    table = np.moveaxis(table, 0, -1) if _has_columns_first(array) else table
    if array.ndim < 2 or not _has_columns_last(table.shape):
        raise UserError(
            f"The file has shape {list(array.shape)}, which does not show where x, y and z are: it may be a range "
            "image, a batch of clouds or a transposed table. Save one cloud with one row for each point, of 3 to "
            f"{_MAX_COLUMNS} columns, or as arrays x, y and z in an .npz file."
        )
    if table.ndim > 2 and array.itemsize == 1:
        raise UserError(
            f"The file holds {array.dtype} of shape {list(array.shape)}: a picture or a voxel grid, not coordinates."
        )
    width = table.shape[-1]
    return _squeezed(table.shape[:-1]), dict(zip(default_column_names(width), table.reshape(-1, width).T, strict=True))


def _has_columns_last(shape: tuple[int, ...]) -> bool:
    """Return whether the last axis can count the columns, and no other axis could count columns or clouds."""
    match shape:
        case (height, width, columns):
            return 3 <= columns <= _FEW_COLUMNS < min(height, width)
        case (rows, columns) if columns > _FEW_COLUMNS:
            return columns <= _MAX_COLUMNS and rows > _MAX_IMAGE_ASPECT * columns
        case (rows, columns):
            return columns >= 3 and not 3 <= rows < columns
    return shape == (3,)  # A batch of one point.


def _has_columns_first(array: np.ndarray) -> bool:
    """Return whether the first axis counts the columns, as in `[3, points]` and `[3, height, width]`."""
    shape = _squeezed(array.shape)
    return len(shape) > 1 and 3 <= shape[0] <= _FEW_COLUMNS < shape[-1]


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
