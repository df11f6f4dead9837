"""What a data set holds, before any file of it is prepared."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from sparse_nonlocal.config.data import CustomData, DataSettings, ObjectSettings
from sparse_nonlocal.config.paths import require_folder
from sparse_nonlocal.data.formats import HDF5_SUFFIXES, SUFFIXES
from sparse_nonlocal.data.sources import hdf5
from sparse_nonlocal.data.sources.benchmarks import Layout
from sparse_nonlocal.data.sources.custom import CustomDataset
from sparse_nonlocal.data.sources.download import download_modelnet
from sparse_nonlocal.data.sources.found_splits import take_split_lists, with_found_splits
from sparse_nonlocal.data.sources.layouts import Item, list_objects
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.sources.splits import list_files, with_given_splits, with_missing_splits
from sparse_nonlocal.data.sources.synthetic import generate_shapes
from sparse_nonlocal.data.sources.targets import Targets, read_targets, take_tables
from sparse_nonlocal.errors import BadFileError, UserError, in_words

SPLITS = ("train", "val", "test")
OBJECTS_PER_GROUP = 10
ReadValues = Callable[[Iterable[str]], Targets]  # of the items with these names


@dataclass(frozen=True)
class Catalog:
    """The items of a data set, each with its split. `made_splits` are those that were drawn at random."""

    items: list[Item]
    classes: list[str] = field(default_factory=list)  # of objects
    points: dict[str, np.ndarray] = field(default_factory=dict)  # of objects that are no files of their own
    bad_files: list[BadFileError] = field(default_factory=list)
    made_splits: list[str] = field(default_factory=list)
    listing: Listing | None = None
    custom: CustomDataset | None = None
    targets: Targets | None = None  # of objects, for a regression


def object_catalog(settings: ObjectSettings, needs_classes: bool = True, target_names: Sequence[str] = ()) -> Catalog:
    """List the objects that `settings` describe. Unless it `needs_classes`, files need not lie in class folders.

    With `data.target_table`, only the objects that have a value are listed. `target_names` chooses among its columns.
    """
    if isinstance(settings, CustomData):
        return _custom_catalog(settings, target_names)
    if settings.kind == "synthetic":
        if settings.target_table:
            raise UserError("The synthetic shapes have no values to predict. Use data=folder or data=scenes.")
        classes, items, points = generate_shapes(settings.points)
        return _with_all_splits(Catalog(items, classes, points), settings)
    if settings.root and settings.download and not _holds_hdf5(Path(settings.root)):
        download_modelnet(settings.name, Path(settings.root), settings.url)
    listing = _object_files(_root(settings))
    listing.used_otherwise(list_files(settings.splits or {}, listing.root))
    tables = take_tables(listing, settings.target_table) if settings.target_table else []
    read_values = partial(read_targets, tables, wanted=target_names) if tables else None
    listing.keep_only(settings.suffixes)
    if any(map(hdf5.is_hdf5, listing.files)):
        classes, items, points, bad_files = hdf5.read_hdf5_folder(listing)
        return _with_all_splits(Catalog(items, classes, points, bad_files, listing=listing), settings, read_values)
    catalog = _listed(listing, partial(list_objects, needs_classes=needs_classes), settings, read_values)
    return replace(catalog, classes=sorted({item.class_name for item in catalog.items}))


def _custom_catalog(settings: CustomData, target_names: Sequence[str] = ()) -> Catalog:
    items = (custom := CustomDataset(settings)).items()
    if getattr(settings, "target_table", None):
        return _with_all_splits(Catalog(items, custom=custom), settings, partial(custom.targets, wanted=target_names))
    names = {item.class_name for item in items} - {"", *custom.classes}
    classes = custom.classes + sorted(names, key=int if all(re.fullmatch(r"-?\d+", name) for name in names) else str)
    return _with_all_splits(Catalog(items, classes, custom=custom), settings)


def scene_catalog(layout: Layout) -> Catalog:
    """List the scenes that the settings of `layout` describe."""
    if isinstance(layout.settings, CustomData):
        return _custom_catalog(layout.settings)
    listing = layout.listing(_root(layout.settings))
    listing.used_otherwise(list_files(layout.settings.splits or {}, listing.root))
    listing.keep_only(layout.settings.suffixes)
    return _listed(listing, layout.items, layout.settings)


def _listed(
    listing: Listing,
    list_items: Callable[[Listing, bool], list[Item]],
    settings: DataSettings,
    read_values: ReadValues | None = None,
) -> Catalog:
    if settings.splits is None and getattr(settings, "layout", "folders") == "folders":  # a benchmark knows its own
        lists = take_split_lists(listing, settings.name)
        items = with_found_splits(list_items(listing, not lists), lists)
    else:
        items = list_items(listing, not settings.splits)
    catalog = _with_all_splits(Catalog(items, listing=listing), settings, read_values)
    if len(catalog.items) < len(listing.files):
        used = {listing.root / item.name for item in catalog.items}
        listing.pass_over(
            lambda path: path not in used, f"in none of {'data.splits' if settings.splits else 'the lists of splits'}"
        )
    return catalog


def _root(settings: DataSettings) -> Path:
    if settings.root is None:
        raise UserError("Say where the data is, with data.root=FOLDER.")
    require_folder("data.root", Path(settings.root))
    return Path(settings.root)


def _object_files(root: Path) -> Listing:
    return Listing(root, (*SUFFIXES, *HDF5_SUFFIXES))


def _holds_hdf5(root: Path) -> bool:
    return root.is_dir() and any(map(hdf5.is_hdf5, _object_files(root).files))


def _with_all_splits(catalog: Catalog, settings: DataSettings, read_values: ReadValues | None = None) -> Catalog:
    fractions = {"test": settings.test_fraction, "val": settings.val_fraction}
    given = with_given_splits(catalog.items, settings.splits, Path(settings.root or "")) if settings.splits else None
    items, targets = given or catalog.items, read_values and read_values(item.name for item in catalog.items)
    items = _with_targets(items, targets, catalog.listing) if targets else items
    items, made_splits = with_missing_splits(items, fractions, settings.seed, settings.split_by)
    return replace(catalog, items=items, made_splits=made_splits, targets=targets)


def _with_targets(items: list[Item], targets: Targets, listing: Listing | None) -> list[Item]:
    """The items that have a value. Their folders stratify a random split, unless most objects have their own."""
    if listing:
        lacking = {listing.root / item.name for item in items if item.name not in targets.values}
        listing.pass_over(lacking.__contains__, "without a value to learn or score")
    if not (items := [item for item in items if item.name in targets.values]):
        raise UserError(f"No object has a value for {in_words(targets.names, 'or')}.")
    has_groups = len({item.class_name for item in items}) * OBJECTS_PER_GROUP <= len(items)
    return items if has_groups else [item._replace(class_name="") for item in items]
