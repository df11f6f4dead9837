"""Locates a LAS file's variable-length records (VLRs), and reads them as raw bytes.

laspy cannot serve here, because it rewrites the kinds of record that it knows, and loses parts of them.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sparse_nonlocal.errors import UserError

if TYPE_CHECKING:
    import laspy

_RECORD, _EXTENDED_RECORD = struct.Struct("<2x16sHH32s"), struct.Struct("<2x16sHQ32s")
_BLOCK_BYTES = 2**20


class Record(NamedTuple):
    """The byte range of a record and its header. It stays on disk, as waveforms can take gigabytes."""

    path: Path
    start: int
    stop: int
    header_size: int = 0
    user_id: str = ""
    number: int = 0
    title: str = ""

    def blocks(self) -> Iterator[bytes]:
        """Yield the record's bytes, including its header, one block at a time."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            for start in range(self.start, self.stop, _BLOCK_BYTES):
                yield file.read(min(_BLOCK_BYTES, self.stop - start))

    def content(self) -> bytes:
        """Load the bytes that follow the record's header."""
        return b"".join(self.blocks())[self.header_size :]


def leading_records(path: Path) -> list[Record]:
    """Locate the records that precede the points."""
    with path.open("rb") as file:
        file.seek(94)
        header_size, _, count = struct.unpack("<HII", file.read(10))
    return list(_records(path, header_size, count, _RECORD))


def trailing_records(path: Path, header: "laspy.LasHeader") -> list[Record]:
    """Locate the extended records that follow the points, and any waveforms that the file holds."""
    waveforms, size = header.start_of_waveform_data_packet_record, path.stat().st_size
    records = list(_records(path, header.start_of_first_evlr, header.number_of_evlrs, _EXTENDED_RECORD))
    is_inside = header.global_encoding.waveform_data_packets_internal and header.offset_to_point_data < waveforms < size
    if is_inside and not any(record.start == waveforms for record in records):  # LAS 1.3 does not count this record.
        stop = min((record.start for record in records if record.start > waveforms), default=size)
        records.append(Record(path, waveforms, stop))
    return records


def _records(path: Path, start: int, count: int, layout: struct.Struct) -> Iterator[Record]:
    with path.open("rb") as file:
        for _ in range(count):
            file.seek(start)
            user_id, number, size, title = layout.unpack(file.read(layout.size))
            if (stop := file.tell() + size) > path.stat().st_size:
                raise UserError("The file is cut short in its variable-length records.")
            user_id, title = (text.partition(b"\0")[0].decode("ascii", "ignore") for text in (user_id, title))
            yield Record(path, start, stop, layout.size, user_id, number, title)
            start = stop
