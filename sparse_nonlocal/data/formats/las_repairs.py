"""Repairs, in memory, the faults in a LAS header that LASlib tolerates and laspy does not."""

import struct

import laspy

from sparse_nonlocal.data.formats.columns import free_name
from sparse_nonlocal.data.formats.las_fields import extra_descriptions
from sparse_nonlocal.data.formats.names import LAS_NAME_BYTES

LEGACY_COUNT_AT = 107
UNCHUNKED = 1  # LASzip's first compressor, which writes no chunk table.
_CHUNK_SIZE_AT = 12


def repair_header(header: laspy.LasHeader, start: bytes) -> None:
    """Repair `header` in place. `start` holds the file's first `LEGACY_COUNT_AT + 4` bytes."""
    if header.point_count == 0:  # Some writers of LAS 1.4 fill in only the count of earlier versions.
        (header.point_count,) = struct.unpack_from("<I", start, LEGACY_COUNT_AT)
    _repair_extra_bytes(header)
    for record in header.vlrs.get("LasZipVlr"):
        if record.record_data[0] == UNCHUNKED:
            record.record_data = unchunked(record.record_data)


def unchunked(settings: bytes) -> bytes:
    """Return a copy of the LASzip record `settings` that describes one run of points without chunks.

    The chunk size then has no meaning, but it must still be set, because lazrs panics at 0 and -1.
    """
    changed = bytearray([UNCHUNKED, *settings[1:]])
    struct.pack_into("<I", changed, _CHUNK_SIZE_AT, 2**32 - 2)
    return bytes(changed)


def _repair_extra_bytes(header: laspy.LasHeader) -> None:
    """Merge the Extra Bytes records into one, whose names differ from each other and the standard ones."""
    records, point_format = header.vlrs.get("ExtraBytesVlr"), header.point_format
    if not records:
        return
    # A further record either goes on where the first ends, or describes the same bytes again.
    room = point_format.num_extra_bytes
    readings = [extra_descriptions(header), *(record.extra_bytes_structs for record in records)]
    sizes = [sum(entry.dtype().itemsize for entry in reading) for reading in readings]
    size = max(size for size in sizes if size <= room)
    for record in records:
        record.extra_bytes_structs = []
    records[0].extra_bytes_structs = entries = readings[sizes.index(size)]

    standard = laspy.PointFormat(point_format.id)
    taken = {*standard.dimension_names, *standard.dtype().names, *(["ExtraBytes"] if size < room else [])}
    stated = {entry.format_name() for entry in entries}
    for entry in entries:
        if entry.format_name() in taken:
            entry.name = free_name(entry.format_name(), taken | stated, LAS_NAME_BYTES).encode()
        taken.add(entry.format_name())

    point_format.dimensions[:] = standard.dimensions
    for params in records[0].type_of_extra_dims():
        point_format.add_extra_dimension(params)
    if size < room:
        point_format.add_extra_dimension(laspy.ExtraBytesParams("ExtraBytes", f"{room - size}u1"))
