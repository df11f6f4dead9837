"""Turns a file's columns into a cloud whose fields have the same standard names in every format."""

import itertools
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.errors import MissingFieldError, UserError, in_words

AXES = ("x", "y", "z")
COLOURS = ("red", "green", "blue")
NORMALS = ("nx", "ny", "nz")

_UNIT = "(m|cm|mm|ft)?"
_VECTOR = f"(points|xyz|coords?|pos|positions|vertices){_UNIT}(xyz)?"  # as in points_0 and Points_m_XYZ:0
_COORDINATE = "(points?|coords?|coordinates?|pos|positions?)?"  # as in POINT_X and x_coord

# The spellings of each standard name. They are matched against a name's letters and digits, without a bracketed unit.
_SPELLINGS = {
    "x": f"({_COORDINATE}x{_COORDINATE}|easting){_UNIT}|{_VECTOR}0",
    "y": f"({_COORDINATE}y{_COORDINATE}|northing){_UNIT}|{_VECTOR}1",
    "z": f"({_COORDINATE}z{_COORDINATE}|elevation){_UNIT}|{_VECTOR}2",
    "red": "r|(diffuse)?red|(rgb|colou?rs?)0",
    "green": "g|(diffuse)?green|(rgb|colou?rs?)1",
    "blue": "b|(diffuse)?blue|(rgb|colou?rs?)2",
    "nx": "nx|normals?[x0]",
    "ny": "ny|normals?[y1]",
    "nz": "nz|normals?[z2]",
    "intensity": "intensity",
    "return_number": "returnnumber",
    "number_of_returns": "numberofreturns",
    "classification": "classification",
}


@dataclass(eq=False)
class FileCloud(Cloud):
    """A cloud that remembers how its file spells each field: `label_2` may be `scalar_Label`."""

    spellings: dict[str, str] = field(default_factory=dict)


def standard_names(names: Iterable[str]) -> list[str]:
    """Return each column's name in `Cloud.fields`: lower case, in the standard spelling, and unique."""
    normalized_names = [_normalized_name(name) for name in names]
    claimed = set(normalized_names)
    result: dict[str, None] = {}  # An ordered set.
    for normalized in normalized_names:
        bare = re.sub(r"\(.*\)|\[.*\]|[\W_]", "", normalized)
        name = next((name for name, spellings in _SPELLINGS.items() if re.fullmatch(spellings, bare)), normalized)
        if name in claimed or name in result:
            name = normalized
        result[free_name(name, result)] = None
    return list(result)


def free_name(wanted: str, taken: Collection[str], max_bytes: int = sys.maxsize) -> str:
    """Return `wanted`, or if it is taken, the first of `wanted_2`, `wanted_3` and so on that is free."""
    numbered = (f"{wanted[: max_bytes - 1 - len(str(number))]}_{number}" for number in itertools.count(2))
    return next(free for free in itertools.chain([wanted], numbered) if free not in taken)


def _normalized_name(name: str) -> str:
    return name.strip().lower().removeprefix("scalar_")


def has_axes(names: Iterable[str]) -> bool:
    """Return whether x, y and z are among the column names, in any of their spellings."""
    return set(AXES) <= set(standard_names(names))


def record_columns(records: np.ndarray) -> dict[str, np.ndarray]:
    """Split a structured array into its named columns."""
    return {name: records[name] for name in records.dtype.names or ()}


def default_column_names(count: int) -> list[str]:
    """Name `count` columns that have no header: x, y, z, column4, column5 and so on."""
    return [*AXES, *(f"column{number}" for number in range(4, count + 1))]


def cloud_from_columns(arrays: Mapping[str, np.ndarray] | Iterable[tuple[str, np.ndarray]]) -> FileCloud:
    """Build a cloud from named arrays. A `[rows, n]` array becomes the fields `name_0`, `name_1` and so on."""
    flat: list[tuple[str, np.ndarray]] = []
    for name, array in arrays.items() if isinstance(arrays, Mapping) else arrays:
        flat += [(name, array)] if array.ndim == 1 else [(f"{name}_{i}", part) for i, part in enumerate(array.T)]
    spelled = [name for name, _ in flat]
    columns = dict(zip(standard_names(spelled), (array for _, array in flat), strict=True))
    spellings = dict(zip(columns, spelled, strict=True))
    if not set(AXES) <= set(columns):
        raise UserError(f"The file needs columns named x, y and z, but has: {', '.join(columns) or 'none'}.")
    for axis in AXES:
        _check_numeric(axis, columns[axis])
    points = np.stack([columns.pop(axis) for axis in AXES], axis=1, dtype=np.float64)
    # The fields are copied, so that none keeps a memory-mapped file open or has a foreign byte order.
    fields = {name: np.array(array, array.dtype.newbyteorder("=")) for name, array in columns.items()}
    return FileCloud(points, fields, spellings)


def finite_bounds(points: np.ndarray) -> np.ndarray:
    """Return the lowest and the highest corner `[2, 3]` of the finite rows, of which there must be one."""
    is_finite = np.isfinite(points).all(axis=1)
    columns = (column[is_finite] for column in points.T)
    return np.array([(column.min(), column.max()) for column in columns]).T


def find_field(cloud: Cloud, asked: str) -> str | None:
    """Return the field that `asked` means: its exact name, else the file's spelling of it, else a variant."""
    spellings = cloud.spellings if isinstance(cloud, FileCloud) else {}
    spelled = [name for name, spelling in spellings.items() if spelling == asked]
    standard = standard_names([asked])[0]
    names = [
        asked,
        *spelled,
        _normalized_name(asked),
        standard,
        *(name for name in spellings if spellings[name] == standard),
    ]
    return next((name for name in names if name in cloud.fields), None)


def choose_fields(
    cloud: Cloud,
    wanted: Sequence[str] | None,
    optional: Sequence[str] = (),
    truth_fields: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Map each requested name to the name of the field that it means.

    Args:
        cloud: The cloud whose fields are searched.
        wanted: Fields that must exist and hold numbers. `None` asks for all fields.
        optional: Fields that are returned only if they exist and hold numbers.
        truth_fields: The key that names each field of labels, so that an error can name the setting that is wrong.
    """
    if wanted is None:
        return {name: name for name in cloud.fields}
    found = {asked: name for asked in [*wanted, *optional] if (name := find_field(cloud, asked)) is not None}
    if missing := [asked for asked in wanted if asked not in found]:
        raise _missing_field_error(missing, [*AXES, *cloud.fields], truth_fields or {})
    for asked in wanted:
        _check_numeric(asked, cloud.fields[found[asked]])
    return {asked: name for asked, name in found.items() if is_numeric(cloud.fields[name])}


def _missing_field_error(missing: list[str], present: list[str], truth_fields: Mapping[str, str]) -> MissingFieldError:
    keys = dict.fromkeys(truth_fields.get(name, "data.features") for name in missing)
    advice = f"Set {in_words(list(keys))}."
    if "column4" in present:
        advice += " For text files without a header, data.text_fields can name the columns."
    cause = f"The file has no field {in_words([f'`{name}`' for name in missing], 'or')}. It has {in_words(present)}."
    return MissingFieldError(cause, missing=missing, present=present, advice=advice)


def is_numeric(values: np.ndarray) -> bool:
    """Return whether an array holds booleans, integers or floats."""
    return values.dtype.kind in "biuf"


def _check_numeric(name: str, values: np.ndarray) -> None:
    if not is_numeric(values):
        raise UserError(f"The file's column {name} must hold numbers, but starts with {values[:1].tolist()}.")
