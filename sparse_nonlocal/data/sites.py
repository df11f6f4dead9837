"""Training on several sites: their own label schemes (`data.site_codes`), and their shares (`data.site_balance`).

A code that may be any of several classes is a *partial label*. The cache gives each such set of classes a code of its
own, and its label follows those of the classes.
"""

import fnmatch
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data.classes import NO_CODE, Classes
from sparse_nonlocal.data.sources.splits import aliases
from sparse_nonlocal.errors import UserError


def class_sets(settings: SceneSettings) -> list[list[str]]:
    """The distinct sets of two or more classes in `data.site_codes`, in the order of their labels."""
    named = (tuple(names) for codes in (settings.site_codes or {}).values() for names in codes.values())
    return [list(names) for names in dict.fromkeys(named) if len(names) > 1]


def with_class_sets(classes: Classes, settings: SceneSettings) -> Classes:
    """`classes`, followed by an entry for each of `class_sets`."""
    sets = class_sets(settings)
    codes = [_cached_code(names, settings) for names in sets]
    return Classes([*classes.names, *(" or ".join(names) for names in sets)], [*classes.codes, *codes])


def label_members(classes: Classes, settings: SceneSettings) -> list[list[int]]:
    """For each label of `with_class_sets`, the labels of the classes that it may be."""
    sets = [[name] for name in classes.names] + class_sets(settings)
    return [[classes.names.index(name) for name in names] for names in sets]


def site_codes(name: str, settings: SceneSettings) -> dict[int, int]:
    """Map the codes that `data.site_codes` gives for the file `name` to those of the cache. A later entry wins."""
    return {
        code: _cached_code(names, settings)
        for pattern, codes in (settings.site_codes or {}).items()
        if _matches(pattern, name)
        for code, names in codes.items()
    }


def require_sites(names: Sequence[str], settings: SceneSettings) -> None:
    """Refuse an entry of `data.site_codes` that matches none of the files `names`, whose labels would be misread."""
    for pattern in settings.site_codes or {}:
        if not any(_matches(pattern, name) for name in names):
            raise UserError(
                f"data.site_codes: {pattern!r} matches no file or folder in {settings.root}. "
                "To drop all its entries, set data.site_codes=null."
            )


def balanced_counts(counts: np.ndarray, names: Sequence[str], balance: float) -> np.ndarray:
    """Share out an epoch's crops anew, so that a folder's share follows its old one to the power `1 - balance`.

    `counts` `[files]` has the crops of the files `names`. Every file keeps at least one.
    """
    folders, totals = [name.rpartition("/")[0] for name in names], Counter[str]()
    for folder, count in zip(folders, counts.tolist(), strict=True):
        totals[folder] += count
    shares = counts / np.array([totals[folder] for folder in folders]) ** balance
    return np.round(shares * counts.sum() / shares.sum()).astype(int).clip(1)


def _matches(pattern: str, name: str) -> bool:
    pattern, known = pattern.rstrip("/"), aliases(name)
    return pattern in known or bool(fnmatch.filter(known, pattern))


def _cached_code(names: list[str], settings: SceneSettings) -> int:
    if len(names) == 1:
        return (settings.classes or {})[names[0]][0]
    return NO_CODE + 1 + class_sets(settings).index(names) if names else NO_CODE
