"""Each file is prepared once, in parallel, and kept under a key made of the file and the settings."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import torch
from filelock import FileLock
from tqdm import tqdm

from sparse_nonlocal.cache_folder import cache_folder
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.errors import BadFileError, UserError
from sparse_nonlocal.storage import is_intact, save_tensors

VERSION = 1  # raise it whenever preparing a file gives another result
_BYTES_PER_JOB = 8 * 10**6  # less than this is read before another process has started

Arrays = dict[str, np.ndarray]
Sources = tuple[Path, ...]  # a cloud, then any file of its labels


def prepare_all(
    files: Sequence[Sources], prepare: Callable[..., Arrays], settings: dict[str, Any], jobs: int | None
) -> list[Path | BadFileError]:
    """Return the cache entry of `prepare(*sources)` for each of `files`, or what is wrong with that file."""
    folder = cache_folder("clouds") / _digest([VERSION, settings])
    entries = [folder / f"{_digest([_identity(path) for path in sources])}.pt" for sources in files]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):  # other ranks and runs wait, then find the work done
            missing = {entry: sources for entry, sources in zip(entries, files, strict=True) if not is_intact(entry)}
            size = sum(sources[0].stat().st_size for sources in missing.values() if sources[0].exists())
            jobs = max(1, min(len(missing), jobs or min(joblib.cpu_count(), size // _BYTES_PER_JOB)))
            results = joblib.Parallel(jobs, return_as="generator")(
                joblib.delayed(_build)(prepare, sources, entry) for entry, sources in missing.items()
            )
            bar = tqdm(results, "Preparing", len(missing), unit="file", disable=None if missing else True)
            errors = dict(zip(missing, bar, strict=True))
    except OSError as error:
        raise UserError(f"Cannot use the cache in {folder}: {error.strerror}. Set SNL_CACHE to another.") from error
    return [errors.get(entry) or entry for entry in entries]


def open_entry(entry: Path) -> Arrays:
    """Memory-mapped, so that a crop reads only its own part of a scene."""
    return {name: tensor.numpy() for name, tensor in torch.load(entry, weights_only=True, mmap=True).items()}


def cloud_arrays(cloud: Cloud) -> Arrays:
    return {"points": cloud.points, **{f"field.{name}": values for name, values in cloud.fields.items()}}


def cloud_from(arrays: Arrays) -> Cloud:
    fields = {name.removeprefix("field."): values for name, values in arrays.items() if name.startswith("field.")}
    return Cloud(arrays["points"], fields)


def _build(prepare: Callable[..., Arrays], sources: Sources, entry: Path) -> BadFileError | None:
    try:
        arrays = prepare(*sources)
    except BadFileError as error:
        return BadFileError(str(error))  # without the traceback, which holds the file's arrays
    save_tensors(entry, {name: torch.from_numpy(np.asarray(array)) for name, array in arrays.items()})
    return None


def _identity(path: Path) -> list[object]:
    if not path.exists():
        return [str(path)]
    status = path.stat()
    return [os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
