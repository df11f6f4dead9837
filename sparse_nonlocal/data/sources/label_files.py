"""Finds the label file that belongs to each cloud."""

import itertools
import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.formats import LABEL_SUFFIXES, SUFFIXES
from sparse_nonlocal.errors import UserError


def label_folders(cloud: Path) -> list[Path]:
    """Return the folders that may hold a cloud's label file.

    They are the cloud's folder, a folder `labels` inside it and, as in SemanticKITTI, a folder `labels` beside it.
    """
    return [cloud.parent, cloud.parent / "labels", cloud.parent.parent / "labels"]


class LabelFiles:
    """Finds label files by the stem of a cloud's name. Each folder is listed once, so later changes are missed."""

    def __init__(self) -> None:
        self._by_stem, self._folders = cache(_candidates_in), cache(lambda folder: label_folders(folder / "cloud"))

    def all_of(self, cloud: Path) -> list[Path]:
        """Return every file that could hold the cloud's labels."""
        found: list[Path] = []
        for folder in self._folders(cloud.parent):
            for path in self._by_stem(folder).get(cloud.stem, ()):
                # If both files have a suffix such as .txt, only their content shows which is the cloud.
                in_doubt = folder == cloud.parent and cloud.suffix.lower() in LABEL_SUFFIXES
                if not (in_doubt and (path == cloud or not holds_labels(path))) and not any(map(path.samefile, found)):
                    found.append(path)
        return found

    def of(self, cloud: Path) -> Path | None:
        """Return the cloud's label file, or `None`. Several candidates raise a `UserError`."""
        found = self.all_of(cloud)
        if len(found) > 1:
            raise UserError(
                f"{cloud} has two label files, {found[0]} and {found[1]}. Move away the one that is not the ground "
                "truth."
            )
        return next(iter(found), None)


def holds_labels(path: Path) -> bool:
    """Return whether a file holds one number in each row, as a label file does."""
    if path.suffix.lower() not in SUFFIXES:
        return True
    with suppress(OSError, ValueError, EOFError):
        if path.suffix.lower() == ".npy":
            array = np.load(path, mmap_mode="r")
            return array.shape[1:] in ((), (1,)) and not array.dtype.names
        lines = first_lines(path)[1:]  # The first may be a header.
        return bool(lines) and all(re.fullmatch(r'\s*"?[-+\d.eE]+"?\s*', line) for line in lines)
    return False


def first_lines(path: Path) -> list[str]:
    """Return the lines at the start of a text file that are not blank, to tell what kind of file it is."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return [line for line in itertools.islice(file, 20) if line.strip()]


def _candidates_in(folder: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    with suppress(OSError):
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            stem, suffix = os.path.splitext(entry.name)
            if suffix.lower() in LABEL_SUFFIXES and entry.is_file():
                found[stem].append(folder / entry.name)
    return found
