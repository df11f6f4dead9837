"""Reads a sample of a data set, at a cost that does not grow with the data set."""

import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.config.data import DataSettings, ObjectSettings, SceneSettings
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import read_labels, read_rows
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import find_field, is_numeric
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES, header_bounds, las_rows, read_las_stretches
from sparse_nonlocal.data.frames import UNREFERENCED, Georeference, read_georeference
from sparse_nonlocal.data.geometry.grid import bounds_of
from sparse_nonlocal.data.neighbours import is_georeferenced
from sparse_nonlocal.data.placeholders import valid_rows
from sparse_nonlocal.data.sources.benchmarks import LAYOUTS, Layout
from sparse_nonlocal.data.sources.catalog import Catalog
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.errors import BadFileError

# No further file is read once one of these is reached. None is a time, so that every machine reads the same sample.
MAX_SCENES, MAX_OBJECTS, MAX_ROWS, MAX_BYTES = 24, 200, 2_000_000, 40 * 10**6
WHOLE_ROWS, STRETCHES, STRETCH_ROWS = 1_000_000, 10, 50_000  # A larger LAS file is read in stretches.


@dataclass
class FileSample:
    """All fields of a file's rows, or of some stretches of them.

    Attributes:
        rows: The number of rows in the whole file.
        labels: The codes of the same rows, if they come from a label file or from a custom data set.
        header_bounds: The corners `[2, 3]` of the whole file, if it was read in part and states them.
    """

    item: Item
    cloud: Cloud
    rows: int
    labels: np.ndarray | None = None
    stated: Georeference = UNREFERENCED
    header_bounds: np.ndarray | None = None

    @property
    def is_whole(self) -> bool:
        return self.rows == len(self.cloud.points)

    @property
    def is_las(self) -> bool:
        return Path(self.item.name).suffix.lower() in LAS_SUFFIXES

    @cached_property
    def valid(self) -> np.ndarray:
        """A mask of the rows that are neither placeholders nor infinite."""
        return valid_rows(self.cloud.points)

    @property
    def points(self) -> np.ndarray:
        """The valid points."""
        return self.cloud.points if self.valid.all() else self.cloud.points[self.valid]

    @property
    def is_georeferenced(self) -> bool:
        """Whether the file has a place on earth. Large numbers alone may only be millimetres."""
        bounds = bounds_of(self.points)[:, :2]
        is_offset = np.abs(bounds).min(0).max() > 10 * np.ptp(bounds, axis=0).max()
        return bool(self.stated.units.horizontal or (is_offset and is_georeferenced(bounds, self.stated.units)))

    def field(self, name: str) -> np.ndarray | None:
        """The values of a numeric field in any of its spellings, or None."""
        found = find_field(self.cloud, name)
        return self.cloud.fields[found] if found and is_numeric(self.cloud.fields[found]) else None

    def codes(self, label_field: str | None) -> np.ndarray | None:
        """The class codes, wherever they are."""
        return self.field(label_field) if label_field else self.labels


class DataSample(NamedTuple):
    """The files that were read, and the faults of those that could not be."""

    files: list[FileSample]
    errors: list[BadFileError]


def read_sample(catalog: Catalog, settings: DataSettings, split: str, share: float = 1) -> DataSample:
    """Read files from all over one split, until this `share` of any of the limits is used up."""
    layout = LAYOUTS[settings.layout](settings) if isinstance(settings, SceneSettings) else None
    sample, rows, size = DataSample([], []), 0, 0
    items = spread([item for item in catalog.items if item.split == split])
    for item in items[: int(share * (MAX_SCENES if layout else MAX_OBJECTS))]:
        path = Path(settings.root or "", item.name)
        try:
            if catalog.custom or catalog.points:
                file = _from_memory(item, catalog)
            else:
                file = _read_scene(item, path, layout) if layout else _read_object(item, path, settings)
                size += path.stat().st_size * len(file.cloud.points) // file.rows
        except BadFileError as error:
            sample.errors.append(copy.copy(error))
            continue
        sample.files.extend([file] if file.valid.any() else [])
        if (rows := rows + len(file.cloud.points)) >= share * MAX_ROWS or size >= share * MAX_BYTES:
            break
    return sample


def spread(items: list[Item]) -> list[Item]:
    """Shuffle the items, and let their folders or classes take turns, so that any first part has all kinds."""
    groups: dict[str, list[Item]] = {}
    for index in np.random.default_rng(0).permutation(len(items)):
        item = items[index]
        groups.setdefault(item.class_name or item.name.rpartition("/")[0], []).append(item)
    return [item for turn in zip_longest(*groups.values()) for item in turn if item]


def _from_memory(item: Item, catalog: Catalog) -> FileSample:
    if catalog.custom:
        cloud, codes = catalog.custom.read(item.name)
        return FileSample(item, cloud, len(cloud.points), codes if len(codes) else None)
    return FileSample(item, Cloud(points := catalog.points[item.name].astype(float)), len(points))


def _read_object(item: Item, path: Path, settings: DataSettings) -> FileSample:
    assert isinstance(settings, ObjectSettings)
    cloud = read_rows(path, None, mesh_points=settings.points, **settings.read_options)
    return FileSample(item, cloud, len(cloud.points), stated=read_georeference(path, settings))


def _read_scene(item: Item, path: Path, layout: Layout) -> FileSample:
    stated, companions = read_georeference(path, layout.settings), layout.companions(path)
    with naming_file(path):
        rows = las_rows(path) if path.suffix.lower() in LAS_SUFFIXES else 0
    if rows <= WHOLE_ROWS:
        cloud = layout.read_whole(path)
        has_label_file = companions or layout.settings.layout != "folders"
        labels = layout.read_labelled(path, companions)[1] if has_label_file else None
        return FileSample(item, cloud, len(cloud.points), labels, stated)
    # LAZ can be entered only where a chunk begins, and its usual chunks have `STRETCH_ROWS`.
    starts = np.linspace(0, rows // STRETCH_ROWS - 1, STRETCHES).astype(int) * STRETCH_ROWS
    stretches = [slice(start, start + STRETCH_ROWS) for start in starts.tolist()]
    with naming_file(path):
        cloud, bounds = read_las_stretches(path, stretches), header_bounds(path)
    labels = read_labels(companions[0], rows)[np.r_[tuple(stretches)]] if companions else None
    return FileSample(item, cloud, rows, labels, stated, bounds)
