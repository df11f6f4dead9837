"""Delimited text (xyz, pts, txt, csv) as people save it. This finds the layout; NumPy reads the numbers."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.readers.checks import check_complete, check_limit
from sparse_nonlocal.data.readers.columns import AXES, COLOURS, cloud_from_columns, standard_names, unnamed_columns
from sparse_nonlocal.data.readers.lines import COMMENT_MARKS, NumberedLine, filled_lines, load_rows, open_text
from sparse_nonlocal.errors import UserError

_HEAD_LINES = 1000
_SEPARATORS = (";", "|", "\t", ",", None)  # None is any white space
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
_PTS_COLUMNS = {4: [*AXES, "intensity"], 7: [*AXES, "intensity", *COLOURS]}


def read_text(path: Path) -> Cloud:
    with open_text(path) as file:
        lines = filled_lines(file)
        head = list(itertools.islice(lines, _HEAD_LINES))
        start, separator = _first_row(head)
        above, below = head[:start], head[start:]
        first_cells = _cells(below[0][1], separator)
        names = _header(above, separator, first_cells)

        counts = [int(line) for _, line in above if line.strip().isdecimal()]
        check_limit(sum(counts))
        rows: Iterable[NumberedLine] = itertools.chain(below, lines)
        if counts:
            rows = _without_counts(rows, counts)
        if separator != ",":
            rows = _with_decimal_points(rows)
        if separator:
            rows = _with_gaps_as_nan(rows, separator)
        kinds = [float if _NUMBER.fullmatch(cell) or not cell else object for cell in first_cells]
        table = load_rows(rows, np.dtype([("", kind) for kind in kinds]), separator)
    if counts:
        check_complete(sum(counts), len(table))

    columns = [
        table[name] if table[name].dtype == float else table[name].astype(str) for name in table.dtype.names or ()
    ]
    if names is None:
        columns = [column for column in columns if column.dtype != float or not np.isnan(column).all()]
        names = (path.suffix.lower() == ".pts" and _PTS_COLUMNS.get(len(columns))) or unnamed_columns(len(columns))
    return cloud_from_columns({name: column for name, column in zip(names, columns, strict=False) if name})


def _cells(line: str, separator: str | None) -> list[str]:
    text = line if separator else " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))]


def _count_numbers(line: str, separator: str | None) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in _cells(line, separator))


def _first_row(head: list[NumberedLine]) -> tuple[int, str | None]:
    for index, (_, line) in enumerate(head):
        separator = max(_SEPARATORS, key=lambda separator: _count_numbers(line, separator))
        if _count_numbers(line, separator) >= 3 and not line.lstrip().startswith(COMMENT_MARKS):
            return index, separator
    raise UserError("holds no points: found no row of three or more numbers (as UTF-8 or ASCII text)")


def _header(above: list[NumberedLine], separator: str | None, first_cells: list[str]) -> list[str] | None:
    for _, line in reversed(above):
        names = standard_names(_cells(line.lstrip("#/ "), separator))
        if set(AXES) <= set(names):
            return names
    return None


def _without_counts(rows: Iterable[NumberedLine], counts: list[int]) -> Iterator[NumberedLine]:
    """Move the count above each further scan of a PTS file into `counts`."""
    for number, line in rows:
        if line.strip().isdecimal():
            counts.append(int(line))
        else:
            yield number, line


def _with_decimal_points(rows: Iterable[NumberedLine]) -> Iterator[NumberedLine]:
    return ((number, line.replace(",", ".")) for number, line in rows)


def _with_gaps_as_nan(rows: Iterable[NumberedLine], separator: str) -> Iterator[NumberedLine]:
    return iter(rows)
