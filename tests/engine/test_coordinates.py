"""The coordinate code against Python's own sets and dictionaries."""

import itertools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sparse_nonlocal.engine as ME
from sparse_nonlocal.engine.coordinates.region import Region, cube
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.kernels.kernel_map import KernelMap

few = settings(max_examples=50)


@st.composite
def scenes(draw):
    """Two lists of voxels near each other, maybe repeated or none, maybe at the edge of int32; and a window."""
    dimension = draw(st.integers(1, 4))
    centres = [draw(st.sampled_from([0, 100 - 2**31, 2**31 - 100])) for _ in range(dimension)]
    voxels = st.lists(st.tuples(st.sampled_from([0, 2, 5]), *(st.integers(c - 2, c + 2) for c in centres)), max_size=30)
    per_axis = st.tuples(*[st.integers(1, 3)] * dimension)
    return ME.CoordinateManager(dimension), draw(voxels), draw(voxels), draw(per_axis), draw(per_axis)


def insert(manager, voxels):
    return manager.insert_and_map(torch.tensor(voxels, dtype=torch.int32).view(-1, 1 + manager.D))


def voxels_of(manager, key):
    return [tuple(row) for row in manager.get_coordinates(key).tolist()]


@few
@given(scenes())
def test_insertion_keeps_the_first_of_equal_rows_in_order(scene):
    manager, voxels, *_ = scene
    key, (kept, inverse) = insert(manager, voxels)
    distinct = list(dict.fromkeys(voxels))
    assert voxels_of(manager, key) == distinct
    assert kept.tolist() == [voxels.index(voxel) for voxel in distinct]
    assert inverse.tolist() == [distinct.index(voxel) for voxel in voxels]


@few
@given(scenes())
def test_strides_floor_and_compose(scene):
    manager, voxels, _, first, second = scene
    key = manager.stride(manager.stride(insert(manager, voxels)[0], first), second)
    cell = (1, *(a * b for a, b in zip(first, second, strict=True)))
    floored = {tuple(c // s * s for c, s in zip(voxel, cell, strict=True)) for voxel in voxels}
    assert sorted(voxels_of(manager, key)) == sorted(floored)


@few
@given(scenes(), st.booleans())
def test_kernel_maps_and_their_transposes_find_every_neighbour(scene, onto_itself):
    manager, sources, targets, size, dilation = scene
    in_key = insert(manager, sources)[0]
    out_key = in_key if onto_itself else insert(manager, targets)[0]
    kernel_map = manager.kernel_map_between(in_key, out_key, cube(tuple(size)), dilation)

    axes = [[(i - n % 2 * (n // 2)) * d for i in range(n)] for n, d in zip(size, dilation, strict=True)]
    offsets = sorted(itertools.product([0], *axes), key=lambda offset: offset[::-1])

    def table(looking, found, sign):
        rows = {voxel: row for row, voxel in enumerate(voxels_of(manager, found))}
        return [
            [
                rows.get(tuple(c + sign * o for c, o in zip(v, offset, strict=True)), -1)
                for v in voxels_of(manager, looking)
            ]
            for offset in offsets
        ]

    assert kernel_map.table.tolist() == table(out_key, in_key, 1)
    assert kernel_map.transposed.table.tolist() == table(in_key, out_key, -1)
    assert manager.kernel_map_between(in_key, out_key, cube(tuple(size)), dilation) is kernel_map


@few
@given(scenes())
def test_a_union_appends_the_new_rows(scene):
    manager, first, second, *_ = scene
    key, rows = manager.union(insert(manager, first)[0], insert(manager, second)[0])
    both = list(dict.fromkeys(first + second))
    assert voxels_of(manager, key) == both
    assert [both[row] for row in rows] == list(dict.fromkeys(second))


def test_pairs_leave_out_empty_offsets():
    kernel_map = KernelMap(torch.tensor([[2, -1, 0], [-1, -1, -1], [-1, 1, -1]], dtype=torch.int32), 3)
    pairs = [(k, sources.tolist(), targets.tolist()) for k, sources, targets in kernel_map.pairs]
    assert pairs == [(0, [2, 0], [0, 2]), (2, [1], [1])]


def line(*voxels, **options):
    return ME.SparseTensor(torch.ones(len(voxels), 1), torch.tensor(voxels), **options)


def test_unions_of_different_strides_do_not_share_coordinates():
    halve, x = ME.MinkowskiSumPooling(2, 2, dimension=1), line((0, 0))
    halve(x) + halve(line((0, 10), coordinate_manager=x.coordinate_manager))
    union = x + line((0, 21), coordinate_manager=x.coordinate_manager)
    assert halve(union).C.tolist() == [[0, 0], [0, 20]]


def test_derived_sets_are_never_taken_for_each_other():
    halve, prune = ME.MinkowskiSumPooling(2, 2, dimension=1), ME.MinkowskiPruning()
    x = line((0, 0), (0, 5), (0, 9))
    left, right = prune(x, x.C[:, 1] < 5), prune(halve(x), halve(x).C[:, 1] > 0)
    assert halve(left).C[:, 1].tolist() == [0]
    assert halve(right).C[:, 1].tolist() == [4, 8]
    assert halve(halve(left)).C[:, 1].tolist() == [0]

    coarse = line((0, 0), tensor_stride=2)
    wider = ME.MinkowskiGenerativeConvolutionTranspose(1, 1, 3, 2, dimension=1)(coarse)
    other = ME.MinkowskiGenerativeConvolutionTranspose(1, 1, 5, 2, dimension=1)(coarse)
    assert halve(wider).coordinate_map_key == coarse.coordinate_map_key  # where it grew from
    assert halve(other).C[:, 1].tolist() == [-2, 0, 2]


def test_equal_sets_reached_by_different_ways_can_be_joined():
    halve, quarter = (ME.MinkowskiSumPooling(n, n, dimension=1) for n in (2, 4))
    x = line((0, 0), (0, 8), tensor_stride=2)
    assert ME.cat(halve(halve(x)), quarter(x)).F.tolist() == [[1, 1], [1, 1]]
    coarse = line((0, 8), (0, 0), tensor_stride=2)
    finer = ME.MinkowskiPoolingTranspose(2, 2, dimension=1)(coarse)
    assert ME.cat(halve(finer), coarse).F.tolist() == [[2, 1], [2, 1]]


@few
@given(scenes(), st.data())
def test_any_region_finds_every_neighbour(scene, data):
    manager, voxels, *_ = scene
    offsets = data.draw(st.lists(st.tuples(*[st.integers(-3, 3)] * manager.D), min_size=1, max_size=6))
    if data.draw(st.booleans()):
        offsets += [tuple(-step for step in offset) for offset in data.draw(st.permutations(offsets))]
    key = insert(manager, voxels)[0]
    kernel_map = manager.kernel_map_between(key, key, Region(tuple(offsets)), (1,) * manager.D)
    rows = {voxel: row for row, voxel in enumerate(voxels_of(manager, key))}
    for table, sign in (kernel_map.table, 1), (kernel_map.transposed.table, -1):
        moved = [[tuple(c + sign * o for c, o in zip(v, (0, *by), strict=True)) for v in rows] for by in offsets]
        assert table.tolist() == [[rows.get(voxel, -1) for voxel in voxels] for voxels in moved]


def test_inputs_of_different_strides_pool_to_their_own_samples():
    average, coarse = ME.MinkowskiGlobalAvgPooling(), line((0, 0), (1, 0), tensor_stride=2)
    average(coarse)
    pooled = average(line((1, 1), (1, 3), coordinate_manager=coarse.coordinate_manager))
    assert (pooled.C.tolist(), pooled.F.tolist()) == ([[1, 0]], [[1]])


def test_the_caller_may_reuse_its_coordinates():
    coordinates = torch.tensor([[0, 0], [0, 1], [0, 5]], dtype=torch.int32)
    x = ME.SparseTensor(torch.ones(3, 1), coordinates)
    coordinates[2, 1] = 2
    assert ME.MinkowskiSumPooling(3, dimension=1)(x).F.flatten().tolist() == [2, 2, 1]


def test_far_apart_voxels_stay_apart():
    x = line((0, -(10**9), 0), (0, 10**9, 10**9), (0, 10**9 + 1, 10**9), (1, -(10**9), 0))
    assert ME.MinkowskiSumPooling(3, dimension=2)(x).F.flatten().tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize(
    "voxels",
    [[(0, 2**31)], [(0, 1e30)], [(0, torch.nan)], [(0, torch.inf)], [(0, 0, 0, 0), (0, 2**21, 2**21, 2**21)]],
    ids=["int64", "float", "nan", "infinity", "box"],
)
def test_coordinates_out_of_range_are_refused(voxels):
    with pytest.raises(UserError, match="Coordinates"):
        line(*voxels)


def test_a_window_past_int32_is_refused():
    with pytest.raises(UserError, match="int32"):
        ME.MinkowskiSumPooling(3, dimension=1)(line((0, 2**31 - 1), (0, -(2**31))))
