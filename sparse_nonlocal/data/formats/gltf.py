"""Reads the default scene of a glTF or GLB file as one mesh.

trimesh decodes only the primitives. The node tree is walked here, because trimesh loses the mesh of a node that has a
camera, and returns nodes in no fixed order. Features that trimesh would decode wrongly are refused. Nothing
outside the file's folder is opened.
"""

import base64
import io
import json
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from sparse_nonlocal.data.formats.columns import cloud_from_columns
from sparse_nonlocal.data.formats.parts import concatenate_parts, transform_part
from sparse_nonlocal.data.formats.surface import Mesh
from sparse_nonlocal.errors import UserError

_POINTS, _TRIANGLES, _FAN = 0, 4, 6
_LINES = (1, 2, 3)
_ATTRIBUTES = ("POSITION", "NORMAL", "COLOR_0")
_HARMLESS_EXTENSION = re.compile("material|texture|light|image|mesh_quantization", re.IGNORECASE)
_PLACING_EXTENSIONS = {"EXT_mesh_gpu_instancing", "CESIUM_RTC"}  # These matter even where they are not required.
Json = dict[str, Any]


def read_gltf(path: Path) -> Mesh:
    """Read the triangles and points of the default scene, each mesh moved by the transform of its node."""
    tree, buffers = _load_gltf_file(path)
    needed = {name for name in tree.get("extensionsRequired", []) if not _HARMLESS_EXTENSION.search(name)}
    if needed := needed | (_PLACING_EXTENSIONS & set(tree.get("extensionsUsed", []))):
        raise _unsupported(", ".join(sorted(needed)))

    instances = list(_instances(tree))
    meshes = _decode_meshes(tree, buffers, {index for index, _ in instances})
    clouds, triangles, rows = [], [], 0
    for index, matrix in instances:
        for mesh in meshes[index]:
            clouds.append(transform_part(mesh.vertices, matrix[:3, :3], matrix[:3, 3]))
            is_mirrored = np.linalg.det(matrix[:3, :3]) < 0  # Mirroring reverses the winding order.
            triangles.append(rows + (mesh.triangles[:, ::-1] if is_mirrored else mesh.triangles))
            rows += len(mesh.vertices.points)
    return Mesh(concatenate_parts(clouds), np.concatenate(triangles))


def _instances(tree: Json) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each node's mesh index and `[4, 4]` matrix, parents first. Without scenes, no mesh is moved."""
    if not tree.get("scenes"):
        yield from ((index, np.eye(4)) for index in range(len(tree.get("meshes", []))))
        return
    unseen = dict(enumerate(tree.get("nodes", [])))
    stack = [(index, np.eye(4)) for index in reversed(tree["scenes"][tree.get("scene", 0)].get("nodes", []))]
    while stack:
        index, parent_matrix = stack.pop()
        if (node := unseen.pop(index, None)) is None:
            raise UserError(f"The file's node {index} is missing, or is in the scene twice.")
        matrix = parent_matrix @ _node_matrix(node)
        if "mesh" in node:
            yield node["mesh"], np.eye(4) if "skin" in node else matrix  # A skinned mesh does not follow its node.
        stack += [(child, matrix) for child in reversed(node.get("children", []))]


def _node_matrix(node: Json) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(node.get("rotation", [0, 0, 0, 1])).as_matrix() * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix


def _decode_meshes(tree: Json, buffers: list[bytes], used: set[int]) -> dict[int, list[Mesh]]:
    """Decode the primitives of each mesh in `used`, except for lines."""
    from trimesh.exchange.gltf import load_gltf

    primitives = [
        (index, _plain_primitive(primitive, tree["accessors"]))
        for index in used
        for primitive in tree["meshes"][index]["primitives"]
        if primitive.get("mode") not in _LINES and "POSITION" in primitive["attributes"]
    ]
    plain: Json = {key: tree[key] for key in ("asset", "accessors", "bufferViews") if key in tree}
    plain["buffers"] = [{"uri": str(index)} for index in range(len(buffers))]
    plain["meshes"] = [{"name": f"p{number}", "primitives": [p]} for number, (_, p) in enumerate(primitives)]
    files = {str(index): buffer for index, buffer in enumerate(buffers)}
    decoded = load_gltf(io.BytesIO(json.dumps(plain).encode()), files, skip_materials=True)["geometry"]

    meshes: dict[int, list[Mesh]] = {index: [] for index in used}
    for number, (index, _) in enumerate(primitives):
        meshes[index].append(_mesh(decoded[f"p{number}"]))
    return meshes


def _plain_primitive(primitive: Json, accessors: list[Json]) -> Json:
    attributes = {name: index for name, index in primitive["attributes"].items() if name in _ATTRIBUTES}
    plain = {key: primitive[key] for key in ("mode", "indices") if key in primitive}
    mode = plain.get("mode", _TRIANGLES)
    if mode == _FAN or (mode == _POINTS and "indices" in plain):
        raise _unsupported("triangle fans" if mode == _FAN else "indexed points")
    for index in [*attributes.values(), *([plain["indices"]] if "indices" in plain else [])]:
        if "sparse" in accessors[index] or "bufferView" not in accessors[index]:
            raise _unsupported("sparse or compressed arrays")
    if accessors[attributes["POSITION"]].get("normalized"):
        raise _unsupported("normalized positions")
    if len({accessors[index]["count"] for index in attributes.values()}) > 1:
        raise UserError("The file has a mesh whose positions, normals and colours differ in number.")
    return plain | {"attributes": attributes}


def _mesh(decoded: Json) -> Mesh:
    columns = {"xyz": decoded["vertices"]}
    if "vertex_normals" in decoded:
        columns["normals"] = decoded["vertex_normals"]
    if "vertex_colors" in decoded:
        colours = decoded["vertex_colors"][:, :3]
        columns["rgb"] = colours if colours.dtype.kind == "f" else colours / np.iinfo(colours.dtype).max
    faces = np.asarray(decoded.get("faces", []), np.int64)
    return Mesh.from_faces(cloud_from_columns(columns), faces)


def _unsupported(feature: str) -> UserError:
    return UserError(f"The file uses {feature}, which cannot be read. Export it again as plain, uncompressed glTF.")


def _load_gltf_file(path: Path) -> tuple[Json, list[bytes]]:
    """Return a file's JSON tree and the content of each of its buffers."""
    content = path.read_bytes()
    chunks = _glb_chunks(content) if content.startswith(b"glTF") else {b"JSON": content}
    tree = json.loads(chunks[b"JSON"])
    if not str(tree["asset"]["version"]).startswith("2"):
        raise UserError(f"The file is glTF {tree['asset']['version']}, but only glTF 2 is read.")
    # A first buffer without a URI is the GLB's binary chunk. Any later one is a placeholder for an extension.
    return tree, [
        _load_buffer(buffer, path.parent) if "uri" in buffer else b"" if index else chunks.get(b"BIN\0", b"")
        for index, buffer in enumerate(tree.get("buffers", []))
    ]


def _glb_chunks(content: bytes) -> dict[bytes, bytes]:
    version, length = struct.unpack_from("<II", content, 4)
    if version != 2:
        raise UserError(f"The file is glTF {version}, but only glTF 2 is read.")
    chunks: dict[bytes, bytes] = {}
    start = 12
    while start < length:
        size, kind = struct.unpack_from("<I4s", content, start)
        start += 8 + size
        if start > len(content):
            raise UserError("The file is cut short.")
        chunks.setdefault(kind, content[start - size : start])
    return chunks


def _load_buffer(buffer: Json, folder: Path) -> bytes:
    uri = buffer["uri"]
    if uri.startswith("data:"):
        return base64.b64decode(uri.partition(",")[2], validate=True)
    name = Path(unquote(uri))
    # The name is checked before it is resolved, since on Windows merely resolving a path can reach another machine.
    is_relative = not (name.anchor or ".." in name.parts or re.match(r"[a-zA-Z][\w+.-]*:", uri))
    if not is_relative or not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise UserError(
            f"The file's buffer {uri[:80]!r} lies outside its folder, and is not opened. Export it as one .glb."
        )
    if not (folder / name).is_file():
        raise UserError(f"The file's buffer {uri[:80]!r} is missing.")
    with (folder / name).open("rb") as file:
        return file.read(min(buffer["byteLength"], (folder / name).stat().st_size))
