"""Voxel downsampling to half the network's voxel, so that a turned cloud has no holes."""

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.geometry.cells import Grouping, group_by_sorting
from sparse_nonlocal.data.geometry.grid import cell_keys, cell_means
from sparse_nonlocal.data.geometry.tiles import tiles
from sparse_nonlocal.utils.threads import in_threads

_ROWS_AT_ONCE = 1_000_000
_STEPS_PER_CELL = 4096


def downsample(cloud: Cloud, voxel_size: float, grouping: Grouping = group_by_sorting) -> tuple[Cloud, np.ndarray]:
    """Return the mean point and fields of each occupied half voxel, and which of those each row went into."""
    size = voxel_size / 2

    def in_cells(values: np.ndarray) -> np.ndarray:
        # Snapped to a fine lattice: sums are then exact in any order, and a moved copy's rounding errors vanish.
        return np.round(values * (_STEPS_PER_CELL / size)) / _STEPS_PER_CELL

    def merge(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Cloud]:
        part = cloud.select(rows)
        positions = in_cells(part.points)
        counts = np.bincount(cell_of_row := grouping(cell_keys(np.floor(positions))))
        points = np.stack([np.bincount(cell_of_row, axis) / counts * size for axis in positions.T], 1)
        fields = {name: _known_means(values, cell_of_row, counts) for name, values in part.fields.items()}
        return rows, cell_of_row, Cloud(points, fields)

    # As long as the input, but memory that is never written takes no room.
    merged = Cloud(
        np.empty(cloud.points.shape), {name: np.empty(len(cloud.points), np.float32) for name in cloud.fields}
    )
    merged_into, count = np.empty(len(cloud.points), np.int32), 0
    columns = np.stack([np.floor(in_cells(axis)).astype(np.int32) for axis in cloud.points.T[:2]])
    for rows, cell_of_row, part in in_threads(merge, (rows for rows, _ in tiles(columns, _ROWS_AT_ONCE))):
        merged_into[rows], places = count + cell_of_row, slice(count, count + len(part.points))
        merged.points[places], count = part.points, places.stop
        for name, values in part.fields.items():
            merged.fields[name][places] = values
    return merged.select(slice(count)), merged_into


def _known_means(values: np.ndarray, merged_into: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A missing value takes nothing from those that it is merged with."""
    if values.dtype.kind != "f" or (known := np.isfinite(values)).all():
        return cell_means(values, merged_into, counts)
    with np.errstate(invalid="ignore"):
        return cell_means(values[known], merged_into[known], np.bincount(merged_into[known], minlength=len(counts)))


def majority(codes: np.ndarray, merged_into: np.ndarray, abstain: int) -> np.ndarray:
    """The commonest code of each merged point, the lowest on a tie. `abstain` wins only where it is alone."""
    count = merged_into.max() + 1
    winners, most = np.full(count, abstain, codes.dtype), np.zeros(count, np.int64)
    for code in np.unique(codes[codes != abstain]):
        votes = np.bincount(merged_into[codes == code], minlength=count)
        winners[votes > most] = code
        np.maximum(most, votes, out=most)
    return winners
