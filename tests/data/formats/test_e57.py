import sys

import numpy as np
import pytest

from sparse_nonlocal.data.formats import read_cloud
from sparse_nonlocal.data.formats.labelled import write_labelled
from sparse_nonlocal.errors import MissingLibraryError

XYZ = {"cartesianX": [1, 4], "cartesianY": [2, 5], "cartesianZ": [3, 6]}
TURNED_LEFT = {"z": 0.5**0.5, "w": 0.5**0.5, "x": 0, "y": 0}  # The order of the names means nothing.


@pytest.fixture
def write_e57(tmp_path):
    pye57 = pytest.importorskip("pye57")
    lib = pye57.libe57

    def structure(file, children):
        node = lib.StructureNode(file)
        for name, child in children.items():
            is_number = isinstance(child, int | float)
            node.set(name, lib.FloatNode(file, float(child)) if is_number else child)
        return node

    def write_e57(*scans):
        """Each scan is its columns and its pose. Cartesian coordinates are stored as millimetres."""
        with pye57.E57(str(tmp_path / "a.e57"), "w") as e57:
            file = e57.image_file
            file.extensionsAdd("nor", "urn:normals")
            for columns, pose in scans:
                scaled = {
                    name: lib.ScaledIntegerNode(file, 0, -(10**6), 10**6, 0.001) for name in XYZ if name in columns
                }
                prototype = structure(file, dict.fromkeys(columns, 0) | scaled)
                points = lib.CompressedVectorNode(file, prototype, lib.VectorNode(file, True))
                parts = {name: structure(file, numbers) for name, numbers in pose.items()}
                e57.data3d.append(
                    structure(file, {"points": points} | ({"pose": structure(file, parts)} if pose else {}))
                )
                arrays, buffers = [np.array(values, float) for values in columns.values()], lib.VectorSourceDestBuffer()
                for name, array in zip(columns, arrays, strict=True):
                    buffers.append(lib.SourceDestBuffer(file, name, array, len(array), True, True))
                writer = points.writer(buffers)
                writer.write(len(arrays[0]))
                writer.close()
        return (tmp_path / "a.e57").rename(tmp_path / "forêt.e57")

    return write_e57


def test_scans_are_placed_by_their_poses(tmp_path, write_e57):
    normals = {"nor:normalX": [1, 0], "nor:normalY": [0, 0], "nor:normalZ": [0, 1]}
    shift = {"y": 5_400_000.05, "x": 500_000, "z": 10}
    path = write_e57(
        (XYZ | {"colorRed": [60_000, 1], "returnIndex": [0, 1]}, {}),
        (XYZ | normals, {"rotation": TURNED_LEFT, "translation": shift}),
    )
    cloud = read_cloud(path)
    expected = [[1, 2, 3], [4, 5, 6], [499_998, 5_400_001.05, 13], [499_995, 5_400_004.05, 16]]
    np.testing.assert_allclose(cloud.points, expected, rtol=0, atol=1e-8)
    np.testing.assert_array_equal(cloud.fields["red"], [60_000, 1, np.nan, np.nan])
    np.testing.assert_allclose(cloud.fields["ny"], [np.nan, np.nan, 1, 0], atol=1e-9)
    assert (cloud.fields["return_number"][:2].tolist(), cloud.fields["scan"].tolist()) == ([1, 2], [0, 0, 1, 1])

    write_labelled(path, tmp_path / "b.laz", {"classification": np.arange(4)})
    np.testing.assert_allclose(read_cloud(tmp_path / "b.laz").points, expected, rtol=0, atol=0.01)


def test_spherical_coordinates(write_e57):
    columns = {"sphericalRange": [2, 2, 2], "sphericalAzimuth": [np.pi / 2, np.pi, 0]}
    columns |= {"sphericalElevation": [0, np.pi / 6, 0], "sphericalInvalidState": [0, 0, 1]}
    points = read_cloud(write_e57((columns, {"translation": {"x": 0, "y": 0, "z": 10}}))).points
    np.testing.assert_allclose(points, [[0, 2, 10], [-(3**0.5), 0, 11], [np.nan] * 3], atol=1e-9)


def test_what_is_flagged_invalid_is_nan_and_keeps_its_row(write_e57):
    flags = {"cartesianInvalidState": [2, 0], "intensity": [7, 8], "isIntensityInvalid": [0, 1]}
    cloud = read_cloud(write_e57((XYZ | flags, {})))
    np.testing.assert_array_equal(cloud.points, [[np.nan] * 3, [4, 5, 6]])
    np.testing.assert_array_equal(cloud.fields["intensity"], [7, np.nan])


def test_a_damaged_file_is_refused_and_left_alone(write, write_e57, refusal):
    content = write_e57((XYZ, {})).read_bytes()
    for damaged in (content[:-1024], content[:100] + bytes([content[100] ^ 1]) + content[101:]):
        assert "damaged" in refusal(path := write("b.e57", damaged))
        assert path.read_bytes() == damaged
    assert refusal(write_e57()) == "The file holds no points."


def test_without_the_library_it_says_what_to_install(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pye57", None)
    with pytest.raises(MissingLibraryError, match="pip install pye57"):
        read_cloud(write("a.e57", "ASTM-E57"))
