"""Atomic file writes, and tensor files whose checksums can be verified."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from sparse_nonlocal.errors import UserError


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Open `path` for an atomic write: the content goes to a temporary file, which is synced and then renamed.

    A path must have one writer at a time. The temporary name is fixed, so the next writer reuses the file that a killed
    writer left behind.
    """
    temporary = aside_of(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb+") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch.save wraps the OSError.
        if not isinstance(cause, OSError):
            raise
        raise UserError(f"Cannot write {path}: {cause.strerror}. What was saved before is intact.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def aside_of(path: Path) -> Path:
    """Return the temporary path that `writing` uses for `path`. Its name is short, however long that of `path` is."""
    return path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}{path.suffix}.partial")


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 text file atomically."""
    with writing(path) as file:
        file.write(text.encode(errors="surrogateescape"))


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    """Save a dict with `torch.save`, atomically."""
    import torch  # late, since snl-inspect need not wait for it

    with writing(path) as file:
        torch.save(content, file)


def is_intact(path: Path) -> bool:
    """Return whether a file from `save_tensors` matches its checksums, which torch itself never verifies."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # zipfile raises every kind of exception on damaged input.
        return False
