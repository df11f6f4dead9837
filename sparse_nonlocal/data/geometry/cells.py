"""Grouping rows by their voxel: through Open3D for data sets, and by a sort for prediction. Both give equal arrays."""

from collections.abc import Callable
from functools import cache

import numpy as np

from sparse_nonlocal.data.open3d_import import import_open3d
from sparse_nonlocal.errors import MissingLibraryError

# From each row's key to the rank of that key among the distinct ones.
Grouping = Callable[[np.ndarray], np.ndarray]


def group_by_sorting(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]


def group_with_open3d(keys: np.ndarray) -> np.ndarray:
    core = import_open3d().core
    rows, voxels = core.Tensor(keys[:, None]), core.HashSet(len(keys), core.int64, (1,))
    voxels.insert(rows)
    slot_of_row, slots = voxels.find(rows)[0].numpy(), voxels.active_buf_indices().numpy()
    # Threads fill the slots in any order, so the voxels are numbered by their keys.
    ranks = np.empty(slots.max() + 1, np.intp)
    ranks[slots[voxels.key_tensor().numpy()[slots, 0].argsort()]] = np.arange(len(slots))
    return ranks[slot_of_row]


def group_for_data_sets(keys: np.ndarray) -> np.ndarray:
    """Through Open3D, wherever it can load."""
    return group_with_open3d(keys) if _open3d_loads() else group_by_sorting(keys)


@cache
def _open3d_loads() -> bool:
    try:
        import_open3d()
    except MissingLibraryError:
        return False
    return True
