"""What the LAS standard (ASPRS LAS 1.4) says about the class codes in the field `classification`."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data.classes import Classes

CLASSIFICATION = "classification"
UNCLASSIFIED, GROUND, BUILDING, LOW_NOISE, HIGH_NOISE = 1, 2, 6, 7, 18
VEGETATION = (3, 4, 5)  # Low, medium and high.
NOISE = {LOW_NOISE, HIGH_NOISE}
UNLABELLED = {0, 12}  # "Never classified" and "overlap".
RELABELLED = {*UNLABELLED, UNCLASSIFIED}  # These are the codes of raw tiles, which predictions replace.
NAMES = {
    0: "never classified",
    1: "unclassified",
    2: "ground",
    3: "low vegetation",
    4: "medium vegetation",
    5: "high vegetation",
    6: "building",
    7: "low noise",
    9: "water",
    10: "rail",
    11: "road surface",
    12: "overlap",
    13: "guard wire",
    14: "conductor",
    15: "transmission tower",
    16: "wire connector",
    17: "bridge deck",
    18: "high noise",
}
ClassCodes = Mapping[str, Sequence[int]]  # Each class's codes, by its name. The first is the one that is predicted.


def applies(settings: SceneSettings) -> bool:
    """Return whether the labels follow the standard, which needs `data.asprs` and labels in `classification`."""
    return settings.asprs and (settings.label_field or "").lower() == CLASSIFICATION


def left_out_of_training(codes: set[int], settings: SceneSettings, is_las: bool) -> list[int]:
    """Return the reserved `codes` that have their standard meaning, and are not in `data.classes` or `data.ignore`."""
    # In another format, a field of that name may well number the user's classes from 0, unless those are named.
    if not (applies(settings) and (is_las or settings.classes)):
        return []
    return sorted(codes.difference(settings.ignore, *(settings.classes or {}).values()))


def ground_code(classes: ClassCodes, settings: SceneSettings) -> int | None:
    """Return the code that a model predicts for ground, if it is known to have such a class."""
    by_name = (codes[0] for name, codes in classes.items() if name.lower() == "ground")
    by_code = (codes[0] for codes in classes.values() if GROUND in codes and applies(settings))
    return next(by_name, next(by_code, None))


def building_code(classes: ClassCodes) -> int:
    """Return the code of the class named building, or else the standard's."""
    return next((codes[0] for name, codes in classes.items() if name.lower() == "building"), BUILDING)


def vegetation_code(classes: ClassCodes) -> int | None:
    """Return the code that a model predicts for a class that joins low, medium and high vegetation, if it has one."""
    return next((codes[0] for codes in classes.values() if set(VEGETATION) <= set(codes)), None)


def with_vegetation_bands(classes: Classes, settings: SceneSettings) -> Classes:
    """Return the classes that predictions have, once `data.vegetation_heights` has split the vegetation."""
    if not settings.vegetation_heights or vegetation_code(settings.classes or {}) is None:
        return classes
    names = dict(zip(classes.codes, classes.names, strict=True))
    names = dict(zip(VEGETATION, ("low_vegetation", "medium_vegetation", "high_vegetation"), strict=True)) | names
    return Classes(list(names.values()), list(names))


def marks_noise(classes: ClassCodes, settings: SceneSettings) -> bool:
    """Return whether a model's codes are the standard's, so that outliers can be written as 7 and 18 (noise)."""
    return settings.asprs and any(
        GROUND in codes and codes[0] == ground_code(classes, settings) for codes in classes.values()
    )


def kept_codes(codes: np.ndarray, classes: ClassCodes, settings: SceneSettings) -> Collection[int]:
    """Return the codes that a prediction must not overwrite, given the `codes` `[rows]` that an input has.

    By default, these are the input's codes that the model does not know and that do not mean "unlabelled".
    """
    if settings.keep_codes != "auto":
        return settings.keep_codes
    if not settings.asprs or (settings.label_field or CLASSIFICATION).lower() != CLASSIFICATION:
        return []
    present = {int(code) for code in np.unique(codes).tolist() if 0 <= code <= 255 and code % 1 == 0}
    return present.difference(RELABELLED, *classes.values())
