from pathlib import Path

import laspy
import numpy as np
import plyfile
import pytest

from sparse_nonlocal.data.formats import las, read_cloud
from sparse_nonlocal.data.formats.labelled import labelled_name, write_labelled
from sparse_nonlocal.data.formats.provenance import predicted_fields
from sparse_nonlocal.errors import UserError

CODES = np.array([2, 6, 2])
CLASS_COLOURS = np.array([[10, 20, 30], [255, 0, 1], [10, 20, 30]], np.uint8)
POINTS = np.array([[1.0, 5, 3], [2, 4, 9], [7, 8, -1]])


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(las, "CHUNK_ROWS", 2)


@pytest.fixture
def convert(tmp_path):
    """Write a cloud with these fields, and return the path of its labelled version."""

    def convert(suffix, columns=None, points=POINTS, paint=False, **fields):
        np.savez(tmp_path / "a.npz", points=points, **fields)
        destination = tmp_path / f"b{suffix}"
        columns = columns or {"classification": CODES}
        write_labelled(tmp_path / "a.npz", destination, columns, lambda rows: CLASS_COLOURS[rows], paint)
        return destination

    return convert


def read_laz(path):
    return laspy.read(path, laz_backend=laspy.LazBackend.Lazrs)


def rgb(path):
    data = plyfile.PlyData.read(path)["vertex"] if path.suffix == ".ply" else read_laz(path)
    return np.c_[data["red"], data["green"], data["blue"]] / (1 if path.suffix == ".ply" else 257)


def test_names():
    cases = [("d/a.LAZ", None), ("a.b.xyz", None), ("a.laz", "ply"), ("a.ply", "laz")]
    assert [str(labelled_name(Path(name), kind)) for name, kind in cases] == ["d/a.LAZ", "a.b.labels", "a.ply", "a.laz"]
    with pytest.raises(UserError, match="ply, las, laz"):
        labelled_name(Path("a.laz"), "pcd")


def test_a_label_file_holds_the_codes_alone(convert):
    assert convert(".labels", {"predicted": CODES, "confidence": np.ones(3)}).read_text() == "2\n6\n2\n"


def test_a_ply_has_only_types_that_ply_has(convert):
    fields = {"flag": CODES > 2, "half": np.float16([0.5, 1, 2]), "id": CODES + 2**40, "intensity": np.uint16(CODES)}
    columns = {"predicted": CODES, "confidence": np.float32([0.5, 0.25, 1])}
    normals = np.eye(3, dtype="f4")
    points = np.array([[500_000.001, 5_400_000.001, 3], [np.nan, 0, 0], [1, 2, 3]])
    path = convert(".ply", columns, points, normals=normals, name=np.array(["a", "b", "c"]), **fields)
    ply = plyfile.PlyData.read(path)
    assert not ply.text
    assert " ".join(f"{entry.name}:{entry.val_dtype}" for entry in ply["vertex"].properties) == (
        "x:f8 y:f8 z:f8 red:u1 green:u1 blue:u1 nx:f4 ny:f4 nz:f4 "
        "scalar_flag:u1 scalar_half:f4 scalar_id:f8 scalar_intensity:u2 scalar_predicted:i4 scalar_confidence:f4"
    )
    cloud = read_cloud(path)
    np.testing.assert_array_equal(cloud.points, points)
    for name, values in (fields | columns | {"ny": normals[:, 1]}).items():
        np.testing.assert_array_equal(cloud.fields[name], values)


def test_integers_that_a_ply_rounds_are_named(convert, caplog):
    convert(".ply", id=CODES)
    assert not caplog.text
    convert(".ply", time=CODES + 2**60)
    assert "time lost some digits" in caplog.text


@pytest.mark.parametrize(("brightest", "expected"), [(0, None), (255, [51, 51, 255]), (65_535, [0, 0, 255])])
def test_a_laz_becomes_a_ply(tmp_path, brightest, expected):
    data = laspy.create(point_format=7)
    data.x, data.y, data.z = POINTS.T
    data.gps_time, data.classification = [1e9 + 0.001, 2, 3], [1, 1, 1]
    data.red = np.minimum([51, 51, 65_535], brightest)  # Only the last chunk tells 8 bits from 16.
    data.write(tmp_path / "a.laz", laz_backend=laspy.LazBackend.Lazrs)
    write_labelled(tmp_path / "a.laz", tmp_path / "a.ply", {"classification": CODES}, CLASS_COLOURS.__getitem__)
    cloud = read_cloud(tmp_path / "a.ply")
    assert set(cloud.fields) == set(data.point_format.dimension_names) - {"X", "Y", "Z"}
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal([cloud.fields["gps_time"], cloud.fields["classification"]], [data.gps_time, CODES])
    np.testing.assert_array_equal(cloud.fields["red"], expected or CLASS_COLOURS[:, 0])


@pytest.mark.parametrize("suffix", [".ply", ".laz"])
def test_colours_are_the_sources_own_unless_black_or_painted(convert, suffix):
    own = np.array([[0, 51, 255], [1, 2, 3], [200, 100, 0]])
    for stored in (own / 255, own.astype(np.uint8), own.astype(float), own * 257):
        np.testing.assert_array_equal(rgb(convert(suffix, rgb=stored)), own)
    np.testing.assert_array_equal(rgb(convert(suffix, rgb=np.where(own, own / 255, np.nan))), own)
    np.testing.assert_array_equal(rgb(convert(suffix, rgb=np.eye(3, dtype=np.uint8))), np.eye(3))
    for options in ({}, {"rgb": own * 0}, {"rgb": own, "paint": True}):
        np.testing.assert_array_equal(rgb(convert(suffix, **options)), CLASS_COLOURS)


@pytest.mark.parametrize(
    ("extent", "corner", "tolerance"),
    [(0, 0.4, 1e-9), (0.1, 0, 1e-8), (8, -4, 1e-6), (1000, 5_400_000, 1e-4), (3e6, 0, 1e-3), (5.4e6, 0, 1e-2)],
)
def test_a_new_las_keeps_its_coordinates(convert, extent, corner, tolerance):
    points = corner + extent * np.r_[np.random.default_rng(0).random((1, 3)), [[0] * 3, [1] * 3]]
    data = read_laz(convert(".laz", points=points))
    assert (str(data.header.version), data.point_format.id, data.header.are_points_compressed) == ("1.4", 7, True)
    np.testing.assert_allclose(data.xyz, points, atol=tolerance, rtol=0)


def test_fields_go_to_standard_dimensions_only_without_loss(convert):
    standard = {"intensity": [0.0, 7, 65_535], "return_number": [1, 2, 15], "gps_time": [0.1, 2, 3], "nir": [1, 2, 3]}
    extra = {"user_data": [0.5, 1, 2], "number_of_returns": [1, 16, 2], "point_source_id": [-1, 0, 1]}
    extra |= {"scan_angle": [np.nan, 0, 1], "pt_src_id": [4, 5, 6]}
    others = {"classification": [1, 1, 9], "height": np.float32([1, 2, 3]), "seen": [True, False, True]}
    data = read_laz(convert(".las", {"predicted": CODES + 1000}, **standard, **extra, **others))
    expected = standard | {f"{name}_2": values for name, values in extra.items()} | others | {"predicted": CODES + 1000}
    for name, values in expected.items():
        np.testing.assert_array_equal(data[name], values, err_msg=name)
    assert list(data.point_format.extra_dimension_names) == [*(f"{n}_2" for n in extra), "height", "seen", "predicted"]
    assert (data["predicted"].dtype, data["height"].dtype) == (np.int32, np.float32)


def test_rows_that_are_not_finite_are_withheld(convert):
    points = np.array([[np.nan, 0, 0], [1, 5, 3], [2, 4, 9], [99, np.inf, 0]])
    columns = {"classification": np.array([-1, 2, 6, 7])}
    data = read_laz(convert(".laz", columns, points, withheld=[0, 0, 1, 0], rgb=np.ones((4, 3))))
    np.testing.assert_allclose(data.xyz, [[1, 4, 3], [1, 5, 3], [2, 4, 9], [1, 4, 3]])
    assert (list(data.withheld), list(data.classification)) == ([1, 0, 1, 1], [0, 2, 6, 7])


@pytest.mark.parametrize("suffixes", [(".ply", ".ply"), (".laz", ".laz"), (".laz", ".ply"), (".ply", ".laz")])
def test_any_class_name_gets_a_field_of_its_own(convert, tmp_path, suffixes):
    names = {
        "p_low veg": "p_low_veg_2",
        "p_low_veg": "p_low_veg",
        "p_Low_Veg": "p_low_veg_3",
        "p_bâti\nend_header\r\n": "p_bati_end_header",
        "p_地面": "p_",
        "p_建物": "p__2",
        "p_" + "é" * 40 + "1": "p_" + "e" * 30,
        "p_" + "é" * 40 + "2": "p_" + "e" * 28 + "_2",
    }
    columns = {"classification": CODES} | {name: np.full(3, index, "f4") for index, name in enumerate(names)}
    first, second = convert(suffixes[0], columns, **{"pulse width": CODES}), tmp_path / f"c{suffixes[1]}"
    write_labelled(first, second, {name: values + 1 for name, values in columns.items()})
    for added, path in enumerate([first, second]):
        fields = read_cloud(path).fields
        found = {name: values[0] - added for name, values in fields.items() if name.startswith("p_")}
        assert found == {name: index for index, name in enumerate(names.values())}
        np.testing.assert_array_equal(fields["pulse_width"], CODES)


@pytest.mark.parametrize(
    ("suffix", "options", "cause"),
    [
        (".laz", {"columns": {"classification": CODES * 100}}, "a.npz: The code 600 does not fit .*field=NAME"),
        (".laz", {"points": POINTS * [[1], [1], [1e30]]}, "a.npz: The file.s points span 8e.30"),
        (".laz", {"descriptor": np.ones((3, 352))}, "a.npz: The file needs 352 extra dimensions"),
        (".laz", {"columns": {"a": CODES, "b": np.ones(4)}}, r"a.npz: The file has 3 rows .* \[4\] for b"),
        (".ply", {"columns": {"a": CODES[:2]}}, "a.npz: The file has 3 rows"),
        (".ply", {"columns": {"a": CODES + 2**40}}, "a.npz: The code .* does not fit"),
        (".ply", {"columns": {"Red": CODES}}, "a.npz: 'Red' cannot hold labels"),
        (".pcd", {}, "b.pcd: its suffix must be"),
    ],
)
def test_refusals_write_nothing(convert, tmp_path, suffix, options, cause):
    with pytest.raises(UserError, match=cause):
        convert(suffix, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


@pytest.mark.parametrize("suffix", [".las", ".laz", ".ply"])
@pytest.mark.parametrize("source_suffix", [".ply", ".laz"])
def test_columns_without_class_codes(convert, tmp_path, source_suffix, suffix):
    source = convert(source_suffix, depth=np.array([1, 2, 3], np.uint8))
    columns = {"depth": np.array([0.25, np.nan, -1e12]), "Tree Height": np.array([1.5, 2.5, 300], np.float32)}
    write_labelled(source, path := tmp_path / f"c{suffix}", columns, predicted=True)
    cloud = read_cloud(path)
    np.testing.assert_array_equal(cloud.fields["depth"], columns["depth"], strict=True)
    np.testing.assert_array_equal(cloud.fields["tree_height"], columns["Tree Height"], strict=True)
    np.testing.assert_array_equal(cloud.fields["classification"], CODES)
    np.testing.assert_allclose(cloud.points, POINTS)
    assert predicted_fields(path) == {"depth", "tree_height"}


@pytest.mark.parametrize("suffix", [".laz", ".ply"])
def test_the_note_lists_columns_under_their_written_names(convert, tmp_path, suffix):
    write_labelled(
        convert(".laz"), path := tmp_path / f"c{suffix}", {"a b": CODES / 2, "a-b": CODES / 4}, predicted=True
    )
    assert predicted_fields(path) == {"a_b", "a_b_2"} <= set(read_cloud(path).fields)


def test_beside_class_codes_no_column_is_noted_as_predicted(convert, tmp_path):
    write_labelled(convert(".ply"), tmp_path / "c.laz", {"tree": CODES, "confidence": CODES / 8}, predicted=True)
    assert predicted_fields(tmp_path / "c.laz") == {"tree"}


def test_a_ply_is_never_overwritten_by_its_own_labels(convert):
    source = convert(".ply")
    with pytest.raises(UserError, match="overwritten"):
        write_labelled(source, source, {"classification": CODES})
