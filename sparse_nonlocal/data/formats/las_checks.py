"""Checks that a LAS or LAZ file holds what its header says, before any point is decoded."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import IO

import laspy
import lazrs
import numpy as np

from sparse_nonlocal.data.formats.checks import check_complete
from sparse_nonlocal.data.formats.las_repairs import UNCHUNKED, unchunked
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.integers import ceil_div

_LAYERED = 3  # LASzip's compressor for point formats 6 to 10.
_MAX_CHUNK_ROWS = 200_000  # Larger chunks are never held in memory whole.
_SPARE_BYTES = 8
_EMPTY_TABLE_BYTES = 16  # An empty chunk table, and its offset, which precedes the chunks.


def check_uncompressed(path: Path, header: laspy.LasHeader) -> None:
    """Refuse a LAS file that holds fewer or more points than its header states."""
    start, size = header.offset_to_point_data, header.point_format.size
    ends = [path.stat().st_size, *([header.start_of_first_evlr] if header.number_of_evlrs else [])]
    check_complete(header.point_count, min(max(min(ends) - start, 0) // size, header.point_count))

    stop = start + header.point_count * size
    ends += [end for end in [header.start_of_waveform_data_packet_record] if end >= stop]
    further, rest = divmod(min(ends) - stop, size)
    if further > 0:
        with path.open("rb") as file:
            file.seek(stop)
            row = file.read(size)
        point = np.frombuffer(row, "<i4", 3) * header.scales + header.offsets
        is_inside = ((header.mins <= point) & (point <= header.maxs)).all()
        if any(row) and (is_inside or not rest or not header.point_count):  # Otherwise it is padding or other data.
            raise _count_too_low(header)


def check_compressed(path: Path, header: laspy.LasHeader) -> bool:
    """Refuse a damaged LAZ file, and return whether it is safe to decompress on threads.

    The checks must come first, because lazrs allocates whatever a damaged file asks for, and aborts when it cannot.
    """
    record = header.vlrs.get("LasZipVlr")[0].record_data
    settings = lazrs.LazVlr(record)
    if settings.item_size() != header.point_format.size:
        raise UserError("The file is damaged: it states two different sizes for a point.")
    if header.point_count == 0:  # A writer that was interrupted leaves the count at 0.
        end = header.start_of_first_evlr if header.number_of_evlrs else path.stat().st_size
        if end - header.offset_to_point_data >= _EMPTY_TABLE_BYTES + header.point_format.size:
            raise _count_too_low(header)
    if header.point_count == 0 or record[0] == UNCHUNKED:
        return False
    with path.open("rb") as file:
        _check_table_offset(file, header.offset_to_point_data, path.stat().st_size)
        file.seek(header.offset_to_point_data)
        try:
            table = lazrs.read_chunk_table(file, settings)
        except lazrs.LazrsError:  # The chunks can still be read one after the other.
            return False
        full, sizes = settings.chunk_size(), [size for _, size in table]
        if settings.uses_variable_size_chunks():
            has_more = sum(rows for rows, _ in table) > header.point_count
        else:
            has_more = _chunks_hold_more(file, header, record, full, sizes)
    if has_more:
        raise _count_too_low(header)
    # On threads, lazrs allocates memory for whole chunks without checking their size.
    is_small = 0 < full <= _MAX_CHUNK_ROWS and sum(sizes) <= path.stat().st_size
    return is_small and len(sizes) == ceil_div(header.point_count, full)


def _chunks_hold_more(file: IO[bytes], header: laspy.LasHeader, record: bytes, full: int, sizes: list[int]) -> bool:
    """Return whether the chunks hold more rows than the header states. All but the last have `full` rows."""
    last, rows_before = divmod(header.point_count - 1, full)
    rows, point_size = rows_before + 1, header.point_format.size
    if last >= len(sizes):  # The file holds fewer rows, which reading will show.
        return False
    start = header.offset_to_point_data + 8 + sum(sizes[:last])
    if record[0] == _LAYERED:  # Such a chunk states its row count after its first, uncompressed row.
        file.seek(start + point_size)
        if rows < int.from_bytes(file.read(4), "little") <= full:
            return True
    elif rows < min(full, _MAX_CHUNK_ROWS) and header.number_of_points_by_return.sum() != header.point_count:
        # Nothing else confirms the count, so decode the chunk without its last bytes. Only the true last row needs
        # them, so success means that more rows follow.
        file.seek(start)
        shortened = io.BytesIO(file.read(min(sizes[last], 2 * point_size * _MAX_CHUNK_ROWS))[:-_SPARE_BYTES])
        with suppress(lazrs.LazrsError):
            lazrs.LasZipDecompressor(shortened, unchunked(record)).decompress_many(bytearray(rows * point_size))
            return True
    return any(size >= point_size for size in sizes[last + 1 :])  # Some writers end with an empty chunk.


def _check_table_offset(file: IO[bytes], points_start: int, size: int) -> None:
    file.seek(points_start)
    start = int.from_bytes(file.read(8), "little", signed=True)
    if start == -1:  # A writer that could not seek puts the position last.
        file.seek(-8, os.SEEK_END)
        start = int.from_bytes(file.read(8), "little", signed=True)
    is_inside = points_start < start <= size - 8
    if is_inside:
        file.seek(start + 4)
    if not is_inside or int.from_bytes(file.read(4), "little") > size:
        raise UserError("The file is cut short, or its table of compressed chunks is damaged.")


def _count_too_low(header: laspy.LasHeader) -> UserError:
    return UserError(
        f"The file's header promises {header.point_count:,} rows, but it holds more. Repair the header, or export the "
        "file again."
    )
