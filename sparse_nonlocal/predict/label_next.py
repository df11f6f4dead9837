"""Active learning: places whose labels would teach the model more than random ones.

A point's doubt is 1 minus the margin between its two likeliest classes. Points are drawn at random, in proportion to
their squared doubt. Taking the most doubtful ones instead finds mainly ambiguous spots, and did worse than chance.
"""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.data.formats.chunked import ChunkedFile
from sparse_nonlocal.data.sources.listing import LABEL_NEXT_TABLE
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.base import Input
from sparse_nonlocal.predict.outputs import Columns
from sparse_nonlocal.tasks.classification import PROBABILITIES
from sparse_nonlocal.tasks.semantic_segmentation import SemanticSegmentation
from sparse_nonlocal.tasks.task import Task
from sparse_nonlocal.utils.spreadsheet import coordinate_cells, write_csv

APART_VOXELS, LEAST_DOUBT, DRAWS_PER_PLACE = 8, 0.05, 50
_DOUBT, _FIRST, _SECOND = "_doubt", "_first", "_second"


class Place(NamedTuple):
    """A point to label. The places with the highest `priority` among all files are the ones that were drawn first."""

    priority: float
    xyz: list[float]
    row: int
    likeliest: str
    second: str


class PlaceFinder:
    """Draws up to `count` places in each scene, and lists the first `count` of all scenes."""

    def __init__(self, count: int, task: Task) -> None:
        if not isinstance(task, SemanticSegmentation) or task.num_outputs < 2:
            raise UserError("label_next is for the semantic segmentation of scenes into several classes. Leave it out.")
        self._count, self._classes = count, task.data.classes.names
        self._layout = cast(SceneDataset, task.data.dataset).layout

    def select(self, decoded: Columns) -> Columns:
        """The columns that `take_places` needs, of what `Task.decode` gave."""
        labels = np.argsort(decoded[PROBABILITIES], axis=1)[:, -2:].astype(np.int32)
        second, first = np.take_along_axis(decoded[PROBABILITIES], labels, axis=1).T
        return {_DOUBT: 1 - (first - second), _FIRST: labels[:, 1], _SECOND: labels[:, 0]}

    def take_places(self, source: Path, prepared: Input, columns: Columns) -> list[Place]:
        """Return the places of one scene, and remove the columns of `select` from `columns`."""
        doubt, first, second = (columns.pop(name) for name in (_DOUBT, _FIRST, _SECOND))
        rows = np.flatnonzero(doubt > LEAST_DOUBT)
        # One row stands for each downsampled point, so that dense spots count no more than others.
        points, first_rows = np.unique(prepared.merged_into[rows], return_index=True)
        rows, voxels = rows[first_rows], prepared.cloud.points[points] / self._layout.settings.voxel_size
        random = np.random.default_rng([zlib.crc32(bytes(Path(source.name))), len(rows)])
        indices, priorities = draw_apart(voxels, doubt[rows] ** 2, self._count, random)
        if not len(rows := rows[indices]):
            return []
        # The network's coordinates are moved and converted, so the file's own are read again.
        xyz = ChunkedFile(source, self._layout.read_whole).points_at(rows)
        return [
            Place(priority, coordinate_cells(point), row, self._classes[first[row]], self._classes[second[row]])
            for priority, point, row in zip(priorities.tolist(), xyz, rows.tolist(), strict=True)
        ]

    def write(self, output: Path, places: Mapping[Path, Any]) -> None:
        """`places` has what `take_places` returned for each input's name, after a round trip through JSON."""
        found = [(Place(*place), name.as_posix()) for name, of_file in places.items() for place in of_file or ()]
        rows = ([*place.xyz, name, *place[2:]] for place, name in sorted(found, reverse=True)[: self._count])
        write_csv(output / LABEL_NEXT_TABLE, [["x", "y", "z", "file", *Place._fields[2:]], *rows])


def draw_apart(
    voxels: np.ndarray, weights: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw up to `count` of the points `voxels` `[n, 3]` by their `weights` `[n]`, none close to an earlier one.

    Returns their indices and their priorities. Sorting the priorities of several calls merges them into one draw.
    """
    priorities, drawn = weights / random.exponential(size=len(weights)), list[int]()
    left = np.argsort(-priorities)[: DRAWS_PER_PLACE * count]
    while len(left) and len(drawn) < count:
        drawn.append(left[0])
        left = left[np.linalg.norm(voxels[left] - voxels[left[0]], axis=1) > APART_VOXELS]
    return np.array(drawn, int), priorities[drawn]
