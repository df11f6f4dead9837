"""LASzip's LAS 1.4 compatibility mode, which stores point formats 6 to 10 as older ones with extra bytes.

Such a file is read as the LAS 1.4 or 1.5 that it stands for. This module imports laspy, so it is imported on first use.
"""

import struct
from copy import deepcopy

import laspy
import numpy as np

from sparse_nonlocal.data.formats.las_fields import extra_descriptions

_RECORD_OWNER = "lascompatible"
_ANGLE, _RETURNS, _CLASS, _FLAGS, _NIR = _PARTS = tuple(
    f"LAS 1.4 {name}" for name in ("scan angle", "extended returns", "classification", "flags and channel", "NIR band")
)
# By (stored format, has NIR).
_TRUE_FORMATS = {(1, False): 6, (3, False): 7, (3, True): 8, (4, False): 9, (5, True): 10}
_DEGREES_PER_STEP = 0.006
_WKT_RECORD = ("LASF_Projection", [2112])
_TIME_OFFSET_AT = 172  # Only the record of a LAS 1.5 file is long enough to hold this field.


def undo_compatibility_mode(reader: laspy.LasReader) -> laspy.LasReader:
    """Wrap the reader of a file in compatibility mode. Any other reader is returned unchanged."""
    header = reader.header
    names = set(header.point_format.extra_dimension_names)
    true_format = _TRUE_FORMATS.get((header.point_format.id, _NIR in names))
    if true_format and header.vlrs.get_by_id(_RECORD_OWNER) and names >= {_ANGLE, _RETURNS, _CLASS, _FLAGS}:
        return _UpgradingReader(reader, true_format)
    return reader


class _UpgradingReader(laspy.LasReader):
    def __init__(self, stored: laspy.LasReader, true_format: int) -> None:
        self._stored, self.header = stored, _true_header(stored.header, true_format)

    def read_points(self, n: int) -> laspy.ScaleAwarePointRecord:
        stored = self._stored.read_points(n)
        points, raw = laspy.ScaleAwarePointRecord.zeros(len(stored), header=self.header), stored.array
        if not len(stored):
            return points
        for name in set(points.point_format.dimension_names) & set(stored.point_format.dimension_names):
            if name in raw.dtype.names and name in points.array.dtype.names:
                points.array[name] = raw[name]
            else:  # A bit field shares its byte with others, and the two formats pack them differently.
                points[name] = np.asarray(stored[name])
        points["classification"] = np.asarray(stored["classification"]) + raw[_CLASS]
        points["return_number"] = (np.asarray(stored["return_number"]) + (raw[_RETURNS] >> 4)) & 15
        points["number_of_returns"] = (np.asarray(stored["number_of_returns"]) + (raw[_RETURNS] & 15)) & 15
        points["overlap"], points["scanner_channel"] = raw[_FLAGS] & 1, raw[_FLAGS] >> 1 & 3
        points["scan_angle"] = np.rint(raw["scan_angle_rank"] / _DEGREES_PER_STEP).astype(np.int16) + raw[_ANGLE]
        if _NIR in raw.dtype.names:
            points["nir"] = raw[_NIR]
        return points

    def seek(self, pos: int, whence: int = 0) -> int:
        return self._stored.seek(pos, whence)

    def close(self) -> None:
        self._stored.close()


def _true_header(stored: laspy.LasHeader, true_format: int) -> laspy.LasHeader:
    header, point_format = deepcopy(stored), laspy.PointFormat(true_format)
    point_format.dimensions += [info for info in stored.point_format.extra_dimensions if info.name not in _PARTS]
    record = stored.vlrs.get_by_id(_RECORD_OWNER)[0].record_data_bytes()
    is_1_5 = len(record) >= _TIME_OFFSET_AT + 2
    header.set_version_and_point_format(laspy.header.Version(1, 5 if is_1_5 else 4), point_format)
    if is_1_5:
        (header.gps_time_offset,) = struct.unpack_from("<H", record, _TIME_OFFSET_AT)
    for described in header.vlrs.get("ExtraBytesVlr"):  # laspy has described them anew, without their `no_data`.
        described.extra_bytes_structs = [e for e in extra_descriptions(stored) if e.format_name() not in _PARTS]
    header.global_encoding.wkt = bool(header.vlrs.get_by_id(*_WKT_RECORD))
    return header
