"""The output voxels and the kernel maps of spconv's layers, from the engine's sets of voxels.

As in a dense convolution, the output `o` reads the input `o * stride - padding + k * dilation` with weight `k`.
"""

import itertools
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Ints, times
from sparse_nonlocal.engine.coordinates.map import Box, CoordinateMap
from sparse_nonlocal.engine.coordinates.region import Region
from sparse_nonlocal.errors import EngineError
from sparse_nonlocal.kernels.compiling import refuse_tracing, uncompiled
from sparse_nonlocal.kernels.kernel_map import KernelMap
from sparse_nonlocal.utils.tensor_cache import TensorCache


class Window(NamedTuple):
    """A layer's kernel, with a value for each axis."""

    size: Ints
    stride: Ints
    padding: Ints
    dilation: Ints

    @property
    def partitions(self) -> bool:
        """Whether the windows lie edge to edge from the origin, so that each cell is in exactly one."""
        return self.size == self.stride and not any(self.padding) and max(self.dilation) == 1

    def output_shape(self, shape: list[int]) -> list[int]:
        axes = zip(shape, *self, strict=True)
        return _checked([(n + 2 * pad - spacing * (size - 1) - 1) // step + 1 for n, size, step, pad, spacing in axes])

    def transposed_shape(self, shape: list[int], output_padding: list[int]) -> list[int]:
        """As in spconv and unlike torch, it does not grow with the dilation."""
        axes = zip(shape, self.size, self.stride, self.padding, output_padding, strict=True)
        return _checked([(n - 1) * step - 2 * pad + size + extra for n, size, step, pad, extra in axes])


def _checked(shape: list[int]) -> list[int]:
    if min(shape) < 1:
        raise EngineError(f"The output's spatial_shape would be {shape}. The input is too small for this layer")
    return shape


@cache
def region_of(window: Window) -> Region:
    """Return the offsets in the order of spconv's weights, in which the last axis varies fastest."""
    axes = zip(window.size, window.padding, window.dilation, strict=True)
    return Region(tuple(itertools.product(*(range(-pad, size * step - pad, step) for size, pad, step in axes))))


@dataclass(eq=False)
class Voxels:
    """The distinct voxels of some `indices`, and the maps that start from them.

    Attributes:
        firsts: The first row of each voxel, `[voxels]`, or None if no two rows share a voxel.
        voxel_of_row: `[rows]`, or None likewise.
    """

    distinct: CoordinateMap
    firsts: Tensor | None = None
    voxel_of_row: Tensor | None = None
    _submanifold: dict[Window, KernelMap] = field(default_factory=dict)

    @uncompiled
    def submanifold_map(self, window: Window) -> KernelMap:
        """Return the map from the voxels to themselves."""
        if window not in self._submanifold:
            self._submanifold[window] = self.distinct.neighbours_in(self.distinct, region_of(window))
        return self._submanifold[window]

    @uncompiled
    def strided_map(self, window: Window, shape: list[int]) -> tuple[Tensor, KernelMap]:
        """Return the indices of the outputs within `shape` whose window holds a voxel, and the map to them."""
        scaled = self._scaled_outputs(window, shape)
        indices = scaled.coordinates // scaled.coordinates.new_tensor([1, *window.stride])
        return indices, scaled.neighbours_in(self.distinct, region_of(window))

    def _scaled_outputs(self, window: Window, shape: list[int]) -> CoordinateMap:
        """The outputs' indices, times the stride."""
        places, box = self.distinct.coordinates, self.distinct.box
        axes = zip(box.low[1:], box.high[1:], shape, window.stride, strict=True)
        if window.partitions and all(low >= 0 and high < cells * step for low, high, cells, step in axes):
            return self.distinct.coarsened(window.stride)
        for axis, (cells, size, step, pad, spacing) in enumerate(zip(shape, *window, strict=True), 1):
            moved = places[:, axis, None] + (pad - spacing * torch.arange(size, device=places.device).int())
            places = _spread(places, axis, moved, (moved % step == 0) & (moved >= 0) & (moved < cells * step))
        return CoordinateMap.in_key_order(places, Box.around(places), self.distinct.frame)

    @uncompiled
    def transposed_map(self, window: Window, shape: list[int]) -> tuple[Tensor, KernelMap]:
        """Return the indices of the outputs within `shape` that a voxel reaches, and the map from them."""
        factors, box = (1, *window.stride), self.distinct.box
        box = Box(times(box.low, factors), times(box.high, factors))
        places = self.distinct.coordinates * self.distinct.coordinates.new_tensor(factors)
        scaled = CoordinateMap(places, box, self.distinct.order)
        for axis, (cells, size, _, pad, spacing) in enumerate(zip(shape, *window, strict=True), 1):
            moved = places[:, axis, None] + (spacing * torch.arange(size, device=places.device).int() - pad)
            places = _spread(places, axis, moved, (moved >= 0) & (moved < cells))
        outputs = CoordinateMap.in_key_order(places, Box.around(places))
        return outputs.coordinates, scaled.neighbours_in(outputs, region_of(window))


def _spread(places: Tensor, axis: int, values: Tensor, is_valid: Tensor) -> Tensor:
    """Repeat each row of `places` with each of its valid `values` `[rows, n]` along `axis`."""
    rows, choices = is_valid.nonzero(as_tuple=True)
    places = places.index_select(0, rows)
    places[:, axis] = values[rows, choices]
    return places


def _find_voxels(indices: Tensor) -> Voxels:
    distinct, firsts, voxel_of_row = CoordinateMap.in_given_order(indices)
    return Voxels(distinct, firsts, voxel_of_row) if len(firsts) < len(indices) else Voxels(distinct)


_voxels = TensorCache(_find_voxels)


@uncompiled
def voxels_of(indices: Tensor) -> Voxels:
    """Return the voxels of `indices`. All layers on the same indices share their maps, whatever their `indice_key`."""
    refuse_tracing()
    return _voxels(indices)
