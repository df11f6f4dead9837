"""Downsampling, voxels, tiles, heights and transforms, against answers worked out another way."""

import sys
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sparse_nonlocal.data import Cloud, transforms
from sparse_nonlocal.data.formats.columns import NORMALS
from sparse_nonlocal.data.geometry import downsample as downsampling
from sparse_nonlocal.data.geometry.downsample import downsample
from sparse_nonlocal.data.geometry.height import heights_v1
from sparse_nonlocal.data.geometry.tiles import tiles
from sparse_nonlocal.data.open3d_import import import_open3d
from sparse_nonlocal.data.voxelizer import Voxelizer, field_moments, pooled_statistics
from tests.toy_data import dataset_of, reader, toy_scene, write_las


def random_cloud(seed, rows=300):
    random = np.random.default_rng(seed)
    return Cloud(random.integers(-200, 200, (rows, 3)) / 128, {"heat": random.normal(5, 2, rows)})


def rows_by_cell(points, size):
    groups = defaultdict(list)
    for row, point in enumerate(points):
        groups[tuple(point // size)].append(row)
    return groups


@pytest.mark.slow
@given(st.integers(0, 1000))
def test_downsampling_averages_each_half_voxel(seed):
    cloud = random_cloud(seed)
    merged, merged_into = downsample(cloud, 1.0)
    groups = rows_by_cell(cloud.points, 0.5)
    assert len(merged.points) == len(groups)
    for rows in groups.values():
        (target,) = set(merged_into[rows])
        assert merged.points[target] == pytest.approx(cloud.points[rows].mean(0))
        assert merged.fields["heat"][target] == pytest.approx(cloud.fields["heat"][rows].mean())


def test_downsampling_gives_open3ds_points():
    open3d = import_open3d()
    points = random_cloud(0, rows=5000).points + 1 / 512  # so that none lies on a cell's edge
    anchor = [-2.25] * 3  # Open3D starts its grid half a cell below the lowest point
    theirs = open3d.geometry.PointCloud(open3d.utility.Vector3dVector([*points, anchor])).voxel_down_sample(0.5)
    ours = [*downsample(Cloud(points), 1.0)[0].points.tolist(), anchor]
    np.testing.assert_allclose(sorted(ours), sorted(np.asarray(theirs.points).tolist()))


@pytest.mark.parametrize("rows_at_once", [700, 10**6])
def test_open3d_and_the_sort_give_identical_arrays(monkeypatch, rows_at_once):
    monkeypatch.setattr("sparse_nonlocal.data.geometry.downsample._ROWS_AT_ONCE", rows_at_once)
    cloud = random_cloud(0, rows=50_000)
    (first, rows), (second, same) = (
        downsample(cloud, 0.2, way) for way in (downsampling.group_with_open3d, downsampling.group_by_sorting)
    )
    assert 1000 < len(first.points) < 40_000
    for ours, theirs in ((rows, same), (first.points, second.points), (first.fields["heat"], second.fields["heat"])):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("loads", [True, False])
def test_data_sets_go_through_open3d_where_it_loads_and_predictions_never(loads, monkeypatch, tmp_path):
    path, calls = write_las(tmp_path / "train/a.laz", *toy_scene(np.random.default_rng(0))), []
    with_open3d = downsampling.group_with_open3d
    monkeypatch.setattr(downsampling, "group_with_open3d", lambda keys: calls.append(len(keys)) or with_open3d(keys))
    monkeypatch.setattr(downsampling, "_open3d_loads", downsampling._open3d_loads.__wrapped__)
    if not loads:
        monkeypatch.setitem(sys.modules, "open3d", None)
    scenes = dataset_of("scenes", tmp_path, label_field="classification", ignore=[7])
    predicted = reader(scenes).prepare_file(path).cloud
    assert calls == []
    cached = scenes.prepare(["train"]).split("train")[0].open().cloud
    assert calls == [3000] * loads
    np.testing.assert_array_equal(cached.points, predicted.points)


def test_a_large_cloud_is_downsampled_in_parts(monkeypatch):
    cloud = random_cloud(0, rows=5000)
    cloud.fields["heat"][::3] = np.nan
    monkeypatch.setattr("sparse_nonlocal.data.geometry.downsample._ROWS_AT_ONCE", 700)
    merged, merged_into = downsample(cloud, 1.0)
    for rows in rows_by_cell(cloud.points, 0.5).values():
        (target,), heat = set(merged_into[rows]), cloud.fields["heat"][rows]
        assert merged.points[target] == pytest.approx(cloud.points[rows].mean(0))
        known = heat[np.isfinite(heat)]
        assert merged.fields["heat"][target] == pytest.approx(known.mean() if len(known) else np.nan, nan_ok=True)


def test_a_voxels_features_are_means_over_its_points():
    cloud = random_cloud(0)
    heat = cloud.fields["heat"]
    parts = [field_moments(cloud.select(rows), ["heat"]) for rows in (slice(50), slice(50, None))]
    statistics = pooled_statistics(parts, ["heat"])
    voxels = Voxelizer(0.5, ["xyz", "offset", "heat", "moments"], statistics)(cloud)
    for cell, rows in rows_by_cell(cloud.points, 0.5).items():
        (voxel,) = set(voxels.voxel_of_point[rows])
        centre = cloud.points[rows].mean(0)
        expected = [1, *centre, *(4 * centre - 2 * np.array(cell) - 1), (heat[rows].mean() - heat.mean()) / heat.std()]
        offsets = 4 * cloud.points[rows] - 2 * np.array(cell) - 1
        expected += list((offsets.T @ offsets / len(rows))[np.triu_indices(3)])
        assert tuple(voxels.cells[voxel]) == cell
        assert voxels.features[voxel] == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@given(st.integers(0, 1000), st.integers(1, 200), st.integers(0, 6))
def test_each_row_has_one_owner_that_sees_all_its_neighbours(seed, max_rows, overlap):
    cells = np.random.default_rng(seed).integers(-30, 30, (2, 200))
    near = (np.abs(cells[:, :, None] - cells[:, None]) <= overlap).all(0)
    owners = np.zeros(200, int)
    for rows, owned in tiles(cells, max_rows, overlap):
        owners[rows[owned]] += 1
        assert set(np.flatnonzero(near[rows[owned]].any(0))) <= set(rows)
        assert len(rows) <= max_rows or np.ptp(cells[:, rows[owned]], axis=1).max() < max(overlap, 1)
    assert (owners == 1).all()


def test_the_widest_window_and_the_terrain_see_a_roof_above_sloping_ground():
    x, y = np.mgrid[:160:0.5, :160:0.5].reshape(2, -1)
    roof = (np.abs(x - 80) < 5) & (np.abs(y - 80) < 5)
    *_, widest, terrain = heights_v1(np.stack([x, y, 0.02 * x + 6 * roof], 1), 0.5, np.zeros(len(x), bool)).values()
    np.testing.assert_allclose((0.5 * np.sinh(widest))[x < 130], (6 * roof)[x < 130], atol=0.25)
    np.testing.assert_allclose(0.5 * np.sinh(terrain), 6 * roof, atol=0.15)


NOT_LINEAR = {"Colour", "DropFields", "Elastic", "Gain", "Jitter", "RangeNoise"}


@pytest.mark.parametrize("name", sorted(set(transforms.__all__) - NOT_LINEAR))
def test_normals_stay_perpendicular_to_a_transformed_plane(name):
    normal, random = np.array([1, 2, 2]) / 3, np.random.default_rng(2)  # its first draw makes Mirror mirror
    points = np.cross(np.random.default_rng(0).normal(size=(50, 3)), normal)
    cloud = Cloud(points.copy(), {field: np.full(50, part) for field, part in zip(NORMALS, normal, strict=True)})
    moved = getattr(transforms, name)(**({"per_axis": True} if name == "Scale" else {}))(cloud, random)
    np.testing.assert_array_equal(cloud.points, points)
    assert not np.array_equal(moved.points, points)
    assert (moved.points - moved.points[0]) @ [moved.fields[field][0] for field in NORMALS] == pytest.approx(0)


def test_tilt_thin_and_gain_span_their_ranges():
    cloud, slopes, shares, gains = random_cloud(0, rows=2000), [], [], []
    for random in map(np.random.default_rng, range(100)):
        tilted = transforms.Tilt(slope=0.4)(cloud, random).points
        np.testing.assert_array_equal(tilted[:, :2], cloud.points[:, :2])
        slopes.append(np.hypot(*np.linalg.lstsq(tilted[:, :2], tilted[:, 2] - cloud.points[:, 2], rcond=None)[0]))
        shares.append(len(transforms.Thin(keep=0.1)(cloud, random).points) / 2000)
        gains.append(transforms.Gain("heat", factor=3)(cloud, random).fields["heat"][0] / cloud.fields["heat"][0])
    for draws, expected in (
        (slopes, [0, 0.2, 0.4]),
        (np.log10(shares), [-1, -0.5, 0]),
        (np.emath.logn(3, gains), [-1, 0, 1]),
    ):
        assert np.percentile(draws, [0, 50, 100]) == pytest.approx(expected, abs=0.12 * np.ptp(expected))
    assert transforms.Tilt(chance=0)(cloud, random) is cloud


@pytest.mark.parametrize("axis", ["x", "y", "z", "-x", "-y", "-z"])
def test_any_axis_is_turned_up_without_mirroring(axis):
    turned = transforms.upright(Cloud(np.eye(3)), axis).points
    assert turned["xyz".index(axis[-1])].tolist() == [0, 0, -1 if "-" in axis else 1]
    assert np.linalg.det(turned) == pytest.approx(1)
