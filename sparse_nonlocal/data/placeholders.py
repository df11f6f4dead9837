"""Rows that stand for a missing measurement: a depth camera's `0 0 0`, or a fill value such as -9999 for a height."""

import numpy as np

from sparse_nonlocal.data.geometry.grid import bounds_of
from sparse_nonlocal.data.traits import sample_rows

MIN_ROWS = 20  # fewer real rows than this do not show where a cloud lies
MANY = 10  # rows with the very same value are no coincidence
# In voxels. Real ground may be exactly level, so a fill value must also be this far from all other heights.
FAR_GAP, NEAR_GAP = 800, 12
MAX_FILL_VALUES = 4  # as in a file that was merged from several sources
MINGLED_SHARE = 0.9


def zero_rows(points: np.ndarray) -> np.ndarray:
    """A mask of the rows at the origin, unless they may be a real point. `points` are finite."""
    zeros = points[:, 0] == 0
    zeros[zeros] = ~points[zeros].any(1)
    count = np.count_nonzero(zeros)
    if not count or len(points) - count < MIN_ROWS:
        return np.zeros_like(zeros)
    low, high = bounds_of(points[~zeros])
    distance = np.linalg.norm(np.clip(0, low, high))
    return zeros & (count >= MANY or distance > (0.1 if count > 1 else 1) * np.linalg.norm(high - low))


def filled_rows(points: np.ndarray, voxel_size: float) -> np.ndarray:
    """A mask of the rows whose height is a fill value. `points` are finite, and z is up."""
    filled = np.zeros(len(points), bool)
    for _ in range(MAX_FILL_VALUES):
        if (rows := _rows_of_a_fill_value(points[~filled] if filled.any() else points, voxel_size)) is None:
            break
        filled[~filled] = rows
    return filled


def _rows_of_a_fill_value(points: np.ndarray, voxel_size: float) -> np.ndarray | None:
    if len(z := points[:, 2]) <= MIN_ROWS:
        return None
    values, counts = np.unique(z[sample_rows(len(z))], return_counts=True)
    for value in (z.min(), z.max(), values[counts.argmax()]):
        rows = z == value
        if len(others := z[~rows]) < MIN_ROWS:
            continue
        gap = np.quantile(np.abs(others[sample_rows(len(others))] - value), 0.002, method="lower")
        is_repeated = np.count_nonzero(rows) >= MANY
        if gap > FAR_GAP * voxel_size or (
            gap > NEAR_GAP * voxel_size and is_repeated and _are_mingled(points, rows, voxel_size)
        ):
            return rows
    return None


def _are_mingled(points: np.ndarray, rows: np.ndarray, voxel_size: float) -> bool:
    """Whether `rows` lie among the others, seen from above, where real ground or a roof would have its own area."""
    x, y = (np.floor(axis / (8 * voxel_size)) for axis in points.T[:2])
    columns = x + 1j * y
    return bool(np.isin(columns[rows], columns[~rows]).mean() > MINGLED_SHARE)
