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
_COUNTING_SHARE = 0.47  # Among random points that are sorted by x, at most 41% of the steps are one in the last digit.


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
    if _starts_with_point_numbers(columns):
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

    Point numbers count up in their last digit, or are whole where the next column is not. A grid's x may do either,
    but its values repeat, and from one row to the next one of its axes stays the same.
    """
    if len(columns) < 4 or not all(map(is_numeric, columns[1:4])):
        return False
    if not is_numeric(columns[0]):
        return not NUMBER.fullmatch(columns[0][-1])  # Names such as P1 count, but numbers below a damaged cell do not.
    table = np.stack(columns[:3], axis=1)
    first, second, _ = (table := table[np.isfinite(table).all(axis=1)]).T
    distinct, steps = np.unique(first), np.diff(table, axis=0)
    if len(distinct) < 2 or (2 * len(distinct) <= len(first) and steps.all(axis=1).mean() <= 0.25):
        return False
    last_digit = 10 ** np.round(np.log10(np.diff(distinct).min()))
    counts_up = np.isclose(steps[:, 0], last_digit, atol=0).sum() > max(1, _COUNTING_SHARE * len(steps))
    return bool(counts_up or ((first == first.round()).all() and (second != second.round()).any()))
