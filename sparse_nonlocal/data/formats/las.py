"""Reads LAS and LAZ files, including COPC, through laspy, one chunk at a time.

laspy, and the modules that import it, are imported when the first file is opened.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_complete, check_limit
from sparse_nonlocal.data.formats.columns import AXES, FileCloud, choose_fields
from sparse_nonlocal.data.formats.las_fields import LasField, las_fields, needed_layers
from sparse_nonlocal.errors import NoPointsError, UserError

if TYPE_CHECKING:
    import laspy

LAS_SUFFIXES = (".las", ".laz")
CHUNK_ROWS = 200_000  # Four of LASzip's usual chunks.
_RECORD_HEADER_BYTES = 54


def open_las(path: Path) -> laspy.LasReader:
    """Open a file after repairing and checking its header. Its extended records are not read."""
    import laspy

    from sparse_nonlocal.data.formats.las_checks import check_compressed, check_uncompressed
    from sparse_nonlocal.data.formats.las_compatibility import undo_compatibility_mode
    from sparse_nonlocal.data.formats.las_compression import reading_backend
    from sparse_nonlocal.data.formats.las_repairs import LEGACY_COUNT_AT, repair_header

    with path.open("rb") as file:
        start = file.read(LEGACY_COUNT_AT + 4)
    # laspy would try to read billions of records if a damaged header said so.
    records = int.from_bytes(start[100:104], "little")
    if start.startswith(b"LASF") and records * _RECORD_HEADER_BYTES > path.stat().st_size:
        raise UserError("The file's header promises more variable-length records than it can hold.")

    reader = laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
    header = reader.header
    try:
        repair_header(header, start)
        check_limit(header.point_count)
        if not header.are_points_compressed:
            check_uncompressed(path, header)
        else:
            allow_threads = check_compressed(path, header)
            reader.laz_backend = reading_backend(header.vlrs.get("LasZipVlr")[0].record_data, allow_threads)
        return undo_compatibility_mode(reader)
    except BaseException:
        reader.close()
        raise


def row_chunks(count: int) -> Iterator[slice]:
    """Cut `count` rows into slices of at most `CHUNK_ROWS`."""
    return (slice(start, min(start + CHUNK_ROWS, count)) for start in range(0, count, CHUNK_ROWS))


def las_chunks(reader: laspy.LasReader) -> Iterator[tuple[slice, laspy.ScaleAwarePointRecord]]:
    """Yield each chunk's slice of the file's rows, and its point records."""
    start = 0
    for chunk in reader.chunk_iterator(CHUNK_ROWS):
        yield slice(start, start + len(chunk)), chunk
        start += len(chunk)
    check_complete(reader.header.point_count, start)


def read_las(
    path: Path,
    fields: Sequence[str] | None = None,
    optional: Sequence[str] = (),
    truth_fields: Mapping[str, str] | None = None,
) -> Cloud:
    """Read the points and `fields` (all if `None`), and any of `optional` that exist. No other field is decoded."""
    with open_las(path) as reader:
        if not (count := reader.header.point_count):
            raise NoPointsError
        empty = empty_cloud(reader.header)
        names = choose_fields(empty, fields, optional, truth_fields).values()
        arrays = {name: np.empty(count, empty.fields[name].dtype) for name in names}
        cloud = FileCloud(np.empty((count, 3)), arrays, empty.spellings)
        for rows, part in las_clouds(reader, list(arrays)):
            cloud.points[rows] = part.points
            for name, values in part.fields.items():
                cloud.fields[name][rows] = values
    return cloud


def empty_cloud(header: laspy.LasHeader) -> FileCloud:
    """Return a cloud without rows that has each of the file's fields, with its dtype."""
    import laspy

    fields = las_fields(header)
    cloud = _decode(laspy.ScaleAwarePointRecord.zeros(1, header=header), fields).select(slice(0))
    spellings = {name: field.dimension for name, field in fields.items() if field.part is None}
    return FileCloud(cloud.points, cloud.fields, spellings)


def las_clouds(reader: laspy.LasReader, names: Sequence[str]) -> Iterator[tuple[slice, Cloud]]:
    """Yield each chunk's slice of rows and its cloud with the fields `names`. `reader` must be unused so far."""
    known = las_fields(reader.header)
    fields = {name: known[name] for name in names}
    reader.decompression_selection = needed_layers(reader.header, fields.values())
    for rows, chunk in las_chunks(reader):
        yield rows, _decode(chunk, fields)


def read_las_stretches(path: Path, stretches: Sequence[slice]) -> Cloud:
    """Read all fields of some stretches of rows, and decompress hardly anything else."""
    with open_las(path) as reader:
        fields, parts = las_fields(reader.header), []
        for rows in stretches:
            reader.seek(rows.start)
            parts.append(_decode(reader.read_points(rows.stop - rows.start), fields))
            check_complete(rows.stop - rows.start, len(parts[-1].points))
        joined = {name: np.concatenate([part.fields[name] for part in parts]) for name in fields}
        return FileCloud(np.concatenate([part.points for part in parts]), joined, empty_cloud(reader.header).spellings)


def _decode(chunk: laspy.ScaleAwarePointRecord, fields: dict[str, LasField]) -> Cloud:
    points = np.stack([np.asarray(chunk[axis]) for axis in AXES], axis=1)
    return Cloud(points, {name: field.decode(chunk) for name, field in fields.items()})


def las_rows(path: Path) -> int:
    """Return the number of rows that the header states."""
    with open_las(path) as reader:
        return reader.header.point_count


def header_bounds(path: Path) -> np.ndarray | None:
    """Return the lowest and the highest corner `[2, 3]` in the header, or `None` if unset or impossible."""
    with open_las(path) as reader:
        header = reader.header
    bounds = np.array([header.mins, header.maxs], np.float64)
    is_storable = (np.abs(bounds - header.offsets) <= 2.0**31 * np.abs(header.scales)).all()  # False for NaN
    is_set = header.point_count > 0 and bounds[:, :2].any()
    return bounds if is_set and is_storable and (bounds[0] <= bounds[1]).all() else None
