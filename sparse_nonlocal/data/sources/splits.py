"""Splits that the folders do not provide: given in `data.splits`, or drawn at random from the training split."""

import fnmatch
import hashlib
import json
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.sources.listing import SPLIT_NAMES
from sparse_nonlocal.errors import UserError

log = logging.getLogger(__name__)
LIST_MARK = "@"  # An entry of data.splits that starts with this names a file that lists clouds.


def list_files(splits: Mapping[Any, list[str]], root: Path) -> list[Path]:
    """Return the paths of the list files that `data.splits` names."""
    return [root / entry[1:] for entries in splits.values() for entry in entries if entry.startswith(LIST_MARK)]


def with_given_splits(items: list[Item], splits: Mapping[Any, list[str]], root: Path) -> list[Item]:
    """Assign items to splits by the names, glob patterns and list files in `splits`.

    Items that match nothing are training data, unless `splits` has the key `train`, in which case they are left out.
    """
    by_alias, chosen = indices_by_alias(items), dict[int, str]()
    for split, entries in splits.items():
        for entry in [line for given in entries for line in names_in(given, root)]:
            matched = [entry] if entry in by_alias else fnmatch.filter(by_alias, entry)
            if not matched:
                raise UserError(
                    f"data.splits: {entry!r} of {split} matches no cloud in {root}."
                    " To drop them all, set data.splits={}."
                )
            for index in set().union(*(by_alias[alias] for alias in matched)):
                if chosen.setdefault(index, split) != split:
                    raise UserError(f"data.splits: {items[index].name} is in both {chosen[index]} and {split}.")
    kept = [index for index in range(len(items)) if index in chosen or "train" not in splits]
    return [items[index]._replace(split=chosen.get(index, "train")) for index in kept]


def indices_by_alias(items: list[Item]) -> dict[str, set[int]]:
    """Map every name by which a user may refer to items to the indices of those items."""
    found = defaultdict(set)
    for index, item in enumerate(items):
        for alias in aliases(item.name):
            found[alias].add(index)
    return dict(found)


def aliases(name: str) -> set[str]:
    """Return an item's path and file name, each with and without the suffix, and those of its folders."""
    parts = name.split("/")
    paths = ["/".join(parts[: 1 + depth]) for depth in range(len(parts))]
    return {*paths, *parts, name.rpartition(".")[0], parts[-1].rpartition(".")[0]} - {""}


def names_in(entry: str, root: Path) -> list[str]:
    """Return the entry itself as a list, or the lines of the list file that it names."""
    lines = [entry]
    if entry.startswith(LIST_MARK):
        with naming_file(path := root / entry[1:]):
            lines = path.read_text(encoding="utf-8-sig").splitlines()
    names = (line.strip().replace("\\", "/").removeprefix("./").removeprefix(f"{root.as_posix()}/") for line in lines)
    return [name.rstrip("/") for name in names if name and not name.startswith("#")]


def group_rule(split_by: str) -> Callable[[str], str]:
    """Return the function that maps an item's name to its group, for a value of `data.split_by`."""
    rules: dict[str, Callable[[str], str]] = {
        "file": lambda name: name,
        "name": lambda name: re.sub(r"\.\w+$", "", name),
        "folder": lambda name: name.rpartition("/")[0],
    }

    def matched(name: str) -> str:
        if not (match := re.search(split_by, name)):
            raise UserError(
                f"data.split_by: {split_by!r} is not auto, file, name or folder, and does not match {name}."
            )
        return match[1 if match.re.groups else 0]

    return rules.get(split_by, matched)


def _automatic_groups(items: list[Item], missing: list[str]) -> Callable[[str], str]:
    """Group by folder, in each class that has enough folders to train on one and fill the `missing` splits.

    A file that lies directly in the root, or in the folder of its class or split, is grouped by its name.
    """
    by_name, folder_of = group_rule("name"), group_rule("folder")
    classes: dict[str, dict[str, str]] = defaultdict(dict)  # For each class, the group of each item.
    for name, _, class_name in items:
        is_loose = all(part == class_name or part.lower() in SPLIT_NAMES for part in name.split("/")[:-1])
        classes[class_name][name] = by_name(name) if is_loose else folder_of(name)
    groups, kept, parted = dict[str, str](), 0, 0
    for members in classes.values():
        count, names = len(set(members.values())), {name: by_name(name) for name in members}
        folders_matter = 1 < count < len(set(names.values()))
        if count > len(missing):
            groups |= members
            kept += folders_matter
        else:
            groups |= names
            parted += count if folders_matter else 0
    drawn = " and ".join(missing)
    if kept:
        log.info(f"Drew {drawn} as whole folders, so that none lies in two splits. data.split_by=name draws files.")
    if parted:
        log.warning(
            f"Drew {drawn} file by file from {parted:,} folders, since whole ones take {len(missing) + 1}"
            f"{' in a class' * (len(classes) > 1)}. If a folder's files are alike, give data.splits."
        )
    return groups.__getitem__


def with_missing_splits(
    items: list[Item], fractions: dict[str, float], seed: int, split_by: str = "file"
) -> tuple[list[Item], list[str]]:
    """Draw the splits that have no items from the training split, stratified by class.

    Each class gives each missing split at least one group, as long as one is left to train on. If groups span classes,
    the draw is not stratified.

    Args:
        items: All items, with their splits so far.
        fractions: The share of the groups that each split gets, if it is missing.
        seed: The random seed.
        split_by: The value of `data.split_by`, which says what stays together in one group.

    Returns:
        The items with their new splits, and the names of the splits that were missing.
    """
    missing = [split for split, share in fractions.items() if share and all(item.split != split for item in items)]
    training = {index: item for index, item in enumerate(items) if item.split == "train" and missing}
    group_of = _automatic_groups(list(training.values()), missing) if split_by == "auto" else group_rule(split_by)
    groups = defaultdict(list)
    for index, item in training.items():
        groups[group_of(item.name)].append(index)
    by_class = all(len({items[index].class_name for index in group}) == 1 for group in groups.values())
    pools = defaultdict(list)
    for group in groups.values():
        pools[items[group[0]].class_name if by_class else ""].append(group)
    items, random = list(items), np.random.default_rng(seed)
    for _, members in sorted(pools.items()):
        pool = random.permutation(len(members)).tolist()
        if split_by == "auto":  # A folder with most of the files goes to the front, which is never drawn.
            half = sum(map(len, members)) / 2
            pool.sort(key=[len(group) <= half for group in members].__getitem__)
        for split in missing:
            for _ in range(min(max(round(fractions[split] * len(pool)), 1), len(pool) - 1)):
                for index in members[pool.pop()]:
                    items[index] = items[index]._replace(split=split)
    if split_by not in ("auto", "file", "name") and (empty := [s for s in missing if all(i.split != s for i in items)]):
        log.warning(
            f"data.split_by={split_by} gives too few groups ({len(groups):,}) to draw {' and '.join(empty)} from. "
            "Choose smaller groups, or give data.splits."
        )
    return items, missing


def fingerprint(items: list[Item], split: str) -> str:
    """Return a hash that changes whenever the members of `split` do."""
    return hashlib.sha256(json.dumps([item for item in items if item.split == split]).encode()).hexdigest()
