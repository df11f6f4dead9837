"""Finds the splits that a data set states outside its layout: in list files in its root, or in folders at any depth."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from sparse_nonlocal.data.formats import HDF5_SUFFIXES
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.sources.label_files import first_lines, holds_labels
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.sources.listing import SPLIT_NAMES, Listing
from sparse_nonlocal.data.sources.splits import LIST_MARK, indices_by_alias, names_in
from sparse_nonlocal.errors import UserError

log = logging.getLogger(__name__)
_LIST_NAME = re.compile(
    rf"(?:(?P<owner>[^.].*)[-_. ])?(?P<split>{'|'.join(SPLIT_NAMES)})(?:[-_.]?(?:files?|list|split|set|ids|names))*"
    r"\.(?:txt|csv|lst|list)"
)
_SEPARATORS = re.compile(r'[\s,;|"]+')
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")
_ADVICE = "Name the lists, as in 'data.splits={test:[@FILE]}', or set 'data.splits={}' to use none."


def take_split_lists(listing: Listing, data_name: str) -> dict[str, Path]:
    """Find each split's list file, such as `test.txt`, and remove these files from the listing.

    Where a split has several, `data_name` chooses one, as `modelnet40` does `modelnet40_test.txt`.
    """
    found: dict[str, dict[Path, str | None]] = defaultdict(dict)
    for name in sorted(os.listdir(listing.root)):
        match = _LIST_NAME.fullmatch(name.lower())
        if match and _lists_clouds(path := listing.root / name, listing.suffixes):
            found[SPLIT_NAMES[match["split"]]][path] = match["owner"]
    lists = {}
    for split, owners in found.items():  # ModelNet's resampled version has lists for both of its data sets.
        fitting = [path for path, owner in owners.items() if owner == data_name] or list(owners)
        if len(fitting) > 1:
            names = " and ".join(path.name for path in fitting)
            raise UserError(f"{listing.root} has several lists of the {split} split: {names}. {_ADVICE}")
        lists[split] = fitting[0]
    listing.used_otherwise(lists.values())
    others = {path for owners in found.values() for path in owners}
    listing.pass_over(others.__contains__, "taken for lists of another data set")
    return lists


def with_found_splits(items: list[Item], lists: dict[str, Path]) -> list[Item]:
    """Assign splits by the folders in each item's path, and then divide the training items by `lists`.

    If no folder holds anything out and there is a list for `train`, an item that is in no list is left out.
    """
    items = _with_nested_splits(items)
    if held_out := {item.split for item in items} - {"train"}:
        lists = {split: path for split, path in lists.items() if split not in {"train", *held_out}}
    if not lists:
        return items
    by_alias, chosen, absent = indices_by_alias(items), dict[int, str](), 0
    for split, path in lists.items():
        matches = [_named_by(line, by_alias) for line in names_in(LIST_MARK + path.name, path.parent)]
        if not any(matches):
            raise UserError(f"{path} looks like a list of the {split} split, but names no cloud there. {_ADVICE}")
        absent += matches.count(set())  # Such a line is a header, or only a part of the download was kept.
        for index in sorted(set().union(*matches)):
            if items[index].split == "train" and (other := chosen.setdefault(index, split)) != split:
                raise UserError(f"{items[index].name} is in both {lists[other]} and {path}. Take it out of one.")
    unmatched = f" Lines that name no cloud: {absent:,}." if absent else ""
    log.info(f"Took the splits from {' and '.join(path.name for path in lists.values())}.{unmatched}")
    kept = [index for index in range(len(items)) if index in chosen or "train" not in lists]
    return [items[index]._replace(split=chosen.get(index, items[index].split)) for index in kept]


def _with_nested_splits(items: list[Item]) -> list[Item]:
    """Apply split folders that lie deeper than a layout looks for them, as in `site_a/test/0.laz`."""

    def placed(item: Item) -> Item:
        folders = (folder for folder in item.name.lower().split("/")[:-1] if folder in SPLIT_NAMES)
        split = SPLIT_NAMES[next(folders, item.split)]
        return item if split == item.split else item._replace(split=split)

    found = list(map(placed, items))
    if moved := [new for old, new in zip(items, found, strict=True) if new != old]:
        log.info(f"Took the splits from folders such as {moved[0].name.rpartition('/')[0]}.")
    return found


def _named_by(line: str, by_alias: dict[str, set[int]]) -> set[int]:
    """Return the items that a line names. It may have further columns, and a path that starts above the root."""
    for name in (line, _SEPARATORS.split(line.lstrip('"'))[0]):
        parts = name.split("/")
        for start in range(len(parts)):
            if found := by_alias.get("/".join(parts[start:])):
                return found
    return set()


def _lists_clouds(path: Path, suffixes: Collection[str]) -> bool:
    """Return whether a file lists clouds, and is not itself a cloud, a label file or a list of HDF5 files."""
    namesakes = [path.with_suffix(suffix) for suffix in suffixes if suffix != path.suffix.lower()]
    if not path.is_file() or (holds_labels(path) and any(map(Path.exists, namesakes))):
        return False
    with naming_file(path):
        rows = [_SEPARATORS.split(line.lower()) for line in first_lines(path)]
    is_cloud = any(sum(bool(_NUMBER.fullmatch(cell)) for cell in row) >= 3 for row in rows)
    return bool(rows) and not is_cloud and not rows[0][0].endswith(HDF5_SUFFIXES)
