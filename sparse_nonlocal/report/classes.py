"""The classes that a score counts, when the checkpoint's and the data's are not the same."""

import logging
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.data.classes import IGNORED, Classes
from sparse_nonlocal.errors import UserError

log = logging.getLogger(__name__)


class CommonClasses(NamedTuple):
    """Each array gives the common label of a label. Its last entry keeps `IGNORED` as it is."""

    classes: Classes
    of_truth: np.ndarray
    of_predicted: np.ndarray


def common_classes(trained: Classes, merge: dict[str, list[str]], site: dict[str, list[int]] | None) -> CommonClasses:
    """`merge` joins or renames the checkpoint's classes, which then meet those of another `site` by name."""
    merged = _merged_names(trained, merge)
    if site and (lost := [own for own, name in merged.items() if name not in site and name not in merge]):
        raise UserError(
            f"The checkpoint's classes {lost} have no counterpart in data.classes, which has {list(site)}. "
            f"Give each one, as in 'merge={{{next(iter(site))}:[{lost[0]}]}}', or a new name that no true point has."
        )
    if unreachable := [name for name in site or {} if name not in merged.values()]:
        log.warning(f"No class of the checkpoint is merged into {unreachable}, so all those points count as errors.")
    codes = {name: group[0] for name, group in (site or {}).items()}
    for name, code in zip(merged.values(), trained.codes, strict=True):
        codes.setdefault(name, code if not site else max(255, *codes.values()) + 1)
    names = list(codes)
    of_predicted = np.array([*map(names.index, merged.values()), IGNORED], np.int16)
    of_truth = np.array([*range(len(site)), IGNORED], np.int16) if site else of_predicted
    return CommonClasses(Classes(names, list(codes.values())), of_truth, of_predicted)


def _merged_names(trained: Classes, merge: dict[str, list[str]]) -> dict[str, str]:
    """A class is named in `merge` by its name, or by its code."""
    spellings = dict(zip(map(str, trained.codes), trained.names, strict=True)) | {name: name for name in trained.names}
    chosen: dict[str, str] = {}
    for common, members in merge.items():
        for member in members:
            if member not in spellings:
                raise UserError(f"merge: the checkpoint has no class {member!r}. It has {trained.names}.")
            if chosen.setdefault(spellings[member], common) != common:
                raise UserError(f"merge: {member!r} stands under both {chosen[spellings[member]]!r} and {common!r}.")
    return {name: chosen.get(name, name) for name in trained.names}
