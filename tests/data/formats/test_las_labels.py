import os
import tracemalloc

import laspy
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList

from sparse_nonlocal.data.formats import las, read_cloud
from sparse_nonlocal.data.formats.labelled import write_labelled
from sparse_nonlocal.errors import UserError

LAZRS = laspy.LazBackend.Lazrs
CLASS_NAMES = b"\x03" + b"low_veg (<1 m)".ljust(15, b"\0")
CRS = b'PROJCS["RGF93 / Lambert-93"]\0'


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(las, "CHUNK_ROWS", 400)


def write_tile(path, point_format=6, rows=1000):
    """Write a tile with random bits in every field and flag."""
    header = laspy.LasHeader(point_format=point_format, version="1.4" if point_format > 3 else "1.2")
    header.scales, header.offsets = [0.001, 0.01, 0.1], [600_000, 5_400_000, -7]
    header.add_extra_dim(laspy.ExtraBytesParams("Height", "i2", scales=[0.1], offsets=[5], no_data=[-99]))
    header.add_extra_dim(laspy.ExtraBytesParams("Truth", "u1"))
    header.vlrs += [laspy.VLR("LASF_Spec", 0, "names", CLASS_NAMES), laspy.VLR("LASF_Projection", 2112, "crs", CRS)]
    if point_format > 3:
        header.evlrs = VLRList([laspy.VLR("survey", 7, "notes", b"flown in May")])
    content = bytearray(np.random.default_rng(0).bytes(rows * header.point_format.size))
    data = laspy.LasData(header, laspy.PackedPointRecord.from_buffer(content, header.point_format))
    data.write(path, laz_backend=LAZRS)
    return path


def records(vlrs):
    kept = [vlr for vlr in vlrs or [] if vlr.user_id != "copc" and (vlr.user_id, vlr.record_id) != ("LASF_Spec", 4)]
    return [(vlr.user_id, vlr.record_id, vlr.record_data_bytes()) for vlr in kept]


def assert_only_labels_changed(source, destination, dimension, codes):
    before, after = (laspy.read(path, laz_backend=LAZRS) for path in (source, destination))
    np.testing.assert_array_equal(after[dimension], codes)
    assert set(after.point_format.dimension_names) == {*before.point_format.dimension_names, dimension}
    for name in set(before.point_format.dimension_names) - {dimension}:
        assert np.asarray(after[name]).tobytes() == np.asarray(before[name]).tobytes(), name
    for name in ["scales", "offsets", "version", "uuid", "file_source_id", "system_identifier"]:
        np.testing.assert_array_equal(getattr(after.header, name), getattr(before.header, name))
    assert after.header.global_encoding.value == before.header.global_encoding.value
    assert after.header.are_points_compressed == (destination.suffix == ".laz")
    assert (records(after.vlrs), records(after.evlrs)) == (records(before.vlrs), records(before.evlrs))


@pytest.mark.parametrize(("point_format", "name"), [(0, "a.las"), (3, "a.laz"), (6, "a.las"), (8, "a.laz")])
@pytest.mark.parametrize(("field", "dimension"), [("classification",) * 2, ("truth", "Truth"), ("predicted",) * 2])
def test_only_the_labels_change(tmp_path, point_format, name, field, dimension):
    source, destination = write_tile(tmp_path / name, point_format), tmp_path / "out" / name
    codes = np.arange(1000) % 32
    write_labelled(source, destination, {field: codes})
    assert_only_labels_changed(source, destination, dimension, codes)
    np.testing.assert_array_equal(read_cloud(destination).fields[field], codes)

    assert CLASS_NAMES in destination.read_bytes()
    assert CRS in destination.read_bytes()
    with laspy.open(destination) as reader:
        assert reader.header.vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0].no_data == [-99]
    assert list(destination.parent.iterdir()) == [destination]


@pytest.mark.parametrize("name", ["simple.las", "simple.copc.laz", "1_4_w_evlr.laz", "extrabytes.las"])
@pytest.mark.parametrize("field", ["classification", "predicted"])
def test_files_from_other_tools(shared_data, tmp_path, name, field):
    source = shared_data / "formats" / name
    codes = np.arange(len(read_cloud(source).points)) % 32
    write_labelled(source, tmp_path / name, {field: codes})
    assert_only_labels_changed(source, tmp_path / name, field, codes)


@pytest.mark.parametrize("name", ["b.las", "b.ply"])
def test_memory_does_not_grow_with_the_file(tmp_path, name):
    source, codes = write_tile(tmp_path / "a.las", rows=80_000), np.ones(80_000, np.int64)
    write_labelled(source, tmp_path / name, {"classification": codes})  # Imports take memory too.
    tracemalloc.start()
    write_labelled(source, tmp_path / name, {"classification": codes})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < source.stat().st_size / 4


@pytest.mark.parametrize(
    ("point_format", "codes", "field", "cause"),
    [
        (3, [1, 32], "classification", "code 32 does not fit .* point format 3, which holds 0 to 31. .*field=NAME"),
        (6, [256, 1], "classification", "code 256 does not fit .* 0 to 255"),
        (6, [-1, 1], "classification", "code -1 does not fit"),
        (6, [1, 2, 3], "classification", r"has 2 rows .* shape \[3\]"),
        (6, [1.5, 2], "classification", "classification cannot hold the new values"),
        (6, [1, 2], "height", "scaled"),
        (6, [1, 2], "z", "cannot hold labels"),
        (6, [1, 2], "bit_fields", "two fields named bit_fields"),
    ],
)
def test_bad_codes_are_refused_before_anything_is_written(tmp_path, point_format, codes, field, cause):
    source = write_tile(tmp_path / "a.las", point_format, rows=2)
    with pytest.raises(UserError, match=cause):
        write_labelled(source, tmp_path / "out" / "a.las", {field: np.array(codes)})
    assert list(tmp_path.iterdir()) == [source]


def test_the_source_is_never_overwritten(tmp_path):
    source = write_tile(tmp_path / "a.las", rows=2)
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(UserError, match="overwritten"):
        write_labelled(source, tmp_path / "link" / "a.las", {"classification": np.array([1, 2])})


@pytest.mark.parametrize(
    ("lost_bytes", "cause"), [(3, "a.laz: The file is cut short"), (5000, "a.laz: "), (0, "b.laz: .*No space")]
)
def test_a_failure_leaves_the_earlier_result(tmp_path, monkeypatch, lost_bytes, cause):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    source, destination = write_tile(tmp_path / "a.laz", 6 if lost_bytes == 3 else 3), tmp_path / "b.laz"
    os.truncate(source, source.stat().st_size - lost_bytes)
    destination.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(UserError, match=cause):
        write_labelled(source, destination, {"classification": np.ones(1000, int)})
    assert destination.read_text() == "earlier"
    assert sorted(tmp_path.iterdir()) == [source, destination]


def test_columns_are_added_and_labelling_again_replaces_them(tmp_path):
    source, rng = write_tile(tmp_path / "0.laz"), np.random.default_rng(0)
    before = laspy.read(source, laz_backend=LAZRS)
    for run in (1, 2):
        codes, chances, truth = rng.integers(999, size=1000), rng.random(1000, "f4"), rng.integers(-1, 999, 1000, "i4")
        columns = {"My class": codes, "probability_forêt dense": chances, "truth": truth, "error": codes != truth}
        write_labelled(tmp_path / f"{run - 1}.laz", tmp_path / f"{run}.laz", columns)
        after = laspy.read(tmp_path / f"{run}.laz", laz_backend=LAZRS)
        extra = {info.name: info.dtype for info in after.point_format.extra_dimensions}
        assert extra == {
            "Height": "i2",
            "Truth": "i4",
            "My class": "i4",
            "probability_foret_dense": "f4",
            "error": "u1",
        }
        for name, values in zip(
            ["My class", "probability_foret_dense", "Truth", "error"], columns.values(), strict=True
        ):
            np.testing.assert_array_equal(after[name], values)
        for name in set(before.points.array.dtype.names) - {"Truth"}:
            assert after.points.array[name].tobytes() == before.points.array[name].tobytes(), name


def test_no_data_is_copied_raw_and_no_new_code_is_taken_for_it(tmp_path):
    data = laspy.create(point_format=6)
    data.add_extra_dims([laspy.ExtraBytesParams(name, "i2", no_data=[0]) for name in ("kept", "label")])
    data.x, data.kept = np.array([1, 2]), [0, 5]
    data.write(tmp_path / "a.las")
    write_labelled(tmp_path / "a.las", tmp_path / "b.las", {"label": np.array([0, 1])})
    assert laspy.read(tmp_path / "b.las").kept.tolist() == [0, 5]
    fields = read_cloud(tmp_path / "b.las").fields
    np.testing.assert_array_equal([fields["kept"], fields["label"]], [[np.nan, 5], [0, 1]])


def test_bytes_without_a_description_keep_their_place(tmp_path, write):
    content = write_tile(tmp_path / "a.las", 0).read_bytes()
    source = write("a.las", content.replace(b"LASF_Spec", b"Some_Tool"))
    write_labelled(source, tmp_path / "b.las", {"predicted": np.arange(1000)})
    after = laspy.read(tmp_path / "b.las")
    np.testing.assert_array_equal(after["ExtraBytes"], laspy.read(source)["ExtraBytes"])
    np.testing.assert_array_equal(after["predicted"], np.arange(1000))


@pytest.mark.parametrize(("point_format", "painted"), [(0, 2), (1, 3), (3, 3), (4, 5), (6, 7), (8, 8), (9, 10)])
def test_painting_changes_only_the_colours(tmp_path, point_format, painted):
    source, codes = write_tile(tmp_path / "a.las", point_format), np.arange(1000) % 32
    rgb = np.random.default_rng(0).integers(256, size=(1000, 3), dtype=np.uint8)
    write_labelled(source, tmp_path / "b.las", {"classification": codes}, rgb.__getitem__)
    assert_only_labels_changed(source, tmp_path / "b.las", "classification", codes)

    write_labelled(source, tmp_path / "b.las", {"classification": codes}, rgb.__getitem__, paint=True)
    before, after = laspy.read(source), laspy.read(tmp_path / "b.las")
    assert after.point_format.id == painted
    np.testing.assert_array_equal(np.c_[after.red, after.green, after.blue], rgb.astype(int) * 257)
    for name in set(before.point_format.dimension_names) - {"red", "green", "blue", "classification"}:
        assert np.asarray(after[name]).tobytes() == np.asarray(before[name]).tobytes(), name
    assert records(after.vlrs) == records(before.vlrs)


def test_a_column_that_a_standard_field_cannot_hold_is_refused(tmp_path):
    source = write_tile(tmp_path / "a.las", rows=2)
    with pytest.raises(UserError, match="field intensity cannot hold"):
        write_labelled(source, tmp_path / "b.las", {"a": np.array([1, 2]), "intensity": np.array([0.5, 1])})


@pytest.mark.parametrize(("minor", "paint", "expected"), [(0, False, "1.1"), (1, False, "1.1"), (1, True, "1.2")])
def test_an_old_version_is_raised_only_as_far_as_needed(tmp_path, write, minor, paint, expected):
    content = bytearray(write_tile(tmp_path / "a.las", 1, rows=2).read_bytes())
    content[25] = minor
    source, white = write("a.las", content), np.full((2, 3), 255, np.uint8)
    write_labelled(source, tmp_path / "b.las", {"classification": np.array([2, 6])}, white.__getitem__, paint)
    after = laspy.read(tmp_path / "b.las")
    assert (str(after.header.version), list(after.classification)) == (expected, [2, 6])
    np.testing.assert_array_equal(after.xyz, laspy.read(source).xyz)
