"""Files that appear whole or not at all, and tensors that are checked when read back."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import torch

from sparse_nonlocal.errors import UserError


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Write aside, sync, then rename. A path has one writer at a time, so a killed one's litter is reused."""
    aside = aside_of(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with aside.open("wb+") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        aside.replace(path)
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch.save hides it
        if not isinstance(cause, OSError):
            raise
        raise UserError(f"Cannot write {path}: {cause.strerror}. What was saved before is intact.") from error
    finally:
        with suppress(OSError):
            aside.unlink()


def aside_of(path: Path) -> Path:
    return path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}{path.suffix}.partial")  # short, for any name


def write_text(path: Path, text: str) -> None:
    with writing(path) as file:
        file.write(text.encode(errors="surrogateescape"))


def save_tensors(path: Path, content: dict[str, Any]) -> None:
    with writing(path) as file:
        torch.save(content, file)


def is_intact(path: Path) -> bool:
    """Whether what `save_tensors` wrote still has its checksums, which torch itself never reads."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # zipfile raises every kind of exception on damaged input
        return False
