"""Reads PCL's PCD files: text, binary or compressed.

Open3D's reader is not used, because it invents rows for a truncated file and rounds coordinates to float32.
"""

import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_complete
from sparse_nonlocal.data.formats.columns import COLOURS, cloud_from_columns
from sparse_nonlocal.data.formats.lines import NumberedLine, load_rows, nonblank_lines, open_text
from sparse_nonlocal.data.formats.pcd_header import PcdField, PcdHeader, read_header
from sparse_nonlocal.errors import NoPointsError, UserError

_MAX_LZF_RATIO = 88  # In LZF, three compressed bytes expand to at most 264.

Columns = list[tuple[PcdField, np.ndarray]]  # Each array is [rows, parts].


def read_pcd(path: Path) -> Cloud:
    """Read a PCD file, unpacking an `rgb` or `rgba` field into red, green and blue."""
    with open_text(path) as file:
        lines = nonblank_lines(file)
        header = read_header(lines)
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
