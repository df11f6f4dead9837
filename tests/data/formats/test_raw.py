import pickle
from functools import partial

import numpy as np
import pytest

from sparse_nonlocal.data.formats import read_bounds, read_cloud, read_rows
from sparse_nonlocal.data.formats.labelled import write_labelled


def street(width, rows=600):
    """Coordinates, then colours, then numbers from 0 to 1."""
    low, high = [-40, -40, -2, 50, 50, 50, *[0] * 10], [40, 40, 3, 255, 255, 255, *[1] * 10]
    return np.random.default_rng(width).uniform(low[:width], high[:width], (rows, width)).astype("<f4")


def spinning_scan(elevations):
    """Each beam in turn, at every azimuth: rows that repeat themselves, as those of a wrong width do."""
    azimuth, elevation = (grid.ravel() for grid in np.meshgrid(np.arange(360), elevations, indexing="ij"))
    azimuth, elevation = np.radians(azimuth), np.radians(elevation)
    reach = np.where(elevation < 0, 1.8 / np.abs(np.sin(elevation)), 30).clip(0, 30)
    x, y = reach * np.cos(elevation) * np.cos(azimuth), reach * np.cos(elevation) * np.sin(azimuth)
    intensity = np.random.default_rng(0).random(len(x))
    return np.stack([x, y, reach * np.sin(elevation), intensity], axis=1).astype("<f4")


@pytest.mark.parametrize("width", [3, 5, 6, 7, 8, 9, 10])
def test_rows_of_another_width_are_refused(write, refusal, width):
    message = refusal(write("a.bin", street(width).tobytes()))
    assert f"{width} numbers a row" in message
    assert "data.bin_fields" in message
    assert "data.bin_fields" in refusal(write("a.bin", street(width, 601).tobytes()))


def test_float64_and_kitti_rows_under_a_nuscenes_name_are_refused(write, refusal):
    assert "float32 coordinates" in refusal(write("a.bin", street(4).astype("<f8").tobytes()))
    assert "4 numbers a row" in refusal(write("a.pcd.bin", street(4).tobytes()))


@pytest.mark.parametrize(
    "content",
    [
        b"-----BEGIN CERTI",
        b"1.5 2.5 3.5 4.5\n" * 4,
        np.arange(1, 17, dtype="<i4").tobytes(),
        pickle.dumps({"weight": [0.5]}, protocol=2).ljust(48, b"."),
        b"\x7fELF\2\1\1".ljust(32, b"\0"),
    ],
)
def test_small_files_of_other_programs_are_refused(write, refusal, content):
    assert "float32 coordinates" in refusal(write("a.bin", content))


def test_the_buffer_of_a_gltf_is_no_scan(write, refusal):
    write("a.gltf", "{}")
    assert "part of a.gltf" in refusal(write("a.bin", street(4).tobytes()))


@pytest.mark.parametrize(
    "table",
    [
        *(street(4, rows) for rows in (1, 3, 30, 6300)),
        np.random.default_rng(0).random((2520, 4), np.float32),
        np.where(np.arange(600)[:, None] % 3, street(4), np.nan),
        spinning_scan([-15, 1, -13, 3, -11, 5, -9, 7, -7, 9, -5, 11, -3, 13, -1, 15]),
        spinning_scan([-20, -5, 10]),
        spinning_scan([-20, -10, -5, 10]),
    ],
)
def test_rows_of_four_are_read(write, table):
    np.testing.assert_array_equal(read_cloud(write("a.bin", table.tobytes())).points, table[:, :3])


def test_real_scans_are_read(shared_data):
    for path in shared_data.rglob("*.bin"):
        assert len(read_cloud(path).points) == path.stat().st_size / 16


@pytest.mark.parametrize("suffix", [".ply", ".las"])
def test_named_columns_are_read_and_written(tmp_path, write, refusal, suffix):
    table, names = street(6), ["x", "y", "z", "Range", "g", "time"]
    path = write("a.bin", table.tobytes())
    assert read_rows(path, ["Range"], bin_fields=names).fields["Range"].tolist() == table[:, 3].tolist()
    assert read_bounds(path, bin_fields=names)[1].tolist() == table[:, :3].max(axis=0).tolist()
    assert "named x, y and z" in refusal(path, bin_fields=["a", "b", "c"])

    write_labelled(path, tmp_path / f"b{suffix}", {"label": np.arange(600)}, read=partial(read_cloud, bin_fields=names))
    copy = read_cloud(tmp_path / f"b{suffix}")
    np.testing.assert_allclose(copy.points, table[:, :3], atol=1e-5)
    assert copy.fields["time"].tolist() == table[:, 5].tolist()
