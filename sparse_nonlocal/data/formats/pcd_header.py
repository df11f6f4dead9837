"""Parses a PCD header as leniently as PCL does: any version, with defaults for what old versions leave out."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.data.formats.checks import check_limit
from sparse_nonlocal.data.formats.lines import NumberedLine
from sparse_nonlocal.errors import UserError

_MAX_LINES = 1000
_MAX_COLUMNS = 10_000
_ENCODINGS = ("ascii", "binary", "binary_compressed")
_TYPES = ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")


class PcdField(NamedTuple):
    """One entry of the FIELDS line. `parts` is its COUNT, the number of values in each row."""

    name: str
    dtype: np.dtype
    parts: int

    @property
    def is_padding(self) -> bool:
        return self.name == "_"

    @property
    def is_colour(self) -> bool:
        return self.name.lower() in ("rgb", "rgba") and self.parts == 1


class PcdHeader(NamedTuple):
    """A parsed header. `encoding` is the word on its DATA line."""

    fields: list[PcdField]
    rows: int
    encoding: str


def read_header(lines: Iterator[NumberedLine]) -> PcdHeader:
    """Consume `lines` up to and including the DATA line, and parse them."""
    entries: dict[str, list[str]] = {}
    for _, line in itertools.islice(lines, _MAX_LINES):
        key, *words = line.split() or [""]
        entries[key.upper()] = words
        if "DATA" in entries:
            break
    else:
        raise UserError("The file is cut short, or not a .pcd file: its header has no DATA line.")
    encoding = "".join(entries["DATA"][:1]).lower()
    if encoding not in _ENCODINGS:
        raise UserError(f"The file's DATA is {encoding[:40]!r}, not one of {', '.join(_ENCODINGS)}.")
    return PcdHeader(_fields(entries), _rows(entries, encoding), encoding)


def _fields(entries: dict[str, list[str]]) -> list[PcdField]:
    names = entries.get("FIELDS") or entries.get("COLUMNS")
    if not names:
        raise UserError("The file's header has no FIELDS line.")
    defaults = {"SIZE": "4", "TYPE": "F", "COUNT": "1"}
    stated = {key: entries.get(key, [default] * len(names)) for key, default in defaults.items()}
    for key, words in stated.items():
        if len(words) != len(names):
            raise UserError(f"The file's header has {len(names)} FIELDS, but {len(words)} values of {key}.")

    fields = []
    for name, size, kind, count in zip(names, *stated.values(), strict=True):
        if kind.lower() + size not in _TYPES or not count.isdecimal():
            raise UserError(
                f"The file's field {name} has TYPE {kind}, SIZE {size} and COUNT {count}, which PCD does not have."
            )
        if int(count):  # ROS writes padding of no bytes.
            fields.append(PcdField(name, np.dtype(f"<{kind.lower()}{size}"), int(count)))
    if (columns := sum(field.parts for field in fields)) > _MAX_COLUMNS:
        raise UserError(f"The file claims {columns:,} columns, but the limit is {_MAX_COLUMNS:,}.")
    return fields


def _rows(entries: dict[str, list[str]], encoding: str) -> int:
    numbers = {key: int(entries[key][0]) for key in ("POINTS", "WIDTH", "HEIGHT") if entries.get(key)}
    grid = numbers["WIDTH"] * numbers.get("HEIGHT", 1) if "WIDTH" in numbers else None
    rows = numbers.get("POINTS", grid)
    if rows is None:
        raise UserError("The file's header has no POINTS line.")
    check_limit(rows)
    if encoding != "ascii" and grid and grid != rows:  # Lines of text can be counted.
        raise UserError(f"The file's header promises {rows:,} rows, which is not WIDTH times HEIGHT.")
    return rows
