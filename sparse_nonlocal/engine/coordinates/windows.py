"""Where a layer with a window puts its output, and which rows feed which."""

from sparse_nonlocal.engine.arguments import Ints, times
from sparse_nonlocal.engine.compiling import refuse_tracing
from sparse_nonlocal.engine.coordinates.kernel_generator import KernelGenerator
from sparse_nonlocal.engine.coordinates.key import CoordinateMapKey
from sparse_nonlocal.engine.coordinates.region import Region, cube, scaled
from sparse_nonlocal.engine.coordinates.sets import VoxelSets, upsampled
from sparse_nonlocal.engine.enums import RegionType
from sparse_nonlocal.engine.kernels.kernel_map import KernelMap
from sparse_nonlocal.engine.ops.convolution import arrange


def slide(
    sets: VoxelSets,
    window: KernelGenerator,
    in_key: CoordinateMapKey,
    out_key: CoordinateMapKey | None,
    transposed: bool = False,
    pools: bool = False,
    multiplies: bool = False,
) -> KernelMap:
    """An `out_key` that is unset is filled in. A transposed layer gets the map from its output, to follow backwards.

    The map is ready for a convolution if the layer `multiplies`, and otherwise for following its links.
    """
    given = out_key if out_key is not None and out_key.is_key_set() else None
    name = _name_of(window), in_key.name, None if given is None else given.name, transposed, pools, multiplies
    found, kernel_map = sets.ask(name, find_map, window, in_key, given, transposed, pools, multiplies)
    if out_key is not None and given is None:
        out_key.fill_in(found)
    return kernel_map


def _name_of(window: KernelGenerator) -> tuple:
    shape = window.region_type, tuple(window.kernel_size), tuple(window.axis_types or ()), window._loaded_cross
    offsets = tuple(window.region_offsets.flatten().tolist()) if window.region_type == RegionType.CUSTOM else ()
    return *shape, offsets, tuple(window.kernel_stride), tuple(window.kernel_dilation), window.expand_coordinates


def find_map(
    sets: VoxelSets,
    window: KernelGenerator,
    in_key: CoordinateMapKey,
    out_key: CoordinateMapKey | None,
    transposed: bool,
    pools: bool,
    multiplies: bool,
) -> tuple[CoordinateMapKey, KernelMap]:
    refuse_tracing()
    if window.dimension != sets.D:
        raise ValueError(f"The layer has dimension {window.dimension}, but its input has {sets.D}")
    out_key = out_key or _output_key(sets, window, in_key, transposed, pools)
    keys = (out_key, in_key) if transposed else (in_key, out_key)
    kernel_map = sets.kernel_map_between(*keys, *region_and_dilation(window, pools))
    if not multiplies:
        _ = kernel_map.links
    elif not sets.is_for_the_compiler:  # which may have it padded first
        arrange(kernel_map)
    return out_key, kernel_map


def output_stride(window: KernelGenerator, in_key: CoordinateMapKey, transposed: bool) -> Ints:
    return (upsampled if transposed else times)(in_key.tensor_stride, tuple(window.kernel_stride))


def pools_by_cell(window: KernelGenerator) -> bool:
    """With size equal to stride, a pooling covers the coarse voxel's own cell, whatever its region and dilation."""
    return window.kernel_size == window.kernel_stride and not window.region_offsets.numel()


def region_and_dilation(window: KernelGenerator, pools: bool) -> tuple[Region, Ints]:
    if pools and pools_by_cell(window):
        return cube(tuple(window.kernel_size), centred=False), (1,) * window.dimension
    return window.region, tuple(window.kernel_dilation)


def _output_key(
    sets: VoxelSets, window: KernelGenerator, key: CoordinateMapKey, transposed: bool, pools: bool
) -> CoordinateMapKey:
    region, dilation = region_and_dilation(window, pools)
    if transposed:
        return sets.unstride(key, region, tuple(window.kernel_stride), dilation, window.expand_coordinates)
    if window.expand_coordinates and not pools:
        return sets.spread(key, scaled(region, times(key.tensor_stride, dilation)), output_stride(window, key, False))
    return sets.stride(key, window.kernel_stride)
