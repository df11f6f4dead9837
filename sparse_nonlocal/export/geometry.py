"""Voxels, neighbours and samples, as steps of the graph. Every set is in key order, so a sample's rows are together."""

from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Ints, PerAxis, per_axis, times
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.manager import CoordinateManager
from sparse_nonlocal.engine.coordinates.region import Region, scaled
from sparse_nonlocal.export.checks import checked
from sparse_nonlocal.export.neighbours import keys_of, neighbours
from sparse_nonlocal.export.primitives import search, unique


@dataclass
class GraphCoordinates:
    """The traced coordinates `[rows, 1 + D]` of one set of voxels, in place of the engine's `CoordinateMap`."""

    coordinates: Tensor


@dataclass
class Segments:
    """The exportable version of `batch.groups.Groups`: each row's `group` `[rows]`, and `counts` `[groups]`."""

    group: Tensor
    counts: Tensor

    @property
    def starts(self) -> Tensor:
        return self.counts.cumsum(0) - self.counts

    def broadcast(self, values: Tensor) -> Tensor:
        return values.index_select(0, self.group)

    def reduce(self, values: Tensor, mode: str) -> Tensor:
        places, shape = self.group[:, None].expand_as(values), (self.counts.shape[0], values.shape[1])
        if mode == "max":
            return values.new_full(shape, torch.finfo().min).scatter_reduce(0, places, values, "amax")
        total = values.new_zeros(shape).scatter_add(0, places, values)
        return total / self.counts[:, None] if mode == "mean" else total


def distinct(coordinates: Tensor) -> tuple[Tensor, Segments]:
    """Return the first row of each distinct voxel in key order, and the rows grouped by voxel."""
    firsts, *segments = unique(keys_of(coordinates, coordinates.shape[1]))
    return firsts, Segments(*segments)


def floored(values: Tensor, cell: Ints) -> Tensor:
    """Round each column of `values` down to a multiple of its entry in `cell`."""
    return values - torch.remainder(values, torch.tensor(cell))


class GraphManager(CoordinateManager):
    """A coordinate manager whose work is traced into the graph. It holds only the input's voxels and their strides."""

    def __init__(self, coordinates: Tensor) -> None:
        super().__init__(coordinates.shape[1] - 1)
        self.input_key = CoordinateMapKey((1,) * self.D)
        self._voxels = {self.input_key: GraphCoordinates(coordinates.int())}

    def voxels(self, key: CoordinateMapKey) -> Any:
        if key not in self._voxels:
            raise NotImplementedError("it makes new voxels")
        return self._voxels[key]

    def stride(self, key: CoordinateMapKey, stride: PerAxis, string_id: str = "") -> CoordinateMapKey:
        coarse = CoordinateMapKey(times(key.tensor_stride, per_axis("stride", stride, self.D)))
        if coarse not in self._voxels:
            cells = floored(self.voxels(key).coordinates.long(), (1, *coarse.tensor_stride))
            fits = cells.amin((0, 1)) >= torch.iinfo(torch.int32).min
            cells = checked(cells, fits, "coordinates must fit int32 when they are rounded down to a layer's stride")
            self._voxels[coarse] = GraphCoordinates(cells.index_select(0, distinct(cells)[0]).int())
        return coarse

    def groups_of_samples(self, key: CoordinateMapKey) -> Segments:
        def group() -> Segments:
            batch_indices = self.voxels(key).coordinates[:, 0].long()
            if key != self.input_key:  # every set has the input's samples, and torch must know that they are as many
                known = self._voxels[self.pooled_key].coordinates[:, 0].long()
                places = search(known, batch_indices)
                return Segments(places, torch.zeros_like(known).scatter_add(0, places, torch.ones_like(places)))
            firsts, *segments = unique(batch_indices)
            origins = torch.nn.functional.pad(batch_indices.index_select(0, firsts)[:, None], (0, self.D))
            self._voxels[self.pooled_key] = GraphCoordinates(origins.int())
            return Segments(*segments)

        if key != self.input_key:
            self.groups_of_samples(self.input_key)
        return self.get_or_compute(("groups", key), group)

    @property
    def pooled_key(self) -> CoordinateMapKey:
        return CoordinateMapKey((0,) * self.D)

    def samples(self, key: CoordinateMapKey) -> tuple[CoordinateMapKey, Tensor]:
        return self.pooled_key, self.groups_of_samples(key).group

    def table(
        self,
        window: KernelGenerator,
        in_key: CoordinateMapKey,
        out_key: CoordinateMapKey,
        transposed: bool,
        pools: bool,
    ) -> Tensor:
        """`[output rows, offsets]`: the input row plus one, or 0 where there is none."""
        region, dilation = window.region_and_dilation(pools)
        step = times((out_key if transposed else in_key).tensor_stride, dilation)
        region = scaled(region, tuple(-n for n in step) if transposed else step)
        sets = [self.voxels(key).coordinates for key in (in_key, out_key)]
        run = 1 if transposed else _run_length(region, in_key.tensor_stride[0])
        offsets = [step for offset in region.offsets for step in (0, *offset)]
        return self.get_or_compute(
            ("table", in_key, out_key, region), lambda: neighbours(*sets, offsets, 1 + self.D, run)
        )

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("it makes new voxels, or looks points up among them")

    insert_and_map = insert_field = union = prune = expand = interpolation_map_weight = kernel_map_between = _refuse


def _run_length(region: Region, spacing: int) -> int:
    """Return the largest `n` for which the offsets come in runs of `n` adjacent voxels along the first axis."""

    def is_run(start: int, length: int) -> bool:
        x, *others = region.offsets[start]
        return region.offsets[start : start + length] == tuple((x + i * spacing, *others) for i in range(length))

    return max(n for n in range(1, len(region) + 1) if all(is_run(i, n) for i in range(0, len(region), n)))
