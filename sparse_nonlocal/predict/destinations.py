"""Which files snl-predict reads, and where it may write."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES
from sparse_nonlocal.data.sources.label_files import LabelFiles, label_folders
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.manifest import Manifest
from sparse_nonlocal.predict.outputs import TABLE
from sparse_nonlocal.predict.records import Entry


class Job(NamedTuple):
    """One input of snl-predict, and the files that it gives."""

    source: Path
    name: Path  # below the folder of inputs
    stamp: Any  # changes when the source does, or a neighbour
    result: Path
    attention_clouds: dict[str, Path]

    @property
    def destinations(self) -> list[Path]:
        return [self.result, *self.attention_clouds.values()]

    @property
    def result_files(self) -> list[Path]:
        """The destinations that no other job shares."""
        return [path for path in self.destinations if path.name != TABLE.name]


def find_inputs(source: Path, output: Path, list_inputs: Callable[[Path], Listing]) -> dict[Path, Path]:
    """Each file to label, and its name below `source`."""
    if source.is_file():
        return {source: Path(source.name)}
    listing = list_inputs(source)
    listing.used_otherwise([output / TABLE, *(output.rglob("*") if source in output.parents else ())])
    listing.log_skipped()
    if not listing.files:
        raise UserError(f"input: {source} holds no point cloud files.")
    return {path: path.relative_to(source) for path in listing.files}


def stamp_of(paths: Sequence[Path]) -> list[list[int]]:
    """The size and modification time of each file, by which a changed input is noticed."""
    return [[status.st_size, status.st_mtime_ns] for status in (path.stat() for path in paths if path.exists())]


def require_harmless(jobs: Sequence[Job], config: PredictConfig, manifest: Manifest) -> None:
    """No result may replace an input or its labels, or be taken for either later."""
    label_files = LabelFiles()
    protected = {_identity(job.source) for job in jobs if job.source.exists()}
    for job in jobs:
        is_earlier_result = not config.overwrite and job.result.exists() and manifest.entry(job.name).settings
        truths = [
            path for path in label_files.all_of(job.source) if not (is_earlier_result and path.samefile(job.result))
        ]
        protected.update(map(_identity, truths))
        beside = os.path.realpath(job.result.parent) in map(os.path.realpath, label_folders(job.source))
        if beside and job.result.suffix == ".labels" and truths and not job.result.exists():
            raise UserError(f"{job.result} would be taken for the true labels in {truths[0]}. Choose another output.")
    for path in dict.fromkeys(path for job in jobs for path in job.destinations):
        if path.exists() and _identity(path) in protected:
            raise UserError(f"{path} is an input, or its labels, and is never overwritten. Choose another output.")
    makes_clouds = any(job.result.suffix.lower() in (".ply", *LAS_SUFFIXES) for job in jobs)
    if (
        makes_clouds
        and os.path.isdir(config.input)
        and os.path.realpath(config.input) == os.path.realpath(config.output)
    ):
        raise UserError(f"Labelled clouds in {config.input} would be taken for inputs. Choose another output.")


def require_replaceable(jobs: Sequence[Job], config: PredictConfig, manifest: Manifest) -> None:
    """Refuse earlier results, unless the manifest shows that they belong to the work that this command continues."""
    if config.overwrite:
        return
    found = [job for job in jobs if any(path.exists() for path in job.destinations)]
    entries = {job.name: manifest.entry(job.name) for job in jobs}  # only now, since an entry precedes its result
    ours = {job.result for job in jobs if _is_ours(job, entries[job.name], config, manifest)}
    for job in (job for job in found if job.result not in ours):
        path = next(path for path in job.destinations if path.exists())
        if not config.resume:
            raise UserError(f"{path} exists. Choose another output=FOLDER, or add resume=auto or overwrite=true.")
        if entries[job.name].settings or path not in job.result_files:
            cause = "was made from another input, or with another checkpoint or other settings"
        else:
            cause = "is of unknown origin: nothing says which checkpoint made it, or that it is complete"
        raise UserError(f"{path} {cause}. Choose another output=FOLDER, or add overwrite=true to replace what differs.")


def _is_ours(job: Job, entry: Entry, config: PredictConfig, manifest: Manifest) -> bool:
    merely_moved = entry.stamp == job.stamp and job.result in job.result_files
    same_work = entry.settings == manifest.settings and (entry.input == manifest.input or merely_moved)
    return same_work if config.resume else manifest.is_of_this_launch(entry)


def _identity(path: Path) -> tuple[int, int]:
    return path.stat().st_dev, path.stat().st_ino
