"""Reads Leica's PTX files, which hold scans as text: each a grid of rows under a header with the scan's pose."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_complete, check_limit
from sparse_nonlocal.data.formats.columns import AXES, COLOURS, NORMALS, cloud_from_columns
from sparse_nonlocal.data.formats.lines import (
    NumberedLine,
    is_comment,
    line_error,
    load_rows,
    nonblank_lines,
    open_text,
)
from sparse_nonlocal.data.formats.parts import concatenate_scans, transform_part
from sparse_nonlocal.errors import UserError

_COLUMNS = [*AXES, "intensity", *COLOURS, *NORMALS]
_WIDTHS = (3, 4, 7, 10)


def read_ptx(path: Path) -> Cloud:
    """Read all scans of a file into one cloud, each moved by its pose. Beams without a return become NaN."""
    with open_text(path) as file:
        lines = (line for line in nonblank_lines(file) if not is_comment(line[1]))
        return concatenate_scans([_read_scan(itertools.chain([first], lines)) for first in lines])


def _read_scan(lines: Iterator[NumberedLine]) -> Cloud:
    count = _grid_side(lines) * _grid_side(lines)
    check_limit(count)
    _header_rows(lines, 3)  # Skip the scanner's position and axes. Only the matrix applies to the points.
    matrix = _header_rows(lines, 4)
    if not np.allclose(matrix[:, 3], [0, 0, 0, 1], rtol=0, atol=1e-6):
        raise UserError("A scan's matrix must have its translation in the last line, and its lines end in 0, 0, 0, 1.")
    if count == 0:
        return Cloud(np.empty((0, 3)))

    rows = itertools.islice(lines, count)
    if (first := next(rows, None)) is None:
        raise UserError("The file is cut short after a scan's header.")
    if (width := len(first[1].split())) not in _WIDTHS:
        raise line_error(first, "A row must be x y z, then any intensity, then any colour, then any normal.")
    table = load_rows(itertools.chain([first], rows), np.dtype([("row", float, (width,))]))["row"]
    check_complete(count, len(table))
    scan = cloud_from_columns(zip(_COLUMNS, table.T, strict=False))
    scan.points[~scan.points.any(axis=1)] = np.nan  # A beam without a return is written as 0 0 0.
    return transform_part(scan, matrix[:3, :3].T, matrix[3, :3])


def _grid_side(lines: Iterator[NumberedLine]) -> int:
    if (line := next(lines, None)) is None:
        raise UserError("The file is cut short in a scan's header.")
    if not line[1].strip().isdecimal():
        raise line_error(line, "A scan must start with its numbers of columns and of rows, each on a line.")
    return int(line[1])


def _header_rows(lines: Iterator[NumberedLine], width: int) -> np.ndarray:
    rows = load_rows(itertools.islice(lines, 4), np.dtype([("row", float, (width,))]))["row"]
    if len(rows) < 4:
        raise UserError("The file is cut short in a scan's header.")
    return rows
