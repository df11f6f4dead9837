"""MinkowskiEngine's description of a layer's window."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparse_nonlocal.engine.arguments import Ints, PerAxis, checked_dimension, convert_to_int_list, per_axis, times
from sparse_nonlocal.engine.coordinates.crosses import DEFAULT_CROSS, chosen_cross
from sparse_nonlocal.engine.coordinates.region import Region, cube, cube_with_arms
from sparse_nonlocal.engine.enums import RegionType
from sparse_nonlocal.errors import EngineError

AxisTypes = Sequence[RegionType] | None


class KernelRegion(NamedTuple):
    """A record of a kernel's shape. It exists because MinkowskiEngine exports it, and no layer takes it."""

    kernel_size: PerAxis
    kernel_stride: PerAxis
    kernel_dilation: PerAxis
    region_type: RegionType
    offset: Tensor | None
    dimension: int

    @property
    def D(self) -> int:
        return self.dimension


class KernelGenerator:
    """The window of a convolution or a pooling: its offsets, stride and dilation.

    Offsets are multiplied by the dilation and by the finer side's tensor stride.

    Args:
        kernel_size: The window's size in voxels, as one integer or one for each axis.
        stride: The ratio between the tensor strides of the coarser side and the finer side.
        dilation: The spacing of the window's offsets, in units of the finer side's tensor stride.
        is_transpose: Accepted for compatibility, and has no effect.
        region_type: `HYPER_CUBE`, `HYPER_CROSS`, or `CUSTOM` with either `region_offsets` or `axis_types`.
        region_offsets: The integer offsets `[offsets, D]` of a `CUSTOM` region, in the order of the weights.
        expand_coordinates: Whether the layer creates an output voxel at every place that the window reaches.
        axis_types: For a `CUSTOM` region, `HYPER_CUBE` or `HYPER_CROSS` for each axis.
        dimension: The number of spatial axes, which is required.
    """

    _loaded_cross: str | None = None  # the kind that a layer's loaded weights fit

    def __init__(
        self,
        kernel_size: PerAxis = -1,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        is_transpose: bool = False,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offsets: Tensor | None = None,
        expand_coordinates: bool = False,
        axis_types: AxisTypes = None,
        dimension: int | None = -1,
    ) -> None:
        self.dimension = checked_dimension(dimension)
        self.region_type, self.axis_types = RegionType(region_type), axis_types
        self.region_offsets = torch.IntTensor() if region_offsets is None else torch.as_tensor(region_offsets)
        needs_no_size = self.region_type == RegionType.CUSTOM and self.region_offsets.numel()
        self.kernel_size = list(per_axis("kernel_size", kernel_size, self.dimension, -1 if needs_no_size else 1))
        self.kernel_stride = list(per_axis("stride", stride, self.dimension))
        self.kernel_dilation = list(per_axis("dilation", dilation, self.dimension, minimum=0))
        self.expand_coordinates = expand_coordinates
        self.kernel_volume = len(self.region)

    @property
    def region(self) -> Region:
        """The offsets, before dilation."""
        shape = self.region_type, self.kernel_size, self.region_offsets, self.axis_types, self.dimension
        return region_of(*shape, self._loaded_cross)

    @property
    def pools_by_cell(self) -> bool:
        """Whether size equals stride. Such a pooling covers the coarse voxel's cell, whatever its region."""
        return self.kernel_size == self.kernel_stride and not self.region_offsets.numel()

    def region_and_dilation(self, pools: bool) -> tuple[Region, Ints]:
        """Return the offsets and the dilation that a convolution, or a pooling if `pools`, really uses."""
        if pools and self.pools_by_cell:
            return cube(tuple(self.kernel_size), centred=False), (1,) * self.dimension
        return self.region, tuple(self.kernel_dilation)

    def output_stride(self, tensor_stride: Ints, transposed: bool) -> Ints:
        """Return the tensor stride of a layer's output, given that of its input."""
        if not transposed:
            return times(tensor_stride, self.kernel_stride)
        if any(a % b for a, b in zip(tensor_stride, self.kernel_stride, strict=True)):
            raise EngineError(f"Cannot upsample tensor stride {list(tensor_stride)} by {list(self.kernel_stride)}")
        return tuple(a // b for a, b in zip(tensor_stride, self.kernel_stride, strict=True))

    @property
    def _cross(self) -> str:
        return self._loaded_cross or chosen_cross() or DEFAULT_CROSS

    def _with_cross(self, kind: str) -> "KernelGenerator":
        """Return a copy with another kind of cross. The layers of another network may share this generator."""
        window = copy.copy(self)
        window._loaded_cross = kind
        return window

    @property
    def requires_strided_coordinates(self) -> bool:
        """Whether the stride is 1 on every axis. Despite the name, that is what MinkowskiEngine returns."""
        return max(self.kernel_stride) == 1

    def get_kernel(self, tensor_stride: PerAxis, is_transpose: bool) -> tuple[RegionType, Tensor, int]:
        """Return the region type, the custom offsets and the number of offsets. The arguments have no effect."""
        return self.region_type, self.region_offsets, self.kernel_volume

    def __repr__(self) -> str:
        return (
            f"KernelGenerator(kernel_size={self.kernel_size}, kernel_stride={self.kernel_stride}, "
            f"kernel_dilation={self.kernel_dilation}, region_type={self.region_type!s}, dimension={self.dimension})"
        )


def region_of(
    kind: RegionType,
    size: PerAxis,
    offsets: Tensor | None,
    axis_types: AxisTypes,
    dimension: int,
    cross: str | None = None,
) -> Region:
    """Return the offsets that `KernelGenerator`'s arguments describe. `cross` overrides `SNL_CROSS`."""
    has_offsets = offsets is not None and offsets.numel() > 0
    if kind == RegionType.CUSTOM and offsets is not None and has_offsets:
        if offsets.ndim != 2 or offsets.shape[1] != dimension or offsets.is_floating_point():
            raise EngineError(f"region_offsets must be integers of [offsets, {dimension}], not {offsets}")
        return Region(tuple(map(tuple, offsets.tolist())))
    if has_offsets or (kind == RegionType.HYPER_CUBE and axis_types is not None):
        raise EngineError("region_offsets and axis_types need region_type=RegionType.CUSTOM")
    sizes = tuple(convert_to_int_list(size, dimension))
    if kind == RegionType.HYPER_CUBE:
        return cube(sizes)
    if kind == RegionType.HYPER_CROSS:
        arms = cube_with_arms(sizes, range(dimension))
        return Region(cube(sizes).offsets[: len(arms)]) if (cross or chosen_cross()) == "pypi" else arms
    if axis_types is None or len(axis_types) != dimension:
        raise EngineError(f"RegionType.CUSTOM needs region_offsets, or {dimension} axis_types")
    return cube_with_arms(sizes, tuple(i for i, axis in enumerate(axis_types) if axis == RegionType.HYPER_CROSS))


def get_kernel_volume(
    region_type: RegionType, kernel_size: PerAxis, region_offset: Tensor | None, axis_types: AxisTypes, dimension: int
) -> int:
    """Return the number of offsets in a kernel. The arguments are those of `KernelGenerator`."""
    return len(region_of(region_type, kernel_size, region_offset, axis_types, dimension))


def convert_region_type(
    region_type: RegionType,
    tensor_stride: Any,
    kernel_size: PerAxis,
    up_stride: Any,
    dilation: Any,
    region_offset: Tensor | None,
    axis_types: AxisTypes,
    dimension: int,
    center: bool = True,
) -> tuple[RegionType, Tensor, int]:
    """Return the region type, a custom region's offsets `[offsets, D]`, and the number of offsets.

    The strides, `dilation` and `center` have no effect, since layers apply strides and dilation themselves.
    """
    region = region_of(region_type, kernel_size, region_offset, axis_types, dimension)
    return region_type, torch.IntTensor(region.offsets if region_type == RegionType.CUSTOM else []), len(region)
