"""The cache of prepared clouds. Each file is prepared once, in parallel, and stored under a key of file and settings.

An entry stores a `PreparedCloud`, which has arrays and a small `summary`. An index repeats the summaries, and an
entry's checksums are verified only if it has been touched since it was written. A launch with a warm cache therefore
takes no lock and opens no entry. The summary also has a `digest` of the source files' content, so that no later launch
needs to read them either.
"""

import copy
import hashlib
import json
import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.errors import BadFileError, UserError
from sparse_nonlocal.utils import locks
from sparse_nonlocal.utils.cache_folder import cache_folder
from sparse_nonlocal.utils.interrupts import Interrupted, end_with_parent, interruptible
from sparse_nonlocal.utils.progress import tracked
from sparse_nonlocal.utils.storage import is_intact, save_tensors, write_text

log = logging.getLogger(__name__)
VERSION = 11  # Raise this whenever preparing a file gives another result.
INDEX = "index.json"  # Holds each entry's size and times when it was last known to be intact, and its summary.
DIGEST_LENGTH = 16  # Hexadecimal digits. They are few because a checkpoint holds a digest for every file.
_BYTES_PER_JOB = 8 * 10**6  # Reading less than this is faster than starting another process.

Sources = tuple[Path, ...]  # A cloud's file, followed by any files that are read with it, such as its labels.
Summary = dict[str, Any]  # Only values that JSON can hold.
Index = dict[str, list[Any]]


class Entry(NamedTuple):
    """A prepared cloud in the cache: the path to give to `open_entry`, and the entry's summary."""

    path: Path
    summary: Summary


@dataclass(frozen=True)
class PreparedCloud:
    """The content of an entry. A subclass can add arrays, which are stored too."""

    cloud: Cloud
    summary: Summary


Prepared = TypeVar("Prepared", bound=PreparedCloud)


class _Job(NamedTuple):
    sources: Sources
    context: Sources


def prepare_all(
    files: Sequence[Sources],
    prepare: Callable[..., PreparedCloud],
    key: object,
    jobs: int | None,
    contexts: Sequence[Sources] | None = None,
) -> list[Entry | BadFileError]:
    """Prepare every file that is not in the cache yet.

    Args:
        files: The source files of each cloud.
        prepare: Called as `prepare(*sources)`, perhaps in another process, and returns what to store.
        key: The settings that affect the result, as values that JSON can hold.
        jobs: The number of processes. `None` chooses it from the files' size and the number of cores.
        contexts: For each cloud, the paths of other entries that it depends on. If there are any, `prepare` gets them
            as the keyword `context`.

    Returns:
        For each cloud, its entry or the error that its file caused.
    """
    folder = _folder(key)
    real_folder = cache(os.path.realpath)
    work_items = [_Job(*job) for job in zip(files, contexts or [()] * len(files), strict=True)]
    identities = (
        [*(_identity(p, real_folder) for p in sources), *(entry.name for entry in context)]
        for sources, context in work_items
    )
    entries = [folder / f"{_digest(identity)}.pt" for identity in identities]
    errors = {}
    try:
        if _unverified(entries, index := _read_index(folder)):
            folder.mkdir(parents=True, exist_ok=True)
            with locks.acquire(folder / ".lock"):  # Other ranks and runs wait here, and then find the work done.
                errors = _bring_up_to_date(folder, dict(zip(entries, work_items, strict=True)), prepare, jobs)
                index = _read_index(folder)
    except OSError as error:
        raise UserError(
            f"Cannot use the cache in {folder}: {error.strerror}. Set SNL_CACHE to another folder."
        ) from error
    return [errors.get(entry) or Entry(entry, index[entry.name][1]) for entry in entries]


def prepare_made(cloud: Cloud, codes: np.ndarray, prepare: Callable[[Cloud, np.ndarray], Any], key: object) -> Entry:
    """Cache `prepare(cloud, codes)` for a cloud that comes from no file. The entry is keyed by its content."""
    content = hashlib.sha256()
    for name, array in {"": cloud.points, " ": codes, **cloud.fields}.items():
        content.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
    entry = _folder(key) / f"{content.hexdigest()[:32]}.pt"
    if not is_intact(entry):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with locks.acquire(entry.with_name(".lock")):  # `writing` allows only one writer for a path.
            if not is_intact(entry):
                _save(entry, prepare(cloud, codes))
    return Entry(entry, _summary(entry))


def open_entry(entry: Path, kind: type[Prepared]) -> Prepared:
    """Load an entry as the class `kind`. It is memory-mapped, so a crop reads only its part of a scene."""
    tensors = torch.load(entry, weights_only=True, mmap=True)
    summary, arrays = tensors.pop("summary"), {name: tensor.numpy() for name, tensor in tensors.items()}
    fields = {name.removeprefix("field."): arrays.pop(name) for name in list(arrays) if name.startswith("field.")}
    return kind(cloud=Cloud(arrays.pop("points"), fields), summary=summary, **arrays)


def _bring_up_to_date(
    folder: Path, files: dict[Path, _Job], prepare: Callable[..., Any], jobs: int | None
) -> dict[Path, BadFileError | None]:
    index = _read_index(folder)
    unverified = _unverified(list(files), index)
    errors = _build_all({entry: files[entry] for entry in unverified if not is_intact(entry)}, prepare, jobs)
    if verified := {entry.name: [_stamp(entry), _summary(entry)] for entry in unverified if not errors.get(entry)}:
        write_text(folder / INDEX, json.dumps(index | verified))
    return errors


def _build_all(
    missing: dict[Path, _Job], prepare: Callable[..., Any], jobs: int | None
) -> dict[Path, BadFileError | None]:
    import joblib  # here, since prediction starts sooner without it

    size = sum(sources[0].stat().st_size for sources, _ in missing.values() if sources[0].exists())
    jobs = max(1, min(len(missing), jobs or min(joblib.cpu_count(), size // _BYTES_PER_JOB)))
    work = (joblib.delayed(_build)(prepare, job, entry, os.getpid()) for entry, job in missing.items())
    try:
        with interruptible(), closing(joblib.Parallel(jobs, return_as="generator")(work)) as results:
            return dict(zip(missing, tracked(results, "Preparing", len(missing), "file"), strict=True))
    except BrokenExecutor as error:
        raise UserError(
            f"One of the {jobs} processes that prepare files was killed, most likely for lack of memory. "
            "Lower data.jobs and run again: the files that are done stay in the cache."
        ) from error
    except Interrupted:
        log.warning(f"Stopped while preparing files, with data.jobs={jobs}. Finished files stay in the cache.")
        raise


def _build(prepare: Callable[..., Any], job: _Job, entry: Path, parent: int) -> BadFileError | None:
    end_with_parent(parent)
    try:
        options = {"context": job.context} if job.context else {}
        _save(entry, prepare(*job.sources, **options), digest=_content_digest(job.sources))
    except BadFileError as error:
        return copy.copy(error)  # A copy has no traceback, which would keep the file's arrays in memory.
    return None


def _folder(key: object) -> Path:
    return cache_folder("clouds") / _digest([VERSION, key])


def _save(entry: Path, prepared: PreparedCloud, **notes: str) -> None:
    arrays = dict(vars(prepared))
    cloud, summary = arrays.pop("cloud"), arrays.pop("summary")
    arrays |= {"points": cloud.points, **{f"field.{name}": values for name, values in cloud.fields.items()}}
    tensors = {name: torch.from_numpy(np.asarray(array, order="C")) for name, array in arrays.items()}
    save_tensors(entry, tensors | {"summary": summary | notes})


def _unverified(entries: list[Path], index: Index) -> list[Path]:
    return [entry for entry in entries if entry.name not in index or _stamp(entry) != index[entry.name][0]]


def _read_index(folder: Path) -> Index:
    try:
        return dict(json.loads((folder / INDEX).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _summary(entry: Path) -> Summary:
    return torch.load(entry, weights_only=True, mmap=True)["summary"]


def _stamp(path: Path) -> list[int]:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _identity(path: Path, real_folder: Callable[[str], str]) -> list[object]:
    folder, name = os.path.split(path)
    return [real_folder(folder), name, *_stamp(path)]


def _content_digest(sources: Sources) -> str:
    """Hash the content of the files, so that a copy in another place has the same digest."""
    content = hashlib.sha256()
    for path in sources:
        with suppress(FileNotFoundError), path.open("rb") as file:  # A benchmark may name an optional file.
            while block := file.read(2**20):
                content.update(block)
    return content.hexdigest()[:DIGEST_LENGTH]


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
