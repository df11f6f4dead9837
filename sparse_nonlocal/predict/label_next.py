"""Active learning: the places whose labels would teach the model most.

This is margin sampling (Scheffer et al., 2001). The doubt of a point is 1 minus the gap between its two likeliest
classes. The places are kept apart and are spread over the pairs of classes, so that they do not all teach the same.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.data.formats.chunked import ChunkedFile
from sparse_nonlocal.data.geometry.grid import cell_keys
from sparse_nonlocal.data.sources.benchmarks import Layout
from sparse_nonlocal.data.sources.listing import LABEL_NEXT_TABLE
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.base import Input
from sparse_nonlocal.predict.outputs import Columns
from sparse_nonlocal.tasks.classification import PROBABILITIES
from sparse_nonlocal.tasks.semantic_segmentation import SemanticSegmentation
from sparse_nonlocal.tasks.task import Task
from sparse_nonlocal.utils.spreadsheet import write_csv

PLACE_VOXELS, APART_VOXELS = 4, 16
LEAST_DOUBT = 0.05
_DOUBT, _PAIR = "_doubt", "_pair"


class Place(NamedTuple):
    """A point among many whose class is `either` or `other`. `doubt` is the sum over the cube around it."""

    x: float
    y: float
    z: float
    row: int
    either: str
    other: str
    doubt: float


class PlaceFinder:
    """Finds up to `count` places in each scene, and lists the best `count` of all scenes."""

    def __init__(self, count: int, classes: list[str], layout: Layout) -> None:
        self._count, self._classes, self._layout = count, classes, layout

    def select(self, decoded: Columns) -> Columns:
        """The columns that `take_places` needs, of what `Task.decode` gave."""
        pairs = np.sort(np.argsort(decoded[PROBABILITIES], axis=1)[:, -2:], axis=1)
        first, second = np.take_along_axis(decoded[PROBABILITIES], pairs, axis=1).T
        return {_DOUBT: 1 - abs(first - second), _PAIR: (pairs @ [len(self._classes), 1]).astype(np.int32)}

    def take_places(self, source: Path, prepared: Input, columns: Columns) -> list[Place]:
        """Return the places of one scene, and remove the columns of `select` from `columns`."""
        doubt, pairs = columns.pop(_DOUBT), columns.pop(_PAIR)
        rows = np.flatnonzero(doubt > LEAST_DOUBT)
        # One row stands for each downsampled point, so that dense spots count no more than others.
        points, first_rows = np.unique(prepared.merged_into[rows], return_index=True)
        rows, voxels = rows[first_rows], prepared.cloud.points[points] / self._layout.settings.voxel_size
        places = []
        for pair in np.unique(pairs[rows]):
            members, (either, other) = pairs[rows] == pair, (self._classes[i] for i in divmod(pair, len(self._classes)))
            indices, sums = most_doubtful(voxels[members], doubt[rows[members]], self._count)
            found = zip(rows[members][indices].tolist(), sums.tolist(), strict=True)
            places += [Place(0, 0, 0, row, either, other, total) for row, total in found]
        return self._located(source, [places[index] for index in in_turn(places)[: self._count]])

    def _located(self, source: Path, places: list[Place]) -> list[Place]:
        """The network's coordinates are moved and converted, so the file's own are read again."""
        rows, xyz = np.array([place.row for place in places], int), np.zeros((len(places), 3))
        for chunk, cloud in ChunkedFile(source, self._layout.read_whole).chunks([]) if places else ():
            inside = (rows >= chunk.start) & (rows < chunk.stop)
            xyz[inside] = cloud.points[rows[inside] - chunk.start]
        rounded = ([float(f"{value:.12g}") for value in point] for point in xyz)
        return [place._replace(x=x, y=y, z=z) for place, (x, y, z) in zip(places, rounded, strict=True)]

    def write(self, output: Path, places: Mapping[Path, Any]) -> None:
        """`places` has what `take_places` returned for each input's name, after a round trip through JSON."""
        found = [(name.as_posix(), Place(*place)) for name, of_file in places.items() for place in of_file or ()]
        best = (found[index] for index in in_turn(place for _, place in found)[: self._count])
        rows = ([*place[:3], name, *place[3:-1], round(place.doubt, 2)] for name, place in best)
        write_csv(output / LABEL_NEXT_TABLE, [[*Place._fields[:3], "file", *Place._fields[3:]], *rows])


def place_finder(count: int, task: Task) -> PlaceFinder:
    """Return the finder for `label_next=count`, if the task allows one."""
    if not isinstance(task, SemanticSegmentation) or task.num_outputs < 2:
        raise UserError("label_next is for the semantic segmentation of scenes into several classes. Leave it out.")
    return PlaceFinder(count, task.data.classes.names, cast(SceneDataset, task.data.dataset).layout)


def most_doubtful(voxels: np.ndarray, doubt: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `count` points that lie apart, as indices into `voxels` `[n, 3]`, and the doubt of their cubes."""
    _, cube_of_point = np.unique(cell_keys(np.floor(voxels / PLACE_VOXELS)), return_inverse=True)
    order = np.lexsort((-doubt, cube_of_point))
    tops = order[np.flatnonzero(np.diff(cube_of_point[order], prepend=-1))]
    sums, chosen = np.bincount(cube_of_point, doubt**2), list[int]()
    left = np.argsort(-sums, kind="stable")[: count * (2 * APART_VOXELS // PLACE_VOXELS + 1) ** 3]
    while len(left) and len(chosen) < count:
        chosen.append(left[0])
        left = left[np.linalg.norm(voxels[tops[left]] - voxels[tops[left[0]]], axis=1) > APART_VOXELS]
    return tops[chosen], sums[chosen]


def in_turn(places: Iterable[Place]) -> list[int]:
    """Rank places by their doubt, which counts half for the second place of a pair, a third for the third and so on."""
    taken, priorities = Counter[tuple[str, str]](), {}
    for index, place in sorted(enumerate(places), key=lambda entry: -entry[1].doubt):
        taken[place.either, place.other] += 1
        priorities[index] = place.doubt / taken[place.either, place.other]
    return sorted(priorities, key=lambda index: -priorities[index])
