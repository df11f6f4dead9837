import struct

import laspy
import numpy as np
import pytest

from sparse_nonlocal.data.formats import las, read_bounds, read_cloud, read_rows
from sparse_nonlocal.data.formats.labelled import write_labelled

LAZRS = laspy.LazBackend.Lazrs
BOUNDS_AT = 179  # In the header: highest x, lowest x, highest y, ...


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(las, "CHUNK_ROWS", 200)


def write_random(path, point_format):
    header = laspy.LasHeader(point_format=point_format, version="1.4")
    header.add_extra_dims([laspy.ExtraBytesParams("Height", "i2"), laspy.ExtraBytesParams("echo", "3u1")])
    content = bytearray(np.random.default_rng(0).bytes(300 * header.point_format.size))
    data = laspy.LasData(header, laspy.PackedPointRecord.from_buffer(content, header.point_format))
    data.write(path, laz_backend=LAZRS)
    return laspy.read(path, laz_backend=LAZRS)


@pytest.mark.parametrize("point_format", [3, 6, 8, 10])
def test_each_field_of_a_laz_can_be_read_alone(tmp_path, point_format):
    data = write_random(tmp_path / "a.laz", point_format)
    expected = {name: data[name] for name in list(data.point_format.standard_dimension_names)[3:]}
    for name, values in (expected | {"height": data["Height"], "echo_2": data["echo"][:, 2]}).items():
        cloud = read_rows(tmp_path / "a.laz", [name])
        assert list(cloud.fields) == [name]
        np.testing.assert_array_equal(cloud.fields[name], values, err_msg=name)
        np.testing.assert_array_equal(cloud.points, data.xyz)


def test_layers_that_are_not_asked_for_stay_compressed(tmp_path, monkeypatch):
    write_random(tmp_path / "a.laz", 8)
    chunks, las_chunks = [], las.las_chunks
    monkeypatch.setattr(las, "las_chunks", lambda reader: chunks.extend(las_chunks(reader)) or chunks)
    read_rows(tmp_path / "a.laz", ["intensity"])
    varied = [name for name in ("intensity", "red", "user_data") if len(np.unique(chunks[0][1][name])) > 10]
    assert varied == ["intensity"]


def test_optional_fields_come_only_if_they_are_numbers(tmp_path, write, refusal):
    text = write("a.csv", "x,y,z,intensity,withheld,classification\n1,2,3,4,1,tree\n")
    cloud = read_rows(text, ["intensity"], ["withheld", "classification", "absent", "intensity"])
    assert {name: values.tolist() for name, values in cloud.fields.items()} == {"intensity": [4], "withheld": [1]}
    assert "no field `absent`" in refusal(text, read_rows, fields=["absent"], optional=["absent"])

    data = write_random(tmp_path / "a.laz", 6)
    cloud = read_rows(tmp_path / "a.laz", [], ["red", "withheld"])
    assert list(cloud.fields) == ["withheld"]
    np.testing.assert_array_equal(cloud.fields["withheld"], data.withheld)


def test_a_mesh_gives_its_vertices(write):
    mesh = write("a.off", "OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n")
    assert read_rows(mesh, []).points.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("kind", "options", "stored", "expected"),
    [
        ("i2", {"no_data": [-9999]}, [5, -9999, 0], {"a": [5, np.nan, 0]}),
        ("u4", {"no_data": [0]}, [2**32 - 1, 0, 1], {"a": [2**32 - 1, np.nan, 1]}),
        ("f4", {"no_data": [-99.9]}, [0.5, -99.9, 0], {"a": [0.5, np.nan, 0]}),
        ("i2", {"no_data": [4], "scales": [0.5], "offsets": [1]}, [6, 4, 0], {"a": [4, np.nan, 1]}),
        ("2u1", {"no_data": [1, 2]}, [[1, 1], [2, 2], [3, 3]], {"a_0": [np.nan, 2, 3], "a_1": [1, np.nan, 3]}),
        ("5u1", {}, np.zeros((3, 5)), {"a_0": [0, 0, 0]}),  # Untyped: its 5 is a size, not the flag for no_data.
    ],
)
def test_declared_no_data_is_nan(tmp_path, kind, options, stored, expected):
    header = laspy.LasHeader(point_format=6)
    header.add_extra_dim(laspy.ExtraBytesParams("a", kind, **options))
    points = laspy.PackedPointRecord.zeros(3, header.point_format)
    points.array["a"] = stored
    laspy.LasData(header, points).write(tmp_path / "a.las")
    fields = read_cloud(tmp_path / "a.las").fields
    for name, values in expected.items():
        np.testing.assert_array_equal(fields[name], values)


def test_bounds_leave_out_rows_that_are_not_finite(write):
    bounds = read_bounds(write("a.xyz", "1 5 3\n-90 nan 90\n2 4 -3\ninf 0 0\n"))
    assert (bounds.dtype, bounds.tolist()) == (np.float64, [[1, 4, -3], [2, 5, 3]])


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ([9, 0, 8, 1, 7, -5], [[0, 1, -5], [9, 8, 7]]),
        *((bad, [[1, 4, -3], [2, 5, 3]]) for bad in ([0] * 6, [1, 2] * 3, [np.nan] * 6, [1e300, -1e300] * 3)),
    ],
)
def test_a_las_header_gives_the_bounds_unless_they_are_impossible(tmp_path, write, stated, expected):
    data = laspy.create(point_format=6)
    data.x, data.y, data.z = np.array([[1.0, 2], [5, 4], [3, -3]])
    data.write(tmp_path / "a.las")
    content = bytearray((tmp_path / "a.las").read_bytes())
    struct.pack_into("<6d", content, BOUNDS_AT, *stated)
    assert read_bounds(write("a.las", content)).tolist() == expected


def test_a_file_without_points_has_no_bounds(tmp_path, refusal):
    laspy.create(point_format=6).write(tmp_path / "a.las")
    assert refusal(tmp_path / "a.las", read_bounds) == "The file holds no points."


def test_a_field_can_be_named_as_its_file_spells_it(write, refusal):
    path = write("a.csv", "x,y,z,label,scalar_Label,R,Return Number\n0,0,0,1,2,3,4\n")
    cloud = read_rows(path, ["scalar_Label", "label", "R"], ["Return Number", "Absent", "RED"])
    found = {name: values.item() for name, values in cloud.fields.items()}
    assert found == {"scalar_Label": 2, "label": 1, "R": 3, "Return Number": 4, "RED": 3}
    assert "no field `scalar_Class`" in refusal(path, fields=["scalar_Class"])


@pytest.mark.parametrize("has_own", [False, True])
def test_a_las_field_is_read_and_written_under_one_spelling(tmp_path, has_own):
    data = laspy.create(point_format=6)
    if has_own:
        data.add_extra_dim(laspy.ExtraBytesParams("Classification", "u1"))
    data.x, data.classification = np.array([1.0, 2]), [5, 6]
    data.write(tmp_path / "a.laz", laz_backend=LAZRS)
    write_labelled(tmp_path / "a.laz", tmp_path / "b.laz", {"Classification": np.array([8, 9])})
    fields = read_rows(tmp_path / "b.laz", ["classification"], ["Classification"]).fields
    assert fields["Classification"].tolist() == [8, 9]
    assert fields["classification"].tolist() == ([5, 6] if has_own else [8, 9])
