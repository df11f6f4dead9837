"""Instances without learning: connected components, and a watershed on the canopy height model (CHM)."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.feature import peak_local_max
from skimage.segmentation import watershed

from sparse_nonlocal.data.neighbours import connected_groups
from sparse_nonlocal.tasks.instances.scores import instance_scores, joined, match
from sparse_nonlocal.tasks.meter import Metrics


class Scene(NamedTuple):
    """A file's points, and their true instance ids."""

    path: Path
    points: np.ndarray
    ids: np.ndarray


Method = Callable[[Scene], np.ndarray]


def read_scenes(folder: Path, field: str) -> list[Scene]:
    files = {path: laspy.read(path) for path in sorted(folder.glob("*.laz"))}
    return [Scene(path, las.xyz, np.array(las[field], np.int64)) for path, las in files.items()]


def components(scene: Scene, radius: float, least: int) -> np.ndarray:
    """The connected components of the points that truly belong to an object, which no real method knows."""
    ids, rows = np.zeros(len(scene.ids), np.int64), scene.ids > 0
    pairs = KDTree(scene.points[rows]).query_pairs(radius, output_type="ndarray")
    ids[rows] = connected_groups(int(rows.sum()), pairs) + 1
    return _without_small(ids, least)


def crowns(scene: Scene, cell: float, smoothing: float, distance: float, least: int) -> np.ndarray:
    """Flood the smoothed CHM from its tops, which are at least `distance` apart. Lengths are in metres."""
    x, y = ((scene.points[:, :2] - scene.points[:, :2].min(0)) // cell).astype(int).T
    heights = np.zeros((x.max() + 1, y.max() + 1))
    np.maximum.at(heights, (x, y), scene.points[:, 2] - scene.points[:, 2].min() + 1)
    heights = np.where(heights > 0, heights, ndimage.grey_closing(heights, 3))  # which fills the gaps between points
    canopy, smooth = heights > 0, ndimage.gaussian_filter(heights, smoothing / cell, mode="constant")
    patches = ndimage.label(canopy, np.ones((3, 3)))[0]
    tops = peak_local_max(smooth, max(1, round(distance / cell)), labels=patches, exclude_border=False, p_norm=2)
    markers = np.zeros(heights.shape, int)
    markers[tuple(tops.T)] = np.arange(1, len(tops) + 1)
    return _without_small(watershed(-smooth, markers, connectivity=2, mask=canopy)[x, y], least)


def _without_small(ids: np.ndarray, least: int) -> np.ndarray:
    return np.where(np.bincount(ids)[ids] >= least, ids, 0)


COMPONENTS = [partial(components, radius=r, least=n) for r, n in product((0.006, 0.008, 0.01, 0.015), (30, 100, 200))]
WATERSHEDS = [
    partial(crowns, cell=cell, smoothing=smoothing, distance=distance, least=least)
    for cell, smoothing, distance, least in product(
        (0.25, 0.5, 1), (0.25, 0.5, 0.75, 1, 1.5), (1, 1.5, 2, 3), (30, 100)
    )
]


def scores(scenes: Sequence[Scene], predictions: Iterable[np.ndarray]) -> Metrics:
    """The scores of snl-eval for each scene's predicted ids. They have no confidence, so AP means little."""
    matches = []
    for scene, ids in zip(scenes, predictions, strict=True):
        labels = np.zeros(len(ids), int)
        matches.append(match(scene.ids, labels, ids, labels, np.ones(len(ids)), classes=1))
    return instance_scores(joined(matches, classes=1), [])


def tuned(methods: Sequence[Method], scenes: Sequence[Scene]) -> Method:
    """The method with the highest F1 on these scenes."""
    return max(methods, key=lambda method: scores(scenes, map(method, scenes))["f1"])
