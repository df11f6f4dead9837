"""The output voxels and the offsets of a layer with a sliding window."""

from sparse_nonlocal.engine.arguments import Ints, times
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.region import Region, cube, scaled
from sparse_nonlocal.engine.coordinates.sets import VoxelSets, upsampled


def output_stride(window: KernelGenerator, in_key: CoordinateMapKey, transposed: bool) -> Ints:
    """Return the tensor stride of a layer's output."""
    return (upsampled if transposed else times)(in_key.tensor_stride, tuple(window.kernel_stride))


def pools_by_cell(window: KernelGenerator) -> bool:
    """Return whether size equals stride. Such a pooling covers the coarse voxel's cell, whatever its region."""
    return window.kernel_size == window.kernel_stride and not window.region_offsets.numel()


def region_and_dilation(window: KernelGenerator, pools: bool) -> tuple[Region, Ints]:
    """Return the offsets and the dilation that a convolution, or a pooling if `pools`, really uses."""
    if pools and pools_by_cell(window):
        return cube(tuple(window.kernel_size), centred=False), (1,) * window.dimension
    return window.region, tuple(window.kernel_dilation)


def output_key(
    sets: VoxelSets, window: KernelGenerator, key: CoordinateMapKey, transposed: bool, pools: bool
) -> CoordinateMapKey:
    """Return the key of a layer's output voxels, and create that set if it does not exist."""
    region, dilation = region_and_dilation(window, pools)
    if transposed:
        return sets.upsample(key, region, tuple(window.kernel_stride), dilation, window.expand_coordinates)
    if window.expand_coordinates and not pools:
        return sets.expand(key, scaled(region, times(key.tensor_stride, dilation)), output_stride(window, key, False))
    return sets.stride(key, window.kernel_stride)
