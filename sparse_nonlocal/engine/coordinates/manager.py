"""The coordinate manager, with the methods of MinkowskiEngine's."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import PerAxis, per_axis, times
from sparse_nonlocal.engine.coordinates.fields import VoxelAndPointSets, batch_indices
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.points import interpolation, rows_of, voxels_of
from sparse_nonlocal.engine.coordinates.region import scaled
from sparse_nonlocal.engine.coordinates.sets import free_key
from sparse_nonlocal.engine.enums import CoordinateMapType, GPUMemoryAllocatorType, MinkowskiAlgorithm, RegionType
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.kernels.compiling import refuse_tracing, uncompiled
from sparse_nonlocal.kernels.kernel_map import KernelMap

KeyOrStride = CoordinateMapKey | PerAxis
LayerKind = Literal["convolution", "channelwise", "pooling"]


class CoordinateManager(VoxelAndPointSets):
    """Stores the sets of coordinates that related tensors share, and caches the kernel maps between those sets.

    Everything is computed on first use, and kept for as long as the manager lives.

    Args:
        D: The number of spatial axes. The other arguments are accepted for compatibility, and have no effect.
    """

    def __init__(
        self,
        D: int,
        num_threads: int = -1,
        coordinate_map_type: CoordinateMapType | None = None,
        allocator_type: GPUMemoryAllocatorType | None = None,
        minkowski_algorithm: MinkowskiAlgorithm | None = None,
    ) -> None:
        super().__init__(D)
        self.minkowski_algorithm = minkowski_algorithm or MinkowskiAlgorithm.DEFAULT

    def __repr__(self) -> str:
        sets = "".join(f"\n  {key.get_key()}: {len(voxels)} voxels" for key, voxels in self._maps.items())
        return f"CoordinateManager(D={self.D}{sets})"

    def get_coordinates(self, coords_key_or_tensor_strides: KeyOrStride) -> Tensor:
        """Return a copy of a set's int32 coordinates `[rows, 1 + D]`, given its key or its tensor stride."""
        return self.voxels(self._get_coordinate_map_key(coords_key_or_tensor_strides)).coordinates.clone()

    def get_coordinate_field(self, coords_key_or_tensor_strides: KeyOrStride) -> Tensor:
        """Return a copy of a field's points `[points, 1 + D]`, given its key or its tensor stride."""
        return self.points(self._get_coordinate_map_key(coords_key_or_tensor_strides)).clone()

    def get_unique_coordinate_map_key(self, tensor_stride: PerAxis) -> tuple[list[int], str]:
        """Return the arguments for a `CoordinateMapKey` that is not in use."""
        return free_key(per_axis("tensor_stride", tensor_stride, self.D), "unique", self._maps).get_key()

    def origin(self) -> CoordinateMapKey:
        """Return the key of a set that has one row, at the origin, for each sample of any stored set."""
        sets = [*(voxels.coordinates for voxels in self._maps.values()), *self._fields.values()]
        if not sets:
            raise EngineError("This coordinate manager has no coordinates yet")
        return self._origins(torch.cat([batch_indices(coordinates).unique().int() for coordinates in sets]))[0]

    origin_field = origin

    def number_of_unique_batch_indices(self) -> int:
        """Return the number of samples that have a voxel or a point in any stored set."""
        return self.size(self.origin())

    def origin_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        """Return the batch indices from 0 to the highest, and a list with the row numbers of each."""
        return rows_by_sample(self.voxels(key).coordinates)

    def origin_field_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        """Return what `origin_map` returns, for the points of a field."""
        return rows_by_sample(self.points(key))

    def stride_map(self, in_key: CoordinateMapKey, stride_key: CoordinateMapKey) -> tuple[Tensor, Tensor]:
        """Return the rows of `in_key` that lie in a voxel of `stride_key`, and those voxels' rows, each `[found]`."""
        rows = rows_of(self.voxels(stride_key), voxels_of(self.voxels(in_key).coordinates, stride_key.tensor_stride))
        found = (rows >= 0).nonzero()[:, 0]
        return found, rows[found]

    def union_map(self, in_keys: Sequence[CoordinateMapKey], out_key: CoordinateMapKey) -> list[Tensor]:
        """Set the unset `out_key` to the union of `in_keys`.

        Returns:
            For each input set, `[2, rows]`: its row numbers, and their row numbers in the union.
        """
        out_key.set_key(*reduce(lambda first, second: self.union(first, second)[0], in_keys).get_key())
        places = [rows_of(self.voxels(out_key), self.voxels(key).coordinates) for key in in_keys]
        return [torch.stack([torch.arange(len(rows), device=rows.device), rows]) for rows in places]

    def kernel_map(
        self,
        in_key: KeyOrStride,
        out_key: KeyOrStride,
        stride: PerAxis = 1,
        kernel_size: PerAxis = 3,
        dilation: PerAxis = 1,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offset: Tensor | None = None,
        is_transpose: bool = False,
        is_pool: bool = False,
    ) -> dict[int, Tensor]:
        """Return which input rows feed which output rows, for each offset of a kernel.

        Args:
            in_key: The key or the tensor stride of the input's voxels.
            out_key: The key or the tensor stride of the output's voxels.
            stride: As in `KernelGenerator`, and so are the next four.
            is_transpose: Whether the map is that of a transposed layer.
            is_pool: Whether the map is that of a pooling layer.

        Returns:
            For each offset number that connects any rows, int32 `[2, pairs]`: the input rows and the output rows. A
            pooling whose size equals its stride has all its pairs under offset 0.
        """
        window = KernelGenerator(kernel_size, stride, dilation, False, region_type, region_offset, dimension=self.D)
        keys = self._get_coordinate_map_key(in_key), self._get_coordinate_map_key(out_key)
        found = self.layer_kernel_map("pooling" if is_pool else "convolution", window, *keys, is_transpose)
        pairs = [(0, *found.links[1:])] if is_pool and window.pools_by_cell else found.pairs
        return {k: torch.stack(rows[::-1] if is_transpose else rows).int() for k, *rows in pairs}

    get_kernel_map = kernel_map

    def layer_kernel_map(
        self,
        kind: LayerKind,
        window: KernelGenerator,
        in_key: CoordinateMapKey,
        out_key: CoordinateMapKey | None,
        transposed: bool = False,
    ) -> KernelMap:
        """Return the kernel map of a layer, and set `out_key` to the key of the layer's output if it is unset.

        A transposed layer gets the map from its output to its input, and follows it backwards.
        """
        given = out_key if out_key is not None and out_key.is_key_set() else None
        found, kernel_map = self._find_kernel_map(kind, window, in_key, given, transposed)
        if out_key is not None and given is None:
            out_key.fill_in(found)
        return kernel_map

    @uncompiled
    def _find_kernel_map(
        self,
        kind: LayerKind,
        window: KernelGenerator,
        in_key: CoordinateMapKey,
        out_key: CoordinateMapKey | None,
        transposed: bool,
    ) -> tuple[CoordinateMapKey, KernelMap]:
        refuse_tracing()
        if window.dimension != self.D:
            raise EngineError(f"The layer has dimension {window.dimension}, but its input has {self.D}")
        pools = kind == "pooling"
        out_key = out_key or self._output_key(window, in_key, transposed, pools)
        keys = (out_key, in_key) if transposed else (in_key, out_key)
        return out_key, self.kernel_map_between(*keys, *window.region_and_dilation(pools))

    def _output_key(
        self, window: KernelGenerator, key: CoordinateMapKey, transposed: bool, pools: bool
    ) -> CoordinateMapKey:
        """Return the key of a layer's output voxels, and create that set if it does not exist.

        A transposed layer outputs the first unnamed set of the finer stride. If there is none, or if a layer expands
        its coordinates, the output is a new set of all the places that the kernel reaches.
        """
        if not transposed and (pools or not window.expand_coordinates):
            return self.stride(key, window.kernel_stride)
        stride = window.output_stride(key.tensor_stride, transposed)
        if not window.expand_coordinates and CoordinateMapKey(stride) in self._maps:
            return CoordinateMapKey(stride)
        region, dilation = window.region_and_dilation(pools)
        return self.expand(key, scaled(region, times(stride if transposed else key.tensor_stride, dilation)), stride)

    @uncompiled
    def interpolation_map_weight(self, key: CoordinateMapKey, samples: Tensor) -> list[Tensor]:
        """Return the terms of a multilinear interpolation of the set `key` at the points `samples`.

        Args:
            key: The voxels to interpolate between.
            samples: Continuous coordinates, `[points, 1 + D]`.

        Returns:
            The voxel row, the point row and the weight of each term, each `[terms]`.
        """
        self._check(samples)
        voxels = self.voxels(key)
        sources, targets, weights = interpolation(voxels, key.tensor_stride, samples.to(voxels.device))
        return [sources.int(), targets.int(), weights]

    def _get_coordinate_map_key(self, key_or_tensor_strides: KeyOrStride) -> CoordinateMapKey:
        if isinstance(key_or_tensor_strides, CoordinateMapKey):
            return key_or_tensor_strides
        return CoordinateMapKey(per_axis("tensor_stride", key_or_tensor_strides, self.D, minimum=0))


def rows_by_sample(coordinates: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Return the batch indices from 0 to the highest, and a list with the row numbers of each."""
    indices = batch_indices(coordinates)
    counts = indices.bincount().tolist()
    return torch.arange(len(counts), device=indices.device), list(indices.argsort(stable=True).split(counts))
