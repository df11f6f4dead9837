"""Features at continuous coordinates."""

from typing import Any

from torch import Tensor

from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.layers.network import Function, MinkowskiModuleBase
from sparse_nonlocal.engine.layers.windowed import check_sparse
from sparse_nonlocal.engine.ops.links import linked_sum
from sparse_nonlocal.engine.tensors.sparse import SparseTensor


class MinkowskiInterpolationFunction(Function):
    """The functional form of `MinkowskiInterpolation`."""

    @staticmethod
    def forward(
        ctx: None,
        input_features: Tensor,
        tfield: Tensor,
        in_coordinate_map_key: CoordinateMapKey,
        coordinate_manager: Any = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the features `[points, channels]`, and each term's voxel row, point row and weight."""
        voxels, points, weights = coordinate_manager.interpolation_map_weight(in_coordinate_map_key, tfield)
        return linked_sum(input_features, voxels.long(), points.long(), len(tfield), weights), voxels, points, weights


class MinkowskiInterpolation(MinkowskiModuleBase):
    """Multilinear interpolation of a sparse tensor at continuous coordinates. Absent voxels count as zero.

    Args:
        return_kernel_map: Whether to also return the pair of each term's voxel row and point row, each `[terms]`.
        return_weights: Whether to also return each term's weight, `[terms]`.
    """

    def __init__(self, return_kernel_map: bool = False, return_weights: bool = False) -> None:
        super().__init__()
        self.return_kernel_map, self.return_weights = return_kernel_map, return_weights

    def forward(self, input: SparseTensor, tfield: Tensor) -> Any:
        """Return `[points, channels]` for the points `tfield` (`[points, 1 + D]`), in a tuple if more was asked for."""
        check_sparse(self, input)
        where = input.coordinate_map_key, input.coordinate_manager
        features, voxels, points, weights = MinkowskiInterpolationFunction.apply(input.F, tfield, *where)
        extras = [(voxels, points)] * self.return_kernel_map + [weights] * self.return_weights
        return (features, *extras) if extras else features
