"""Reads a table of file names and numbers, as spreadsheets save it."""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.data.formats.text_cells import MISSING
from sparse_nonlocal.errors import UserError

SEPARATORS = ("\t", ";", ",", "|")
PROBED_CHARACTERS = 20_000
_MISSING = MISSING | {"nan", "#nv", "#n/b", "#n/d", "-", "\N{EN DASH}", "\N{EM DASH}", "?"}
_WITH_UNIT = re.compile(r"(.*\d)\s+([^\d\s]\S*)")
_PLAIN = str.maketrans({"\N{MINUS SIGN}": "-", "'": "", "\N{RIGHT SINGLE QUOTATION MARK}": "", "%": ""})


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}})"
    return re.compile(rf"[-+]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?")


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}  # by their decimal mark


class Table(NamedTuple):
    """The rows that are not empty, all of one length, each with the number of its line in the file."""

    rows: list[list[str]]
    lines: list[int]
    separator: str


def read_table(path: Path, most_bytes: int = -1) -> Table:
    """Read a file's cells as text. With `most_bytes`, only its start is read."""
    with path.open("rb") as file:
        content = file.read(most_bytes)
    text = content.decode(json.detect_encoding(content), "replace")  # which follows a byte order mark
    start = text[:PROBED_CHARACTERS]
    # Decimal commas make a comma look like a separator too, so it comes after the tab and the semicolon.
    separator = max(SEPARATORS, key=lambda mark: _evenly_split_rows(start, mark))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise UserError(f"Line {reader.line_num} cannot be read as a row of a table: {error}.") from error
    width = max((len(row) for _, row in numbered), default=0)
    return Table([row + [""] * (width - len(row)) for _, row in numbered], [line for line, _ in numbered], separator)


def _evenly_split_rows(text: str, separator: str) -> int:
    widths = [len(row) for row in csv.reader(text.replace("\0", "").splitlines(), delimiter=separator)]
    return int(np.bincount(widths)[2:].max(initial=0)) if widths else 0


def is_number(cell: str) -> bool:
    """Return whether a cell is a number, with either decimal mark."""
    return any(pattern.fullmatch(_plain(cell)) for pattern in _NUMBERS.values())


def is_missing(cell: str) -> bool:
    """Return whether a cell is empty, or says that it has no value."""
    return cell.lower() in _MISSING


def without_units(table: Table) -> Table:
    """Drop the unit from each column whose values all have the same one, as a number format such as `0 "kg"` gives."""

    def plain(cells: Sequence[str]) -> Sequence[str]:
        given = {cell: _WITH_UNIT.fullmatch(cell) for cell in cells if not is_missing(cell)}
        parts = {cell: match.groups() for cell, match in given.items() if match and is_number(match[1])}
        has_unit = len(parts) == len(given) and len({unit for _, unit in parts.values()}) == 1
        return [parts[cell][0] if cell in parts else cell for cell in cells] if has_unit else cells

    return table._replace(rows=list(map(list, zip(*map(plain, zip(*table.rows, strict=True)), strict=True))))


def read_numbers(table: Table, columns: Sequence[int]) -> np.ndarray:
    """Return the values `[rows, columns]`, with NaN for missing ones. All must have the same decimal mark."""
    cells = [(line, row[column]) for line, row in zip(table.lines, table.rows, strict=True) for column in columns]
    given = [(line, cell) for line, cell in cells if not is_missing(cell)]
    misfits = {
        mark: next((found for found in given if not pattern.fullmatch(_plain(found[1]))), None)
        for mark, pattern in _NUMBERS.items()
    }
    if misfits["."] and misfits[","]:
        line, cell = max(misfits["."], misfits[","])
        cause = "has another decimal mark than the values above it" if is_number(cell) else "is not a number"
        raise UserError(f"In line {line}, {cell!r} {cause}. Correct it, or leave the cell empty.")
    mark = "," if misfits["."] else "." if misfits[","] else _likely_mark(given, table.separator)
    plain = str.maketrans({mark: ".", ".,".replace(mark, ""): ""})
    values = [np.nan if is_missing(cell) else float(_plain(cell).translate(plain)) for _, cell in cells]
    return np.reshape(values, (len(table.rows), len(columns)))


def _likely_mark(cells: list[tuple[int, str]], separator: str) -> str:
    """The decimal mark of cells that can all be read with either, as 1,234 and 12 can."""
    marked = [(line, cell) for line, cell in cells if {".", ","} & set(cell)]
    marks = {mark for _, cell in marked for mark in ".," if mark in cell}
    # Where a comma is the decimal mark, spreadsheets separate cells with semicolons.
    usual = {",": ".", ";": ","}.get(separator)
    if not marks or marks == {usual} or (marks == {"."} and len(marked) == len(cells)):
        return min(marks, default=".")
    raise UserError(
        f"In line {marked[0][0]}, the mark in {marked[0][1]!r} may group thousands or begin the decimals, and no value "
        "shows which. Save the table without thousands marks, or with a fourth decimal."
    )


def _plain(cell: str) -> str:
    return "".join(cell.translate(_PLAIN).split()).lower()
