"""Voxel downsampling. Its cells are half as wide as the network's voxels, so that a rotated cloud has no holes.

Rows are grouped by their voxel through Open3D for data sets, and by sorting for prediction, with equal results.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.geometry.grid import cell_keys
from sparse_nonlocal.data.geometry.rasters import compiled
from sparse_nonlocal.data.geometry.tiles import tiles
from sparse_nonlocal.data.open3d_import import import_open3d
from sparse_nonlocal.errors import MissingLibraryError
from sparse_nonlocal.utils.threads import in_threads

_ROWS_AT_ONCE = 1_000_000
_STEPS_PER_CELL = 4096
# Maps the int64 voxel keys [rows] to the rank [rows] of each key among the distinct keys.
Grouping = Callable[[np.ndarray], np.ndarray]


def group_by_sorting(keys: np.ndarray) -> np.ndarray:
    """Rank each row's key among the distinct keys, with NumPy."""
    return np.unique(keys, return_inverse=True)[1]


def group_with_open3d(keys: np.ndarray) -> np.ndarray:
    """Rank each row's key among the distinct keys, with Open3D's voxel hash set."""
    core = import_open3d().core
    # Open3D's hash chooses a bucket by a key's low bits, which hold only x. This one-to-one map mixes y and z in.
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(32)
    rows, voxels = core.Tensor(mixed.view(np.int64)[:, None]), core.HashSet(len(keys), core.int64, (1,))
    voxels.insert(rows)
    slot_of_row, slots = voxels.find(rows)[0].numpy(), voxels.active_buf_indices().numpy()
    # Threads fill the slots in any order, so the voxels are numbered by their keys.
    ranks, key_of_slot = np.empty(slots.max() + 1, np.intp), np.empty(slots.max() + 1, keys.dtype)
    key_of_slot[slot_of_row] = keys
    ranks[slots[key_of_slot[slots].argsort()]] = np.arange(len(slots))
    return ranks[slot_of_row]


def group_for_data_sets(keys: np.ndarray) -> np.ndarray:
    """Rank the keys with Open3D, or by sorting where Open3D cannot be loaded."""
    return group_with_open3d(keys) if _open3d_loads() else group_by_sorting(keys)


@cache
def _open3d_loads() -> bool:
    try:
        import_open3d()
    except MissingLibraryError:
        return False
    return True


def downsample(cloud: Cloud, voxel_size: float, grouping: Grouping = group_by_sorting) -> tuple[Cloud, np.ndarray]:
    """Merge the rows in each occupied half voxel.

    Returns:
        A cloud with the mean point and fields of each half voxel, and the index `[rows]` of each row's merged point.
    """
    size = voxel_size / 2

    def in_cells(values: np.ndarray) -> np.ndarray:
        # Snapping to a fine lattice makes sums exact in any order, and removes the rounding errors of a moved copy.
        return np.round(values * (_STEPS_PER_CELL / size)) / _STEPS_PER_CELL

    def merge(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Cloud]:
        part = cloud.select(rows)
        positions = in_cells(part.points)
        counts = np.bincount(cell_of_row := grouping(cell_keys(np.floor(positions))))
        points = np.stack([cell_means(axis, cell_of_row, counts) * size for axis in positions.T], 1)
        fields = {name: finite_means(values, cell_of_row, counts) for name, values in part.fields.items()}
        return rows, cell_of_row, Cloud(points, fields)

    # The result is allocated as long as the input, which costs little, since unwritten memory is never committed.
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


def cell_means(values: np.ndarray, cell_of_row: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Average `values` `[rows]` into float64 `[cells]`, given each row's cell and each cell's number of rows."""
    return _cell_sums(np.ascontiguousarray(values, float), cell_of_row, len(counts)) / counts


@compiled
def _cell_sums(values: np.ndarray, cell_of_row: np.ndarray, cells: int) -> np.ndarray:
    """Do the work of `np.bincount`, which would keep other threads waiting for the GIL."""
    if len(values) != len(cell_of_row):
        raise ValueError("A field must have one value for each point")
    sums = np.zeros(cells)
    for row, cell in enumerate(cell_of_row):
        if not 0 <= cell < cells:
            raise ValueError("A row's cell is out of range")
        sums[cell] += values[row]
    return sums


def finite_means(values: np.ndarray, merged_into: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Average the finite values of each cell. A cell without any gets NaN."""
    if values.dtype.kind != "f" or (known := np.isfinite(values)).all():
        return cell_means(values, merged_into, counts)
    with np.errstate(invalid="ignore"):
        return cell_means(values[known], merged_into[known], np.bincount(merged_into[known], minlength=len(counts)))


def majority(codes: np.ndarray, merged_into: np.ndarray, abstain: int) -> np.ndarray:
    """Return the most frequent of the rows' `codes` for each merged point, `[points]`.

    A tie goes to the lowest code. The code `abstain` wins only where a point has no other.
    """
    count = merged_into.max() + 1
    winners, most = np.full(count, abstain, codes.dtype), np.zeros(count, np.int64)
    for code in np.unique(codes[codes != abstain]):
        votes = np.bincount(merged_into[codes == code], minlength=count)
        winners[votes > most] = code
        np.maximum(most, votes, out=most)
    return winners


def majority_by_sorting(codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Like `majority`, for any number of different `codes` `[rows]` from 0. A group without rows gets -1."""
    kinds, winners = int(codes.max(initial=0)) + 1, np.full(groups.max(initial=-1) + 1, -1)
    pairs, counts = np.unique(groups.astype(np.int64) * kinds + codes, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // kinds))]
    present, firsts = np.unique(pairs // kinds, return_index=True)
    winners[present] = pairs[firsts] % kinds
    return winners
