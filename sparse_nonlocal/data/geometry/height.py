"""The `height` feature: four channels of `asinh(height / voxel_size)`, estimated without labels.

Three are heights above morphological openings of the lowest points, and the last is the height above the terrain.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from sparse_nonlocal.data.geometry.rasters import bilinear, nearest_values, opened, places_of
from sparse_nonlocal.data.geometry.terrain import MIN_STEP
from sparse_nonlocal.data.geometry.tiles import fill_by_tiles, ground_cells, tiles

HEIGHT_FIELDS = ("_height_narrow", "_height_medium", "_height_wide", "_height_terrain")
# Windows are in raster cells of two voxels.
FILTER_WINDOWS = (3, 5, 11, 21, 51)
WINDOWS_V1 = (3, 11, 51)
# These are narrower than most roofs, so a network learns to tell roofs from ground by the terrain channel, which is
# correct under a roof of any width.
WINDOWS_V2 = (3, 5, 11)
BARE_REACH = 6  # In raster cells. Up to this distance, bare ground corrects the coarse terrain in full.
MAX_SMOOTHING = 0.75  # In voxels. Smoothing moves the terrain by no more than this.
REACH = 2 * max(FILTER_WINDOWS)  # In voxels. Given the coarse terrain, no point further away affects a height.
Heights = dict[str, np.ndarray]


def heights_v1(points: np.ndarray, voxel_size: float, outliers: np.ndarray) -> Heights:
    """Compute version 1 of the height fields, each `[n]`, from the points `[n, 3]` within `REACH` alone.

    The points in the mask `outliers` take no part, and count as lying on the ground.
    """

    def in_tile(rows: np.ndarray) -> list[np.ndarray]:
        raster = _Raster(points, points[:, 2], rows, voxel_size, outliers)
        return [*raster.above_openings(WINDOWS_V1), raster.above_terrain(raster.bare())]

    channels = _by_tiles(in_tile, points, voxel_size, max(FILTER_WINDOWS), len(HEIGHT_FIELDS))
    channels[:, outliers] = 0
    return dict(zip(HEIGHT_FIELDS, channels, strict=True))


def heights_v2(points: np.ndarray, voxel_size: float, outliers: np.ndarray, coarse: np.ndarray, cell: float) -> Heights:
    """Compute version 2 of the height fields, each `[n]`.

    They refine `coarse`, the heights `[n]` above the coarse terrain model, whose cells are `cell` wide.
    """

    def in_tile(rows: np.ndarray) -> list[np.ndarray]:
        plain, levelled = (_Raster(points, z, rows, voxel_size, outliers) for z in (points[:, 2], coarse))
        # The filter keeps ridges on levelled heights, and the edges of terraces on plain ones.
        bare = (plain.bare() | levelled.bare()) & (levelled.lowest < MIN_STEP * cell / voxel_size)
        return [levelled.above_refined_terrain(bare)]

    (terrain,) = _by_tiles(in_tile, points, voxel_size, max(FILTER_WINDOWS), 1)
    terrain[outliers] = terrain[outliers].clip(min=0)  # A network has seen no point far below the ground.
    return with_openings(points, voxel_size, outliers, terrain)


def with_openings(points: np.ndarray, voxel_size: float, outliers: np.ndarray, terrain: np.ndarray) -> Heights:
    """Derive all fields of version 2 from the last one, `terrain`, so that they are the same on any slope."""
    heights = np.sinh(terrain) * np.float32(voxel_size)

    def in_tile(rows: np.ndarray) -> list[np.ndarray]:
        return _Raster(points, heights, rows, voxel_size, outliers).above_openings(WINDOWS_V2)

    channels = _by_tiles(in_tile, points, voxel_size, max(WINDOWS_V2), len(WINDOWS_V2))
    channels[:, outliers] = 0
    return dict(zip(HEIGHT_FIELDS, [*channels, terrain], strict=True))


class _Raster:
    """A raster of the lowest height `z` in each cell, among some `rows` of the points. Heights are in voxels."""

    def __init__(
        self, points: np.ndarray, z: np.ndarray, rows: np.ndarray, voxel_size: float, outliers: np.ndarray
    ) -> None:
        self._places, self._z = places_of(points, rows, 2 * voxel_size, 0.0, 0.0)[:2], z.take(rows).astype(float)
        self._places -= np.floor(self._places.min(1, keepdims=True))
        self._z /= voxel_size
        x, y = self._places.astype(np.intp)
        self.lowest = np.full((x.max() + 1, y.max() + 1), np.inf)
        self._cell_of_row = x * self.lowest.shape[1] + y
        np.minimum.at(self.lowest.ravel(), self._cell_of_row, np.where(outliers.take(rows), np.inf, self._z))

    def bare(self) -> np.ndarray:
        """Return the mask of bare ground by a progressive morphological filter (Zhang et al., 2003)."""
        return np.all(
            [self.lowest < opened(self.lowest, window) + 0.35 + 0.08 * window for window in FILTER_WINDOWS], 0
        )

    def above_openings(self, windows: Sequence[int]) -> list[np.ndarray]:
        return [self._z - opened(self.lowest, window).ravel()[self._cell_of_row] for window in windows]

    def above_terrain(self, bare: np.ndarray) -> np.ndarray:
        return self._z - self._smoothed(nearest_values(self.lowest, bare))

    def above_refined_terrain(self, bare: np.ndarray) -> np.ndarray:
        """Correct heights above a coarse terrain near `bare` ground, keeping steps sharp."""
        if not bare.any():
            return self._z
        distances, nearest = ndimage.distance_transform_edt(~bare, return_indices=True)
        terrain = self.lowest[tuple(nearest)] * (2 - distances / BARE_REACH).clip(0, 1)
        stepped = terrain.ravel()[self._cell_of_row]
        return self._z - self._smoothed(terrain).clip(stepped - MAX_SMOOTHING, stepped + MAX_SMOOTHING)

    def _smoothed(self, raster: np.ndarray) -> np.ndarray:
        return bilinear(ndimage.uniform_filter(raster, 3), self._places, 1.0, 0.5)


def _by_tiles(
    heights: Callable[[np.ndarray], list[np.ndarray]], points: np.ndarray, voxel_size: float, overlap: int, count: int
) -> np.ndarray:
    """Call `heights` on each tile's rows, and gather `asinh` of its `count` results as `[count, points]`."""

    def in_tile(rows: np.ndarray) -> np.ndarray:
        return np.stack([np.arcsinh(height).astype(np.float32) for height in heights(rows)], 1)

    all_tiles = tiles(ground_cells(points, 2 * voxel_size), 3_000_000, overlap, max_side=1024)
    return fill_by_tiles(np.empty((len(points), count), np.float32), in_tile, all_tiles).T
