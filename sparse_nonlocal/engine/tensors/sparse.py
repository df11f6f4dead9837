"""Features on voxels."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Device, PerAxis
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.manager import CoordinateManager
from sparse_nonlocal.engine.enums import GPUMemoryAllocatorType, MinkowskiAlgorithm, SparseTensorQuantizationMode
from sparse_nonlocal.engine.old_spellings import naming_new_spellings
from sparse_nonlocal.engine.ops.links import linked_sum
from sparse_nonlocal.engine.tensors import base
from sparse_nonlocal.engine.tensors.grids import place_on_grid
from sparse_nonlocal.engine.tensors.quantization import checked_mode, merged
from sparse_nonlocal.kernels.compiling import is_transformed

if TYPE_CHECKING:
    from sparse_nonlocal.engine.tensors.field import TensorField


class SparseTensor(base.Tensor):
    """Features on the occupied voxels of a batch, as one `[rows, channels]` matrix.

    Give either `coordinates`, or another tensor's key and manager. With `coordinates`, the features are copied and the
    rows keep their order. Rows in the same voxel are merged into the place of the first.

    Args:
        features: `[rows, channels]`.
        coordinates: `[rows, 1 + D]`, with the batch index first. Floats are floored.
        tensor_stride: The distance between neighbouring voxels, of which the coordinates should be multiples.
        coordinate_map_key: The key of voxels that `coordinate_manager` already stores.
        coordinate_manager: The manager to share with other tensors. By default the tensor gets a new one.
        quantization_mode: How rows in the same voxel are merged. The default keeps the first.
        allocator_type: Accepted for compatibility, and has no effect.
        minkowski_algorithm: Accepted for compatibility, and has no effect.
        requires_grad: If given, whether autograd records operations on the features.
        device: The device to move the features to. The coordinates follow the features.
    """

    @naming_new_spellings
    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: PerAxis = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: SparseTensorQuantizationMode = SparseTensorQuantizationMode.RANDOM_SUBSAMPLE,
        allocator_type: GPUMemoryAllocatorType | None = None,
        minkowski_algorithm: MinkowskiAlgorithm | None = None,
        requires_grad: bool | None = None,
        device: Device = None,
    ) -> None:
        super().__init__(features, coordinates, coordinate_map_key, coordinate_manager, device)
        self.quantization_mode = quantization_mode
        if coordinates is not None:
            self._insert(coordinates.to(self.device), tensor_stride, checked_mode(quantization_mode))
        if requires_grad is not None:
            self._F.requires_grad_(requires_grad)

    def _insert(self, coordinates: Tensor, tensor_stride: PerAxis, mode: SparseTensorQuantizationMode) -> None:
        self._key, (self.unique_index, self.inverse_mapping) = self._manager.insert_and_map(coordinates, tensor_stride)
        if len(self.unique_index) < len(self._F):
            self._F = merged(self._F, self.inverse_mapping, len(self.unique_index), mode)
        else:
            self._F = _private_copy(self._F)
        stride = self._key.tensor_stride
        if max(stride) > 1 and not self._manager.voxels(self._key).is_on_grid(stride).all():
            message = f"Coordinates that are not multiples of tensor_stride {list(stride)} miss their neighbours"
            warnings.warn(message, stacklevel=3)

    coordinate_map_key = base.Tensor.coordinate_key

    def _stored_coordinates(self) -> Tensor:
        return self._manager.voxels(self._key).coordinates

    def _samples(self) -> tuple[CoordinateMapKey, Tensor]:
        return self._manager.samples(self.coordinate_key)

    def _with(self, features: Tensor, key: CoordinateMapKey | None = None) -> SparseTensor:
        return SparseTensor(features, coordinate_map_key=key or self.coordinate_key, coordinate_manager=self._manager)

    def _binary_functor(self, other: base.Operand, binary_fn: Callable) -> SparseTensor:
        if not isinstance(other, SparseTensor) or other.coordinate_key == self.coordinate_key:
            return super()._binary_functor(other, binary_fn)
        # As in MinkowskiEngine: rows that only `self` has stay as they are, and rows that it lacks count as 0.
        self._check_same_manager(other)
        key, rows = self._manager.union(self.coordinate_key, other.coordinate_key)
        ours = torch.nn.functional.pad(self.F, (0, 0, 0, self._manager.size(key) - len(self)))
        shared = binary_fn(ours.index_select(0, rows), other.F)
        return self._with(ours.to(shared.dtype).index_copy(0, rows, shared), key)

    def dense(
        self,
        shape: Sequence[int] | None = None,
        min_coordinate: PerAxis | None = None,
        contract_stride: bool = True,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Convert to a dense grid, with zeros at the absent voxels.

        Args:
            shape: The grid's shape, by default the smallest that holds every voxel.
            min_coordinate: The coordinate at which the grid starts, by default 0.
            contract_stride: Whether to divide the coordinates by the tensor stride.

        Returns:
            The grid `[batch, channels, *space]`, `min_coordinate` as `[1, D]`, and the tensor stride `[D]`. Without a
            `min_coordinate`, the second is the lowest coordinate, although the grid starts at 0.
        """
        sizes = None if shape is None else [shape[0], *shape[2:]]
        index, sizes, lowest = place_on_grid(self.C, self.tensor_stride, sizes, min_coordinate, contract_stride)
        grid = self.F.new_zeros((sizes[0], self.shape[1], *sizes[1:]))
        grid.movedim(1, -1)[tuple(index.T)] = self.F
        return grid, lowest, torch.IntTensor(self.tensor_stride)

    def sparse(
        self, min_coords: PerAxis | None = None, max_coords: PerAxis | None = None, contract_coords: bool = True
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Convert to a torch COO tensor.

        Args:
            min_coords: The coordinate at which the grid starts, by default the lowest.
            max_coords: The last coordinate that the grid holds, by default the highest.
            contract_coords: Whether to divide the coordinates by the tensor stride.

        Returns:
            The COO tensor `[batch, *space, channels]`, its first coordinate `[1, D]`, and the tensor stride `[D]`.
        """
        if min_coords is None:
            min_coords = self.C[:, 1:].amin(0) if len(self) else 0
        index, sizes, lowest = place_on_grid(self.C, self.tensor_stride, None, min_coords, contract_coords)
        if max_coords is not None:
            last = torch.nn.functional.pad(torch.as_tensor(max_coords).to(lowest).expand_as(lowest), (1, 0))
            sizes[1:] = place_on_grid(last, self.tensor_stride, None, lowest, contract_coords)[1][1:]
        grid = torch.sparse_coo_tensor(index.T, self.F, (*sizes, self.shape[1]), check_invariants=True)
        return grid, lowest, torch.IntTensor(self.tensor_stride)

    def features_at_coordinates(self, query_coordinates: Tensor) -> Tensor:
        """Interpolate multilinearly at `[points, 1 + D]`, giving `[points, channels]`. Absent voxels count as zero."""
        sources, targets, weights = self._manager.interpolation_map_weight(self.coordinate_key, query_coordinates)
        return linked_sum(self.F, sources.long(), targets.long(), len(query_coordinates), weights)

    def interpolate(self, X: TensorField) -> TensorField:
        """Return a field on the points of `X`, with this tensor's features interpolated there."""
        return X._with(self.features_at_coordinates(X.C))

    def slice(self, X: TensorField | SparseTensor) -> TensorField:
        """Return a field `[points, channels]` that gives each point of `X` the features of its voxel.

        If `X` is a sparse tensor, its points are the rows that it was built from.
        """
        points = X._as_field() if isinstance(X, SparseTensor) else X
        self._check_same_manager(points)
        return points._with(self.F.index_select(0, points.inverse_mapping(self.coordinate_key)))

    def cat_slice(self, X: TensorField | SparseTensor) -> TensorField:
        """Return `slice(X)` with the channels of `X` appended to each point's."""
        points = X._as_field() if isinstance(X, SparseTensor) else X
        return points._with(torch.cat([self.slice(points).F, points.F], 1))

    def _as_field(self) -> TensorField:
        from sparse_nonlocal.engine.tensors.field import TensorField  # each of the two classes makes the other

        rows = getattr(self, "inverse_mapping", slice(None))
        mode = self.quantization_mode
        return TensorField(self.F[rows], self.C[rows], coordinate_manager=self._manager, quantization_mode=mode)


def _private_copy(features: Tensor) -> Tensor:
    """Copy the features, so that in-place layers cannot change the caller's. A leaf's copy retains its gradient."""
    copy = features.clone()
    if copy.requires_grad and features.is_leaf and not (torch.compiler.is_compiling() or is_transformed()):
        copy.retain_grad()
    return copy
