"""spconv's helpers that gather points into voxels. Indices and sizes list the axes in reverse, as z, y and x."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.errors import EngineError


class PointToVoxel:
    """Gathers points into voxels, which are numbered in the order of their first points.

    Args:
        vsize_xyz: The size of a voxel along each of the `D` axes.
        coors_range_xyz: The lowest corner of the grid, followed by its highest. Points outside are dropped.
        num_point_features: The number of columns of a point, of which the first `D` are its position.
        max_num_voxels: Any later voxels are dropped.
        max_num_points_per_voxel: Any later points of a voxel are dropped.
        device: Has no effect, since the results are on the device of the points.
    """

    def __init__(
        self,
        vsize_xyz: Sequence[float],
        coors_range_xyz: Sequence[float],
        num_point_features: int,
        max_num_voxels: int,
        max_num_points_per_voxel: int,
        device: Any = "cpu",
    ) -> None:
        self.ndim, self.device, self.num_point_features = len(vsize_xyz), torch.device(device), num_point_features
        self.max_num_voxels, self.max_num_points_per_voxel = max_num_voxels, max_num_points_per_voxel
        if len(coors_range_xyz) != 2 * self.ndim:
            raise EngineError(f"coors_range_xyz needs {2 * self.ndim} numbers for voxels of {self.ndim} axes")
        # In float32, as in spconv, so that a point on a voxel's face falls on the same side.
        sizes, corners = np.float32(vsize_xyz)[::-1], np.float32(coors_range_xyz).reshape(2, -1)[:, ::-1]  # type: ignore[arg-type,index]
        self.vsize, self.coors_range = sizes.tolist(), corners.ravel().tolist()
        self.grid_size = np.floor((corners[1] - corners[0]) / sizes + 0.5).astype(int).tolist()
        self.grid_stride = [int(np.prod(self.grid_size[axis + 1 :])) for axis in range(self.ndim)]

    def __call__(self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False) -> tuple[Tensor, ...]:
        """Return the first three results of `generate_voxel_with_id`."""
        return self.generate_voxel_with_id(pc, clear_voxels, empty_mean)[:3]

    def generate_voxel_with_id(
        self, pc: Tensor, clear_voxels: bool = True, empty_mean: bool = False
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Gather the points `pc` `[points, features]`.

        Returns:
            The points of each voxel `[voxels, max_num_points_per_voxel, features]`, which are padded with zeros or
            with their mean if `empty_mean`; its int32 indices `[voxels, D]`; its int32 number of points `[voxels]`;
            and the voxel of each point `[points]`, which is -1 if it has none.
        """
        if pc.ndim != 2 or pc.shape[1] != self.num_point_features:
            raise EngineError(f"The points must be [points, {self.num_point_features}], not {list(pc.shape)}")
        low, sizes = (torch.tensor(values[: self.ndim], device=pc.device) for values in (self.coors_range, self.vsize))
        cells = ((pc[:, : self.ndim].flip(1) - low) / sizes).floor()
        rows = ((cells >= 0) & (cells < cells.new_tensor(self.grid_size))).all(1).nonzero()[:, 0]
        cells = cells[rows].long()
        keys, order = (cells * cells.new_tensor(self.grid_stride)).sum(1).sort(stable=True)
        _, runs, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
        starts = counts.cumsum(0) - counts
        by_first_point = order[starts].argsort()
        voxels, slots = by_first_point.argsort()[runs], torch.arange(len(runs), device=pc.device) - starts[runs]

        chosen, most, rows = by_first_point[: self.max_num_voxels], self.max_num_points_per_voxel, rows[order]
        counts, is_kept = counts[chosen].clamp(max=most), (voxels < len(chosen)) & (slots < most)
        gathered = pc.new_zeros((len(chosen), most, pc.shape[1]))
        gathered[voxels[is_kept], slots[is_kept]] = pc[rows[is_kept]]
        if empty_mean:
            is_filled = torch.arange(most, device=pc.device) < counts[:, None]
            gathered = gathered.where(is_filled[..., None], gathered.sum(1, keepdim=True) / counts[:, None, None])
        ids = rows.new_full((len(pc),), -1).index_copy(0, rows, voxels.where(voxels < len(chosen), -1))
        return gathered, cells[order[starts[chosen]]].int(), counts.int(), ids


def gather_features_by_pc_voxel_id(seg_res_features: Tensor, pc_voxel_id: Tensor, invalid_value: float = 0) -> Tensor:
    """Give each point the features `[voxels, ...]` of its voxel, or `invalid_value` if its id is -1."""
    padding = seg_res_features.new_full((1, *seg_res_features.shape[1:]), invalid_value)
    return torch.cat([seg_res_features, padding])[pc_voxel_id.to(seg_res_features.device)]


class ArrayView:
    """A NumPy array in the form of `cumm.tensorview.Tensor`, which spconv's NumPy helpers take and return."""

    def __init__(self, array: np.ndarray) -> None:
        self._array, self.shape = array, list(array.shape)

    def numpy(self) -> np.ndarray:
        """Return a copy of the array."""
        return self._array.copy()

    def numpy_view(self) -> np.ndarray:
        """Return the array itself."""
        return self._array


class Point2VoxelCPU3d(PointToVoxel):
    """`PointToVoxel` for NumPy arrays, or for cumm's views of them. The voxel sizes give the number of axes."""

    def point_to_voxel(self, points: Any, clear_voxels: bool = True) -> tuple[ArrayView, ...]:
        """Return each voxel's points padded with zeros, its indices and its number of points."""
        return self._of_array(points, empty_mean=False)

    def point_to_voxel_empty_mean(self, points: Any, clear_voxels: bool = True) -> tuple[ArrayView, ...]:
        """Like `point_to_voxel`, but pad with the mean of each voxel's points."""
        return self._of_array(points, empty_mean=True)

    def _of_array(self, points: Any, empty_mean: bool) -> tuple[ArrayView, ...]:
        pc = torch.tensor(np.ascontiguousarray(points if isinstance(points, np.ndarray) else points.numpy()))
        return tuple(ArrayView(part.numpy()) for part in self(pc, empty_mean=empty_mean))


Point2VoxelCPU1d = Point2VoxelCPU2d = Point2VoxelCPU4d = Point2VoxelCPU3d
