"""Reads Leica's PTX files, which hold scans as text: each a grid of rows under a header with the scan's pose."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_complete, check_limit
from sparse_nonlocal.data.formats.columns import AXES, COLOURS, NORMALS, cloud_from_columns
from sparse_nonlocal.data.formats.lines import NumberedLine, is_comment, line_error, load_rows, open_lines
from sparse_nonlocal.data.formats.parts import concatenate_scans, transform_part
from sparse_nonlocal.errors import UserError

_COLUMNS = [*AXES, "intensity", *COLOURS, *NORMALS]
_WIDTHS = (3, 4, 7, 10)
_HEADER_LINES = 10


def read_ptx(path: Path) -> Cloud:
    """Read all scans of a file into one cloud, each moved by its pose. Beams without a return become NaN."""
    with open_lines(path) as all_lines:
        lines = (line for line in all_lines if not is_comment(line[1]))
        return concatenate_scans([_read_scan(itertools.chain([first], lines)) for first in lines])


def _read_scan(lines: Iterator[NumberedLine]) -> Cloud:
    header = list(itertools.islice(lines, _HEADER_LINES))
    for line in header[:2]:
        if not line[1].strip().isdecimal():
            raise line_error(line, "A scan must start with its numbers of columns and of rows, each on a line.")
    if len(header) < _HEADER_LINES:
        raise UserError("The file is cut short in a scan's header.")
    count = int(header[0][1]) * int(header[1][1])
    check_limit(count)
    _table(header[2:6], 3)  # The scanner's position and axes are only checked. Only the matrix applies to the points.
    matrix = _table(header[6:], 4)
    if not np.allclose(matrix[:, 3], [0, 0, 0, 1], rtol=0, atol=1e-6):
        raise UserError("A scan's matrix must have its translation in the last line, and its lines end in 0, 0, 0, 1.")
    if count == 0:
        return Cloud(np.empty((0, 3)))

    rows = itertools.islice(lines, count)
    if (first := next(rows, None)) is None:
        raise UserError("The file is cut short after a scan's header.")
    if (width := len(first[1].split())) not in _WIDTHS:
        raise line_error(first, "A row must be x y z, then any intensity, then any colour, then any normal.")
    table = _table(itertools.chain([first], rows), width)
    check_complete(count, len(table))
    scan = cloud_from_columns(zip(_COLUMNS, table.T, strict=False))
    scan.points[~scan.points.any(axis=1)] = np.nan  # A beam without a return is written as 0 0 0.
    return transform_part(scan, matrix[:3, :3].T, matrix[3, :3])


def _table(lines: Iterable[NumberedLine], width: int) -> np.ndarray:
    return load_rows(lines, np.dtype([("row", float, (width,))]))["row"]
