"""Pooling over a window, and over each whole sample."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import PerAxis
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.enums import PoolingMode
from sparse_nonlocal.engine.layers.network import Function, MinkowskiModuleBase
from sparse_nonlocal.engine.layers.windowed import OutputCoordinates, WindowedLayer, check_sparse
from sparse_nonlocal.engine.ops.links import count_links, linked_max, linked_mean, linked_sum
from sparse_nonlocal.engine.tensors.field import TensorField
from sparse_nonlocal.engine.tensors.sparse import SparseTensor
from sparse_nonlocal.errors import EngineError


def _reduction(mode: PoolingMode) -> Callable[[Tensor, Tensor, Tensor, int], Tensor]:
    return {"SUM": linked_sum, "AVG": linked_mean, "MAX": linked_max}[PoolingMode(mode).name.split("_")[1]]


class MinkowskiLocalPoolingFunction(Function):
    """The functional form of sum, average and max pooling over a window."""

    _transposed = False

    @classmethod
    def forward(
        cls,
        ctx: None,
        input_features: Tensor,
        pooling_mode: PoolingMode,
        kernel_generator: KernelGenerator,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: Any = None,
    ) -> Tensor:
        """Pool `[rows, channels]` to `[output rows, channels]`, and set `out_coordinate_map_key` if it is unset."""
        keys = in_coordinate_map_key, out_coordinate_map_key
        kernel_map = coordinate_manager.layer_kernel_map("pooling", kernel_generator, *keys, cls._transposed)
        _, sources, targets = kernel_map.links
        if cls._transposed:  # a sum in every mode, as in MinkowskiEngine
            return linked_sum(input_features, targets, sources, kernel_map.in_rows)
        return _reduction(pooling_mode)(input_features, sources, targets, kernel_map.out_rows)


class MinkowskiLocalPoolingTransposeFunction(MinkowskiLocalPoolingFunction):
    """The functional form of `MinkowskiPoolingTranspose`."""

    _transposed = True


class MinkowskiPoolingBase(WindowedLayer):
    """The base class of the poolings over a window.

    The window is that of a convolution. If its size equals its stride, it is instead the coarse voxel's cell.
    """

    pooling_mode = PoolingMode.LOCAL_AVG_POOLING

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        is_transpose: bool = False,
        pooling_mode: PoolingMode = PoolingMode.LOCAL_AVG_POOLING,
        dimension: int | None = -1,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, dimension)
        self.is_transpose, self.pooling_mode = is_transpose, pooling_mode

    @cached_property
    def pooling(self) -> type[Function]:
        """The functional form of this layer."""
        return MinkowskiLocalPoolingTransposeFunction if self.is_transpose else MinkowskiLocalPoolingFunction

    def forward(self, input: SparseTensor, coordinates: OutputCoordinates = None) -> SparseTensor:
        """Pool a sparse tensor.

        Args:
            input: A sparse tensor of `[rows, channels]`.
            coordinates: The output's voxels, as a sparse tensor, a coordinate map key or `[output rows, 1 + D]`
                integers. By default they follow from the input and the stride.

        Returns:
            A sparse tensor of `[output rows, channels]`.
        """
        key = self._output_key(input, coordinates)
        where = input.coordinate_map_key, key, input.coordinate_manager
        return input._with(self.pooling.apply(input.F, self.pooling_mode, self.kernel_generator, *where), key)


class _Pooling(MinkowskiPoolingBase):
    def __init__(
        self,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, False, self.pooling_mode, dimension)


class MinkowskiSumPooling(_Pooling):
    """Sums the voxels in each window.

    Args:
        kernel_size: The window's size in voxels, as one integer or one for each axis.
        stride: The ratio between the tensor strides of the coarser side and the finer side.
        dilation: The spacing of the window's offsets, in units of the finer side's tensor stride.
        kernel_generator: A window of any shape, which replaces `kernel_size`, `stride` and `dilation`.
        dimension: The number of spatial axes. It is required unless `kernel_generator` is given.
    """

    pooling_mode = PoolingMode.LOCAL_SUM_POOLING


class MinkowskiAvgPooling(_Pooling):
    """Averages the voxels that are present in each window. Absent voxels do not count.

    Args:
        kernel_size: The window's size in voxels, as one integer or one for each axis.
        stride: The ratio between the tensor strides of the coarser side and the finer side.
        dilation: The spacing of the window's offsets, in units of the finer side's tensor stride.
        kernel_generator: A window of any shape, which replaces `kernel_size`, `stride` and `dilation`.
        dimension: The number of spatial axes. It is required unless `kernel_generator` is given.
    """


class MinkowskiMaxPooling(_Pooling):
    """Takes each channel's maximum in each window. An empty window gives the lowest finite value.

    Args:
        kernel_size: The window's size in voxels, as one integer or one for each axis.
        stride: The ratio between the tensor strides of the coarser side and the finer side.
        dilation: The spacing of the window's offsets, in units of the finer side's tensor stride.
        kernel_generator: A window of any shape, which replaces `kernel_size`, `stride` and `dilation`.
        dimension: The number of spatial axes. It is required unless `kernel_generator` is given.
    """

    pooling_mode = PoolingMode.LOCAL_MAX_POOLING


class MinkowskiPoolingTranspose(MinkowskiPoolingBase):
    """Unpooling: `out[u + offset_k] += in[u]`, on the voxels that a transposed convolution would output.

    Args:
        kernel_size: The window's size in voxels, as one integer or one for each axis.
        stride: The ratio between the tensor strides of the coarser side and the finer side.
        dilation: The spacing of the window's offsets, in units of the finer side's tensor stride.
        kernel_generator: A window of any shape, which replaces `kernel_size`, `stride` and `dilation`.
        expand_coordinates: Whether to output all the places that the window reaches, even if a finer set exists.
        dimension: The number of spatial axes. It is required unless `kernel_generator` is given.
    """

    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis,
        dilation: PerAxis = 1,
        kernel_generator: KernelGenerator | None = None,
        expand_coordinates: bool = False,
        dimension: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, dilation, kernel_generator, True, dimension=dimension)
        if kernel_generator is None:
            self.kernel_generator.expand_coordinates = expand_coordinates


class MinkowskiDirectMaxPoolingFunction(Function):
    """Max pooling along explicit pairs of input rows and output rows."""

    @staticmethod
    def forward(
        ctx: None, in_map: Tensor, out_map: Tensor, in_feat: Tensor, out_nrows: int, is_sorted: bool = False
    ) -> Tensor:
        """Return `[out_nrows, channels]`, where row `out_map[i]` takes the maximum with `in_feat[in_map[i]]`.

        An output row that is in no pair is zero.
        """
        sources, targets = in_map.long(), out_map.long()
        empty = count_links(targets, out_nrows) == 0
        return linked_max(in_feat, sources, targets, out_nrows).masked_fill(empty[:, None], 0)


def _pool_samples(features: Tensor, mode: PoolingMode, samples: Tensor, count: int) -> Tensor:
    return _reduction(mode)(features, torch.arange(len(features), device=features.device), samples, count)


class MinkowskiGlobalPoolingFunction(Function):
    """The functional form of the global poolings."""

    @staticmethod
    def forward(
        ctx: None,
        input_features: Tensor,
        pooling_mode: PoolingMode,
        in_coordinate_map_key: CoordinateMapKey,
        out_coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: Any = None,
    ) -> Tensor:
        """Pool `[rows, channels]` to `[samples, channels]`, and set `out_coordinate_map_key` if it is given."""
        of_rows = coordinate_manager.samples
        if coordinate_manager.is_field(in_coordinate_map_key, len(input_features)):
            of_rows = coordinate_manager.samples_of_points
        key, samples = of_rows(in_coordinate_map_key)
        if out_coordinate_map_key is not None and not out_coordinate_map_key.is_key_set():
            out_coordinate_map_key.set_key(*key.get_key())
        return _pool_samples(input_features, pooling_mode, samples, coordinate_manager.size(key))


class MinkowskiGlobalPooling(MinkowskiModuleBase):
    """Pools each sample of a sparse tensor or a field to one row, by default to its mean.

    Args:
        mode: A reduction that overrides the class's.
    """

    pooling_mode = PoolingMode.GLOBAL_AVG_POOLING_PYTORCH_INDEX

    def __init__(self, mode: PoolingMode | None = None) -> None:
        super().__init__()
        if mode is not None:
            self.pooling_mode = PoolingMode(mode)

    def forward(self, input: SparseTensor | TensorField, coordinates: OutputCoordinates = None) -> SparseTensor:
        """Map `[rows, channels]` to a sparse tensor of `[samples, channels]`, in ascending batch order."""
        if not isinstance(input, TensorField):
            check_sparse(self, input)
        manager, (key, samples) = input.coordinate_manager, input._samples()
        given = coordinates.coordinate_map_key if isinstance(coordinates, SparseTensor) else coordinates
        if given is not None and (isinstance(given, Tensor) or given != key):
            raise EngineError("The only coordinates that a global pooling can give are those of its input's samples")
        features = _pool_samples(input.F, self.pooling_mode, samples, manager.size(key))
        return SparseTensor(features, coordinate_map_key=key, coordinate_manager=manager)


class MinkowskiGlobalSumPooling(MinkowskiGlobalPooling):
    """Sums each sample's rows, giving a sparse tensor of `[samples, channels]`."""

    pooling_mode = PoolingMode.GLOBAL_SUM_POOLING_PYTORCH_INDEX


class MinkowskiGlobalAvgPooling(MinkowskiGlobalPooling):
    """Averages each sample's rows, giving a sparse tensor of `[samples, channels]`."""


class MinkowskiGlobalMaxPooling(MinkowskiGlobalPooling):
    """Takes each channel's maximum in each sample, giving a sparse tensor of `[samples, channels]`."""

    pooling_mode = PoolingMode.GLOBAL_MAX_POOLING_PYTORCH_INDEX
