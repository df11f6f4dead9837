import io
import struct
import subprocess
import sys
import tracemalloc
import zipfile

import laspy
import lzf
import numpy as np
import pytest

from sparse_nonlocal.data.formats import SUFFIXES, las, read_cloud
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.open3d_import import import_open3d
from sparse_nonlocal.errors import BadFileError, UserError

UTM = np.array([[500_000.25, 5_400_000 + i / 20, 10.5] for i in range(100)])
UTM_TEXT = "".join(f"{x} {y} {z}\n" for x, y, z in UTM).encode()


def pcd(body, rows, data="ascii", fields="x y z", size="4 4 4", kind="F F F", count="1 1 1"):
    header = f"VERSION .7\nFIELDS {fields}\nSIZE {size}\nTYPE {kind}\nCOUNT {count}\nWIDTH {rows}\nHEIGHT 1\n"
    if data == "binary_compressed":
        packed = lzf.compress(body, 2 * len(body) + 16)
        body = struct.pack("<II", len(packed), len(body)) + packed
    return f"{header}POINTS {rows}\nDATA {data}\n".encode() + body


def ply(body, rows, data="ascii", kind="float", more=""):
    axes = "".join(f"property {kind} {axis}\n" for axis in "xyz")
    return f"ply\nformat {data} 1.0\nelement vertex {rows}\n{axes}{more}end_header\n".encode() + body


def npy(array, rows=None):
    file = io.BytesIO()
    shape = array.shape if rows is None else (rows, *array.shape[1:])
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array) | {"shape": shape})
    return file.getvalue() + array.tobytes()


def npz(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.npy", content)
    return file.getvalue()


def las_bytes(points, rows=None, compress=False, **fields):
    data = laspy.create(point_format=7, file_version="1.4")
    data.header.scales, data.header.offsets = [0.01] * 3, [500_000, 5_400_000, 0]
    if len(points):
        data.x, data.y, data.z = points.T
    for name, values in fields.items():
        data[name] = values
    file = io.BytesIO()
    data.write(file, do_compress=compress, laz_backend=laspy.LazBackend.Lazrs)
    if rows is not None:
        struct.pack_into("<Q", file.getbuffer(), 247, rows)
    return file.getvalue()


# Each writes the UTM points under a header that claims `rows`.
CLAIMING = {
    "text.pts": lambda rows: f"{rows}\n".encode() + UTM_TEXT,
    "text.off": lambda rows: f"OFF\n{rows} 0 0\n".encode() + UTM_TEXT,
    "text.pcd": lambda rows: pcd(UTM_TEXT, rows),
    "upper.pcd": lambda rows: pcd(UTM_TEXT, rows, fields="X Y Z"),
    "binary.pcd": lambda rows: pcd(UTM.tobytes(), rows, "binary", size="8 8 8"),
    "compressed.pcd": lambda rows: pcd(UTM.T.tobytes(), rows, "binary_compressed", size="8 8 8"),
    "text.ply": lambda rows: ply(UTM_TEXT, rows),
    "little.ply": lambda rows: ply(UTM.tobytes(), rows, "binary_little_endian", "double", "comment é\n"),
    "big.ply": lambda rows: ply(UTM.astype(">f8").tobytes(), rows, "binary_big_endian", "double"),
    "a.npy": lambda rows: npy(UTM, rows),
    "a.npz": lambda rows: npz(points=npy(UTM, rows)),
    "a.las": lambda rows: las_bytes(UTM, rows),
    "a.laz": lambda rows: las_bytes(UTM, rows, compress=True),
}


@pytest.mark.parametrize("name", CLAIMING)
def test_utm_points_5_cm_apart_stay_apart(write, name):
    points = read_cloud(write(name.upper(), CLAIMING[name](100))).points
    np.testing.assert_allclose(points, UTM, rtol=0, atol=1e-8)
    assert len(np.unique(np.floor(points / 0.04), axis=0)) == 100


@pytest.mark.parametrize("name", CLAIMING)
def test_a_header_that_promises_too_much_is_refused(write, refusal, name):
    refusal(write(name, CLAIMING[name](101)))
    assert "the limit is 2,000,000,000" in refusal(write(name, CLAIMING[name](10**12)))


@pytest.mark.parametrize("name", [name for name in CLAIMING if name.endswith((".pcd", ".las", ".laz"))])
def test_a_header_that_promises_too_little_is_refused(write, refusal, name):
    assert "promises 99 rows" in refusal(write(name, CLAIMING[name](99)))


@pytest.mark.parametrize("name", CLAIMING)
def test_a_file_cut_short_is_refused(write, refusal, name):
    content = CLAIMING[name](100)
    for length in np.linspace(1, len(content) - 40, 12, dtype=int):
        refusal(write(name, content[:length]))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_missing_empty_and_foreign_files_are_refused(tmp_path, write, refusal, suffix):
    if suffix == ".e57":
        pytest.importorskip("pye57")
    assert "No such file" in refusal(tmp_path / f"a{suffix}")
    assert "empty" in refusal(write(f"a{suffix}", b""))
    refusal(write(f"a{suffix}", np.random.default_rng(0).bytes(1001)))
    refusal(write(f"a{suffix}", "<html>Not found</html>"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.pcd", pcd(b"", 0)),
        ("a.pcd", pcd(b"", 0, "binary")),
        ("a.ply", ply(b"", 0)),
        ("a.ply", ply(b"", 0, "binary_little_endian")),
        ("a.off", "OFF\n0 0 0\n"),
        ("a.csv", "Site 12\nx;y;z;intensity\n"),
        ("a.txt", "//X Y Z\n0\n"),
        ("a.pts", "0\n"),
        ("a.obj", "# nothing\n"),
        ("a.stl", bytes(84)),
        ("a.stl", "solid a\nendsolid a\n"),
        ("a.npy", npy(UTM[:0])),
        ("a.laz", las_bytes(UTM[:0], compress=True)),
    ],
    ids=lambda value: value if "." in str(value)[:2] else "",
)
def test_a_cloud_with_no_points_is_refused(write, refusal, name, content):
    assert refusal(write(name, content)) == "The file holds no points."


def test_an_unknown_format_lists_the_known_ones(write, refusal):
    assert ".laz" in refusal(write("a.rcp", "1 2 3"))


@pytest.mark.parametrize("name", ["text.pcd", "text.ply", "text.off"])
def test_text_formats_survive_an_editor(write, name):
    content = b"\xef\xbb\xbf" + CLAIMING[name](100).replace(b"\n", b" \r\n\r\n").replace(b".25 ", b".25\t ")
    assert read_cloud(write(name, content)).points.tolist() == UTM.tolist()


def test_nan_rows_of_an_organised_pcd_keep_their_place(write):
    content = pcd(b"1 2 3 7\nnan nan nan 8\n4 5 6 9\n", 3, "ascii", "x y z label", "4 4 4 4", "F F F U", "1 1 1 1")
    cloud = read_cloud(write("a.pcd", content))
    np.testing.assert_array_equal(cloud.points[:, 0], [1, np.nan, 4])
    assert cloud.fields["label"].tolist() == [7, 8, 9]


@pytest.mark.parametrize(
    ("data", "kind", "body"),
    [
        ("binary", "F", struct.pack("<3fI", 1, 2, 3, 0xFF902030)),  # As a float, these bits are NaN.
        ("binary", "U", struct.pack("<3fI", 1, 2, 3, 0xFF902030)),
        ("ascii", "F", b"1 2 3 %d" % 0xFF902030),
        ("ascii", "F", b"1 2 3 %.9g" % struct.unpack("<f", struct.pack("<I", 0x902030))),
    ],
)
def test_packed_pcd_colour_is_unpacked(write, data, kind, body):
    fields = read_cloud(write("a.pcd", pcd(body, 1, data, "x y z rgb", "4 4 4 4", f"F F F {kind}", "1 1 1 1"))).fields
    assert {name: values.item() for name, values in fields.items()} == {"red": 0x90, "green": 0x20, "blue": 0x30}


@pytest.mark.parametrize(
    ("data", "values"),
    [("binary", [1, 2, 3, 7, 8, 4, 5, 6, 9, 0]), ("binary_compressed", [1, 4, 2, 5, 3, 6, 7, 8, 9, 0])],
)
def test_a_pcd_field_of_several_parts_is_split(write, data, values):
    content = pcd(np.float32(values).tobytes(), 2, data, "x y z h", "4 4 4 4", "F F F F", "1 1 1 2")
    fields = read_cloud(write("a.pcd", content)).fields
    assert {name: values.tolist() for name, values in fields.items()} == {"h_0": [7, 9], "h_1": [8, 0]}


@pytest.mark.parametrize("data", ["ascii", "binary"])
@pytest.mark.parametrize(
    "header",
    [
        "VERSION .5\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 2\nHEIGHT 1\nPOINTS 2",
        "# .PCD v.5\nCOLUMNS x y z\nPOINTS 2",
        "FIELDS x y z\nSIZE 4 4 4\nTYPE f f f\nWIDTH 1\nHEIGHT 2",
        "FIELDS x _ y z _\nSIZE 4 1 4 4 1\nTYPE F U F F U\nCOUNT 1 0 1 1 0\nWIDTH 2\nPOINTS 2",
    ],
)
def test_pcd_headers_that_pcl_reads(write, header, data):
    body = b"1 2 3\n4 5 6\n" if data == "ascii" else struct.pack("<6f", 1, 2, 3, 4, 5, 6) + bytes(100)
    cloud = read_cloud(write("a.pcd", f"{header}\nDATA {data}\n".encode() + body))
    assert (cloud.points.tolist(), cloud.fields) == ([[1, 2, 3], [4, 5, 6]], {})


@pytest.mark.parametrize(
    ("data", "values"),
    [
        ("binary", [1, 2, 3, 0, 7, 4, 5, 6, 0, 8]),
        ("binary_compressed", [1, 4, 2, 5, 3, 6, 7, 8]),
        ("binary_compressed", [1, 4, 2, 5, 3, 6, 0, 0, 7, 8]),
    ],
)
def test_pcd_padding_is_skipped(write, data, values):
    content = pcd(np.float32(values).tobytes(), 2, data, "x y z _ a", "4 4 4 1 4", "F F F U F", "1 1 1 4 1")
    assert {name: v.tolist() for name, v in read_cloud(write("a.pcd", content)).fields.items()} == {"a": [7, 8]}


@pytest.mark.parametrize(("kind", "colour"), [("F", 0xFF902030), ("U", 0xFF902030), ("F", 1.32358581e-38)])
def test_one_nan_colour_leaves_the_others(write, kind, colour):
    body = f"1 2 3 {colour}\n4 5 6 nan\n".encode()
    cloud = read_cloud(write("a.pcd", pcd(body, 2, "ascii", "x y z rgb", "4 4 4 4", f"F F F {kind}", "1 1 1 1")))
    np.testing.assert_array_equal(list(cloud.fields.values()), [[0x90, np.nan], [0x20, np.nan], [0x30, np.nan]])


def test_a_gaussian_splat_has_colours(write):
    more = "".join(f"property float f_dc_{index}\n" for index in range(3))
    fields = read_cloud(write("a.ply", ply(b"1 2 3 0 0.886227 -9\n", 1, more=more))).fields
    assert [fields[name].item() for name in ("red", "green", "blue")] == pytest.approx([127.5, 191.25, 0])


def test_ply_fields_get_standard_names(write, refusal):
    more = "property uchar diffuse_red\nproperty float scalar_Return_Number\nproperty int scalar_Label\n"
    path = write("a.ply", ply(b"1 2 3 4 5 6\n", 1, more=more))
    assert {name: v.item() for name, v in read_cloud(path).fields.items()} == {"red": 4, "return_number": 5, "label": 6}
    assert list(read_cloud(path, fields=["label"]).fields) == ["label"]
    assert (
        refusal(path, fields=["class"])
        == "The file has no field `class`. It has x, y, z, red, return_number and label."
    )


@pytest.mark.parametrize(
    ("arrays", "names"),
    [
        ({"arr_0": [[1, 2, 3, 4]]}, ["column4"]),
        ({"colors": [[4, 5, 6]], "xyz": [[1, 2, 3]], "Label": [[7]], "scale": 2}, ["red", "green", "blue", "label"]),
        ({"X": [1], "Y": [2], "Z": [3], "normals": [[4, 5, 6]], "other": [1, 2]}, ["nx", "ny", "nz"]),
        ({"scan": np.rec.fromarrays([[1], [2], [3], [4]], names="x,y,z,Intensity")}, ["intensity"]),
    ],
)
def test_npz_layouts(tmp_path, arrays, names):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    cloud = read_cloud(tmp_path / "a.npz")
    assert cloud.points.tolist() == [[1, 2, 3]]
    assert {key: values.item() for key, values in cloud.fields.items()} == {key: i for i, key in enumerate(names, 4)}


@pytest.mark.parametrize("faces", [2, 100])
def test_an_npz_may_hold_a_mesh_beside_its_points(tmp_path, faces):
    mesh = np.zeros(faces, [("v1", "i4"), ("v2", "i4"), ("v3", "i4")])
    np.savez(tmp_path / "a.npz", mesh=mesh, points=np.rec.fromarrays(UTM.T, names="x,y,z"))
    cloud = read_cloud(tmp_path / "a.npz")
    assert (cloud.points.tolist(), cloud.fields) == (UTM.tolist(), {})


def test_a_rust_panic_names_the_file_and_an_interrupt_passes(write):
    path = write("a.laz", "LASF")
    with pytest.raises(BadFileError, match=r"a\.laz: The file is damaged.*no chunk table"), naming_file(path):
        raise type("PanicException", (BaseException,), {})("no chunk table")
    with pytest.raises(KeyboardInterrupt), naming_file(path):
        raise KeyboardInterrupt


LAYOUTS = {
    "image": lambda table: table.reshape(13, 14, -1),
    "planes": lambda table: table.T.reshape(-1, 13, 14),
    "transposed": lambda table: table.T,
    "batch of one": lambda table: table[None],
    "transposed batch of one": lambda table: table.T[None],
    "OpenCV": lambda table: table[:, None],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arrays_of_other_layouts_give_their_points_in_order(tmp_path, layout):
    points = np.random.default_rng(0).uniform(0, 100, (182, 3))
    arranged, codes, colours = LAYOUTS[layout], np.arange(182), np.arange(546).reshape(182, 3)
    np.save(tmp_path / "a.npy", arranged(np.column_stack([points, codes])))
    cloud = read_cloud(tmp_path / "a.npy")
    assert (cloud.points.tolist(), cloud.fields["column4"].tolist()) == (points.tolist(), codes.tolist())

    fields = {"label": arranged(codes[:, None]).squeeze(), "rgb": arranged(colours)}
    np.savez(tmp_path / "a.npz", points=arranged(points), pose=np.eye(4), **fields)
    cloud = read_cloud(tmp_path / "a.npz")
    assert (cloud.points.tolist(), list(cloud.fields)) == (points.tolist(), ["label", "red", "green", "blue"])
    assert (cloud.fields["label"].tolist(), cloud.fields["green"].tolist()) == (codes.tolist(), colours[:, 1].tolist())


def test_an_npz_may_hold_an_image_for_each_axis(tmp_path):
    np.savez(tmp_path / "a.npz", **dict(zip("xyz", UTM.T.reshape(3, 4, 25), strict=True)))
    assert read_cloud(tmp_path / "a.npz").points.tolist() == UTM.tolist()


@pytest.mark.parametrize(
    ("data", "body"), [("ascii", b"1 2 3\n"), ("binary_little_endian", np.float32([1, 2, 3]).tobytes())]
)
def test_the_ply_element_with_coordinates_holds_the_points(write, refusal, data, body):
    content = ply(body, 1, data).replace(b"vertex", b"testing")
    assert read_cloud(write("a.ply", content)).points.tolist() == [[1, 2, 3]]
    second = b"element other 0\nproperty float x\nproperty float y\nproperty float z\nend_header"
    assert "but has: testing, other" in refusal(write("a.ply", content.replace(b"end_header", second)))
    assert "but has: testing" in refusal(write("a.ply", content.replace(b"float z", b"float w")))


@pytest.mark.parametrize(
    "shape", [(16, 210), (48, 64), (256, 192), (2, 100), (3, 10), (4, 3, 30), (3, 5, 6), (8, 100, 3), (16, 20, 20, 3)]
)
def test_an_array_whose_columns_could_lie_along_another_axis_is_refused(write, refusal, shape):
    content = npy(np.random.default_rng(0).random(shape))
    assert f"shape {list(shape)}" in refusal(write("a.npy", content))
    assert f"shape {list(shape)}" in refusal(write("a.npz", npz(points=content)))


@pytest.mark.parametrize("shape", [(1, 3), (2, 6), (3, 3), (10, 3), (13, 12), (100, 16), (2000, 256)])
def test_a_table_with_a_row_for_each_point_is_read(write, shape):
    table = np.random.default_rng(0).random(shape)
    np.testing.assert_array_equal(read_cloud(write("a.npy", npy(table))).points, table[:, :3])


def test_arrays_of_unclear_layout_are_refused(write, refusal):
    assert "one row for each point" in refusal(write("a.npy", npy(np.zeros((480, 640)))))
    assert "one row for each point" in refusal(write("a.npy", npy(np.zeros((32, 32, 32)))))
    assert "one row for each point" in refusal(write("a.npy", npy(np.zeros(30))))
    assert "a picture" in refusal(write("a.npy", npy(np.ones((20, 30, 3), np.uint8))))
    assert "differ in shape" in refusal(write("a.npz", npz(x=npy(UTM[:, 0]), y=npy(UTM[:, 1]), z=npy(UTM))))
    assert "but has: a, b" in refusal(write("a.npz", npz(a=npy(UTM), b=npy(UTM))))


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_pickles_are_never_loaded(tmp_path, refusal, name, save):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    save(tmp_path / name, np.array([Marker()]))
    assert "pickled" in refusal(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(("name", "width"), [("a.bin", 4), ("a.pcd.bin", 5)])
def test_raw_scans(write, refusal, name, width):
    table = np.arange(20, dtype="<f4").reshape(-1, width)
    cloud = read_cloud(write(name, table.tobytes()))
    assert cloud.points.tolist() == table[:, :3].tolist()
    assert cloud.fields["intensity"].tolist() == table[:, 3].tolist()
    assert "cut short" in refusal(write(name, table.tobytes()[:-4]))


def test_laz_is_read_in_little_more_memory_than_the_result(write, refusal, monkeypatch):
    monkeypatch.setattr(las, "CHUNK_ROWS", 3000)
    points, codes = np.tile(UTM, (1000, 1)), np.arange(100_000) % 251
    path = write("a.laz", las_bytes(points, compress=True, classification=codes))
    tracemalloc.start()
    cloud = read_cloud(path, fields=["classification"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * 25 * len(points)
    np.testing.assert_allclose(cloud.points, points, rtol=0, atol=1e-8)
    assert {name: values.tolist() for name, values in cloud.fields.items()} == {"classification": codes.tolist()}
    assert "It has x, y, z, intensity, return_number" in refusal(path, fields=["label"])


@pytest.mark.parametrize("part", ["variable-length records", "sizes for a point", "table of compressed chunks"])
def test_a_laz_that_asks_for_gigabytes_is_refused(write, refusal, part):
    content = bytearray(las_bytes(UTM, compress=True))
    (table,) = struct.unpack_from("<q", content, struct.unpack_from("<I", content, 96)[0])
    highest_byte = {"variable-length records": 103, "sizes for a point": 106, "table of compressed chunks": table + 7}
    content[highest_byte[part]] = 200
    assert part in refusal(write("a.laz", content))


def test_importing_the_readers_imports_no_format_library():
    libraries = {"open3d", "pandas", "trimesh", "laspy", "plyfile", "lzf", "pye57"}
    code = f"import sys, sparse_nonlocal.data.formats; print(sorted({libraries} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_open3d_without_its_system_libraries_names_the_packages(tmp_path, write, monkeypatch):
    write("open3d.py", "raise ImportError('libusb-1.0.so.0: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "open3d", raising=False)
    with pytest.raises(UserError, match=r"libusb-1\.0\.so\.0.*apt-get install .*libgl1 .*libusb-1\.0-0"):
        import_open3d()
    assert len(read_cloud(write("a.xyz", UTM_TEXT)).points) == 100
