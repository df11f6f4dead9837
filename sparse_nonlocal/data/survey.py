"""Treats the files of a folder as one survey, in which each tile gets context from its neighbours on a shared grid."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cleaning import match_field_scales
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import read_bounds
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES
from sparse_nonlocal.data.frames import group_by_frame
from sparse_nonlocal.data.geometry.grid import bounds_of
from sparse_nonlocal.data.geometry.height import REACH
from sparse_nonlocal.data.input_stats import InputStats
from sparse_nonlocal.data.neighbours import Neighbourhood, is_georeferenced
from sparse_nonlocal.data.scene_preparation import ScenePreparation, Surroundings
from sparse_nonlocal.errors import BadFileError, UserError
from sparse_nonlocal.utils.progress import tracked

MAX_COVER = 8  # How many times other files may cover one file, as flight strips do.
RIM_ROWS = 6_000_000  # How many border rows stay in memory, so that a file is not read again for each neighbour.
SMALL_BYTES = 50 * 10**6  # A group of tiles up to this size is read once more, to find its exact grid origin.


def find_surveys(paths: Sequence[Path], steps: ScenePreparation, all_tiles: bool) -> dict[Path, "Survey"]:
    """Return each file's survey, which holds all files that share its local projection."""
    surveys: dict[Path, Survey] = {}
    for frame, members in group_by_frame(paths, steps.settings).items():
        surveys |= dict.fromkeys(members, Survey(members, replace(steps, frame=frame), all_tiles))
    return surveys


class Survey:
    """Files in common coordinates, among which each tile finds its neighbours.

    All bounds are the lowest and the highest corner `[2, 3]`, upright and in the model's unit.

    Args:
        paths: The files.
        steps: Reads and cleans a file.
        all_tiles: Whether every readable file is a tile. Otherwise only georeferenced files that do not overlap are.
    """

    def __init__(self, paths: Sequence[Path], steps: ScenePreparation, all_tiles: bool) -> None:
        self.steps, self._all_tiles = steps, all_tiles
        self._margin = max(REACH, steps.settings.tile_overlap) * steps.settings.voxel_size
        self._bounds = self._find_bounds(paths)
        self._paths, self._index = list(self._bounds), {path: index for index, path in enumerate(self._bounds)}
        boxes = np.reshape(list(self._bounds.values()), (-1, 2, 3))
        self._neighbourhood = Neighbourhood(boxes, max(self._margin, steps.terrain_reach), all_tiles)
        for path in self._paths if all_tiles else ():
            if self._neighbourhood.cover(self._index[path]) > MAX_COVER:
                raise UserError(
                    f"With neighbours=true, other files cover {path} over {MAX_COVER} times. "
                    "Are they tiles of one survey, in common coordinates?"
                )
        self._rims, self._seeds = dict[Path, Cloud](), dict[Path, Cloud]()
        self._origins, self._field_stats = dict[int, np.ndarray](), dict[int, InputStats]()

    def neighbours(self, path: Path, distance: float | None = None) -> list[Path]:
        """Return the files within `distance` of this one, or by default all that affect its labels."""
        if path not in self._index:
            return []
        return [self._paths[i] for i in self._neighbourhood.neighbours(self._index[path], distance)]

    def with_context(self, path: Path, cloud: Cloud) -> tuple[Cloud, Surroundings | None]:
        """Append the neighbours' nearby points to a file's clean cloud, and return the terrain beyond them."""
        bounds = bounds_of(cloud.points)
        stated, slack = self._bounds.get(path, bounds), 4 * self.steps.settings.voxel_size
        if self._all_tiles and ((bounds[0] < stated[0] - slack) | (bounds[1] > stated[1] + slack))[:2].any():
            raise UserError(
                "The file has points outside the bounds in its header, by which neighbours are found. Repair the "
                "header."
            )
        if not self.neighbours(path):
            return cloud, None
        self._cache_borders(path, cloud)
        parts, seeds = [cloud], [np.zeros((0, 3))]
        for neighbour in self.neighbours(path, self._margin):
            with suppress(BadFileError):
                rim = self._lookup(self._rims, neighbour)
                parts.append(match_field_scales(cloud, rim, self.steps.settings).select(self._near(rim.points, bounds)))
        for neighbour in self.neighbours(path) if self.steps.terrain_reach else ():
            with suppress(BadFileError):
                lowest = self._lookup(self._seeds, neighbour).points
                seeds.append(lowest[~self._near(lowest, bounds)])
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in cloud.fields}
        points = np.concatenate([part.points for part in parts])
        return Cloud(points, fields), Surroundings(np.vstack(seeds), self._origin(path))

    def field_stats(self, path: Path) -> InputStats:
        """Return the field statistics of the largest connected tile, so that all tiles get one correction."""
        if not self.neighbours(path):
            return {}
        group, members = self._group(path)
        if group not in self._field_stats:
            self._field_stats[group] = {}
            with suppress(UserError):
                cloud = self.steps.read_clean(max(members, key=lambda member: member.stat().st_size))
                self._field_stats[group] = self.steps.field_stats(cloud) if len(cloud.points) else {}
        return self._field_stats[group]

    def _find_bounds(self, paths: Sequence[Path]) -> dict[Path, np.ndarray]:
        found, reads_whole_files = {}, True
        for path in tracked(paths, "Finding neighbours", len(paths), "file"):
            has_header = path.suffix.lower() in LAS_SUFFIXES
            if has_header or reads_whole_files:
                with suppress(BadFileError):
                    if (bounds := self._bounds_of(path)) is not None:
                        found[path] = bounds
                    elif not has_header:  # These are local scans, so reading the rest twice would gain nothing.
                        reads_whole_files = False
        return found

    def _bounds_of(self, path: Path) -> np.ndarray | None:
        """Return a file's bounds, or `None` if it is not a tile."""
        corners, stated = read_bounds(path, **self.steps.settings.read_options), self.steps.georeference(path)
        if not self._all_tiles and not is_georeferenced(corners, stated.units):
            return None
        bounds = stated.frame.project_bounds(corners) if stated.frame else corners
        if bounds is None or not corners[:, :2].all():  # A placeholder row 0 0 0 may have widened the bounds.
            return bounds_of(points) if len(points := self.steps.read_clean(path).points) else None
        return np.sort(bounds @ self.steps.to_model(stated.units), 0)

    def _lookup(self, cache: dict[Path, Cloud], path: Path) -> Cloud:
        if path not in cache:
            self._cache_borders(path, self.steps.read_clean(path))
        cache[path] = cache.pop(path)  # Move it to the end, as the most recently used.
        return cache[path]

    def _cache_borders(self, path: Path, cloud: Cloud) -> None:
        """Cache the border points and terrain seeds that other files need of this one."""
        if path not in self._rims:
            needed = np.zeros(len(cloud.points), bool)
            for neighbour in self.neighbours(path, self._margin):
                needed |= self._near(cloud.points, self._bounds[neighbour])
            _put_lru(self._rims, path, cloud.select(needed))
        if path not in self._seeds and self.steps.terrain_reach:
            origin = self._origin(path)
            _put_lru(self._seeds, path, Cloud(self.steps.terrain_seeds(cloud.points, origin)))

    def _near(self, points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        (x, y), (low, high) = points.T[:2], bounds + np.array([[-self._margin], [self._margin]])
        return (x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1])

    def _group(self, path: Path) -> tuple[int, list[Path]]:
        group = int((groups := self._neighbourhood.groups)[self._index[path]])
        return group, [self._paths[i] for i in np.flatnonzero(groups == group)]

    def _origin(self, path: Path) -> np.ndarray:
        """Return the grid origin of a file's group of tiles.

        Any origin would serve. Where it is cheap to find, this is the origin that the tiles would have as a single
        file.
        """
        if (group := int(self._neighbourhood.groups[self._index[path]])) not in self._origins:
            members = self._group(path)[1]
            corners = [self._bounds[member][0] for member in members]
            if sum(member.stat().st_size for member in members) <= SMALL_BYTES:  # Reading lets it ignore low noise.
                corners = []
                for member in members:
                    with suppress(UserError):
                        points = self.steps.read_clean(member).points
                        corners += [self.steps.corner(points)[0]] if len(points) else []
            self._origins[group] = np.min(corners, 0) if corners else np.zeros(3)
        return self._origins[group]


def _put_lru(cache: dict[Path, Cloud], path: Path, cloud: Cloud) -> None:
    rows = len(cloud.points) + sum(len(other.points) for other in cache.values())
    while cache and rows > RIM_ROWS:
        rows -= len(cache.pop(next(iter(cache))).points)
    cache[path] = cloud
