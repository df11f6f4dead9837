"""The points of `TensorField`s, kept beside the voxels that they give."""

from torch import Tensor

from sparse_nonlocal.engine.arguments import PerAxis, per_axis
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.map import CoordinateMap
from sparse_nonlocal.engine.coordinates.points import corners, rows_of, voxels_of
from sparse_nonlocal.engine.coordinates.sets import VoxelSets, free_key
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.kernels.compiling import uncompiled


class VoxelAndPointSets(VoxelSets):
    """The part of `CoordinateManager` that also stores the points of each `TensorField`.

    Fields and sets of voxels are stored separately, so their keys may be equal.
    """

    def __init__(self, D: int) -> None:
        super().__init__(D)
        self._fields: dict[CoordinateMapKey, Tensor] = {}
        self._quantized: dict[tuple[CoordinateMapKey, CoordinateMapKey], tuple[Tensor, Tensor]] = {}

    @uncompiled
    def insert_field(self, coordinates: Tensor, tensor_stride: PerAxis, string_id: str = "") -> CoordinateMapKey:
        """Store a copy of the points `[points, 1 + D]`, and return their new key."""
        self._check(coordinates)
        key = free_key(per_axis("tensor_stride", tensor_stride, self.D), string_id, self._fields)
        self._fields[key] = coordinates.clone()  # the caller may reuse its tensor
        return key

    def points(self, key: CoordinateMapKey) -> Tensor:
        """Return the stored points `[points, 1 + D]` of a field, without copying them."""
        if key not in self._fields:
            raise EngineError(f"This coordinate manager has no field of {key}")
        return self._fields[key]

    def is_field(self, key: CoordinateMapKey, rows: int) -> bool:
        """Return whether `rows` features under `key` belong to a field's points, and not to voxels of the same key."""
        has_voxels = key in self._maps and len(self._maps[key]) == rows
        return key in self._fields and len(self._fields[key]) == rows and not has_voxels

    @uncompiled
    def field_to_sparse_insert_and_map(
        self, field_map_key: CoordinateMapKey, sparse_tensor_stride: PerAxis, sparse_tensor_string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Quantize a field's points into voxels of size `sparse_tensor_stride`.

        Returns:
            The voxels' key, and a pair of each voxel's first point `[voxels]` and each point's voxel `[points]`.
        """
        cell = per_axis("tensor_stride", sparse_tensor_stride, self.D)

        def quantize() -> CoordinateMapKey:
            cells = voxels_of(self.points(field_map_key), cell)
            key, maps = self.insert_and_map(cells, cell, sparse_tensor_string_id)
            self._quantized[field_map_key, key] = maps
            return key

        key = self.get_or_compute(("quantize", field_map_key, cell, sparse_tensor_string_id), quantize)
        return key, self._quantized[field_map_key, key]

    def exists_field_to_sparse(self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey) -> bool:
        """Return whether the voxels of `sparse_map_key` were quantized from the field of `field_map_key`."""
        return (field_map_key, sparse_map_key) in self._quantized

    def field_to_sparse_keys(self, field_map_key: CoordinateMapKey) -> list[CoordinateMapKey]:
        """Return the keys of all sets of voxels that were quantized from a field."""
        return [key for field, key in self._quantized if field == field_map_key]

    def get_field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """Return each voxel's first point `[voxels]` and each point's voxel `[points]`, as quantized earlier."""
        if not self.exists_field_to_sparse(field_map_key, sparse_map_key):
            raise EngineError(f"{sparse_map_key} was not quantized from the field of {field_map_key}")
        return self._quantized[field_map_key, sparse_map_key]

    def field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """Return the voxel rows and the point rows, each `[found]`, of the points that lie in one of the voxels."""
        rows = self.voxel_of_each_point(field_map_key, sparse_map_key)
        found = (rows >= 0).nonzero()[:, 0]
        return rows[found].int(), found.int()

    @uncompiled
    def voxel_of_each_point(self, field_key: CoordinateMapKey, key: CoordinateMapKey) -> Tensor:
        """Return `[points]`: the row of each point's voxel in the set of `key`, or -1 if that set lacks it."""
        if self.exists_field_to_sparse(field_key, key):
            return self._quantized[field_key, key][1]
        if not max(key.tensor_stride):
            raise EngineError("A globally pooled tensor has no voxels. Use MinkowskiBroadcast.")
        return self.get_or_compute(
            ("points in", field_key, key),
            lambda: rows_of(self.voxels(key), voxels_of(self.points(field_key), key.tensor_stride)),
        )

    @uncompiled
    def corners_of_points(self, field_key: CoordinateMapKey) -> CoordinateMapKey:
        """Return the key of all corners of the points' unit cells."""
        cell = (1,) * self.D

        def insert() -> CoordinateMapKey:
            cells, _, _ = CoordinateMap.in_given_order(voxels_of(self.points(field_key), cell))
            return self._add(cells.expand(corners(cell)), cell, "")

        return self.get_or_compute(("corners", field_key), insert)

    @uncompiled
    def samples_of_points(self, field_key: CoordinateMapKey) -> tuple[CoordinateMapKey, Tensor]:
        """Return what `samples` returns, for the points of a field."""
        cache_key = ("samples of points", field_key)
        return self.get_or_compute(cache_key, lambda: self._origins(batch_indices(self.points(field_key))))


def batch_indices(coordinates: Tensor) -> Tensor:
    """Return the first column of `[rows, 1 + D]` coordinates as integers."""
    column = coordinates[:, 0]
    return column.round().int() if column.is_floating_point() else column
