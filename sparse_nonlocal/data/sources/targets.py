"""The regression targets of whole objects, from a table that names their files."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.data.annotations import known_values
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import has_axes
from sparse_nonlocal.data.formats.value_table import (
    Table,
    is_missing,
    is_number,
    read_numbers,
    read_table,
    without_units,
)
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.sources.splits import aliases
from sparse_nonlocal.errors import UserError, in_words

log = logging.getLogger(__name__)
TABLE_SUFFIXES, PROBED_BYTES = (".csv", ".tsv", ".txt"), 4096
_COUNTERS = re.compile(r"|#|(.*[\W_])?(id|index|no|nr|fold|row)\.?|unnamed: 0")  # Such a column is no measurement.


class Targets(NamedTuple):
    """The targets' `names`, and each object's `values` `[targets]` by the name of its item. NaN is a missing value."""

    names: list[str]
    values: dict[str, np.ndarray]


class Names:
    """Finds the objects that a cell names: by their path or file name, with or without a suffix, in any letter case."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact, self._loose = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        for name in names:
            for alias in aliases(name):
                self._exact[alias].add(name)
                self._loose[_loose(alias)].add(name)

    def named_by(self, cell: str) -> set[str]:
        """A path may start above the root, and have the suffix of the file that the cloud was converted from."""
        parts = cell.replace("\\", "/").split("/")
        for path in ("/".join(parts[start:]) for start in range(len(parts))):
            for alias in (path, re.sub(r"\.[a-zA-Z]\w*$", "", path)):
                if found := self._exact.get(alias) or self._loose.get(_loose(alias)):
                    return found
        return set()

    def column_in(self, table: Table) -> int | None:
        """The column that names the most objects. Among equals it is the first, and one of text before any other."""

        def evidence(cells: Sequence[str]) -> tuple[int, bool]:
            found = [self.named_by(cell) for cell in cells]
            exact = {min(names) for names in found if len(names) == 1}
            is_text = any(names and not is_number(cell) for cell, names in zip(cells, found, strict=True))
            return len(exact) or any(found), is_text

        columns = [evidence(cells) for cells in zip(*table.rows, strict=True)]
        return columns.index(max(columns)) if columns and max(columns)[0] else None


def _loose(name: str) -> str:
    """macOS decomposes the accents in file names, and a spreadsheet drops the zeros that a number starts with."""
    return re.sub(r"^0+(?=\d+$)", "", unicodedata.normalize("NFC", name).casefold())


def take_tables(listing: Listing, setting: str) -> list[Path]:
    """Return the tables that `data.target_table` means, and remove them from the listing. `auto` finds them."""
    if setting != "auto":
        # The setting was made absolute, though the user may have meant a file in the root.
        tables = [next(filter(Path.is_file, [Path(setting), listing.root / Path(setting).name]), Path(setting))]
    else:
        tables = find_tables(listing)
    if not tables:
        raise UserError(
            f"task=regression needs a CSV file with a column of file names and a column of values, and {listing.root} "
            "has none that names its clouds. Name one in data.target_table. For values at each point, use data=scenes."
        )
    listing.used_otherwise(tables)
    return tables


def find_tables(listing: Listing) -> list[Path]:
    """Return the files in the listing's root that name its other files, and give values for them."""
    beside = [path for path in listing.files if path.parent == listing.root and path.suffix.lower() in TABLE_SUFFIXES]
    names = Names(path.relative_to(listing.root).as_posix() for path in (listing.files if beside else ()))
    return [path for path in beside if _is_table(path, names)]


def _is_table(path: Path, names: Names) -> bool:
    """A cloud has numbers where a table has names, and a list of a split has no values."""
    with suppress(UserError, OSError):
        table = read_table(path, PROBED_BYTES)
        is_cloud = any(len(row) > 2 and all(map(is_number, row[:3])) for row in table.rows[:1])
        if is_cloud or any(map(has_axes, table.rows[:5])) or (column := names.column_in(table)) is None:
            return False
        others = (cell for row in table.rows for cell in row[:column] + row[column + 1 :])
        return any(is_number(word) for cell in others for word in cell.split()[:1])
    return False


def read_targets(tables: Sequence[Path], items: Iterable[str], wanted: Sequence[str]) -> Targets:
    """Read the `wanted` columns, or all that hold numbers. Several tables, such as one for each split, are joined."""
    names, values, first = Names(items), dict[str, np.ndarray](), None
    for path in tables:
        with naming_file(path):
            columns, rows = _read(path, names, wanted)
            first = first or (path, columns)
            if columns != first[1]:
                raise UserError(f"It has other columns than {first[0]}. Name one of the two in data.target_table.")
            for line, name, row in rows:
                if not np.array_equal(values.setdefault(name, row), row, equal_nan=True):
                    raise UserError(f"Line {line} gives {name} other values than an earlier line does. Keep only one.")
    assert first
    return Targets(first[1], {name: row for name, row in values.items() if not np.isnan(row).all()})


def _read(path: Path, names: Names, wanted: Sequence[str]) -> tuple[list[str], list[tuple[int, str, np.ndarray]]]:
    """The chosen columns' names, and the line, the object and the values of each row that names an object."""
    table = read_table(path)
    if (key := names.column_in(table)) is None:
        raise UserError("None of its columns names the clouds in data.root, by their file names or paths.")
    found = [names.named_by(row[key]) for row in table.rows]
    start, header = _header(table, key, found)
    for line, row, objects in zip(table.lines[start:], table.rows[start:], found[start:], strict=True):
        if len(objects) > 1:
            raise UserError(
                f"In line {line}, {row[key]!r} may mean {in_words(sorted(objects)[:2], 'or')}. Give its path."
            )
        if not objects:
            _require_legible(row[key], f"In line {line}")
        if objects and any(row[len(header) :]):
            raise UserError(f"Line {line} has more cells than the header. Put numbers with a comma in quotes.")
    used = [index for index in range(start, len(found)) if found[index]]
    if unknown := [table.rows[index][key] for index in range(start, len(found)) if not found[index]]:
        log.warning(f"{path}: rows that name no cloud are ignored: {len(unknown):,}, such as {unknown[0]!r}.")
    table = table._replace(rows=[table.rows[index] for index in used], lines=[table.lines[index] for index in used])
    table = without_units(table)
    columns = _value_columns(table, header, key, wanted)
    values = np.column_stack(list(map(known_values, read_numbers(table, list(columns.values())).T)))
    return list(columns), list(zip(table.lines, (min(found[index]) for index in used), values, strict=True))


def _header(table: Table, key: int, found: list[set[str]]) -> tuple[int, list[str]]:
    """The index of the first row of values, and the columns' names. A title may stand above the header."""
    above = table.rows[: next(index for index, objects in enumerate(found) if objects)]
    for index in reversed(range(len(above))):
        others = [cell for column, cell in enumerate(above[index]) if column != key and not is_missing(cell)]
        has_values = any(is_number(cell) for cell in others)
        if others and not (has_values and any(not any(map(is_number, row)) and all(row) for row in above[:index])):
            if has_values and re.search(r"\d", above[index][key]):  # a row of a file that is not there
                continue
            cells = [" ".join(cell.split()) for cell in above[index]]
            return index + 1, cells[: max(column for column, cell in enumerate(cells) if cell) + 1]
    return 0, [f"column{number}" for number in range(1, len(table.rows[0]) + 1)]


def _value_columns(table: Table, header: list[str], key: int, wanted: Sequence[str]) -> dict[str, int]:
    """The index of each target's column, by the target's name."""

    def holds_numbers(column: int) -> bool:
        given = [row[column] for row in table.rows if not is_missing(row[column])]
        return 2 * sum(map(is_number, given)) >= len(given) > 0

    others = [column for column in range(len(header)) if column != key]
    names = wanted or [header[c] for c in others if holds_numbers(c) and not _COUNTERS.fullmatch(header[c].lower())]
    listed = in_words([repr(header[column]) for column in others]) or "no other column"
    if not names:
        raise UserError(f"Beside the names, it has {listed}. None of these holds plain numbers to predict.")
    columns = {name: [c for c in others if header[c].casefold() == name.casefold()] for name in names}
    for name in names if all(columns.values()) else header:
        _require_legible(name, "In its header")
    for name, matches in columns.items():
        if len(matches) != 1:
            count = "several columns" if matches else "no column"
            raise UserError(f"It has {count} named {name!r}. It has {listed}. See data.target_field.")
    return {name: matches[0] for name, matches in columns.items()}


def _require_legible(cell: str, place: str) -> None:
    """A spreadsheet's plain CSV has the code page of its computer, which the file does not state."""
    if "\N{REPLACEMENT CHARACTER}" in cell:
        raise UserError(f"{place}, the letters of {cell!r} cannot be read. Save the table as CSV UTF-8.")
