"""One row of features for each voxel, from the rows that lie in it."""

import torch
from torch import Tensor

from sparse_nonlocal.engine.enums import SparseTensorQuantizationMode as Mode
from sparse_nonlocal.engine.ops.links import linked_max, linked_mean, linked_sum
from sparse_nonlocal.errors import EngineError

_REDUCTIONS = {Mode.UNWEIGHTED_AVERAGE: linked_mean, Mode.UNWEIGHTED_SUM: linked_sum, Mode.MAX_POOL: linked_max}


def checked_mode(mode: Mode) -> Mode:
    """Return `mode`, or raise a `ValueError` if it is not a way to merge the rows of a voxel."""
    if mode == Mode.SPLAT_LINEAR_INTERPOLATION:
        raise EngineError("For SPLAT_LINEAR_INTERPOLATION, call a TensorField's splat()")
    if not isinstance(mode, Mode):
        raise EngineError(f"quantization_mode must be a SparseTensorQuantizationMode, not {mode!r}")
    return mode


def merged(features: Tensor, voxel_of_each_row: Tensor, voxels: int, mode: Mode) -> Tensor:
    """Merge `[rows, channels]` into `[voxels, channels]` by `mode`. Every voxel must hold at least one row."""
    rows = torch.arange(len(features), device=features.device)
    if mode in _REDUCTIONS:
        return _REDUCTIONS[mode](features, rows, voxel_of_each_row, voxels)
    if mode == Mode.NO_QUANTIZATION and voxels < len(features):
        raise EngineError(f"{len(features)} rows lie in {voxels} voxels, but NO_QUANTIZATION allows one row in each")
    firsts = rows.new_empty(voxels).scatter_reduce_(0, voxel_of_each_row, rows, "amin", include_self=False)
    return features.index_select(0, firsts)
