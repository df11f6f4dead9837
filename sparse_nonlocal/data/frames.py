"""Local map projections with z up and true lengths, for files whose CRS is geographic, geocentric or distorted."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyproj
from scipy.spatial import KDTree

from sparse_nonlocal.config.data import DataSettings, SceneSettings
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.findings import Finding
from sparse_nonlocal.data.formats import read_bounds
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import NORMALS
from sparse_nonlocal.data.formats.crs import UNSTATED, StatedCrs, Units, stated_crs
from sparse_nonlocal.data.neighbours import connected_groups
from sparse_nonlocal.data.transforms import map_linearly
from sparse_nonlocal.errors import BadFileError, UserError
from sparse_nonlocal.utils.threads import in_threads

MAX_DISTORTION = 0.01  # The relative error of lengths. UTM and national grids stay below it, and are not reprojected.
AREA_MARGIN = 10  # How many degrees outside its area of use a CRS is still believed.
# In metres. Within `FRAME_RADIUS` of its origin, a transverse Mercator distorts by under `MAX_DISTORTION`.
EARTH_RADIUS, FRAME_RADIUS, SITE_CELL = 6_371_000, 850_000, 10_000
_ROWS_AT_ONCE = 500_000
_crs = lru_cache(maxsize=256)(pyproj.CRS)


class Frame(NamedTuple):
    """A transverse Mercator projection around a nearby origin, in the file's own unit, or in metres for degrees."""

    crs: str  # The file's CRS, without its vertical part.
    unit: float  # The file's unit in metres. GeoTIFF keys may state another unit than the CRS's.
    longitude: int
    latitude: int

    def project(self, cloud: Cloud) -> Cloud:
        """Return the cloud in this frame. Its points must be finite."""
        points, fields = np.empty_like(cloud.points), cloud.fields
        parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(points), _ROWS_AT_ONCE)]
        for rows, part in zip(parts, in_threads(self._transform, (cloud.points[rows] for rows in parts)), strict=True):
            if not self._are_near(part):
                raise UserError(
                    "The file has points far from the bounds in its header, or outside its CRS, "
                    f"{_crs(self.crs).name}. Repair the header or, if the coordinates are plain lengths, set "
                    "data.reproject=false."
                )
            points[rows] = part
        if len(points) and _crs(self.crs).is_geocentric and fields.keys() >= {*NORMALS}:
            fields = map_linearly(cloud, self.jacobian(cloud.points[0])).fields
        return Cloud(points, fields)

    def project_bounds(self, bounds: np.ndarray) -> np.ndarray | None:
        """Project the corners `[2, 3]` of a box, or return `None` if they may lie far from its points."""
        corners = self._transform(np.stack(np.meshgrid(*bounds.T), -1).reshape(-1, 3))
        wraps = _crs(self.crs).is_geographic and np.ptp(bounds[:, 0]) > 180
        if _crs(self.crs).is_geocentric or wraps or not self._are_near(corners):
            return None
        return np.array([corners.min(0), corners.max(0)])

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """Return the `[3, 3]` matrix whose row i is the movement in this frame per unit of the file's axis i."""
        step = 1e-6 * (-np.sign(point) + (point == 0))  # Step towards 0, since longitude and latitude are limited.
        step *= 1 if _crs(self.crs).is_geographic else 1e6
        moved = self._transform(np.vstack([point, point + np.diag(step)]))
        return (moved[1:] - moved[0]) / step[:, None]

    def _are_near(self, projected: np.ndarray) -> bool:
        return bool((np.abs(projected[:, :2]) * self.unit < 1.1 * FRAME_RADIUS).all())

    def _transform(self, points: np.ndarray) -> np.ndarray:
        projection = f"+proj=tmerc +lon_0={self.longitude} +lat_0={self.latitude}"
        x, y, z = _convert(self.crs, self.unit, projection, points)
        return np.column_stack([x / self.unit, y / self.unit, z])


class Georeference(NamedTuple):
    """What a file states about its coordinates. If there is a `frame`, `units` are those after projection."""

    units: Units = UNSTATED
    scales: tuple[float, ...] = (0, 0, 0)  # The steps in which the file stores x, y and z.
    frame: Frame | None = None

    def project(self, cloud: Cloud) -> Cloud:
        """Return the cloud in the local frame, if the file needs one. Its points must be finite."""
        return self.frame.project(cloud) if self.frame else cloud

    @property
    def findings(self) -> list[Finding]:
        """The finding that tells the user about the reprojection, if there is one."""
        if self.frame is None:
            return []
        message = (
            f"its CRS, {_crs(self.frame.crs).name}, does not give true lengths with z up, so the network gets the "
            "points in a local projection. To prevent that, set data.reproject=false."
        )
        return [Finding("reproject", "corrected", message)]


UNREFERENCED = Georeference()


class _Site(NamedTuple):
    """Where a file lies, the frame around that place, and whether the file would need the frame on its own."""

    lon_lat: tuple[float, float]
    frame: Frame
    needs_frame: bool


def read_georeference(path: Path, settings: DataSettings) -> Georeference:
    """Read a file's CRS and units, and choose a local frame if its coordinates are not true lengths."""
    stated, site = _locate(path, settings)
    if not site or not site.needs_frame:
        return Georeference(stated.units, stated.scales)
    units = Units(site.frame.unit, 1.0 if _crs(site.frame.crs).is_geocentric else stated.units.vertical)
    return Georeference(units, stated.scales, site.frame)


def _locate(path: Path, settings: DataSettings) -> tuple[StatedCrs, _Site | None]:
    """Return what a file states, and its site unless it cannot or must not be reprojected."""
    stated = stated_crs(path, strict=isinstance(settings, SceneSettings) and settings.unit == "auto")
    if stated.definition is None or not settings.reproject:
        return stated, None
    try:
        bounds = read_bounds(path)
    except BadFileError:  # A file without points needs no frame.
        return stated, None
    with naming_file(path), suppress(pyproj.exceptions.ProjError):  # PROJ lacks the projection, or rejects its values.
        return stated, _site(stated.definition, stated.units.horizontal or 1.0, bounds)
    return stated, None


def _site(definition: str, unit: float, bounds: np.ndarray) -> _Site | None:
    corner = np.where(abs(bounds[0]) > abs(bounds[1]), *bounds)  # A row 0 0 0 may distort the corner nearer to 0.
    crs = _crs(definition)
    if crs.is_geographic and abs(corner[0]) <= 90 < abs(corner[1]) <= 180 and np.ptp(bounds[:, :2], axis=0).max() < 1:
        raise UserError(
            f"The file's y is {corner[1]:.4f}, which is no latitude. It seems to have latitude in x and longitude in "
            "y, but LAS needs longitude in x. Swap the two."
        )
    longitude, latitude, height = np.ravel(_convert(definition, unit, "+proj=longlat", corner[None]))
    if not (abs(longitude) <= 360 and abs(latitude) <= 90) or (crs.is_geocentric and abs(height) > FRAME_RADIUS):
        return None  # The stated CRS cannot be the true one of these coordinates.
    frame, needs_frame = Frame(definition, unit, round(longitude), round(latitude)), True
    if crs.is_projected:
        stretches = np.linalg.svd(frame.jacobian(corner)[:2, :2], compute_uv=False)
        is_distorted = abs(stretches - 1).max() > MAX_DISTORTION
        needs_frame = is_distorted and _is_in_area_of_use(definition, longitude, latitude)
    return _Site((longitude, latitude), frame._replace(crs=_canonical(definition)), needs_frame)


def group_by_frame(paths: Sequence[Path], settings: DataSettings) -> dict[Frame | None, list[Path]]:
    """Group files by frame. Nearby files of one CRS share the frame of the file in their middle, if any needs one.

    All other files are listed under `None`.
    """
    located: dict[tuple[str, float], dict[Path, _Site]] = {}
    for path in paths:
        with suppress(BadFileError):
            if site := _locate(path, settings)[1]:
                located.setdefault(site.frame[:2], {})[path] = site
    frames: dict[Path, Frame | None] = {}
    for sites in located.values():
        frames |= zip(sites, _shared_frames(list(sites.values())), strict=True)
    groups: dict[Frame | None, list[Path]] = {}
    for path in paths:
        groups.setdefault(frames.get(path), []).append(path)
    return groups


def _shared_frames(sites: list[_Site]) -> list[Frame | None]:
    longitude, latitude = np.radians([site.lon_lat for site in sites]).T
    x, y = np.cos(latitude) * [np.cos(longitude), np.sin(longitude)]
    places = EARTH_RADIUS * np.column_stack([x, y, np.sin(latitude)])
    cells, cell_of_file = np.unique(places // SITE_CELL, axis=0, return_inverse=True)
    groups = connected_groups(len(cells), KDTree(cells).query_pairs(2, np.inf, output_type="ndarray"))[cell_of_file]
    frames: list[Frame | None] = [None] * len(sites)
    for group in np.unique(groups[[site.needs_frame for site in sites]]):
        members = np.flatnonzero(groups == group)
        middle = members[np.linalg.norm(places[members] - places[members].mean(0), axis=1).argmin()]
        for member in members:
            is_near = np.linalg.norm(places[member] - places[middle]) < FRAME_RADIUS
            frames[member] = sites[middle if is_near else member].frame
    return frames


def _convert(definition: str, unit: float, projection: str, points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Convert points `[n, 3]` to x, y and z in a PROJ `projection`. Only a geocentric CRS changes the heights."""
    crs, (x, y, z) = _crs(definition), points.T
    if crs.is_geocentric:
        return _transformer(definition, projection).transform(x, y, z)
    factor = unit / crs.axis_info[0].unit_conversion_factor if crs.is_projected else 1
    return *_transformer(definition, projection).transform(x * factor, y * factor), z


@lru_cache(maxsize=256)
def _transformer(definition: str, projection: str) -> pyproj.Transformer:
    """The target has the source's ellipsoid and no datum, so nothing is shifted and no grid is looked for."""
    crs = _crs(definition)
    ellipsoid = crs.get_geod() or pyproj.Geod(ellps="WGS84")
    target = pyproj.CRS(f"{projection} +a={ellipsoid.a} +b={ellipsoid.b}")
    return pyproj.Transformer.from_crs(crs, target.to_3d() if crs.is_geocentric else target, always_xy=True)


def _is_in_area_of_use(definition: str, longitude: float, latitude: float) -> bool:
    """Return whether a place suits a CRS. Files that were shifted towards the origin often keep theirs."""
    if (area := _crs(_canonical(definition)).area_of_use) is None:
        return True
    west, width = area.west - AREA_MARGIN, (area.east - area.west) % 360 or 360
    return (longitude - west) % 360 <= width + 2 * AREA_MARGIN and (
        area.south - AREA_MARGIN <= latitude <= area.north + AREA_MARGIN
    )


@lru_cache(maxsize=256)
def _canonical(definition: str) -> str:
    """Return the CRS's authority code if it has one, which is the same however a file spells the CRS."""
    return ":".join(_crs(definition).to_authority() or [definition])
