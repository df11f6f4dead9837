"""Reads a LAS file's variable-length records (VLRs) as raw bytes.

laspy cannot serve here, because it rewrites the kinds of record that it knows, and loses parts of them. Each function
takes `is_wanted`, which selects records by their user id.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from sparse_nonlocal.errors import UserError

if TYPE_CHECKING:
    import laspy
    from laspy.vlrs.vlrlist import VLRList

_RECORD, _EXTENDED_RECORD = struct.Struct("<2x16sHH32s"), struct.Struct("<2x16sHQ32s")
_BLOCK_BYTES = 2**20


class ExtendedRecord(NamedTuple):
    """The byte range of an extended record and its header. It stays on disk, as waveforms can take gigabytes."""

    path: Path
    start: int
    stop: int
    is_waveforms: bool

    def blocks(self) -> Iterator[bytes]:
        """Yield the record's bytes, one block at a time."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            for start in range(self.start, self.stop, _BLOCK_BYTES):
                yield file.read(min(_BLOCK_BYTES, self.stop - start))


class _Location(NamedTuple):
    user_id: str
    number: int
    title: str
    start: int
    content_start: int
    stop: int


def raw_records(path: Path, header: laspy.LasHeader, is_wanted: Callable[[str], bool]) -> tuple[VLRList, VLRList]:
    """Load the wanted records that precede the points, and the wanted extended records that follow them."""
    return leading_records(path, is_wanted), _load(path, _extended_locations(path, header), is_wanted)


def leading_records(path: Path, is_wanted: Callable[[str], bool]) -> VLRList:
    """Load the wanted records that precede the points."""
    with path.open("rb") as file:
        file.seek(94)
        header_size, _, count = struct.unpack("<HII", file.read(10))
    return _load(path, _locations(path, header_size, count, _RECORD), is_wanted)


def trailing_records(path: Path, header: laspy.LasHeader, is_wanted: Callable[[str], bool]) -> list[ExtendedRecord]:
    """Locate the wanted extended records, and any waveforms that the file holds."""
    waveforms, size = header.start_of_waveform_data_packet_record, path.stat().st_size
    locations = list(_extended_locations(path, header))
    records = [
        ExtendedRecord(path, location.start, location.stop, location.start == waveforms)
        for location in locations
        if is_wanted(location.user_id)
    ]
    is_inside = header.global_encoding.waveform_data_packets_internal and header.offset_to_point_data < waveforms < size
    if is_inside and not any(record.is_waveforms for record in records):  # LAS 1.3 does not count this record.
        stop = min((location.start for location in locations if location.start > waveforms), default=size)
        records.append(ExtendedRecord(path, waveforms, stop, True))
    return records


def _extended_locations(path: Path, header: laspy.LasHeader) -> Iterator[_Location]:
    return _locations(path, header.start_of_first_evlr, header.number_of_evlrs, _EXTENDED_RECORD)


def _locations(path: Path, start: int, count: int, layout: struct.Struct) -> Iterator[_Location]:
    with path.open("rb") as file:
        for _ in range(count):
            file.seek(start)
            user_id, number, size, title = layout.unpack(file.read(layout.size))
            if (stop := file.tell() + size) > path.stat().st_size:
                raise UserError("The file is cut short in its variable-length records.")
            user_id, title = (text.partition(b"\0")[0].decode("ascii", "ignore") for text in (user_id, title))
            yield _Location(user_id, number, title, start, file.tell(), stop)
            start = stop


def _load(path: Path, locations: Iterator[_Location], is_wanted: Callable[[str], bool]) -> VLRList:
    import laspy

    records = laspy.vlrs.vlrlist.VLRList()
    with path.open("rb") as file:
        for location in (location for location in locations if is_wanted(location.user_id)):
            file.seek(location.content_start)
            content = file.read(location.stop - location.content_start)
            records.append(laspy.VLR(location.user_id, location.number, location.title, content))
    return records
