"""Reads delimited text (xyz, pts, csv and the like). This module detects the layout, and NumPy parses the numbers."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_complete, check_limit
from sparse_nonlocal.data.formats.columns import (
    AXES,
    COLOURS,
    NORMALS,
    cloud_from_columns,
    default_column_names,
    has_axes,
    is_numeric,
    record_columns,
    standard_names,
)
from sparse_nonlocal.data.formats.lines import NumberedLine, is_comment, line_error, load_rows, open_lines
from sparse_nonlocal.data.formats.text_cells import (
    NUMBER,
    count_numbers,
    normalize_rows,
    refuse_error_values,
    split_cells,
)
from sparse_nonlocal.errors import NoPointsError, UserError

_MAX_TITLE_LINES, _PROBED_LINES = 1000, 1000
_SEPARATORS = (";", "|", "\t", ",", None)  # None stands for any white space.
_COUNT = re.compile(r'[\s"]*(\d+)[\s,;|"]*')  # A spreadsheet pads it with empty cells.
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}(\s\d{3}){1,2}([.,]\d+)?")
_SPLIT_NUMBER = re.compile(r"(?=-?\d+ )(\S+ )*-?[1-9]\d* 0\d")
_RASTER_KEYS = ({"ncols", "nrows"}, {"north", "south", "rows", "cols"})  # The header keys of ESRI and GRASS.
# The first lines of formats whose headers would pass for titles, and whose counts, faces or pixels for points.
_OTHER_FORMAT = re.compile(r"(ply|C?N?OFF[\d\s]*|P[1-3]|# vtk DataFile.*|%%MatrixMarket.*|~V.*)\s*")
_CONVENTIONS = {
    (".pts", 4): [*AXES, "intensity"],
    (".pts", 7): [*AXES, "intensity", *COLOURS],
    (".xyzn", 6): [*AXES, *NORMALS],
    (".xyzrgb", 6): [*AXES, *COLOURS],
}
_MAP_COORDINATE = 100_000  # Eastings and northings are mostly above this, and heights in metres or feet never are.
_COUNTING_SHARE = 0.47  # Among random points that are sorted by x, at most 41% of the steps are one in the last digit.


def read_text(path: Path, names: Sequence[str] | None = None, truth_fields: Collection[str] | None = None) -> Cloud:
    """Read a table of points, detecting its separator, its header and any title lines.

    Args:
        path: The file.
        names: The names of the columns, which apply only if the file has no header.
        truth_fields: Those of `names` that the file may lack, as an unlabelled file does.
    """
    with open_lines(path) as lines:
        above, first, separator = _find_first_row(lines)
        _refuse_other_formats(above)
        if separator is None and any(map(_SPACED_THOUSANDS.fullmatch, first[1].split("\t")[:-1][:3])):
            raise line_error(first, "It has both tabs and spaces between numbers. Save it without thousands marks.")
        cells = split_cells(first[1], separator)
        for line in above:
            refuse_error_values(line, separator, len(cells))
        header, head = _find_header(above, cells, separator), [first, *itertools.islice(lines, _PROBED_LINES)]
        if not header and not names:
            _refuse_split_numbers(head, separator)
        counts = [int(count[1]) for _, line in above if (count := _COUNT.fullmatch(line))]
        check_limit(sum(counts))

        known_names, named_cells = (header, cells) if header else (names or AXES, [cell for cell in cells if cell])
        axes = [cell for name, cell in zip(standard_names(known_names), named_cells, strict=False) if name in AXES]
        rows = _rows(itertools.chain(head, lines), separator, len(cells), counts)
        record = np.dtype([("", float if NUMBER.fullmatch(cell) else object) for cell in cells])
        table = load_rows(normalize_rows(rows, separator, axes), record, separator)
    if counts:
        check_complete(sum(counts), len(table))

    columns = list(map(_numbers_or_text, record_columns(table).values()))
    if header:
        return cloud_from_columns((name, values) for name, values in zip(header, columns, strict=False) if name)
    # A spreadsheet may have a margin of empty cells, which is not a column.
    filled = [i for i, values in enumerate(columns) if cells[i] or not (is_numeric(values) and np.isnan(values).all())]
    if not cells[filled[0]]:
        raise line_error(first, "It starts with an empty cell. If it is a header, name its columns x, y and z.")
    columns = [columns[i] for i in filled]
    if not counts and _is_row_of_column_numbers([cells[i] for i in filled], columns):
        raise line_error(first, "It may number the columns or be a point. Give the file a header such as x,y,z.")
    if names:
        return _cloud_with_given_names(columns, names, truth_fields or ())
    return _cloud_with_default_names(columns, path.suffix.lower(), is_counted=bool(counts))


def _width(cells: list[str]) -> int:
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)


def _find_first_row(lines: Iterator[NumberedLine]) -> tuple[list[NumberedLine], NumberedLine, str | None]:
    """Return the lines above the first row, that row, and the separator that finds most numbers in it."""
    above: list[NumberedLine] = []
    for line in itertools.islice(lines, _MAX_TITLE_LINES):
        numbers = {mark: count_numbers(split_cells(line[1], mark)) for mark in _SEPARATORS}
        if max(numbers.values()) >= 3 and not is_comment(line[1]) and not _COUNT.fullmatch(line[1]):
            return above, line, max(numbers, key=numbers.__getitem__)
        above.append(line)
    for line, mark in itertools.product(above, _SEPARATORS):
        refuse_error_values(line, mark)
    texts = [line.strip().lstrip("#/ ") for _, line in above if line.strip() != "0"]  # 0 is a count of rows.
    if above and (not texts or any(has_axes(split_cells(texts[-1], mark)) for mark in _SEPARATORS)):
        raise NoPointsError  # Nothing follows the header.
    raise UserError(
        "The file holds no points, since no line has three numbers. Save it as UTF-8, with no units or thousands "
        "marks in the numbers."
    )


def _refuse_other_formats(above: list[NumberedLine]) -> None:
    if above and _OTHER_FORMAT.fullmatch(above[0][1]):
        raise line_error(above[0], "It starts a file of another format, not a table of points. Give it its own suffix.")
    keys = {key[1].lower() for _, line in above if (key := re.match(r'[\s"]*([a-zA-Z]+)[\s:;,|"]+[-+.\d]', line))}
    if any(raster <= keys for raster in _RASTER_KEYS):
        raise UserError(
            "The file is a raster grid, not a list of points. Convert it with: gdal_translate -of XYZ IN OUT.xyz"
        )


def _refuse_split_numbers(rows: list[NumberedLine], separator: str | None) -> None:
    """A separator inside numbers, as in `500 011` or `100,067`, leaves a zero-padded cell after a plain whole one."""
    for row in rows:
        cells = split_cells(row[1], separator)
        if len(cells) >= 5 and _SPLIT_NUMBER.match(" ".join(cells[:6])):
            raise line_error(
                row,
                "Its numbers seem to be split at thousands marks or decimal commas. Save the file without these, or "
                "name its columns in data.text_fields.",
            )


def _find_header(above: list[NumberedLine], first_row: list[str], separator: str | None) -> list[str] | None:
    """Return the columns' names, if a line gives them. Refuse a line that may be more than a title."""
    unknown_header = None
    for line in reversed(above):
        text = line[1].lstrip("#/ ")
        for cells in (split_cells(text, mark) for mark in (separator, *_SEPARATORS)):
            if has_axes(cells):
                if _width(first_row) <= _width(cells) <= len(first_row):
                    return cells
                if not is_comment(line[1]):
                    raise line_error(line, f"It names {_width(cells)} columns, but the rows have {_width(first_row)}.")
        if is_comment(line[1]):
            continue
        cells = split_cells(text, separator)
        is_number = [bool(NUMBER.match(cell)) for cell in cells if cell]
        is_as_wide = _width(cells) == _width(first_row)
        if sum(is_number) >= 2 and (is_number[0] or is_as_wide):
            raise line_error(line, "It is not a row of three numbers. If it is a title, start it with #.")
        if is_as_wide and (separator or len(cells) > 3):
            unknown_header = line
    if unknown_header:
        raise line_error(unknown_header, "It names no columns x, y and z. Rename them, or start a title with #.")
    return None


def _rows(
    lines: Iterable[NumberedLine], separator: str | None, width: int, counts: list[int]
) -> Iterator[NumberedLine]:
    """Leave out comments, and move the count above each further PTS scan to `counts`."""
    for line in lines:
        if counts and (count := _COUNT.fullmatch(line[1])):
            counts.append(int(count[1]))
        elif is_comment(line[1]):
            refuse_error_values(line, separator, width)
        else:
            yield line


def _numbers_or_text(values: np.ndarray) -> np.ndarray:
    """Convert a column that was loaded as objects. If it starts with a missing value, it may be numeric."""
    if values.dtype != object:
        return values
    with suppress(ValueError):
        if values[0] == "nan":
            return values.astype(float)
    return np.char.strip(values.astype(str))


def _is_row_of_column_numbers(cells: list[str], columns: list[np.ndarray]) -> bool:
    """Whether the first row is 0, 1, 2 (as pandas names columns) or 1, 2, 3, and unlike the points below it."""
    counting = [str(number) for number in range(len(cells) + 1)]
    if cells not in (counting[:-1], counting[1:]) or len(columns[0]) < 2 or not all(map(is_numeric, columns[:3])):
        return False
    points = np.stack(columns[:3], axis=1)
    is_outside = (points[0] < points[1:].min(axis=0)).any() or (points[0] > points[1:].max(axis=0)).any()
    return bool(np.mean(points[1:] != points[1:].round()) > 0.5 or (cells[0] == "0" and is_outside))


def _cloud_with_given_names(
    columns: Sequence[np.ndarray], names: Sequence[str], truth_fields: Collection[str]
) -> Cloud:
    """Name the columns by `data.text_fields`. An unlabelled file may lack the columns `truth_fields`."""
    truths = standard_names(truth_fields)
    inputs = [name for name, standard in zip(names, standard_names(names), strict=True) if standard not in truths]
    names = inputs if len(columns) == len(inputs) else names
    if len(columns) != len(names):
        raise UserError(
            f"The file has {len(columns)} columns, but data.text_fields names {len(names)}: {', '.join(names)}."
        )
    return cloud_from_columns(zip(names, columns, strict=True))


def _cloud_with_default_names(columns: Sequence[np.ndarray], suffix: str, is_counted: bool) -> Cloud:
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

    Point numbers stand before two map coordinates, or count up in their last digit, or are whole where the next column
    is not. A grid's x may do the last two, but its values repeat, and from row to row one of its axes stays the same.
    """
    if len(columns) < 4 or not all(map(is_numeric, columns[1:4])):
        return False
    if not is_numeric(columns[0]):
        return not NUMBER.fullmatch(columns[0][-1])  # Names such as P1 count, but numbers below a damaged cell do not.
    table = np.stack(columns[:3], axis=1)
    table = table[np.isfinite(table).all(axis=1)]
    first, second, _ = table.T
    if len(table) and np.abs(first).max() < _MAP_COORDINATE < np.abs(table[:, 1:]).min() and (table[:, 1:] % 1).any():
        return True
    distinct, steps = np.unique(first), np.diff(table, axis=0)
    if len(distinct) < 2 or (2 * len(distinct) <= len(first) and steps.all(axis=1).mean() <= 1 / 4):
        return False
    last_digit = 10 ** np.round(np.log10(np.diff(distinct).min()))
    counts_up = np.isclose(steps[:, 0], last_digit, atol=0).sum() > max(1, _COUNTING_SHARE * len(steps))
    return bool(counts_up or ((first == first.round()).all() and (second != second.round()).any()))
