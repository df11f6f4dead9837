import base64
import json
import struct

import numpy as np
import pytest

from sparse_nonlocal.data.formats import read_cloud

CORNERS = [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
BUFFER = np.float32(CORNERS).tobytes() + bytes([255, 0, 51, 255] * 3)
LEFT_TURN = [0, 0, 0.5**0.5, 0.5**0.5]


def gltf(nodes=({"mesh": 0},), uri=None, primitive=None, position=None, **more):
    """A coloured triangle that faces up."""
    return {
        "asset": {"version": "2.0"},
        "buffers": [{"byteLength": 48, "uri": uri or f"data:;base64,{base64.b64encode(BUFFER).decode()}"}],
        "bufferViews": [{"buffer": 0, "byteLength": 48}],
        "accessors": [
            {"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"} | (position or {}),
            {"bufferView": 0, "byteOffset": 36, "componentType": 5121, "count": 3, "type": "VEC4", "normalized": True},
        ],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "COLOR_0": 1}} | (primitive or {})]}],
        "nodes": nodes,
        "scenes": [{"nodes": [0]}],
    } | more


def glb(tree):
    text = json.dumps(tree | {"buffers": [{"byteLength": 48}]}).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", 48, b"BIN") + BUFFER
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


@pytest.mark.parametrize(("name", "encode"), [("a.gltf", json.dumps), ("a.glb", glb)])
def test_each_node_places_its_mesh(write, name, encode):
    nodes = [
        {"translation": [10, 0, 0], "rotation": LEFT_TURN, "scale": [2, 1, 1], "children": [1, 2]},
        {"mesh": 0, "camera": 0},
        {"mesh": 0, "matrix": [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 1, 0, 5, 1]},
        {"mesh": 0, "name": "in no scene"},
    ]
    cloud = read_cloud(write(name, encode(gltf(nodes))), mesh_points=None)
    expected = [[10, 0, 0], [10, 2, 0], [9, 0, 0], [10, 2, 5], [10, 4, 5], [9, 2, 5]]
    np.testing.assert_allclose(cloud.points, expected, atol=1e-9)
    assert [cloud.fields[name][-1] for name in ("red", "green", "blue")] == [1, 0, 0.2]


def test_a_mirrored_copy_is_sampled_and_still_faces_up(write):
    nodes = [{"mesh": 0, "children": [1]}, {"mesh": 0, "scale": [-1, 1, 1]}]
    cloud = read_cloud(write("a.glb", glb(gltf(nodes))), mesh_points=400)
    assert (cloud.fields["nz"] == 1).all()
    assert 150 < (cloud.points[:, 0] < 0).sum() < 250


def test_points_are_not_sampled(write):
    assert read_cloud(write("a.glb", glb(gltf(primitive={"mode": 0})))).points.tolist() == CORNERS


def test_only_buffers_in_the_files_folder_are_opened(tmp_path, write, refusal):
    (tmp_path / "model/parts").mkdir(parents=True)
    write("model/parts/a b.bin", BUFFER)
    path = write("model/a.gltf", json.dumps(gltf(uri="parts/a%20b.bin", images=[{"uri": "absent.png"}])))
    assert read_cloud(path, mesh_points=None).points.tolist() == CORNERS

    outside = write("outside.bin", BUFFER)
    (tmp_path / "model/link.bin").symlink_to(outside)
    for uri in ("../outside.bin", "%2E%2E/outside.bin", str(outside), outside.as_uri(), "link.bin"):
        assert "outside its folder" in refusal(write("model/a.gltf", json.dumps(gltf(uri=uri))))
    assert "is missing" in refusal(write("model/a.gltf", json.dumps(gltf(uri="absent.bin"))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression", "KHR_materials_unlit"]}, "compression, which"),
        ({"extensionsUsed": ["EXT_mesh_gpu_instancing"]}, "instancing"),
        ({"position": {"sparse": {}}}, "sparse"),
        ({"position": {"normalized": True}}, "normalized"),
        ({"position": {"count": 2}}, "differ in number"),
        ({"primitive": {"mode": 6}}, "fans"),
        ({"primitive": {"mode": 1}}, "The file holds no points."),
        ({"nodes": [{"mesh": 0, "children": [0]}]}, "twice"),
        ({"asset": {"version": "1.0"}}, "only glTF 2"),
    ],
)
def test_what_would_be_misread_is_refused(write, refusal, options, cause):
    assert cause in refusal(write("a.glb", glb(gltf(**options))))
