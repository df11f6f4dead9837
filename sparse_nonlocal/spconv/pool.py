"""spconv's poolings. Empty cells take no part in a maximum or a mean."""

from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import PerAxis
from sparse_nonlocal.engine.ops.links import count_links, linked_max, linked_mean
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.spconv.core import ConvAlgo, SparseConvTensor
from sparse_nonlocal.spconv.geometry import voxels_of
from sparse_nonlocal.spconv.modules import SparseModule
from sparse_nonlocal.spconv.windowed import WindowedModule
from sparse_nonlocal.utils.segments import segment_max, segment_mean


class _Pooling(WindowedModule):
    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis | None = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: Any = None,
        subm: bool = False,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        super().__init__(ndim, kernel_size, stride, padding, dilation, subm, indice_key, algo, record_voxel_count, name)

    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        """Pool the voxels in each window. Rows that share a voxel are pooled first."""
        self._check(input)
        links, voxels, features = self._links(input), voxels_of(input.indices), input.features
        if (rows := voxels.voxel_of_row) is not None:
            features = self._merged(features, rows, len(voxels.distinct))
        pooled = self._pooled(features, *links.kernel_map.links[1:], links.kernel_map.out_rows)
        return self._output(input, pooled[rows] if self.subm and rows is not None else pooled, links)

    def _merged(self, features: Tensor, groups: Tensor, count: int) -> Tensor:
        raise NotImplementedError

    def _pooled(self, features: Tensor, sources: Tensor, targets: Tensor, rows: int) -> Tensor:
        raise NotImplementedError


class SparseMaxPool(_Pooling):
    """The maximum in each window. The arguments are those of `SparseConvolution`, and a `stride` of None is the size.

    With `algo=ConvAlgo.Native`, no result is below 0, as in spconv. Its CPU build always uses that algorithm.
    """

    def _merged(self, features: Tensor, groups: Tensor, count: int) -> Tensor:
        return segment_max(features, groups, count)

    def _pooled(self, features: Tensor, sources: Tensor, targets: Tensor, rows: int) -> Tensor:
        maxima = linked_max(features, sources, targets, rows)
        return maxima.relu() if self.algo == ConvAlgo.Native else maxima


class SparseAvgPool(_Pooling):
    """The mean of the voxels in each window. The arguments are those of `SparseMaxPool`."""

    def _merged(self, features: Tensor, groups: Tensor, count: int) -> Tensor:
        return segment_mean(features, groups, count)

    def _pooled(self, features: Tensor, sources: Tensor, targets: Tensor, rows: int) -> Tensor:
        return linked_mean(features, sources, targets, rows)


class _OfFixedDimension(_Pooling):
    def __init__(
        self,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        indice_key: Any = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(self.ndim, *window, indice_key, False, algo, record_voxel_count, name)


class SparseMaxPool1d(_OfFixedDimension, SparseMaxPool):
    """1-D max pooling."""

    ndim = 1


class SparseMaxPool2d(_OfFixedDimension, SparseMaxPool):
    """2-D max pooling."""

    ndim = 2


class SparseMaxPool3d(_OfFixedDimension, SparseMaxPool):
    """3-D max pooling."""

    ndim = 3


class SparseMaxPool4d(_OfFixedDimension, SparseMaxPool):
    """4-D max pooling."""

    ndim = 4


class SparseAvgPool1d(_OfFixedDimension, SparseAvgPool):
    """1-D average pooling."""

    ndim = 1


class SparseAvgPool2d(_OfFixedDimension, SparseAvgPool):
    """2-D average pooling."""

    ndim = 2


class SparseAvgPool3d(_OfFixedDimension, SparseAvgPool):
    """3-D average pooling."""

    ndim = 3


class SparseAvgPool4d(_OfFixedDimension, SparseAvgPool):
    """4-D average pooling."""

    ndim = 4


class SparseGlobalMaxPool(SparseModule):
    """The maximum of each sample, as a plain tensor `[batch_size, channels]`. A sample without voxels gets zeros."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        rows, samples, count = _links_to_samples(input)
        return linked_max(input.features, rows, samples, count).where(count_links(samples, count)[:, None] > 0, 0)


class SparseGlobalAvgPool(SparseModule):
    """The mean of each sample, as a plain tensor `[batch_size, channels]`. A sample without voxels gets zeros."""

    def forward(self, input: SparseConvTensor) -> Tensor:
        return linked_mean(input.features, *_links_to_samples(input))


def _links_to_samples(x: SparseConvTensor) -> tuple[Tensor, Tensor, int]:
    samples = x.indices[:, 0].long()
    if len(samples) and not 0 <= samples.min() <= samples.max() < x.batch_size:  # The kernels check no bounds.
        raise EngineError(f"The batch indices must be from 0 to batch_size - 1, which is {x.batch_size - 1}")
    return torch.arange(len(samples), device=samples.device), samples, int(x.batch_size)
