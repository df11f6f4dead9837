"""What LASzip writes, we read. What we write, LASzip and PDAL read."""

import io
import struct
from contextlib import contextmanager

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList

from sparse_nonlocal.data.formats import las, las_writing, read_cloud
from sparse_nonlocal.data.formats.labelled import write_labelled
from sparse_nonlocal.data.formats.las_compression import laz_on_threads
from sparse_nonlocal.data.formats.las_pdal import pdal_advice
from sparse_nonlocal.errors import UserError
from tests.outside import laszip_read, pdal, pdal_read, write_in_compatibility_mode

ROWS, EPSG = 600, 2154
CODES, CONFIDENCE = np.arange(ROWS) % 32, np.linspace(0, 1, ROWS, dtype=np.float32)
FORMATS = {"1.0": range(2), "1.1": range(2), "1.2": range(4), "1.3": range(6), "1.4": range(11), "1.5": range(6, 11)}
KINDS = [(version, number) for version, numbers in FORMATS.items() for number in numbers]
WAVEFORM_FORMATS = (4, 5, 9, 10)
PDAL_KINDS = [kind for kind in KINDS if kind[0] != "1.5" and kind[1] not in WAVEFORM_FORMATS]  # It reads no others.
CLASS_NAMES = b"\x03" + b"low_veg (<1 m)".ljust(15, b"\0")  # which laspy would rewrite


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(las, "CHUNK_ROWS", 250)


def tile(version, point_format, has_extra_bytes=True, rows=ROWS):
    """Random bits. In the second half most fields repeat the last row's, which LAZ encodes in other ways."""
    header = laspy.LasHeader(version=max(version, "1.1"), point_format=point_format)
    header.add_crs(pyproj.CRS(EPSG))
    if has_extra_bytes:
        header.add_extra_dims([laspy.ExtraBytesParams("Deviation", "u2"), laspy.ExtraBytesParams("Width", "i1")])
    random = np.random.default_rng(point_format)
    content = bytearray(random.bytes(rows * header.point_format.size))
    points = laspy.PackedPointRecord.from_buffer(content, header.point_format)
    for name in points.array.dtype.names:
        is_new = (np.arange(rows) <= rows // 2) | (random.random(rows) < 0.3)
        points.array[name] = points.array[name][np.maximum.accumulate(np.arange(rows) * is_new)]
    if point_format in WAVEFORM_FORMATS:  # Some packets follow one another, as a scanner stores them.
        points["wavepacket_size"][-100:], points["wavepacket_offset"][-100:] = 80, 60 + 80 * np.arange(rows)[-100:]
    return laspy.LasData(header, points)


def written_by_laszip(path, data, version=None):
    data.write(path, laz_backend=laspy.LazBackend.Laszip)
    if version == "1.0":
        path.write_bytes((content := path.read_bytes())[:25] + b"\0" + content[26:])
    return path


def assert_same_bits(found, expected, names):
    for name in names:
        assert np.asarray(found[name]).tobytes() == np.asarray(expected[name]).tobytes(), name


def assert_read_as(path, data):
    cloud = read_cloud(path)
    np.testing.assert_array_equal(cloud.points, data.xyz)
    expected = {name.lower(): data[name] for name in list(data.point_format.dimension_names)[3:]}
    assert set(cloud.fields) == set(expected)
    assert_same_bits(cloud.fields, expected, expected)
    assert_same_bits(read_cloud(path, fields=["classification"]).fields, expected, ["classification"])


def assert_labelled_copy(path, data, codes=CODES):
    copy = laszip_read(path)
    assert (copy.point_format.id, str(copy.header.version)) == (data.point_format.id, str(data.header.version))
    np.testing.assert_array_equal(copy.classification, codes)
    assert_same_bits(copy, data, set(data.point_format.dimension_names) - {"classification"})
    np.testing.assert_array_equal(copy.xyz, data.xyz)
    assert copy.header.parse_crs().to_epsg() == EPSG
    return copy


@pytest.mark.parametrize("has_extra_bytes", [False, True], ids=["plain", "extra bytes"])
@pytest.mark.parametrize(("version", "point_format"), KINDS)
def test_laszip_both_ways(tmp_path, version, point_format, has_extra_bytes):
    data = tile(version, point_format, has_extra_bytes)
    source = written_by_laszip(tmp_path / "a.laz", data, version)
    assert_read_as(source, data)
    for name, columns in {"b.laz": {}, "b.las": {}, "c.laz": {"confidence": CONFIDENCE}}.items():
        write_labelled(source, tmp_path / name, {"classification": CODES} | columns, predicted=True)
        assert_same_bits(assert_labelled_copy(tmp_path / name, data), columns, columns)
        assert read_cloud(tmp_path / name).fields["classification"].tolist() == CODES.tolist()


@pytest.mark.parametrize("point_format", [3, 5, 8, 10])
def test_several_chunks_on_threads(tmp_path, monkeypatch, point_format):
    monkeypatch.setattr(las, "CHUNK_ROWS", 50_000)
    monkeypatch.setenv("RAYON_NUM_THREADS", "2")
    data, codes = tile("1.4", point_format, rows=51_000), np.arange(51_000) % 32
    with laz_on_threads(2):
        write_labelled(written_by_laszip(tmp_path / "a.laz", data), tmp_path / "b.laz", {"classification": codes})
    assert_labelled_copy(tmp_path / "b.laz", data, codes)


@pytest.mark.slow
@pytest.mark.parametrize("has_extra_bytes", [False, True], ids=["plain", "extra bytes"])
@pytest.mark.parametrize(("version", "point_format"), PDAL_KINDS)
def test_pdal_opens_a_copy_with_its_crs(tmp_path, version, point_format, has_extra_bytes):
    data = tile(version, point_format, has_extra_bytes)
    data.classification = codes = np.where(CODES == 12, 1, CODES)  # PDAL turns a legacy 12 into a flag.
    columns = {"classification": codes} | ({"confidence": CONFIDENCE} if has_extra_bytes else {})
    write_labelled(written_by_laszip(tmp_path / "a.laz", data, version), tmp_path / "b.laz", columns, predicted=True)
    found, crs = pdal_read(tmp_path / "b.laz", *(["--readers.las.use_eb_vlr=true"] if version < "1.4" else []))
    assert crs.to_epsg() == EPSG
    expected = {"X": data.x, "Z": data.z, "Intensity": data.intensity, "Classification": codes}
    expected |= {"confidence": CONFIDENCE, "Deviation": data["Deviation"]} if has_extra_bytes else {}
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=0, atol=1e-6, err_msg=name)


def test_a_copc_comes_back_as_plain_laz(tmp_path):
    data = tile("1.4", 7)
    data.X, data.Y, data.Z = np.random.default_rng(0).integers(10_000, size=(3, ROWS))
    data.gps_time = np.arange(ROWS)
    pdal("translate", written_by_laszip(tmp_path / "a.laz", data), source := tmp_path / "a.copc.laz")
    assert_read_as(source, data := laszip_read(source))
    write_labelled(source, tmp_path / "b.laz", {"classification": CODES})
    assert_labelled_copy(tmp_path / "b.laz", data)
    found, crs = pdal_read(tmp_path / "b.laz")
    assert (found["Classification"].tolist(), crs.to_epsg()) == (CODES.tolist(), EPSG)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("has_extra_bytes", [False, True], ids=["plain", "extra bytes"])
@pytest.mark.parametrize(("version", "point_format"), [*(("1.4", number) for number in range(6, 11)), ("1.5", 6)])
def test_compatibility_mode_gives_the_true_fields_both_ways(tmp_path, version, point_format, has_extra_bytes, name):
    data, codes = tile(version, point_format, has_extra_bytes), np.arange(ROWS) % 256
    data.header.gps_time_offset = 1400 * (version == "1.5")
    source = write_in_compatibility_mode(written_by_laszip(tmp_path / "true.las", data), tmp_path / name)
    assert laspy.read(source).point_format.id <= 5
    assert_read_as(source, data)
    write_labelled(source, tmp_path / "b.laz", {"classification": codes})
    copy = assert_labelled_copy(tmp_path / "b.laz", data, codes)
    assert (copy.point_format, copy.header.gps_time_offset) == (data.point_format, data.header.gps_time_offset)
    assert not copy.vlrs.get_by_id("lascompatible")


@pytest.mark.parametrize("crs_of", [3, 6], ids=["GeoTIFF", "WKT"])
def test_pdal_gets_the_true_codes_and_the_crs_of_a_file_in_compatibility_mode(tmp_path, crs_of):
    data, codes = tile("1.4", 6, has_extra_bytes=False), np.arange(ROWS) % 256
    data.vlrs[:] = tile("1.4", crs_of, has_extra_bytes=False).vlrs
    source = write_in_compatibility_mode(written_by_laszip(tmp_path / "true.las", data), tmp_path / "a.laz")
    write_labelled(source, tmp_path / "b.laz", {"classification": codes})
    options = [advice.split()[-1].rstrip(".") for advice in pdal_advice(tmp_path / "b.laz", has_new_dimensions=False)]
    assert len(options) == (crs_of == 3)
    found, crs = pdal_read(tmp_path / "b.laz", *options)
    assert (found["Classification"].tolist(), crs.to_epsg()) == (codes.tolist(), EPSG)


@pytest.mark.parametrize("name", ["b.las", "b.laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.3", 4), ("1.4", 9)])
def test_waveforms_and_other_records_are_copied(tmp_path, write, version, point_format, name):
    data, samples = tile(version, point_format), np.random.default_rng(0).bytes(3000)
    data.header.global_encoding.waveform_data_packets_internal = True
    data.vlrs.append(laspy.VLR("LASF_Spec", 0, "names", CLASS_NAMES))
    waveforms = struct.pack("<2x16sHQ32x", b"LASF_Spec", 65535, len(samples)) + samples
    if version == "1.4":
        data.evlrs = VLRList([laspy.VLR("survey", 7, "", b"flown in May"), laspy.VLR("LASF_Spec", 65535, "", samples)])
    data.write(file := io.BytesIO())
    content = bytearray(file.getvalue() + (waveforms if version == "1.3" else b""))
    struct.pack_into("<Q", content, 227, content.index(waveforms))
    content[26:32] = "Forêt".encode()  # the system's name

    write_labelled(write("a.las", content), tmp_path / name, {"classification": CODES, "confidence": CONFIDENCE})
    copy, content = assert_labelled_copy(tmp_path / name, data), (tmp_path / name).read_bytes()
    assert content[copy.header.start_of_waveform_data_packet_record :] == waveforms
    assert CLASS_NAMES in content
    assert [record.user_id for record in copy.evlrs or []] == [record.user_id for record in data.evlrs or []]
    assert_read_as(tmp_path / name, copy)


@pytest.mark.parametrize("name", ["b.las", "b.laz"])
@pytest.mark.parametrize(("version", "point_format"), [("1.2", 1), ("1.3", 4), ("1.4", 6), ("1.5", 10)])
def test_an_empty_copy_opens(tmp_path, refusal, version, point_format, name):
    data = tile(version, point_format, rows=0)
    write_labelled(written_by_laszip(tmp_path / "a.laz", data), tmp_path / name, {"classification": CODES[:0]})
    assert_labelled_copy(tmp_path / name, data, [])
    assert refusal(tmp_path / name) == "The file holds no points."


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
def test_a_file_that_its_writer_did_not_finish_is_not_taken_for_empty(tmp_path, write, refusal, name):
    content = bytearray(written_by_laszip(tmp_path / name, tile("1.2", 1)).read_bytes())
    content[107:131], content[179:227] = bytes(24), bytes(48)  # the counts and the bounds
    assert "promises 0 rows, but it holds more" in refusal(write(name, content[:-3]))


@pytest.mark.parametrize("point_format", [6, 9])
@pytest.mark.parametrize("room", [100, 10_000])
def test_a_write_that_fails_once_leaves_no_copy(tmp_path, monkeypatch, point_format, room):
    class Disk(io.BytesIO):
        has_failed = False

        def write(self, content):
            if self.tell() + len(content) > room and not self.has_failed:
                self.has_failed = True
                raise OSError(28, "No space left on device")
            return super().write(content)

    @contextmanager
    def failing(path, writing=las_writing.writing):
        with writing(path):
            yield Disk()

    monkeypatch.setattr(las_writing, "writing", failing)
    source = written_by_laszip(tmp_path / "a.laz", tile("1.4", point_format))
    with pytest.raises(UserError, match="Cannot write"):
        write_labelled(source, tmp_path / "b.laz", {"classification": CODES})
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", ["b.las", "b.laz", "b.ply"])
def test_pdal_opens_fields_of_any_name(tmp_path, write, name):
    source = write("a.csv", "x,y,z,echo:width (ns)\n1,2,3,4.5\n2,3,4,5.5\n")
    write_labelled(source, tmp_path / name, {"classification": CODES[1:3], "veg: low-1": np.array([0.25, 0.5])})
    found = {name.lower().removeprefix("scalar_"): list(row) for name, row in pdal_read(tmp_path / name)[0].items()}
    assert (found["classification"], found["echo_width_ns"], found["veg_low_1"]) == ([1, 2], [4.5, 5.5], [0.25, 0.5])


@pytest.mark.parametrize("name", ["b.las", "b.laz"])
def test_a_dimension_with_a_colon_in_its_name_is_copied(tmp_path, write, name):
    content = written_by_laszip(tmp_path / "a.las", data := tile("1.4", 6)).read_bytes()
    write_labelled(write("a.las", content.replace(b"Width", b"W:dth")), tmp_path / name, {"my:class": CODES})
    copy = laszip_read(tmp_path / name)
    assert (list(copy["W:dth"]), list(copy["my:class"])) == (list(data["Width"]), list(CODES))
