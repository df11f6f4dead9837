"""LAS and LAZ (COPC too), through laspy, a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.readers.checks import check_complete, check_limit
from sparse_nonlocal.data.readers.columns import AXES, flat_columns, select_fields
from sparse_nonlocal.errors import UserError

if TYPE_CHECKING:
    import laspy

CHUNK_ROWS = 250_000
_RECORD_HEADER_BYTES = 54


def open_las(path: Path) -> laspy.LasReader:
    """Open a file whose header has passed the checks. Its extended records are not read yet."""
    import laspy

    with path.open("rb") as file:
        start = file.read(104)
    # laspy would try to read billions of records if a damaged header said so.
    if start.startswith(b"LASF") and int.from_bytes(start[100:], "little") * _RECORD_HEADER_BYTES > path.stat().st_size:
        raise UserError("its header promises more variable-length records than it can hold")

    # The parallel backend's thread pool does not survive a fork, so data loader workers would hang.
    reader = laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
    header = reader.header
    try:
        check_limit(header.point_count)
        if not header.are_points_compressed:
            end = header.start_of_first_evlr if header.number_of_evlrs else float("inf")
            room = int(min(end, path.stat().st_size) - header.offset_to_point_data) // header.point_format.size
            check_complete(header.point_count, min(max(room, 0), header.point_count))
    except BaseException:
        reader.close()
        raise
    return reader


def las_chunks(reader: laspy.LasReader) -> Iterator[tuple[slice, laspy.ScaleAwarePointRecord]]:
    """Yield each chunk with the rows of the file that it holds."""
    start = 0
    for chunk in reader.chunk_iterator(CHUNK_ROWS):
        yield slice(start, start + len(chunk)), chunk
        start += len(chunk)
    check_complete(reader.header.point_count, start)


def read_las(path: Path, fields: Sequence[str] | None = None) -> Cloud:
    import laspy

    with open_las(path) as reader:
        count = reader.header.point_count
        samples = select_fields(_fields(laspy.ScaleAwarePointRecord.zeros(1, header=reader.header)), fields)
        cloud = Cloud(np.empty((count, 3)), {name: np.empty(count, sample.dtype) for name, sample in samples.items()})
        for rows, chunk in las_chunks(reader):
            for index, axis in enumerate(AXES):
                cloud.points[rows, index] = chunk[axis]
            for name, values in select_fields(_fields(chunk), fields).items():
                cloud.fields[name][rows] = values
    return cloud


def _fields(chunk: laspy.ScaleAwarePointRecord) -> dict[str, np.ndarray]:
    columns = flat_columns({name: np.asarray(chunk[name]) for name in chunk.point_format.dimension_names})
    return {name: values for name, values in columns.items() if name not in AXES}
