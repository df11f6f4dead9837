"""Whether a LAS or LAZ file holds what its header says, judged before any point is decoded."""

from __future__ import annotations

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from sparse_nonlocal.data.formats.checks import check_complete
from sparse_nonlocal.data.formats.las_repairs import UNCHUNKED, unchunked
from sparse_nonlocal.errors import UserError

if TYPE_CHECKING:
    import laspy

_LAYERED = 3  # LASzip's compressor for point formats 6 to 10
_MAX_TRIAL_ROWS = 200_000
_SPARE_BYTES = 8
_EMPTY_TABLE_BYTES = 16  # with the position of the table, which precedes the chunks


def check_uncompressed(path: Path, header: laspy.LasHeader) -> None:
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
        if any(row) and (is_inside or not rest or not header.point_count):  # Else it is padding or an appendix.
            raise _too_low(header)


def check_compressed(path: Path, header: laspy.LasHeader) -> list[int]:
    """Return the bytes of each chunk. lazrs allocates whatever a damaged file asks for, and aborts when it cannot."""
    import lazrs

    record = header.vlrs.get("LasZipVlr")[0].record_data
    settings = lazrs.LazVlr(record)
    if settings.item_size() != header.point_format.size:
        raise UserError("is damaged: it states two different sizes for a point")
    if header.point_count == 0:  # as a writer leaves it until it has finished
        end = header.start_of_first_evlr if header.number_of_evlrs else path.stat().st_size
        if end - header.offset_to_point_data >= _EMPTY_TABLE_BYTES + header.point_format.size:
            raise _too_low(header)
    if header.point_count == 0 or record[0] == UNCHUNKED:
        return []
    with path.open("rb") as file:
        _check_table_place(file, header.offset_to_point_data, path.stat().st_size)
        file.seek(header.offset_to_point_data)
        try:
            table = lazrs.read_chunk_table(file, settings)
        except lazrs.LazrsError:  # The chunks can still be read one after the other.
            return []
        if settings.uses_variable_size_chunks():
            has_more = sum(rows for rows, _ in table) > header.point_count
        else:
            has_more = _chunks_hold_more(file, header, record, settings.chunk_size(), [size for _, size in table])
    if has_more:
        raise _too_low(header)
    return [size for _, size in table]


def _chunks_hold_more(file: IO[bytes], header: laspy.LasHeader, record: bytes, full: int, sizes: list[int]) -> bool:
    """For chunks of `full` rows each, but for the last."""
    import lazrs

    last, rows_before = divmod(header.point_count - 1, full)
    rows, point_size = rows_before + 1, header.point_format.size
    if last >= len(sizes):  # It holds fewer, which reading will show.
        return False
    start = header.offset_to_point_data + 8 + sum(sizes[:last])
    if record[0] == _LAYERED:  # A chunk states its rows after the first, which is not compressed.
        file.seek(start + point_size)
        if rows < int.from_bytes(file.read(4), "little") <= full:
            return True
    elif rows < min(full, _MAX_TRIAL_ROWS) and header.number_of_points_by_return.sum() != header.point_count:
        # Nothing confirms the count. A decoder needs a chunk's last bytes for its last row, and for no earlier one.
        file.seek(start)
        shortened = io.BytesIO(file.read(min(sizes[last], 2 * point_size * _MAX_TRIAL_ROWS))[:-_SPARE_BYTES])
        with suppress(lazrs.LazrsError):
            lazrs.LasZipDecompressor(shortened, unchunked(record)).decompress_many(bytearray(rows * point_size))
            return True
    return any(size >= point_size for size in sizes[last + 1 :])  # Some writers end with an empty chunk.


def _check_table_place(file: IO[bytes], points_start: int, size: int) -> None:
    file.seek(points_start)
    start = int.from_bytes(file.read(8), "little", signed=True)
    if start == -1:  # A writer that could not seek puts the position last.
        file.seek(-8, os.SEEK_END)
        start = int.from_bytes(file.read(8), "little", signed=True)
    is_inside = points_start < start <= size - 8
    if is_inside:
        file.seek(start + 4)
    if not is_inside or int.from_bytes(file.read(4), "little") > size:
        raise UserError("is cut short, or its table of compressed chunks is damaged")


def _too_low(header: laspy.LasHeader) -> UserError:
    return UserError(f"its header promises {header.point_count:,} rows, but it holds more; mend it or export it again")
