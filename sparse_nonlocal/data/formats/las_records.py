"""A LAS file's variable-length records, as bytes: laspy rewrites the kinds that it knows, and loses parts of them."""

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


class Span(NamedTuple):
    """An extended record with its header, left on the disk since waveforms can take gigabytes."""

    path: Path
    start: int
    stop: int
    is_waveforms: bool

    def blocks(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            file.seek(self.start)
            for start in range(self.start, self.stop, _BLOCK_BYTES):
                yield file.read(min(_BLOCK_BYTES, self.stop - start))


class _Place(NamedTuple):
    owner: str
    number: int
    title: str
    start: int
    content_start: int
    stop: int


def raw_records(path: Path, header: laspy.LasHeader, is_wanted: Callable[[str], bool]) -> tuple[VLRList, VLRList]:
    """The records before the points and those after them, of the owners that are wanted. No other is loaded."""
    return leading_records(path, is_wanted), _load(path, _extended_places(path, header), is_wanted)


def leading_records(path: Path, is_wanted: Callable[[str], bool]) -> VLRList:
    with path.open("rb") as file:
        file.seek(94)
        header_size, _, count = struct.unpack("<HII", file.read(10))
    return _load(path, _places(path, header_size, count, _RECORD), is_wanted)


def trailing_records(path: Path, header: laspy.LasHeader, is_wanted: Callable[[str], bool]) -> list[Span]:
    """The extended records of the owners that are wanted. Any waveforms that the file holds are among them."""
    waveforms, size = header.start_of_waveform_data_packet_record, path.stat().st_size
    places = list(_extended_places(path, header))
    spans = [
        Span(path, place.start, place.stop, place.start == waveforms) for place in places if is_wanted(place.owner)
    ]
    is_inside = header.global_encoding.waveform_data_packets_internal and header.offset_to_point_data < waveforms < size
    if is_inside and not any(span.is_waveforms for span in spans):  # LAS 1.3 has this one record, and no count of them.
        stop = min((place.start for place in places if place.start > waveforms), default=size)
        spans.append(Span(path, waveforms, stop, True))
    return spans


def _extended_places(path: Path, header: laspy.LasHeader) -> Iterator[_Place]:
    return _places(path, header.start_of_first_evlr, header.number_of_evlrs, _EXTENDED_RECORD)


def _places(path: Path, start: int, count: int, layout: struct.Struct) -> Iterator[_Place]:
    with path.open("rb") as file:
        for _ in range(count):
            file.seek(start)
            owner, number, size, title = layout.unpack(file.read(layout.size))
            if (stop := file.tell() + size) > path.stat().st_size:
                raise UserError("is cut short in its variable-length records")
            owner, title = (text.partition(b"\0")[0].decode("ascii", "ignore") for text in (owner, title))
            yield _Place(owner, number, title, start, file.tell(), stop)
            start = stop


def _load(path: Path, places: Iterator[_Place], is_wanted: Callable[[str], bool]) -> VLRList:
    import laspy

    records = laspy.vlrs.vlrlist.VLRList()
    with path.open("rb") as file:
        for place in (place for place in places if is_wanted(place.owner)):
            file.seek(place.content_start)
            content = file.read(place.stop - place.content_start)
            records.append(laspy.VLR(place.owner, place.number, place.title, content))
    return records
