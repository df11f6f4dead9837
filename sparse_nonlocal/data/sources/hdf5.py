"""Reads PointNet's layout: HDF5 files with `data` `[objects, points, 3]` and `label`, and a `shape_names.txt`."""

import re
from pathlib import Path, PurePosixPath

import numpy as np

from sparse_nonlocal.data.formats import HDF5_SUFFIXES
from sparse_nonlocal.data.formats.checks import check_limit, naming_file
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.sources.listing import SPLIT_NAMES, Listing
from sparse_nonlocal.errors import BadFileError, UserError

MAX_CLASSES = 10_000


def read_hdf5_folder(listing: Listing) -> tuple[list[str], list[Item], dict[str, np.ndarray], list[BadFileError]]:
    """Return the class names, the items, each item's points `[n, 3]` by name, and the bad files' errors."""
    root, files = listing.root, _files(listing)
    names_file = root / "shape_names.txt"
    listing.used_otherwise([names_file, *files, *(root / f"{name}_files.txt" for name in SPLIT_NAMES)])
    listing.pass_over(is_hdf5, "in none of the lists such as train_files.txt")
    listing.pass_over(lambda path: True, "beside HDF5 files, which are read unless data.suffixes names other formats")
    names = _lines(names_file) if names_file.exists() else None
    if names and len(set(names)) < len(names):
        raise UserError(f"{names_file} names a class twice.")
    items, points, bad = [], {}, []
    for path, split in files.items():
        try:
            objects, labels = _read(path, len(names) if names else MAX_CLASSES)
        except BadFileError as error:
            bad.append(error)
            continue
        for row, label in enumerate(labels):
            item = Item(f"{path.relative_to(root).as_posix()}:{row}", split, names[label] if names else str(label))
            items.append(item)
            points[item.name] = objects[row]
    numbers = range(1 + max((int(item.class_name) for item in items if not names), default=0))
    return names or [str(number) for number in numbers], items, points, bad


def is_hdf5(path: Path) -> bool:
    """Return whether a path has the suffix of an HDF5 file."""
    return path.suffix.lower() in HDF5_SUFFIXES


def _files(listing: Listing) -> dict[Path, str]:
    root, listed = listing.root, dict[Path, str]()
    for name, split in SPLIT_NAMES.items():
        if (list_file := root / f"{name}_files.txt").exists():
            # Only the file names count, because the folders in PointNet's own lists do not exist in the download.
            listed |= {root / PurePosixPath(line.replace("\\", "/")).name: split for line in _lines(list_file)}
    if listed:
        return listed
    for path in filter(is_hdf5, listing.files):
        words = re.findall("[a-z]+", path.relative_to(root).as_posix().lower())
        splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
        if len(splits) != 1:
            raise UserError(f"{path} must have one of train, val or test in its name, or be listed in train_files.txt.")
        listed[path] = splits.pop()
    # ScanObjectNN keeps five versions of the same objects in one folder, and further ones in folders beside it.
    training = [path for path, split in listed.items() if split == "train"]
    if len({path.name for path in training}) < len(training):
        folders = ", ".join(sorted({path.parent.relative_to(root).as_posix() for path in training}))
        raise UserError(f"{root} holds several data sets, in {folders}. Set data.root to one of these folders.")
    if len({re.sub(r"\d+$", "", path.stem) for path in training}) > 1:
        raise UserError(
            f"{root} holds several data sets. List the files of one of them in train_files.txt and test_files.txt."
        )
    return listed


def _lines(path: Path) -> list[str]:
    with naming_file(path):
        return [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]


def _read(path: Path, classes: int) -> tuple[np.ndarray, list[int]]:
    import h5py

    with naming_file(path), h5py.File(path) as file:
        if "data" not in file or "label" not in file:
            raise UserError(f"The file needs arrays named data and label, but has: {', '.join(file) or 'none'}.")
        data, label = file["data"], file["label"]
        if data.ndim != 3 or data.shape[2] < 3 or label.size != len(data):
            raise UserError(
                f"The file needs data [objects, points, 3] with one label each, not {data.shape} and {label.shape}."
            )
        check_limit(data.shape[0] * data.shape[1])
        objects, labels = data[:, :, :3], label[:].reshape(-1)
        if len(wrong := labels[~np.isin(labels, np.arange(classes))]):
            raise UserError(f"The file has the label {wrong[0]}, but labels run from 0 to {classes - 1}.")
        if len(empty := np.flatnonzero(~np.isfinite(objects).all(2).any(1))):
            raise UserError(f"The file's object {empty[0]} has no points with finite coordinates.")
        return objects, labels.astype(int).tolist()
