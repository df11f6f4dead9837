"""spconv's sparse tensor."""

import copy
import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.kernels.kernel_map import KernelMap


class ConvAlgo(enum.Enum):
    """spconv's algorithms. All layers here use the same kernels, whichever is chosen."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


@dataclass(eq=False)
class IndiceData:
    """What a layer stores under its `indice_key`: its input's and its output's voxels, and the map between them.

    The map joins the distinct input voxels to the output's. The map of a transposed layer is followed `backwards`.
    """

    indices: Tensor
    out_indices: Tensor
    spatial_shape: list[int]
    out_spatial_shape: list[int]
    is_subm: bool
    ksize: list[int]
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    kernel_map: KernelMap
    backwards: bool = False


class SparseConvTensor:
    """Features on the occupied voxels of a batch of bounded grids.

    Args:
        features: `[rows, channels]`.
        indices: int32 `[rows, 1 + D]`, with the batch index first and then each axis from 0.
        spatial_shape: The size of the grid along each of the `D` axes.
        batch_size: The number of samples.
        indice_dict: What earlier layers have stored under their `indice_key`. The other arguments have no effect.
    """

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Sequence[int],
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Any, IndiceData] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        if features.ndim != 2 or indices.ndim != 2 or indices.shape[1] != 1 + len(spatial_shape):
            raise EngineError(
                f"A grid of {len(spatial_shape)} axes needs features of [rows, channels] and indices of "
                f"[rows, {1 + len(spatial_shape)}], not {list(features.shape)} and {list(indices.shape)}"
            )
        if indices.dtype != torch.int32:
            raise EngineError(f"indices must be int32, not {indices.dtype}. Use indices.int()")
        self._features, self.indices, self.batch_size = features, indices, batch_size
        self.spatial_shape = [int(size) for size in spatial_shape]
        self.indice_dict = {} if indice_dict is None else indice_dict
        # Projects copy these from one tensor to the next.
        self.grid, self.voxel_num, self.force_algo = torch.Tensor() if grid is None else grid, voxel_num, force_algo
        self.benchmark, self.benchmark_record = benchmark, dict[str, Any]()
        self.thrust_allocator = self._timer = self.int8_scale = None

    def __repr__(self) -> str:
        return f"SparseConvTensor[shape={self._features.shape}]"

    @property
    def features(self) -> Tensor:
        """`[rows, channels]`."""
        return self._features

    @features.setter
    def features(self, _: Tensor) -> None:
        raise EngineError("features cannot be set. Write x = x.replace_feature(features)")

    @property
    def spatial_size(self) -> int:
        """The number of cells in one sample's grid."""
        return math.prod(self.spatial_shape)

    @property
    def is_quantized(self) -> bool:
        """Whether the features are quantized, which no layer here supports."""
        return self._features.is_quantized

    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        """Return a tensor on the same voxels, with the features `[rows, channels]`."""
        tensor = self.shadow_copy()
        tensor._features = feature
        return tensor

    def shadow_copy(self) -> "SparseConvTensor":
        """Return a tensor that shares everything with this one."""
        return copy.copy(self)

    def select_by_index(self, valid_indices: Tensor) -> "SparseConvTensor":
        """Return a tensor of some of the rows, which has none of the stored maps."""
        tensor = self.replace_feature(self._features[valid_indices])
        tensor.indices, tensor.indice_dict = self.indices[valid_indices], {}
        return tensor

    def minus(self) -> "SparseConvTensor":
        """Return the tensor with its features negated."""
        return self.replace_feature(-self._features)

    def find_indice_pair(self, key: Any) -> IndiceData | None:
        """Return what a layer has stored under the `indice_key`, or None."""
        return None if key is None else self.indice_dict.get(key)

    def dense(self, channels_first: bool = True) -> Tensor:
        """Return `[batch, channels, *spatial_shape]`, or with the channels last, with zeros in the empty cells."""
        grid = self._features.new_zeros((int(self.batch_size), *self.spatial_shape, self._features.shape[1]))
        grid[self.indices.to(grid.device, torch.int64).unbind(1)] = self._features
        return grid.movedim(-1, 1).contiguous() if channels_first else grid

    @classmethod
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """Make a tensor of the cells of `[batch, *spatial_shape, channels]` that are not all zero."""
        is_occupied = (x != 0).any(-1)
        return cls(x[is_occupied], is_occupied.nonzero().int(), x.shape[1:-1], len(x))

    def __add__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        return self.replace_feature(self._features + _features_of(other))

    def __iadd__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        self._features += _features_of(other)
        return self

    __radd__ = __add__


def _features_of(x: SparseConvTensor | Tensor) -> Tensor:
    return x.features if isinstance(x, SparseConvTensor) else x
