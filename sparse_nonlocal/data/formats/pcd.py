"""Reads PCL's PCD files: text, binary or compressed.

Open3D's reader is not used, because it invents rows for a truncated file and rounds coordinates to float32.
"""

import itertools
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_complete, check_limit
from sparse_nonlocal.data.formats.columns import COLOURS, cloud_from_columns
from sparse_nonlocal.data.formats.lines import NumberedLine, load_rows, open_lines
from sparse_nonlocal.errors import NoPointsError, UserError

_MAX_LZF_RATIO = 88  # In LZF, three compressed bytes expand to at most 264.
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


Columns = list[tuple[PcdField, np.ndarray]]  # Each array is [rows, parts].


def read_pcd(path: Path) -> Cloud:
    """Read a PCD file, unpacking an `rgb` or `rgba` field into red, green and blue."""
    with open_lines(path) as lines:
        header = _read_header(lines)
        if header.rows == 0 and header.encoding != "ascii":
            raise NoPointsError
        if header.encoding == "ascii":
            stored = _read_text(lines, header)
        else:
            stored = (_read_binary if header.encoding == "binary" else _read_compressed)(_body(path), header)

    columns: list[tuple[str, np.ndarray]] = []
    for field, values in stored:
        if field.is_colour:
            columns += zip(COLOURS, _unpack_colour(values[:, 0], field.dtype), strict=True)
        elif not field.is_padding:
            columns.append((field.name, values[:, 0] if field.parts == 1 else values))
    return cloud_from_columns(columns)


def _read_header(lines: Iterator[NumberedLine]) -> PcdHeader:
    """Consume `lines` up to and including the DATA line, and parse them.

    This is as lenient as PCL: any version is read, with defaults for what old versions leave out.
    """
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


def _record(fields: Sequence[PcdField]) -> np.dtype:
    return np.dtype([("", field.dtype, (field.parts,)) for field in fields])


def _columns(table: np.ndarray, header: PcdHeader) -> Columns:
    check_complete(header.rows, len(table))
    return [(field, table[name]) for field, name in zip(header.fields, table.dtype.names or (), strict=True)]


def _read_text(lines: Iterator[NumberedLine], header: PcdHeader) -> Columns:
    # Floats are read as float64, because text may hold more digits than the float32 that most headers declare.
    # Colours are too, because a colour of any declared type may be `nan`.
    wide = [
        field._replace(dtype=np.dtype(float)) if field.dtype.kind == "f" or field.is_colour else field
        for field in header.fields
    ]
    return _columns(load_rows(lines, _record(wide)), header)


def _body(path: Path) -> memoryview:
    content = path.read_bytes()
    last_line = re.search(rb"(?im)^[ \t]*DATA\s.*\n", content)
    return memoryview(content)[last_line.end() if last_line else len(content) :]


def _read_binary(body: memoryview, header: PcdHeader) -> Columns:
    record = _record(header.fields)
    held, rest = len(body) // record.itemsize, body[header.rows * record.itemsize :]
    is_padded = held > header.rows and not bytes(rest).strip(b"\0\r\n")  # PCL fills up a page of memory with zeros.
    return _columns(np.frombuffer(body, record, header.rows if is_padded else held), header)


def _read_compressed(body: memoryview, header: PcdHeader) -> Columns:
    """Decompress the body, which stores all rows of one field before those of the next."""
    import lzf

    packed_size, size = struct.unpack_from("<II", body)
    fields = header.fields
    if size != header.rows * _record(fields).itemsize:  # PCL leaves padding out, and other writers keep it.
        fields = [field for field in fields if not field.is_padding]
    if size != header.rows * _record(fields).itemsize:
        raise UserError(
            f"The file's header promises {header.rows:,} rows, but they do not take the {size:,} bytes it holds."
        )
    is_possible = packed_size <= len(body) - 8 and size <= _MAX_LZF_RATIO * packed_size
    content = lzf.decompress(bytes(body[8 : 8 + packed_size]), size) if is_possible else None
    if content is None or len(content) != size:
        raise UserError("The file is cut short, or its compressed rows are damaged.")

    columns, start = [], 0
    for field in fields:
        values = np.frombuffer(content, field.dtype, header.rows * field.parts, start)
        columns.append((field, values.reshape(header.rows, field.parts)))
        start += values.nbytes
    return columns


def _unpack_colour(values: np.ndarray, declared: np.dtype) -> list[np.ndarray]:
    """Split 0xAARRGGBB. In a float field it is the float's bits, but PCL writes it to text as an integer."""
    # As text, `nan` has lost its bits. In a binary float32 they are a colour like any other.
    is_missing = np.isnan(values) & (values.dtype == np.float64)
    if is_missing.any():
        values = np.where(is_missing, 0, values)
    is_integer_text = values.dtype == np.float64 and np.all(
        (values == np.floor(values)) & (values >= 0) & (values < 2**32)
    )
    if declared.kind == "f" and not is_integer_text:
        values = values.astype(np.float32).view(np.uint32)
    elif values.dtype.kind == "f" and not np.all((values == np.floor(values)) & (np.abs(values) < 2**32)):
        raise UserError("The file's packed colours are declared as integers, but are not.")
    packed = values.astype(np.int64)
    channels = [(packed >> shift).astype(np.uint8) for shift in (16, 8, 0)]
    return [np.where(is_missing, np.float32("nan"), channel) for channel in channels] if is_missing.any() else channels
