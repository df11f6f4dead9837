"""What spconv's convolutions and poolings share: a window, and the map that it gives on an input."""

from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import PerAxis, per_axis
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.spconv.core import ConvAlgo, IndiceData, SparseConvTensor
from sparse_nonlocal.spconv.geometry import Window, voxels_of
from sparse_nonlocal.spconv.modules import SparseModule

VOXEL_COUNT = "max_num_voxels_during_training"


class WindowedModule(SparseModule):
    """A layer with a kernel. Its subclasses describe the arguments."""

    def __init__(
        self,
        ndim: int,
        kernel_size: PerAxis,
        stride: PerAxis,
        padding: PerAxis,
        dilation: PerAxis,
        subm: bool,
        indice_key: Any,
        algo: ConvAlgo | None,
        record_voxel_count: bool,
        name: str | None,
    ) -> None:
        super().__init__(name)
        self.ndim, self.subm, self.indice_key, self.algo = ndim, subm, indice_key, algo
        self.kernel_size = list(per_axis("kernel_size", kernel_size, ndim))
        self.stride = list(per_axis("stride", stride, ndim))
        self.padding = list(per_axis("padding", padding, ndim, minimum=0))
        self.dilation = list(per_axis("dilation", dilation, ndim))
        self.record_voxel_count = record_voxel_count
        if record_voxel_count and not subm:
            self.register_buffer(VOXEL_COUNT, torch.zeros(1, dtype=torch.int32))

    def get_max_num_voxels(self) -> Tensor | None:
        """Return the most voxels that the layer has output, if it was built with `record_voxel_count`."""
        return getattr(self, VOXEL_COUNT, None)

    def extra_repr(self) -> str:
        return ", ".join(f"{key}={getattr(self, key)}" for key in ("kernel_size", "stride", "padding", "dilation"))

    def _check(self, x: SparseConvTensor) -> None:
        if not isinstance(x, SparseConvTensor):
            given = f"{type(x).__module__}.{type(x).__name__}"
            raise EngineError(
                f"{type(self).__name__} takes a SparseConvTensor of sparse_nonlocal.spconv, not a {given}"
            )
        if x.indices.shape != (len(x.features), 1 + self.ndim):
            raise EngineError(
                f"{type(self).__name__} needs indices of [{len(x.features)}, {1 + self.ndim}] for these features, "
                f"not {list(x.indices.shape)}"
            )

    def _links(self, x: SparseConvTensor, output_padding: list[int] | None = None) -> IndiceData:
        """The layer's output voxels and its map. With `output_padding`, the layer is a transposed one."""
        size, voxels, shape = tuple(self.kernel_size), voxels_of(x.indices), x.spatial_shape
        window = Window(size, tuple(self.stride), tuple(self.padding), tuple(self.dilation))
        if (earlier := x.find_indice_pair(self.indice_key)) and not (self.subm and earlier.is_subm):
            raise EngineError(f"indice_key={self.indice_key!r} is taken. Only submanifold layers may share a key")
        if self.subm:  # which ignores its stride and its padding
            if not all(n % 2 for n in size):
                raise EngineError(f"A submanifold layer needs an odd kernel_size, not {self.kernel_size}")
            centred = tuple(n // 2 * step for n, step in zip(size, window.dilation, strict=True))
            indices, kernel_map = x.indices, voxels.submanifold_map(Window(size, (), centred, window.dilation))
        elif output_padding is None:
            indices, kernel_map = voxels.strided_map(window, shape := window.output_shape(shape))
        else:
            indices, kernel_map = voxels.transposed_map(window, shape := window.transposed_shape(shape, output_padding))
        if (most := self.get_max_num_voxels()) is not None:
            most.clamp_(min=len(indices))
        sizes = self.kernel_size, self.stride, self.padding, self.dilation
        backwards = output_padding is not None and not self.subm
        return IndiceData(x.indices, indices, x.spatial_shape, shape, self.subm, *sizes, kernel_map, backwards)

    def _output(self, x: SparseConvTensor, features: Tensor, links: IndiceData) -> SparseConvTensor:
        out = x.replace_feature(features)
        out.indices, out.spatial_shape = links.out_indices, links.out_spatial_shape
        out.indice_dict = x.indice_dict | ({} if self.indice_key is None else {self.indice_key: links})
        return out
