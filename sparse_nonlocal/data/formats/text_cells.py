"""The cells of delimited text. Numbers as spreadsheets spell them are rewritten into the spelling that NumPy reads."""

import csv
import re
from collections.abc import Iterable, Iterator

from sparse_nonlocal.data.formats.lines import NumberedLine, line_error

NUMBER = re.compile(r"[-+]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.IGNORECASE)
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "none"})
_GROUPED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![\deE])")  # As in 1,234 or 1.234, which are ambiguous.
_ERROR_VALUE = re.compile(r"#(DIV/0!|[^\s\da-z]+)")  # In any language: #VALUE!, #NV, or ##### in a narrow column.


def split_cells(line: str, separator: str | None) -> list[str]:
    """Split a line at `separator`, or at white space if it is `None`, and remove the quotes around cells."""
    text = line if separator else " ".join(line.split())
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))]


def count_numbers(cells: list[str]) -> int:
    """Count numbers and missing values. Empty cells do not count in a line with text, such as a padded title."""
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
    missing = [cell for cell in cells if cell.lower() in MISSING]
    return len(cells) if numbers + len(missing) == len(cells) else numbers + sum(map(bool, missing))


def refuse_error_values(line: NumberedLine, separator: str | None, width: int | None = None) -> None:
    """Refuse a line that would be skipped as a comment or a title, but is a row with a spreadsheet's error values.

    If the `width` of the rows is known, a line of another width is no row.
    """
    cells = split_cells(line[1], separator)
    errors = list(filter(_ERROR_VALUE.fullmatch, cells))
    repaired = ["0" if cell in errors else cell for cell in cells]
    if errors and width in (None, len(cells)) and count_numbers(repaired) >= 3:
        raise line_error(
            line,
            f"It has the spreadsheet error value {errors[0]}. Repair the cell, or widen its column, and save the file "
            "again. If the line is a comment, start it with # and a space.",
        )


def normalize_rows(lines: Iterable[NumberedLine], separator: str | None, axes: list[str]) -> Iterator[NumberedLine]:
    """Replace decimal commas by points, and missing values by `nan`.

    Marks that may group thousands are refused if no number shows otherwise. `axes` are the first row's x, y and z.
    """
    decimal_comma = re.compile(r',(?=\d[\deE+-]*")' if separator == "," else r",(?=\d)")
    decimal_point = re.compile(r"\.\d")
    has_points = has_commas = is_decimal = False
    doubtful, marks_in_a_row = None, set[int]()
    for number, line in lines:
        plain, commas = decimal_comma.subn(".", line.rstrip("\n"))
        has_points, has_commas = has_points or bool(decimal_point.search(line)), has_commas or commas > 0
        if has_points and has_commas:
            cause = "The numbers mix points and commas. Use one decimal mark and no thousands mark."
            raise line_error((number, line), cause)
        if not is_decimal:
            marks = len(decimal_point.findall(plain))
            is_decimal = marks > len(_GROUPED.findall(plain.replace(",", " ")))
            doubtful = doubtful or ((number, line) if marks else None)
            marks_in_a_row.add(marks)
        if separator or "n" in plain.lower():  # Without a separator no cell is empty, and each word has an n.
            cells = ["nan" if cell.strip(' \t"').lower() in MISSING else cell for cell in plain.split(separator)]
            plain = (separator or " ").join(cells)
        yield number, plain

    # Three fixed decimals give every coordinate of every row a mark. Numbers below 1,000 have no thousands mark.
    is_fixed = len(marks_in_a_row) == 1 and all(map(_GROUPED.search, axes))
    # Where a comma is the decimal mark, spreadsheets separate with semicolons or tabs, and group with points.
    is_usual = (is_fixed and separator == ";") if has_commas else (is_fixed or separator not in (";", "\t"))
    if doubtful and not is_decimal and not is_usual:
        mark = "commas" if has_commas else "points"
        raise line_error(
            doubtful,
            f"Its {mark} may mark thousands or decimals, and no number in the file shows which. Save it without "
            "thousands marks, or with a fourth decimal.",
        )
