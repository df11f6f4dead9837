"""PLY clouds and meshes, through plyfile."""

from __future__ import annotations

import io
import re
import shutil
import tempfile
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from sparse_nonlocal.data.readers.checks import check_limit
from sparse_nonlocal.data.readers.columns import cloud_from_columns, record_columns
from sparse_nonlocal.data.readers.lines import filled_lines, open_text
from sparse_nonlocal.data.readers.surface import Mesh
from sparse_nonlocal.errors import UserError

if TYPE_CHECKING:
    import plyfile

_MAX_HEADER_BYTES = 1 << 20
_CORNER_LISTS = ("vertex_indices", "vertex_index")


def read_ply(path: Path) -> Mesh:
    with path.open("rb") as file:
        found = re.match(rb"(?is).*?[\r\n]\s*end_header[ \t]*(\r\n|\n|\r)", file.read(_MAX_HEADER_BYTES))
        if not found:
            raise UserError("is cut short, or not a .ply file: its header has no end_header line")
        header = found[0]
        for count in re.findall(rb"(?im)^\s*element\s+\S+\s+(-?\d+)", header):
            check_limit(int(count))

        if re.search(rb"(?i)format\s+ascii", header):
            ply = _load(_tidy_text(path))
        elif header.isascii():
            ply = _load(file)
        else:  # plyfile takes ASCII comments only, and is fast on real files only.
            with tempfile.TemporaryFile() as copy:
                copy.write(re.sub(rb"[\x80-\xff]", b"_", header))
                file.seek(len(header))
                shutil.copyfileobj(file, copy)
                ply = _load(copy)

    if "vertex" not in ply:
        raise UserError("holds no points: it has no vertex element")
    columns = {name: values for name, values in record_columns(ply["vertex"].data).items() if values.dtype != object}
    faces = record_columns(ply["face"].data) if "face" in ply else {}
    return Mesh.from_faces(
        cloud_from_columns(columns), next((faces[n] for n in _CORNER_LISTS if n in faces), np.empty(0))
    )


def _tidy_text(path: Path) -> io.BytesIO:
    with open_text(path) as file:
        text = "".join(line.strip().lower() + "\n" for _, line in filled_lines(file))
    # Text keeps all its digits, though most headers declare float32.
    text = re.sub(r"(?m)^property\s+float(32)?\s", "property double ", text)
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
