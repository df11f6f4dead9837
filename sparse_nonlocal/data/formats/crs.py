"""The coordinate reference system (CRS) in a file's header, and the units of its coordinates."""

import math
import re
import struct
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import pyproj

from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES, open_las
from sparse_nonlocal.data.formats.las_records import leading_records, trailing_records
from sparse_nonlocal.errors import UserError

_WKT, _GEO_KEYS, _GEO_DOUBLES, _GEO_TEXT = 2112, 34735, 34736, 34737  # LAS record ids.
_MODEL_TYPE, _GEODETIC_CRS, _PROJECTED_CRS = 1024, 2048, 3072  # GeoTIFF keys.
_LINEAR_UNIT, _LINEAR_UNIT_SIZE, _VERTICAL_CRS, _VERTICAL_UNIT = 3076, 3077, 4096, 4099
_GEOGRAPHIC_MODEL, _GEOCENTRIC_MODEL, _USER_DEFINED = 2, 3, 32767  # Values of these keys.
_LARGEST_ANGLE = 0.02  # In radians. Degrees and grads are smaller, so a unit with a larger factor is a length.
_ZERO_UNIT = re.compile(r'UNIT\["[^"]*",\s*0\s*[],]')  # PROJ reads a size with a decimal comma, as in 0,3048, as 0.


class Units(NamedTuple):
    """Metres per unit, or `None` where the file does not say. `vertical` is negative if z is a depth."""

    horizontal: float | None
    vertical: float | None


UNSTATED = Units(None, None)


class StatedCrs(NamedTuple):
    """What a file's header says about its coordinates."""

    definition: str | None = None  # For pyproj, without the vertical part.
    units: Units = UNSTATED  # Degrees are not a length, so a geographic CRS has no horizontal unit.
    scales: tuple[float, ...] = (0, 0, 0)  # The steps in which x, y and z are stored.
    is_broken: bool = False  # The WKT cannot be parsed, so a unit that it names may have been lost.


def stated_crs(path: Path, strict: bool = True) -> StatedCrs:
    """Read the CRS of a LAS or LAZ file; other formats state none. If `strict`, a broken WKT is refused."""
    if path.suffix.lower() not in LAS_SUFFIXES:
        return StatedCrs()
    with naming_file(path), open_las(path) as reader:
        found = leading_records(path) + trailing_records(path, reader.header)
        records = {record.number: record.content() for record in found if record.user_id == "LASF_Projection"}
        stated = [
            _from_wkt(records.get(_WKT, b"").partition(b"\0")[0].decode(errors="replace").strip()),
            _from_geotiff(*(records.get(number, b"") for number in (_GEO_KEYS, _GEO_DOUBLES, _GEO_TEXT))),
        ]
        # Where a file has both, a flag says which counts. The other may be stale, so their units are never mixed.
        first, second = stated if reader.header.global_encoding.wkt else reversed(stated)
        if not first.definition and (first.units == UNSTATED or first.units.horizontal == second.units.horizontal):
            first = second if first.units == UNSTATED else first._replace(definition=second.definition)
        if strict and not first.definition and not first.units.horizontal and stated[0].is_broken:
            raise UserError(
                "The file's CRS is a broken WKT, so the unit of its coordinates is not known. Repair it, or name the "
                "unit, as in data.unit=ft."
            )
    return first._replace(scales=tuple(reader.header.scales))


@lru_cache(maxsize=64)
def _from_wkt(wkt: str) -> StatedCrs:
    crs = _parse(wkt) if "[" in wkt else None
    if not crs or _ZERO_UNIT.search(wkt):
        return StatedCrs(is_broken="UNIT" in wkt)
    definition, (horizontal, vertical), *_ = crs
    # Some writers put the vertical system inside the projected one, where PROJ ignores it. Its unit is
    # taken by name if possible, since they also write UNIT["US survey foot",1.0].
    if vertical is None and (nested := re.search(r'VERT_?CS\[.*?UNIT\["([^"]*)"(?:,(0\.\d+))?', wkt, re.DOTALL)):
        vertical = _unit_sizes().get(nested[1].lower().replace("meter", "metre")) or _length(float(nested[2] or 0))
    # PROJ takes the metre for a unit that a wrong bracket hides from it. So each unit in the text must be accounted
    # for, except in WKT 2, whose parameters have units too.
    if "CRS[" not in wkt or wkt.count("[") != wkt.count("]"):
        sizes = [float(size) for size in re.findall(r'UNIT[\s[]*"[^"]*"\s*,\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)', wkt)]
        named_other_units = sum(size > _LARGEST_ANGLE and size != 1 for size in sizes)
        if named_other_units > sum(unit not in (None, 1) for unit in (horizontal, vertical)):
            return StatedCrs(is_broken=True)
    return StatedCrs(definition, Units(horizontal, vertical))


@lru_cache(maxsize=64)
def _from_geotiff(directory: bytes, doubles: bytes, text: bytes) -> StatedCrs:
    keys: dict[int, float] = {}
    for key, location, _, value in struct.iter_unpack("<4H", directory[8 : len(directory) // 8 * 8]):
        if location == 0:
            keys[key] = value
        elif location == _GEO_DOUBLES and 8 * (value + 1) <= len(doubles):
            keys[key] = struct.unpack_from("<d", doubles, 8 * value)[0]

    if keys.get(_LINEAR_UNIT) == _USER_DEFINED:
        horizontal = _length(keys.get(_LINEAR_UNIT_SIZE, 0))
    else:
        horizontal = _unit_sizes().get(str(keys.get(_LINEAR_UNIT)))
    crs, model = _from_epsg(keys.get(_PROJECTED_CRS)), keys.get(_MODEL_TYPE)
    if not crs.definition:
        if model == _GEOCENTRIC_MODEL:
            crs = _from_epsg(4978)  # WGS 84. Any other geocentric CRS differs from it by only a few metres.
        elif model == _GEOGRAPHIC_MODEL or (model is None and not horizontal and _GEODETIC_CRS in keys):
            named, horizontal = _from_epsg(keys.get(_GEODETIC_CRS)), None
            crs = named if named.definition else _from_epsg(4326)
        elif cited := re.search(rb"PROJCS\[.*\]", text):  # Esri's programs put a CRS without a code here.
            crs = _from_wkt(cited[0].decode(errors="replace"))
    heights = _from_epsg(keys.get(_VERTICAL_CRS)).units.vertical or crs.units.vertical
    vertical = _unit_sizes().get(str(keys.get(_VERTICAL_UNIT)))
    vertical = math.copysign(vertical, heights or 1) if vertical else heights
    return StatedCrs(crs.definition, Units(horizontal or crs.units.horizontal, vertical))


def _from_epsg(code: float | None) -> StatedCrs:
    return (_parse(f"EPSG:{code:.0f}") if code and 0 < code < _USER_DEFINED else None) or StatedCrs()


def _parse(definition: str) -> StatedCrs | None:
    try:
        crs = pyproj.CRS(definition)
    except pyproj.exceptions.CRSError:
        return None
    horizontal = vertical = None
    for axis in crs.axis_info:  # This also lists the axes inside compound and bound systems.
        size = _length(axis.unit_conversion_factor)
        if axis.direction in ("up", "down"):
            vertical = -size if size and axis.direction == "down" else size
        elif not crs.is_geographic:
            horizontal = size
    while crs.is_compound or crs.is_bound:
        crs = crs.source_crs or crs.sub_crs_list[0]
    is_on_earth = crs.is_projected or crs.is_geographic or crs.is_geocentric
    return StatedCrs(crs.to_wkt() if is_on_earth else None, Units(horizontal, vertical))


@cache
def _unit_sizes() -> dict[str, float]:
    """Return the metres in each of EPSG's units of length, by its code and by its name in lower case."""
    units = pyproj.get_units_map(auth_name="EPSG", category="linear").values()
    return {key: unit.conv_factor for unit in units for key in (unit.code, unit.name.lower())}


def _length(metres: float) -> float | None:
    return metres if 0 < metres < math.inf else None
