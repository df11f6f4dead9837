"""The sets of voxels that the tensors of one forward pass share, where each came from, and the maps between them."""

from collections.abc import Callable, Container, Hashable, Iterator
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Ints, PerAxis, checked_dimension, per_axis, times
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.map import CoordinateMap, floor_to_integers
from sparse_nonlocal.engine.coordinates.region import Region, scaled
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.kernels.compiling import refuse_tracing, uncompiled
from sparse_nonlocal.kernels.kernel_map import KernelMap

Result = TypeVar("Result")


class Geometry(NamedTuple):
    """A stand-in for a sparse tensor that has its coordinates and no channels."""

    F: Tensor
    C: Tensor
    tensor_stride: Ints
    coordinate_map_key: CoordinateMapKey
    coordinate_manager: Any


class VoxelSets:
    """The part of `CoordinateManager` that stores sets of voxels, and caches what is computed from them.

    A set is either inserted by the caller, or derived from a parent set by a layer.
    """

    def __init__(self, D: int) -> None:
        self.D = checked_dimension(D)
        self._maps: dict[CoordinateMapKey, CoordinateMap] = {}
        self._parents: dict[CoordinateMapKey, CoordinateMapKey] = {}
        self._unstrided: dict[CoordinateMapKey, CoordinateMapKey] = {}  # the nearest ancestor that no stride made
        self._cache: dict[Hashable, Any] = {}

    def get_or_compute(self, cache_key: Hashable, compute: Callable[[], Result]) -> Result:
        """Return the value cached under `cache_key`. If there is none, call `compute` and cache its result."""
        if cache_key not in self._cache:
            self._cache[cache_key] = compute()
        return self._cache[cache_key]

    @uncompiled
    def cached_geometry(self, key: CoordinateMapKey, compute: Callable[..., Result], *options: Hashable) -> Result:
        """Return `compute(geometry, *options)`, which is computed once for the `Geometry` of each set of voxels."""
        coordinates = self.voxels(key).coordinates
        geometry = Geometry(coordinates[:, :0], coordinates, key.tensor_stride, key, self)
        return self.get_or_compute((compute, key, options), lambda: compute(geometry, *options))

    @uncompiled
    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: PerAxis = 1, string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Store the distinct rows of `coordinates` (`[rows, 1 + D]`) as a new set.

        Returns:
            The new key, and a pair of the rows that were kept `[voxels]` and each row's voxel `[rows]`.
        """
        self._check(coordinates)
        stride = per_axis("tensor_stride", tensor_stride, self.D, minimum=0)
        voxels, kept, inverse = CoordinateMap.in_given_order(floor_to_integers(coordinates))
        if voxels.box.low[0] < 0:
            raise EngineError("The first column of coordinates is the batch index, which cannot be negative")
        return self._add(voxels, stride, string_id), (kept, inverse)

    def voxels(self, key: CoordinateMapKey) -> CoordinateMap:
        """Return the set that `key` names."""
        if key not in self._maps:
            raise EngineError(f"This coordinate manager has no {key}")
        return self._maps[key]

    def size(self, coordinate_map_key: CoordinateMapKey) -> int:
        """Return the number of voxels in a set."""
        return len(self.voxels(coordinate_map_key))

    @uncompiled
    def stride(self, coordinate_map_key: CoordinateMapKey, stride: PerAxis, string_id: str = "") -> CoordinateMapKey:
        """Return the key of the voxels that a layer with this stride outputs. Two strides of 2 equal one of 4."""
        key = coordinate_map_key
        cell = times(key.tensor_stride, per_axis("stride", stride, self.D))
        named = CoordinateMapKey(cell, string_id or key.string_id)
        if named == key:
            return key
        unstrided = self._unstrided.get(key, key)

        def coarsen() -> CoordinateMapKey:
            if named in self._maps and named not in self._parents and unstrided not in self._parents:
                return named  # the caller inserted both levels under one name
            if not named.string_id and named in self._ancestors(unstrided):
                return named  # a generated set goes back to where it grew from, as in MinkowskiEngine
            coarse = self.voxels(key).coarsened(cell)
            if named in self._maps and self._maps[named].has_the_voxels_of(coarse):
                return named
            added = self._add(coarse, cell, named.string_id, parent=key)
            self._unstrided[added] = unstrided
            return added

        return self.get_or_compute(("stride", unstrided, cell, string_id), coarsen)

    @uncompiled
    def expand(self, key: CoordinateMapKey, region: Region, tensor_stride: Ints) -> CoordinateMapKey:
        """Return the key of the set of every `c + offset`. For a coarser stride, only those on its grid are kept."""

        def generate() -> CoordinateMapKey:
            voxels = self.voxels(key).expand(region)
            if any(new > old for new, old in zip(tensor_stride, key.tensor_stride, strict=True)):
                voxels = voxels.masked(voxels.is_on_grid(tensor_stride))
            return self._add(voxels, tensor_stride, "", parent=key)

        return self.get_or_compute(("spread", key, region, tensor_stride), generate)

    @uncompiled
    def prune(self, key: CoordinateMapKey, mask: Tensor) -> CoordinateMapKey:
        """Return the key of a new set of the rows where `mask` (`[rows]`) is true."""
        return self._add(self.voxels(key).masked(mask), key.tensor_stride, "pruned", parent=key)

    @uncompiled
    def insert_output(self, key: CoordinateMapKey, coordinates: Tensor, tensor_stride: PerAxis) -> CoordinateMapKey:
        """Store the output coordinates that a caller gives to a layer whose input has `key`, and return their key."""
        given, _ = self.insert_and_map(coordinates.to(self.voxels(key).device), tensor_stride, "given")
        self._parents[given] = key
        return given

    @uncompiled
    def union(self, first: CoordinateMapKey, second: CoordinateMapKey) -> tuple[CoordinateMapKey, Tensor]:
        """Return the key of the union, which starts with the rows of `first`, and the rows of `second` in it."""
        if first.tensor_stride != second.tensor_stride:
            raise EngineError(f"Tensor strides differ: {list(first.tensor_stride)} and {list(second.tensor_stride)}")

        def unite() -> tuple[CoordinateMapKey, Tensor]:
            both = torch.cat([self.voxels(first).coordinates, self.voxels(second).coordinates])
            voxels, _, inverse = CoordinateMap.in_given_order(both)
            return self._add(voxels, first.tensor_stride, "merge", parent=first), inverse[self.size(first) :]

        return self.get_or_compute(("union", first, second), unite)

    @uncompiled
    def samples(self, key: CoordinateMapKey) -> tuple[CoordinateMapKey, Tensor]:
        """Return the key of a set with one row for each sample in ascending order, and each row's sample `[rows]`."""
        return self.get_or_compute(("samples", key), lambda: self._origins(self.voxels(key).coordinates[:, 0]))

    @uncompiled
    def kernel_map_between(
        self, in_key: CoordinateMapKey, out_key: CoordinateMapKey, region: Region, dilation: Ints
    ) -> KernelMap:
        """Return the map that finds each output voxel's neighbours in the input, at `region`'s dilated offsets."""
        region = scaled(region, times(in_key.tensor_stride, dilation))
        cache_key = ("neighbours", in_key, out_key, region)
        return self.get_or_compute(cache_key, lambda: self.voxels(out_key).neighbours_in(self.voxels(in_key), region))

    def _ancestors(self, key: CoordinateMapKey) -> Iterator[CoordinateMapKey]:
        while key in self._parents:
            yield (key := self._parents[key])

    def _origins(self, batch_indices: Tensor) -> tuple[CoordinateMapKey, Tensor]:
        """All sets with the same samples share one key, so that what is pooled from them can be joined."""
        samples, places = batch_indices.unique(return_inverse=True)
        origins = torch.nn.functional.pad(samples[:, None], (0, self.D))
        return self.get_or_compute(("origins", *samples.tolist()), lambda: self.insert_and_map(origins, 0)[0]), places

    def _check(self, coordinates: Tensor) -> None:
        refuse_tracing()
        if coordinates.ndim != 2 or coordinates.shape[1] != 1 + self.D:
            raise EngineError(f"coordinates must be [rows, 1 + {self.D}], not {list(coordinates.shape)}")

    def _add(
        self, voxels: CoordinateMap, stride: Ints, name: str, parent: CoordinateMapKey | None = None
    ) -> CoordinateMapKey:
        key = free_key(stride, name, self._maps)
        self._maps[key] = voxels
        if parent is not None:
            self._parents[key] = parent
        return key


def free_key(stride: Ints, name: str, taken: Container[CoordinateMapKey]) -> CoordinateMapKey:
    """Return a key with this stride and name that is not in `taken`, numbering the name if necessary."""
    key, number = CoordinateMapKey(stride, name), 0
    while key in taken:
        number += 1
        key = CoordinateMapKey(stride, f"{name}#{number}")
    return key
