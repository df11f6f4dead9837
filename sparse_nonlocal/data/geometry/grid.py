"""The voxel grid that training and prediction share, in which a point lies in the cell `floor(point / size)`."""

import numpy as np

from sparse_nonlocal.errors import UserError

MAX_VOXELS_PER_AXIS = 1_000_000
BLOCK_VOXELS = 16
_ROWS_PER_FOLD = 1024
KEY_BITS = 21  # The bits for each axis in a cell key. They suffice for `MAX_VOXELS_PER_AXIS` cut into half voxels.
ADJACENT_SQUARES = np.array([(x << 32) + y for x in (-1, 0, 1) for y in (-1, 0, 1)])  # As offsets of `square_keys`.


def require_span(extent: float, voxel_size: float) -> None:
    """Refuse a cloud whose `extent` along an axis is too many voxels for a cell key."""
    if not extent / voxel_size <= MAX_VOXELS_PER_AXIS:
        raise UserError(
            f"The file spans {extent:,.6g} units, which is over the limit of {MAX_VOXELS_PER_AXIS:,} voxels along an "
            f"axis. Is data.voxel_size={voxel_size:g} in the unit of the points, and is there no stray point far away?"
        )


def cell_keys(cells: np.ndarray) -> np.ndarray:
    """Pack integer cells `[n, 3]` into int64 keys `[n]`, which sort by z, then y, then x, as the engine's rows do."""
    x, y, z = ((axis - axis.min()).astype(np.int64) for axis in cells.T)
    return z << 2 * KEY_BITS | y << KEY_BITS | x


def square_keys(x: np.ndarray, y: np.ndarray, size: float) -> np.ndarray:
    """Return the int64 key `[n]` of each point's square of width `size`. Keys sort by x, then y."""
    along_x, along_y = (np.floor(axis / size).astype(np.int64) for axis in (x, y))
    return (along_x << 32) + along_y


def block_keys(x: np.ndarray, y: np.ndarray, voxel_size: float) -> np.ndarray:
    """Return the `square_keys` of squares of `BLOCK_VOXELS` a side."""
    return square_keys(x, y, BLOCK_VOXELS * voxel_size)


def count_cells(points: np.ndarray, size: float) -> int:
    """Count the cells of width `size` that the points `[n, 3]` occupy."""
    keys = np.sort(cell_keys(np.floor(points / size)))
    return 1 + int(np.count_nonzero(keys[1:] != keys[:-1]))


def cell_populations(points: np.ndarray, size: float | np.ndarray) -> np.ndarray:
    """Return the number of points `[n]` in each point's cell. `size` is a number, or `[3]` for each axis."""
    _, cell_of_row, counts = np.unique(cell_keys(np.floor(points / size)), return_inverse=True, return_counts=True)
    return counts[cell_of_row]


def bounds_of(points: np.ndarray) -> np.ndarray:
    """Return the lowest and the highest corner `[2, 3]` of points `[n, 3]`."""
    # NumPy reduces rows of three slowly, so most of the points are first reduced as much longer rows.
    whole = len(points) // _ROWS_PER_FOLD * _ROWS_PER_FOLD
    if whole:
        long_rows = points[:whole].reshape(-1, 3 * _ROWS_PER_FOLD)
        points = np.vstack([long_rows.min(0).reshape(-1, 3), long_rows.max(0).reshape(-1, 3), points[whole:]])
    return np.array([points.min(0), points.max(0)])


def unit_mistake(points: np.ndarray, voxel_size: float, axes: int = 3) -> str | None:
    """Explain why `voxel_size` cannot be in the unit of these points, or return `None` if it can be.

    The explanation lacks its subject, such as "The file". Only the first `axes` axes must span several voxels.
    """
    if len(points) < 500:
        return None
    question = f"Is data.voxel_size={voxel_size:g} in the unit of the points?"
    extent, too_many = np.ptp(bounds_of(points), axis=0) / voxel_size, 0.95 * len(points)
    if extent[:axes].max() < 2:
        return f"is less than two voxels wide. {question}"
    if (extent / 16 + 2).prod() > too_many and count_cells(points, 16 * voxel_size) > too_many:
        return f"has hardly a point within 16 voxels of another. {question}"
    return None
