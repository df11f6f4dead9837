"""Reads PLY clouds and meshes through plyfile.

trimesh's reader cannot replace it: it rounds text coordinates to float32, accepts truncated text, and finds no points
in an element with another name than `vertex`.
"""

from __future__ import annotations

import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from sparse_nonlocal.data.formats.checks import check_complete, check_limit
from sparse_nonlocal.data.formats.columns import COLOURS, cloud_from_columns, has_axes, record_columns
from sparse_nonlocal.data.formats.lines import load_rows, open_lines
from sparse_nonlocal.data.formats.surface import Mesh
from sparse_nonlocal.errors import UserError

if TYPE_CHECKING:
    import plyfile

_MAX_HEADER_BYTES = 1 << 20
_CORNER_LISTS = ("vertex_indices", "vertex_index")
_SPLAT_COLOURS = ("f_dc_0", "f_dc_1", "f_dc_2")  # A Gaussian splat's colour, averaged over all directions.
_CONSTANT_HARMONIC = 0.28209479177387814  # 1 / sqrt(4 pi)


def read_ply(path: Path) -> Mesh:
    """Read a text or binary PLY file with all its scalar vertex properties. A cloud is a mesh without triangles."""
    with path.open("rb") as file:
        head = file.read(_MAX_HEADER_BYTES)
        if not (end := re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*(\r\n|\n|\r)", head)):
            raise UserError("The file is cut short, or not a .ply file: its header has no end_header line.")
        header = head[: end.end()]
        counts = [int(count) for count in re.findall(rb"(?i)[\r\n][ \t]*element\s+\S+\s+(-?\d+)", header)]
        for count in counts:
            check_limit(count)

        if re.search(rb"(?i)[\r\n][ \t]*format\s+ascii", header):
            ply = _load_text(path, sum(counts))
        elif header.isascii():
            ply = _load(file)
        else:  # plyfile accepts only ASCII comments. The cleaned copy goes to disk, as it is fast only on real files.
            with tempfile.TemporaryFile() as copy:
                copy.write(re.sub(rb"[\x80-\xff]", b"_", header))
                file.seek(len(header))
                shutil.copyfileobj(file, copy)
                ply = _load(copy)

    columns = record_columns(_vertex_element(ply).data)
    vertices = cloud_from_columns({name: values for name, values in columns.items() if values.dtype != object})
    if set(_SPLAT_COLOURS) <= set(vertices.fields) and set(COLOURS).isdisjoint(vertices.fields):
        for name, coefficient in zip(COLOURS, _SPLAT_COLOURS, strict=True):
            vertices.fields[name] = 255 * (0.5 + _CONSTANT_HARMONIC * vertices.fields[coefficient]).clip(0, 1)
    faces = [_corner_lists(ply, "face"), *map(_strip_triangles, _corner_lists(ply, "tristrips"))]
    return Mesh(vertices, np.concatenate([Mesh.from_faces(vertices, part).triangles for part in faces]))


def _vertex_element(ply: plyfile.PlyData) -> plyfile.PlyElement:
    """Find the element named vertex, or else the one with coordinates, which DALES names after the split."""
    if "vertex" in ply:
        return ply["vertex"]
    found = [element for element in ply if has_axes(element.data.dtype.names or ())]
    if len(found) != 1:
        names = ", ".join(element.name for element in ply) or "none"
        raise UserError(f"The file needs an element named vertex, or just one with x, y and z, but has: {names}.")
    return found[0]


def _corner_lists(ply: plyfile.PlyData, element: str) -> np.ndarray:
    """Return an element's vertex indices: the list with a usual name, or else its first list of integers."""
    properties = ply[element].properties if element in ply else ()
    names = [item.name for item in properties if item.name in _CORNER_LISTS]
    names += [item.name for item in properties if hasattr(item, "len_dtype") and item.val_dtype[0] in "iu"]
    return ply[element].data[names[0]] if names else np.empty(0)


def _strip_triangles(strips: np.ndarray) -> np.ndarray:
    """Convert triangle strips, separated by -1, to triangles `[n, 3]`. Every second one must be reversed."""
    places = np.arange(len(strips))
    starts = np.maximum.accumulate(np.where(strips == -1, places + 1, 0))
    triangles = np.stack([strips[:-2], strips[1:-1], strips[2:]], axis=1, dtype=np.int64)
    is_turned = (places - starts)[:-2] % 2 == 1
    triangles[is_turned] = triangles[is_turned, ::-1]
    return triangles[(triangles != -1).all(axis=1)]


def _load_text(path: Path, rows: int) -> plyfile.PlyData:
    with open_lines(path) as lines:
        tidy_lines = (line.strip().lower() + "\n" for _, line in lines)
        header = "".join(iter(tidy_lines.__next__, "end_header\n")) + "end_header\n"
        # Floats are read as float64, because text may hold more digits than the float32 that most headers declare.
        header = re.sub(r"(?m)^property\s+float(32)?\s", "property double ", header)

        ply = _load(_ascii(re.sub(r"(?m)^(element\s+\S+)\s+\d+", r"\1 0", header)))
        vertex = _vertex_element(ply)
        is_cloud = re.search(rf"(?m)^element\s+{re.escape(vertex.name)}\s+{rows}$", header)
        if is_cloud and not vertex.data.dtype.hasobject:
            # NumPy is several times faster than plyfile.
            vertex.data = load_rows(lines, vertex.data.dtype)
            check_complete(rows, len(vertex.data))
            return ply
        body = "".join(tidy_lines)
    check_complete(rows, body.count("\n"))
    return _load(_ascii(header + body))


def _ascii(text: str) -> io.BytesIO:
    return io.BytesIO(text.encode("ascii", errors="replace"))


def _load(file: IO[bytes]) -> plyfile.PlyData:
    import plyfile

    try:
        file.seek(0)
        return plyfile.PlyData.read(file, known_list_len={"face": dict.fromkeys(_CORNER_LISTS, 3)})
    except plyfile.PlyElementParseError as error:
        if error.message != "unexpected list length":
            raise
    file.seek(0)  # Not all faces are triangles, so they are read one by one.
    return plyfile.PlyData.read(file)
