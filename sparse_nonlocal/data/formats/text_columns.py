"""Names the columns of a text file that has no header."""

from collections.abc import Sequence

import numpy as np

from sparse_nonlocal.data.formats.columns import (
    AXES,
    COLOURS,
    NORMALS,
    FileCloud,
    cloud_from_columns,
    default_column_names,
    is_numeric,
    standard_names,
)
from sparse_nonlocal.data.formats.text_cells import NUMBER
from sparse_nonlocal.errors import UserError

_CONVENTIONS = {
    (".pts", 4): [*AXES, "intensity"],
    (".pts", 7): [*AXES, "intensity", *COLOURS],
    (".xyzn", 6): [*AXES, *NORMALS],
    (".xyzrgb", 6): [*AXES, *COLOURS],
}


def cloud_with_given_names(columns: Sequence[np.ndarray], names: Sequence[str], label_field: str | None) -> FileCloud:
    """Name the columns by `data.text_fields`. An unlabelled file may lack the column `label_field`."""
    standard = standard_names(names)
    if label_field and len(columns) == len(names) - 1 and (label := standard_names([label_field])[0]) in standard:
        names = [name for name, standard_name in zip(names, standard, strict=True) if standard_name != label]
    if len(columns) != len(names):
        raise UserError(
            f"The file has {len(columns)} columns, but data.text_fields names {len(names)}: {', '.join(names)}."
        )
    return cloud_from_columns(zip(names, columns, strict=True))


def cloud_with_default_names(columns: Sequence[np.ndarray], suffix: str, is_counted: bool) -> FileCloud:
    """Name the columns by the convention of `suffix`, or else x, y, z, column4 and so on.

    A field can be requested by either name. `is_counted` says whether a line with the number of rows precedes them.
    """
    numbered = default_column_names(len(columns))
    names, other_names = _CONVENTIONS.get((suffix, len(columns)), numbered), numbered
    if suffix == ".pts" and not is_counted:  # Leica's PTS starts with a count. Any other .pts may hold anything.
        names, other_names = numbered, names
    if names is numbered and not is_counted and _starts_with_point_numbers(columns):
        raise UserError(
            "The file has no header, and its first column looks like point numbers, not x. Name the columns in a "
            "header or in data.text_fields, such as [point,y,x,z,code] for point, northing, easting, elevation and "
            "description."
        )
    cloud = cloud_from_columns(zip(names, columns, strict=True))
    cloud.spellings = dict(zip(names, other_names, strict=True))
    return cloud


def _starts_with_point_numbers(columns: Sequence[np.ndarray]) -> bool:
    """Return whether the first column looks like a surveyor's point numbers instead of x.

    Point numbers are whole and seldom repeat. x may be whole too, but then so is y, and x does not count the rows.
    """
    if len(columns) < 4 or not all(map(is_numeric, columns[1:4])):
        return False
    first, second = columns[:2]
    if not is_numeric(first):
        return not NUMBER.fullmatch(first[-1])  # Names such as P1 count, but numbers below a damaged cell do not.
    if len(first) < 2 or (first != first.round()).any():
        return False
    counts_rows = len(first) > 2 and (np.diff(first) == 1).all()
    return bool(counts_rows or ((np.abs(np.modf(second)[0]) > 0).any() and 2 * len(np.unique(first)) > len(first)))
