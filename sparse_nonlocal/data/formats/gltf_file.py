"""The JSON and the buffers of a glTF or GLB file. Nothing outside the file's folder is opened."""

import base64
import json
import re
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sparse_nonlocal.errors import UserError

Json = dict[str, Any]


def load_gltf_file(path: Path) -> tuple[Json, list[bytes]]:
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
