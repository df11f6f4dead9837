"""Reads OFF, OBJ and STL meshes through trimesh, which gets only their content and so cannot open files they name."""

import io
import re
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_complete, check_limit
from sparse_nonlocal.data.formats.columns import cloud_from_columns
from sparse_nonlocal.data.formats.lines import read_whole_text
from sparse_nonlocal.data.formats.surface import Mesh
from sparse_nonlocal.errors import UserError


def read_off(path: Path) -> Mesh:
    """Read an OFF mesh, including ModelNet's variant with the counts on the first line."""
    from trimesh.exchange.off import load_off

    text = _uncommented_text(path)
    header = re.search(r"(?im)^[ \t]*(?:ST)?C?N?OFF\s*(\d+)\s+(\d+).*", text)
    if not header:
        raise UserError(
            "The file is not an .off file: it does not start with OFF and the numbers of vertices and faces."
        )
    vertices, faces = int(header[1]), int(header[2])
    check_limit(max(vertices, faces))
    rows = [line for line in text[header.end() :].splitlines() if line.strip()]
    # trimesh takes a file that ends among its faces for a smaller mesh.
    check_complete(vertices + faces, len(rows))
    for words in map(str.split, rows[vertices:]):
        if len(words) <= int(words[0]):
            raise UserError(f"The face {' '.join(words)!r} is cut short.")
    mesh = load_off(io.StringIO("\n".join(["OFF", f"{vertices} {faces}", *rows])))
    return Mesh.from_faces(Cloud(mesh["vertices"]), mesh["faces"])


def read_obj(path: Path) -> Mesh:
    """Read an OBJ mesh, with its vertex colours and normals if every vertex has them."""
    from trimesh.exchange.obj import load_obj

    loaded = load_obj(io.StringIO(_normalized_obj(_uncommented_text(path))), skip_materials=True, maintain_order=True)
    mesh = next(iter(loaded.get("geometry", {}).values()), loaded)
    if "vertices" not in mesh:
        raise UserError("The file holds no points.")
    keys = {"xyz": "vertices", "rgb": "vertex_colors", "normals": "vertex_normals"}
    columns = {name: mesh[key] for name, key in keys.items() if len(mesh.get(key, ())) == len(mesh["vertices"])}
    return Mesh.from_faces(cloud_from_columns(columns), mesh.get("faces", np.empty(0)))


def read_stl(path: Path) -> Mesh:
    """Read a binary or text STL mesh, in which each triangle has three vertices of its own."""
    from trimesh.exchange.stl import HeaderError, load_stl_ascii, load_stl_binary

    try:
        with path.open("rb") as file:
            loaded = load_stl_binary(file)
    except HeaderError:
        text = read_whole_text(path).lower()
        if text.rfind("endsolid") <= text.rfind("endfacet"):
            raise UserError("The file is cut short, or not an .stl file.") from None
        loaded = load_stl_ascii(io.StringIO(text))
    solids = list(loaded["geometry"].values()) if "geometry" in loaded else [loaded]
    if not solids:
        raise UserError("The file holds no points.")
    corners = np.concatenate([solid["vertices"] for solid in solids], dtype=np.float64)
    return Mesh.from_faces(Cloud(corners), np.arange(len(corners)).reshape(-1, 3))


def _uncommented_text(path: Path) -> str:
    return re.sub("#.*", "", read_whole_text(path))


def _normalized_obj(text: str) -> str:
    """Keep the vertices, normals and faces' corners, in the one spelling that trimesh reads correctly.

    It skips indented or tabbed lines, and counts negative indices from the file's last vertex, not the latest one.
    """
    lines: dict[str, list[str]] = {"v": [], "vn": [], "f": []}
    for keyword, rest in re.findall(r"(?m)^[ \t]*(v|vn|f)(?!\S)(.*)", text.lower().replace("\\\n", " ")):
        words = re.sub(r"/\S*", "", rest).split()
        if keyword == "f":
            words = [str(len(lines["v"]) + 1 + index if index < 0 else index) for index in map(int, words)]
        if len(words) < 3 or (keyword == "f" and min(map(int, words)) < 1):
            raise UserError(f"The line {keyword + rest!r} is cut short or damaged.")
        lines[keyword].append(" ".join([keyword, *words]))
    return "\n".join(lines["v"] + lines["vn"] + lines["f"])
