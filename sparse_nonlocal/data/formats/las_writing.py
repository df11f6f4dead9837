"""The parts of writing LAS and LAZ that copies and new files share."""

import os
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct

from sparse_nonlocal.data.formats.labelling import check_codes
from sparse_nonlocal.data.formats.las_compression import TEXT_ERRORS, point_writer
from sparse_nonlocal.data.formats.las_records import Record
from sparse_nonlocal.data.formats.las_repairs import LEGACY_COUNT_AT
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.storage import writing

_EXTRA_BYTES_RECORD = ("LASF_Spec", 4)
_MAX_EXTRA_DIMENSIONS = 341  # A description takes 192 bytes, and their record holds at most 65,535.


def write_las(
    destination: Path,
    header: laspy.LasHeader,
    chunks: Iterable[laspy.PackedPointRecord],
    trailing: Sequence[Record] = (),
) -> None:
    """Write the points, compressed if `destination` is a `.laz`, and then the `trailing` records.

    laspy's own writer would hold all waveforms in memory and, with LASzip, rewrite the records that it knows.
    """
    waveforms = header.start_of_waveform_data_packet_record
    header.partial_reset()
    header.are_points_compressed, header.start_of_waveform_data_packet_record = False, 0
    with writing(destination) as file:
        with point_writer(file, header, compress=destination.suffix.lower() == ".laz") as write:
            for chunk in chunks:
                header.grow(chunk)
                write(chunk.array.view(np.uint8))  # A structured buffer would allow no colon in a field's name.
        for record in trailing:
            start = file.seek(0, os.SEEK_END)
            header.start_of_first_evlr = header.start_of_first_evlr or start
            header.number_of_evlrs += 1
            if record.start == waveforms:
                header.start_of_waveform_data_packet_record = start
            file.writelines(record.blocks())
        _finish_header(file, header)


def _finish_header(file: IO[bytes], header: laspy.LasHeader) -> None:
    if not header.point_count:
        header.mins, header.maxs, header.min_gps_time, header.max_gps_time = np.zeros(3), np.zeros(3), 0.0, 0.0
    file.seek(0)
    header.write_to(file, ensure_same_size=True, encoding_errors=TEXT_ERRORS)
    if header.point_format.id <= 5:  # In LAS 1.4, laspy leaves zeros where older readers look for the counts.
        file.seek(LEGACY_COUNT_AT)
        file.write(struct.pack("<6I", header.point_count, *header.number_of_points_by_return[:5]))


def add_dimension(point_format: laspy.PointFormat, name: str, dtype: np.dtype) -> ExtraBytesStruct:
    """Add an extra dimension of the nearest type that LAS has to `point_format`, and return its description."""
    kind = f"{dtype.kind}{min(dtype.itemsize, 8)}"
    dtype = np.dtype({"b1": "u1", "f2": "f4"}.get(kind, kind))
    point_format.add_extra_dimension(laspy.ExtraBytesParams(name, dtype))
    description = ExtraBytesStruct(name.encode(), laspy.extradims.get_id_for_extra_dim_type(dtype))
    description.options = 0  # It states no range.
    return description


def describe_dimensions(header: laspy.LasHeader, descriptions: Sequence[ExtraBytesStruct]) -> None:
    """Store the descriptions as bytes, so that laspy leaves them as they are."""
    if len(descriptions) > _MAX_EXTRA_DIMENSIONS:
        raise UserError(
            f"The file needs {len(descriptions)} extra dimensions, but LAS holds {_MAX_EXTRA_DIMENSIONS}. Write a PLY "
            "file instead."
        )
    replace_record(header, _EXTRA_BYTES_RECORD, "Extra Bytes Record", b"".join(map(bytes, descriptions)))


def replace_record(header: laspy.LasHeader, ids: tuple[str, int], title: str, content: bytes) -> None:
    """Remove the records with this user id and record id, and add one with `content` unless that is empty."""
    header.vlrs[:] = [record for record in header.vlrs if (record.user_id, record.record_id) != ids]
    if content:
        header.vlrs.append(laspy.VLR(*ids, title, content))


def reserved_names(point_format: laspy.PointFormat) -> set[str]:
    """Return the names that a new extra dimension must avoid, because laspy gives them another meaning."""
    return {*point_format.dimension_names, *point_format.dtype().names, *laspy.point.dims.OLD_LASPY_NAMES}


def holds_losslessly(values: np.ndarray, info: laspy.DimensionInfo) -> bool:
    """Return whether the unscaled dimension `info` can hold `values` without loss."""
    with np.errstate(invalid="ignore", over="ignore"):
        stored = values.astype(info.dtype or np.uint8)  # A bit field has no dtype.
        if not np.array_equal(stored.astype(values.dtype), values, equal_nan=True):
            return False
    return (
        stored.dtype.kind == "f" or info.min <= values.min(initial=0).item() <= values.max(initial=0).item() <= info.max
    )


def check_las_codes(codes: np.ndarray, point_format: laspy.PointFormat, dimension: str) -> None:
    """Refuse class codes that the named dimension cannot hold."""
    info = point_format.dimension_by_name(dimension)
    advice = "Write the labels to a new field, with field=NAME."
    if info.num_elements > 1 or info.is_scaled:
        raise UserError(
            f"The file's field {dimension} is scaled or has several parts, so it cannot hold labels. {advice}"
        )
    place = f"the field {dimension} of point format {point_format.id}"
    check_codes(codes, int(info.min), int(info.max), place, advice)
