"""Groups rows by their voxel: through Open3D for data sets, and by sorting for prediction, with equal results."""

from collections.abc import Callable
from functools import cache

import numpy as np

from sparse_nonlocal.data.open3d_import import import_open3d
from sparse_nonlocal.errors import MissingLibraryError

# Maps the int64 voxel keys [rows] to the rank [rows] of each key among the distinct keys.
Grouping = Callable[[np.ndarray], np.ndarray]


def group_by_sorting(keys: np.ndarray) -> np.ndarray:
    """Rank each row's key among the distinct keys, with NumPy."""
    return np.unique(keys, return_inverse=True)[1]


def group_with_open3d(keys: np.ndarray) -> np.ndarray:
    """Rank each row's key among the distinct keys, with Open3D's voxel hash set."""
    core = import_open3d().core
    rows, voxels = core.Tensor(keys[:, None]), core.HashSet(len(keys), core.int64, (1,))
    voxels.insert(rows)
    slot_of_row, slots = voxels.find(rows)[0].numpy(), voxels.active_buf_indices().numpy()
    # Threads fill the slots in any order, so the voxels are numbered by their keys.
    ranks = np.empty(slots.max() + 1, np.intp)
    ranks[slots[voxels.key_tensor().numpy()[slots, 0].argsort()]] = np.arange(len(slots))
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
