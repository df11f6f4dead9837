"""CSV files whose text stays text in a spreadsheet."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path

from sparse_nonlocal.utils.storage import write_text

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file atomically. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    text = io.StringIO()
    # Text is quoted, so that a spreadsheet that splits at semicolons finds no new cell inside a name.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_as_text, row) for row in rows)
    write_text(path, text.getvalue())


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell


def coordinate_cells(point: Iterable[float]) -> list[float]:
    """Round a point to 12 digits, which drops the noise of scaled integers and keeps millimetres in any CRS."""
    return [float(f"{value:.12g}") for value in point]
