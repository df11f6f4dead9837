"""Downloads ModelNet10 and ModelNet40 on request."""

import os
import shutil
import stat
import urllib.request
import zipfile
import zlib
from http.client import HTTPException
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from sparse_nonlocal.data.formats import SUFFIXES
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils import locks

URLS = {
    "modelnet10": "http://3dvision.princeton.edu/projects/2014/3DShapeNets/ModelNet10.zip",
    "modelnet40": "http://modelnet.cs.princeton.edu/ModelNet40.zip",
}
TIMEOUT_SECONDS = 60
MAX_ARCHIVE_BYTES = 8 * 10**9
MAX_UNPACKED_BYTES = 40 * 10**9
MAX_MEMBERS = 200_000
# zipfile raises RuntimeError for a password or an unknown compression.
_DOWNLOAD_ERRORS = (OSError, ValueError, EOFError, RuntimeError, HTTPException, zipfile.BadZipFile, zlib.error)


def download_modelnet(name: str, root: str | os.PathLike[str], url: str | None = None) -> None:
    """Fill `root` with `class/split/*.off`, or leave it as it was. Does nothing if it holds data already.

    Args:
        name: "modelnet10" or "modelnet40".
        root: A folder that is empty or does not exist yet.
        url: A mirror of the zip archive, in place of the official address.
    """
    if name not in URLS:
        raise UserError(f"Cannot download {name!r}. The choices are {', '.join(URLS)}.")
    root, url = Path(root).expanduser().resolve(), url or URLS[name]
    if _has_data(root):
        return
    staging = root.with_name(f".{root.name}.partial")
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        with locks.acquire(root.with_name(f".{root.name}.lock")):
            if _has_data(root):  # Another process was first.
                return
            if root.exists() and any(root.iterdir()):
                raise UserError("the folder holds other files. Set data.root to an empty or new one")
            shutil.rmtree(staging, ignore_errors=True)  # Left by a process that was killed.
            staging.mkdir()
            try:
                _fetch(url, staging / "archive.zip")
                _unpack(staging / "archive.zip", staging / "data")
                (staging / "data").replace(root)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    except _DOWNLOAD_ERRORS as error:
        raise UserError(f"Cannot download {name} from {url} into {root}: {error}.") from error


def _has_data(root: Path) -> bool:
    return any(
        path.suffix.lower() in SUFFIXES and not _is_system_file(path.relative_to(root).parts)
        for path in root.glob("*/**/*")
    )


def _is_system_file(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in parts)


def _fetch(url: str, archive: Path) -> None:
    with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response, archive.open("wb") as file:
        promised = int(response.headers.get("Content-Length", 0))
        with tqdm(desc="Downloading", total=promised or None, unit="B", unit_scale=True) as progress:
            while block := response.read(1 << 16):
                if max(promised, file.tell() + len(block)) > MAX_ARCHIVE_BYTES:
                    raise UserError(f"the archive is larger than the limit of {MAX_ARCHIVE_BYTES:,} bytes")
                progress.update(file.write(block))
        if file.tell() < promised:
            raise UserError(f"the connection closed after {file.tell():,} of {promised:,} bytes")


def _unpack(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        members = zipped.infolist()
        # zipfile never yields more than a member's stated size, so the sum is a true bound.
        if len(members) > MAX_MEMBERS or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            raise UserError(f"the archive passes the limit of {MAX_MEMBERS:,} files or {MAX_UNPACKED_BYTES:,} bytes")
        meshes: dict[Path, zipfile.ZipInfo] = {}
        for member in members:
            path = PurePosixPath(member.filename.replace("\\", "/"))
            is_link = stat.S_ISLNK(member.external_attr >> 16)
            if is_link or path.is_absolute() or ".." in path.parts or ":" in member.filename:
                raise UserError(f"the archive holds a link or a path that leaves it: {member.filename!r}")
            is_mesh = path.suffix.lower() == ".off" and len(path.parts) >= 3 and path.parent.name in ("train", "test")
            if is_mesh and not _is_system_file(path.parts):
                target = folder.joinpath(*path.parts[-3:])
                if meshes.setdefault(target, member) is not member:
                    raise UserError(f"the archive holds {target.relative_to(folder)} twice")
        if not meshes:
            raise UserError("the archive holds no class/split/*.off files")

        for target, member in tqdm(meshes.items(), desc="Unpacking", unit="file"):
            target.parent.mkdir(parents=True, exist_ok=True)
            with zipped.open(member) as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)
