"""The class and the split that a file's place in a folder gives it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sparse_nonlocal.data.formats import LABEL_SUFFIXES, SUFFIXES
from sparse_nonlocal.data.sources.label_files import LabelFiles, first_lines, holds_labels
from sparse_nonlocal.data.sources.listing import SPLIT_NAMES, Listing
from sparse_nonlocal.errors import FOR_MEASUREMENTS, UserError

_LIST_SUFFIXES, _LISTS = (".txt", ".csv"), "taken for lists of files or classes"


class Item(NamedTuple):
    """One object or scene. `name` is its path from the root; for a row of an HDF5 file, `path:row`."""

    name: str
    split: str
    class_name: str = ""


def list_objects(listing: Listing, by_folders: bool = True, needs_classes: bool = True) -> list[Item]:
    """Read `class/file`, `class/split/file` or `split/class/file`. Splits may be given otherwise than `by_folders`."""

    def folders_of(path: Path) -> tuple[list[str], str | None]:
        parts = path.relative_to(listing.root).parts
        folders = list(parts[:2] if len(parts) > 2 else parts[:-1])
        split = next((folder for folder in folders if folder.lower() in SPLIT_NAMES), None)
        if split:
            folders.remove(split)
        return folders, split and SPLIT_NAMES[split.lower()]

    listing.pass_over(lambda path: path.suffix.lower() not in listing.suffixes, "in no known format")
    if needs_classes or any(folders_of(path)[0] for path in listing.files):
        listing.pass_over(lambda path: path.suffix.lower() in _LIST_SUFFIXES and not folders_of(path)[0], _LISTS)
    else:
        listing.pass_over(_holds_names, _LISTS)
    items, unsplit = [], []
    for path in listing.files:
        folders, split = folders_of(path)
        if needs_classes and not folders:
            raise UserError(
                f"{path} is in no class's folder. For a class at each point, use data=scenes. {FOR_MEASUREMENTS}"
            )
        unsplit += [path] if by_folders and not split else []
        items.append(Item(path.relative_to(listing.root).as_posix(), split or "train", *folders[:1]))
    _require_one_layout(listing, items, unsplit, "class/file, class/split/file or split/class/file")
    return items


def list_scenes(listing: Listing, by_folders: bool = True) -> list[Item]:
    """Read `split/file`, at any depth below the split, or files with no split."""
    depth = len(listing.root.parts)

    def split_of(path: Path) -> str | None:
        return SPLIT_NAMES.get(path.parts[depth].lower())

    for path in listing.files:
        if path.name == "coord.npy" and any(path.parent.glob("segment*.npy")):
            raise UserError(f"{path.parent} is a scene as Pointcept prepares them. Use data=pointcept.")
    set_labels_aside(listing)
    if any(map(split_of, listing.files)):
        listing.pass_over(lambda path: not split_of(path) and path.suffix.lower() in _LIST_SUFFIXES, _LISTS)
    if not by_folders:
        listing.pass_over(lambda path: path.parent == listing.root and _holds_names(path), _LISTS)
    items = [Item("/".join(path.parts[depth:]), split_of(path) or "train") for path in listing.files]
    unsplit = [path for path in listing.files if by_folders and not split_of(path)]
    _require_one_layout(listing, items, unsplit, "train/file, val/file and test/file")
    return items


def set_labels_aside(listing: Listing) -> None:
    """Leave only clouds. A file that is taken for labels, and holds more, is named as passed over."""
    owners = {path.with_suffix("") for path in listing.files if path.suffix.lower() not in LABEL_SUFFIXES}

    def by_place(path: Path) -> bool:
        in_labels = path.parent.name == "labels" and path.parent != listing.root
        return path.suffix.lower() in LABEL_SUFFIXES and (in_labels or path.with_suffix("") in owners)

    label_files, taken = LabelFiles(), set(filter(by_place, listing.files))
    clouds = [path for path in listing.files if path.suffix.lower() in listing.suffixes and path not in taken]
    listing.used_otherwise(path for cloud in clouds for path in label_files.all_of(cloud) if holds_labels(path))
    listing.pass_over(lambda path: path in taken and not holds_labels(path), "named like another cloud's labels")
    listing.pass_over(
        lambda path: path in taken or path.suffix.lower() not in listing.suffixes, "with labels of no cloud"
    )


def _holds_names(path: Path) -> bool:
    """Whether a text starts as a list of a split does: with one word a line, where a cloud has three numbers."""
    if path.suffix.lower() != ".txt":
        return False
    with suppress(OSError):
        lines = [line.strip() for line in first_lines(path) if not line.startswith("#")]
        return bool(lines) and not any(re.search(r"[\s,;|\x00]", line) for line in lines)
    return False


def _require_one_layout(listing: Listing, items: list[Item], unsplit: list[Path], layouts: str) -> None:
    if not items:
        raise UserError(
            f"{listing.root} holds no clouds as {layouts}. The known suffixes are {' '.join(SUFFIXES)}. "
            f"To read delimited text under another, list it in data.suffixes.\n{listing.skipped()}".strip()
        )
    require_all_in_splits(unsplit, len(items))


def require_all_in_splits(unsplit: list[Path], total: int) -> None:
    """Or else none."""
    if 0 < len(unsplit) < total:
        raise UserError(
            f"{unsplit[0]} is in no train, val or test folder, though other files are. "
            "Move it into one, or give the splits in data.splits."
        )
