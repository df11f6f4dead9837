"""What is read of a data set in order to describe it: a sample of each split, and the headers of LAS files."""

import copy
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.data.auto import Situation
from sparse_nonlocal.data.auto.sampling import FileSample, read_sample, spread
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import finite_bounds
from sparse_nonlocal.data.formats.crs import StatedCrs, stated_crs
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES, header_bounds, las_rows
from sparse_nonlocal.errors import BadFileError

HELD_OUT_SHARE = 0.25  # of the training sample, for each other split
HEADER_SECONDS = 2


class Outline(NamedTuple):
    """What a LAS header tells of a file. For another format, it takes reading the file."""

    rows: int
    bounds: np.ndarray | None
    crs: StatedCrs


class Contents(NamedTuple):
    """All that is known of the files. The dicts are by an item's name."""

    sizes: dict[str, int]  # in bytes, of every file
    outlines: dict[str, Outline]
    files: list[FileSample]
    errors: list[BadFileError]


def read_contents(situation: Situation) -> Contents:
    """Read at a cost that hardly grows with the data set."""
    catalog, settings = situation.catalog, situation.config.data
    samples = [situation.sample, *(read_sample(catalog, settings, name, HELD_OUT_SHARE) for name in ("val", "test"))]
    files = [file for sample in samples for file in sample.files]
    errors = {error.path: error for sample in samples for error in sample.errors}
    outlines = {file.item.name: Outline(file.rows, finite_bounds(file.points), StatedCrs()) for file in files}
    names = [item.name.rpartition(":")[0] if catalog.points else item.name for item in spread(catalog.items)]
    sizes, end = {}, time.monotonic() + HEADER_SECONDS
    for name in dict.fromkeys(names):
        path = Path(str(settings.root), name)
        try:
            with naming_file(path):
                sizes[name] = path.stat().st_size
                if path.suffix.lower() in LAS_SUFFIXES and (name in outlines or time.monotonic() < end):
                    outlines[name] = Outline(las_rows(path), header_bounds(path), stated_crs(path, strict=False))
        except BadFileError as error:
            errors.setdefault(path, copy.copy(error))
    return Contents(sizes, outlines, files, [*catalog.bad_files, *errors.values()])
