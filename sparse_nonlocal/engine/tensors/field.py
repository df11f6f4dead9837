"""Features on points with continuous coordinates."""

from __future__ import annotations

from torch import Tensor

from sparse_nonlocal.engine.arguments import Device, PerAxis
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.manager import CoordinateManager
from sparse_nonlocal.engine.enums import GPUMemoryAllocatorType, MinkowskiAlgorithm, SparseTensorQuantizationMode
from sparse_nonlocal.engine.ops.links import count_links, linked_sum
from sparse_nonlocal.engine.tensors import base
from sparse_nonlocal.engine.tensors.quantization import checked_mode, merged
from sparse_nonlocal.engine.tensors.sparse import SparseTensor
from sparse_nonlocal.errors import EngineError


class TensorField(base.Tensor):
    """Features on points with continuous coordinates. Every point keeps its row, even if it shares a voxel.

    Give either `coordinates`, or another field's key and manager.

    Args:
        features: `[points, channels]`.
        coordinates: `[points, 1 + D]`, with the batch index first and the rest in units of voxels.
        tensor_stride: The stride that is stored in the field's key.
        coordinate_field_map_key: The key of points that `coordinate_manager` already stores.
        coordinate_manager: The manager to share with other tensors. By default the field gets a new one.
        quantization_mode: How `sparse` merges the points of one voxel.
        allocator_type: Accepted for compatibility, and has no effect.
        minkowski_algorithm: Accepted for compatibility, and has no effect.
        requires_grad: If given, whether autograd records operations on the features.
        device: The device to move the features to. The coordinates follow the features.
    """

    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_field_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: SparseTensorQuantizationMode = SparseTensorQuantizationMode.UNWEIGHTED_AVERAGE,
        allocator_type: GPUMemoryAllocatorType | None = None,
        minkowski_algorithm: MinkowskiAlgorithm | None = None,
        requires_grad: bool | None = None,
        device: Device = None,
    ) -> None:
        super().__init__(features, coordinates, coordinate_field_map_key, coordinate_manager, device)
        self.quantization_mode = checked_mode(quantization_mode)
        if coordinates is not None:
            self._key = self._manager.insert_field(coordinates.to(self.device), tensor_stride)
        if requires_grad is not None:
            self._F.requires_grad_(requires_grad)

    coordinate_field_map_key = base.Tensor.coordinate_key

    def _stored_coordinates(self) -> Tensor:
        return self._manager.points(self._key)

    def _samples(self) -> tuple[CoordinateMapKey, Tensor]:
        return self._manager.samples_of_points(self.coordinate_key)

    def _with(self, features: Tensor) -> TensorField:
        return TensorField(features, None, 1, self.coordinate_key, self._manager, self.quantization_mode)

    def sparse(
        self,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        quantization_mode: SparseTensorQuantizationMode | None = None,
    ) -> SparseTensor:
        """Quantize the points into a sparse tensor.

        Args:
            tensor_stride: The size of the voxels.
            coordinate_map_key: Existing voxels to use instead. They must be exactly the voxels that hold points.
            quantization_mode: How to merge the points of one voxel, by default the field's mode.

        Returns:
            A sparse tensor of `[voxels, channels]` with the same manager.
        """
        mode, key = checked_mode(quantization_mode or self.quantization_mode), coordinate_map_key
        if key is None:
            key, (_, voxel_of_each_point) = self._manager.field_to_sparse_insert_and_map(
                self.coordinate_key, tensor_stride
            )
        elif not count_links(voxel_of_each_point := self.inverse_mapping(key), self._manager.size(key)).all():
            raise EngineError(f"Some voxels of {key} hold no point of this field")
        features = merged(self.F, voxel_of_each_point, self._manager.size(key), mode)
        return SparseTensor(features, coordinate_map_key=key, coordinate_manager=self._manager)

    def splat(self) -> SparseTensor:
        """Distribute each point's features to the corners of its unit cell, which is the transpose of interpolation."""
        key = self._manager.corners_of_points(self.coordinate_key)
        voxels, points, weights = self._manager.interpolation_map_weight(key, self._stored_coordinates())
        features = linked_sum(self.F, points.long(), voxels.long(), self._manager.size(key), weights)
        return SparseTensor(features, coordinate_map_key=key, coordinate_manager=self._manager)

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> Tensor:
        """Return `[points]`: the row of each point's voxel in the given set."""
        keys = self.coordinate_key, sparse_tensor_map_key
        rows = self._manager.voxel_of_each_point(*keys)
        if not self._manager.exists_field_to_sparse(*keys) and (missing := int((rows < 0).sum())):
            raise EngineError(f"{missing} points lie in no voxel of {sparse_tensor_map_key}. Interpolate instead.")
        return rows
