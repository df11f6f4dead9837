"""Finds rows that stand for a missing measurement: a depth camera's `0 0 0`, or a fill value such as -9999 for z."""

import numpy as np

from sparse_nonlocal.data.geometry.grid import block_keys, bounds_of
from sparse_nonlocal.data.input_stats import sample_rows

MIN_ROWS = 20  # Fewer real rows than this do not show where a cloud lies.
MANY = 10  # So many rows with exactly the same value are no coincidence.
# In voxels. Real ground may be exactly level, so a fill value must also be this far from all other heights.
FAR_GAP, NEAR_GAP = 800, 12
NOISE_SHARE = 0.1  # How many rows may lie in the gap, as a share of the filled or the other rows, whichever are fewer.
MAX_FILL_VALUES = 4  # A file that was merged from several sources may have several.
MINGLED_SHARE = 0.9


def valid_rows(points: np.ndarray) -> np.ndarray:
    """Return a mask of the `points` `[n, 3]` that are finite, and not among the `zero_rows`."""
    rows = np.isfinite(points).all(1)
    rows[rows] = ~zero_rows(points[rows])
    return rows


def zero_rows(points: np.ndarray) -> np.ndarray:
    """Return a mask of the finite `points` `[n, 3]` that are at the origin, unless they may be real."""
    zeros = points[:, 0] == 0
    zeros[zeros] = ~points[zeros].any(1)
    count = np.count_nonzero(zeros)
    if not count or len(points) - count < MIN_ROWS:
        return np.zeros_like(zeros)
    low, high = bounds_of(points[~zeros])
    distance = np.linalg.norm(np.clip(0, low, high))
    return zeros & (count >= MANY or distance > (0.1 if count > 1 else 1) * np.linalg.norm(high - low))


def filled_rows(points: np.ndarray, voxel_size: float) -> np.ndarray:
    """Return a mask of the finite `points` `[n, 3]` whose z is a fill value. z must be up."""
    filled = np.zeros(len(points), bool)
    for _ in range(MAX_FILL_VALUES):
        if (rows := _rows_of_a_fill_value(points[~filled] if filled.any() else points, voxel_size)) is None:
            break
        filled[~filled] = rows
    return filled


def _rows_of_a_fill_value(points: np.ndarray, voxel_size: float) -> np.ndarray | None:
    if len(z := np.ascontiguousarray(points[:, 2])) <= MIN_ROWS:
        return None
    values, counts = np.unique(z[sample_rows(len(z))], return_counts=True)
    for value in (z.min(), z.max(), values[counts.argmax()]):
        count = int(np.count_nonzero(rows := z == value))
        gaps = (gap * voxel_size for gap in (NEAR_GAP, FAR_GAP))
        near, far = (np.count_nonzero((z >= value - gap) & (z <= value + gap)) - count for gap in gaps)
        few = NOISE_SHARE * min(count, len(z) - count)
        if len(z) - count >= MIN_ROWS and (
            far <= few or (near <= few and count >= MANY and _are_mingled(points, rows, voxel_size))
        ):
            return rows
    return None


def _are_mingled(points: np.ndarray, rows: np.ndarray, voxel_size: float) -> bool:
    """Return whether `rows` lie among the others when seen from above. Real ground or a roof has its own area."""
    columns = block_keys(points[:, 0], points[:, 1], voxel_size / 2)
    return bool(np.isin(columns[rows], columns[~rows]).mean() > MINGLED_SHARE)
