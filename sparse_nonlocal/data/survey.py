"""The files of a folder as a survey: each tile gets its surroundings from the others, on a grid that they share."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cleaning import on_the_scale_of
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

MAX_COVER = 8  # times that other files may cover one, as flight strips do
RIM_ROWS = 6_000_000  # kept in memory, so that a file is not read again for each of its neighbours
SMALL_BYTES = 50 * 10**6


def find_surveys(paths: Sequence[Path], steps: ScenePreparation, all_tiles: bool) -> dict[Path, "Survey"]:
    """Each file's survey, which holds all files in the same frame."""
    surveys: dict[Path, Survey] = {}
    for frame, members in group_by_frame(paths, steps.settings).items():
        surveys |= dict.fromkeys(members, Survey(members, replace(steps, frame=frame), all_tiles))
    return surveys


class Survey:
    """Georeferenced files that do not overlap are its tiles or, with `all_tiles`, all files but bad ones.

    Bounds are `[lowest, highest]`, upright and in the model's unit.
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
                    f"neighbours: other files cover {path} over {MAX_COVER} times. "
                    "Are they tiles of one survey, in common coordinates?"
                )
        self._rims, self._seeds = dict[Path, Cloud](), dict[Path, Cloud]()
        self._origins, self._field_stats = dict[int, np.ndarray](), dict[int, InputStats]()

    def neighbours(self, path: Path, distance: float | None = None) -> list[Path]:
        """The files within `distance` of this one, or all that bear on its labels."""
        if path not in self._index:
            return []
        return [self._paths[i] for i in self._neighbourhood.neighbours(self._index[path], distance)]

    def with_context(self, path: Path, cloud: Cloud) -> tuple[Cloud, Surroundings | None]:
        """A file's clean cloud followed by the other files' points around it, and the terrain beyond those."""
        bounds = bounds_of(cloud.points)
        stated, slack = self._bounds.get(path, bounds), 4 * self.steps.settings.voxel_size
        if self._all_tiles and ((bounds[0] < stated[0] - slack) | (bounds[1] > stated[1] + slack))[:2].any():
            raise UserError("has points outside the bounds in its header, by which neighbours are found. Repair those")
        if not self.neighbours(path):
            return cloud, None
        self._remember(path, cloud)
        parts, seeds = [cloud], [np.zeros((0, 3))]
        for neighbour in self.neighbours(path, self._margin):
            with suppress(BadFileError):
                rim = self._recall(self._rims, neighbour)
                parts.append(on_the_scale_of(cloud, rim, self.steps.settings).select(self._near(rim.points, bounds)))
        for neighbour in self.neighbours(path) if self.steps.terrain_reach else ():
            with suppress(BadFileError):
                lowest = self._recall(self._seeds, neighbour).points
                seeds.append(lowest[~self._near(lowest, bounds)])
        fields = {name: np.concatenate([part.fields[name] for part in parts]) for name in cloud.fields}
        return Cloud(np.concatenate([part.points for part in parts]), fields), Surroundings(
            np.vstack(seeds), self._origin(path)
        )

    def field_stats(self, path: Path) -> InputStats:
        """Those of the largest tile in this file's survey, so that all tiles can get the same correction."""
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
                    elif not has_header:  # reading all of a folder of local scans twice would gain nothing
                        reads_whole_files = False
        return found

    def _bounds_of(self, path: Path) -> np.ndarray | None:
        """None for a file that is no tile."""
        corners, stated = read_bounds(path, **self.steps.settings.read_options), self.steps.georeference(path)
        if not self._all_tiles and not is_georeferenced(corners, stated.units):
            return None
        bounds = stated.frame.project_bounds(corners) if stated.frame else corners
        if bounds is None or not corners[:, :2].all():  # a row 0 0 0 may be in them
            return bounds_of(points) if len(points := self.steps.read_clean(path).points) else None
        return np.sort(bounds @ self.steps.to_model(stated.units), 0)

    def _recall(self, kept: dict[Path, Cloud], path: Path) -> Cloud:
        if path not in kept:
            self._remember(path, self.steps.read_clean(path))
        kept[path] = kept.pop(path)  # as the latest used
        return kept[path]

    def _remember(self, path: Path, cloud: Cloud) -> None:
        """Keep what other files need of this one. What was used longest ago makes room."""
        if path not in self._rims:
            needed = np.zeros(len(cloud.points), bool)
            for neighbour in self.neighbours(path, self._margin):
                needed |= self._near(cloud.points, self._bounds[neighbour])
            _keep(self._rims, path, cloud.select(needed))
        if path not in self._seeds and self.steps.terrain_reach:
            origin = self._origin(path)
            _keep(self._seeds, path, Cloud(self.steps.terrain_seeds(cloud.points, origin)))

    def _near(self, points: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        (x, y), (low, high) = points.T[:2], bounds + np.array([[-self._margin], [self._margin]])
        return (x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1])

    def _group(self, path: Path) -> tuple[int, list[Path]]:
        group = int((groups := self._neighbourhood.groups)[self._index[path]])
        return group, [self._paths[i] for i in np.flatnonzero(groups == group)]

    def _origin(self, path: Path) -> np.ndarray:
        """Any origin would serve. This one gives the grid of the survey as a single file, where that is cheap."""
        if (group := int(self._neighbourhood.groups[self._index[path]])) not in self._origins:
            members = self._group(path)[1]
            corners = [self._bounds[member][0] for member in members]
            if sum(member.stat().st_size for member in members) <= SMALL_BYTES:  # so it can do without noise, too
                corners = []
                for member in members:
                    with suppress(UserError):
                        points = self.steps.read_clean(member).points
                        corners += [self.steps.corner(points)[0]] if len(points) else []
            self._origins[group] = np.min(corners, 0) if corners else np.zeros(3)
        return self._origins[group]


def _keep(kept: dict[Path, Cloud], path: Path, cloud: Cloud) -> None:
    rows = len(cloud.points) + sum(len(other.points) for other in kept.values())
    while kept and rows > RIM_ROWS:
        rows -= len(kept.pop(next(iter(kept))).points)
    kept[path] = cloud
