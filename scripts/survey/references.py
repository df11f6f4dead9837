"""The labelled airborne sites, and the scores of predicted codes against their labels.

The scores use SciPy's triangulation and none of the package's geometry, so they also check what snl-eval reports.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import laspy
import numpy as np
from scipy.interpolate import LinearNDInterpolator, NearestNDInterpolator

from sparse_nonlocal.data.formats.crs import stated_crs

GROUND, BUILDING = 2, 6
# Noise, water, bridges (10 in Finland, 26 in the Netherlands), overlap, artefacts and synthetic points.
UNSCORED = (7, 18, 9, 10, 17, 26, 12, 65, 66)
TOLERANCE = 0.25  # in metres. Many producers thin their ground, and leave the rest of it in another class.
JOINED = ("us_hawaii",)  # Its files are the levels of one octree column.
EXACT = "de_isprs"  # These sites were labelled by hand, so every point is scored.


@dataclass(frozen=True)
class Tile:
    """A labelled file of a site."""

    site: str
    name: str
    las: laspy.LasData
    points: np.ndarray  # in metres, from a corner at whole metres

    @property
    def codes(self) -> np.ndarray:
        return np.asarray(self.las.classification)

    @cached_property
    def scored(self) -> np.ndarray:
        """The mask of the points that count."""
        scored = ~np.isin(self.codes, UNSCORED) & ~np.asarray(self.las.withheld, bool)
        if self.site.startswith(EXACT):
            return scored
        heights = self.points[:, 2] - surface(self.points[self.codes == GROUND], self.points[:, :2], nearest=True)
        return scored & (np.isin(self.codes, (GROUND, BUILDING)) | (heights >= TOLERANCE))

    def write_unlabelled(self, path: Path, in_metres: bool = False) -> None:
        """Write the file with the code 0 for all points."""
        copy = laspy.convert(self.las, point_format_id=6, file_version="1.4")  # PDAL reads no waveform format.
        copy.remove_extra_dims(list(copy.point_format.extra_dimension_names))  # laspy cannot write all that it reads.
        copy.classification = np.zeros(len(self.points), np.uint8)
        if in_metres:
            copy.header.global_encoding.wkt = True
            copy.vlrs, copy.evlrs = [], None
            copy.points.scales = copy.header.scales = np.full(3, 1e-3)
            copy.points.offsets = copy.header.offsets = np.zeros(3)
            copy.xyz = self.points
        copy.write(path)


def read_site(folder: Path) -> list[Tile]:
    """The tiles in a site's folder."""
    files = {path: laspy.read(path) for path in sorted(folder.iterdir())}
    if folder.name in JOINED:
        (path, first), *others = files.items()
        for _, other in others:
            other.change_scaling(first.header.scales, first.header.offsets)
        records, header = np.concatenate([las.points.array for las in files.values()]), first.header
        first.points = laspy.ScaleAwarePointRecord(records, header.point_format, header.scales, header.offsets)
        files = {path: first}
    tiles = []
    for path, las in files.items():
        horizontal, vertical = stated_crs(path).units
        points = las.xyz * [horizontal or 1, horizontal or 1, vertical or horizontal or 1]
        tiles.append(Tile(folder.name, path.stem, las, points - np.floor(points.min(0))))
    return tiles


def terrain_errors(points: np.ndarray, found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """The difference of the terrains through the masks `found` and `true`, at each occupied square metre in both."""
    centres = np.unique(np.floor(points[:, :2]), axis=0) + 0.5
    errors = surface(points[found], centres) - surface(points[true], centres)
    return errors[np.isfinite(errors)]


def site_scores(tiles: list[Tile], predictions: list[np.ndarray]) -> dict[str, float]:
    """The errors in percent and the terrain's RMSE in metres, over all of a site's tiles. Absent figures are NaN."""
    pairs = list(zip(tiles, predictions, strict=True))
    true = np.concatenate([tile.codes[tile.scored] for tile in tiles])
    found = np.concatenate([codes[tile.scored] for tile, codes in pairs])
    wrong, building = (true == GROUND) != (found == GROUND), (true == BUILDING, found == BUILDING)
    errors = [terrain_errors(tile.points, codes == GROUND, tile.codes == GROUND) for tile, codes in pairs]
    return {
        "type_1": _percent(wrong[true == GROUND]),
        "type_2": _percent(wrong[true != GROUND]),
        "error": _percent(wrong),
        "rmse": float(np.mean(np.concatenate(errors) ** 2) ** 0.5),
        "building_iou": _percent(np.all(building, 0)[np.any(building, 0)]) if building[0].sum() > 100 else np.nan,
    }


def _percent(mask: np.ndarray) -> float:
    return 100 * float(mask.mean()) if len(mask) else np.nan


def surface(ground: np.ndarray, places: np.ndarray, nearest: bool = False) -> np.ndarray:
    """Triangulate each square metre's mean ground point. Outside the triangles the result is NaN, or the `nearest`."""
    squares = np.floor(ground[:, :2]).astype(np.int64)
    _, square, counts = np.unique((squares[:, 0] << 32) + squares[:, 1], return_inverse=True, return_counts=True)
    if len(counts) < 3:
        return np.full(len(places), np.nan)
    means = np.stack([np.bincount(square, axis) / counts for axis in ground.T], 1)
    order = np.lexsort((places[:, 1], places[:, 0] // 4))  # Each search starts from the previous triangle.
    heights = np.empty(len(places))
    heights[order] = LinearNDInterpolator(means[:, :2], means[:, 2])(places[order])
    if nearest and (outside := np.isnan(heights)).any():
        heights[outside] = NearestNDInterpolator(means[:, :2], means[:, 2])(places[outside])
    return heights
