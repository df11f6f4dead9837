"""Caches the lowest points of each labelled tile, from which neighbouring tiles estimate the terrain around them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cache import Entry, PreparedCloud, Sources, open_entry, prepare_all
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.geometry.grid import bounds_of
from sparse_nonlocal.data.neighbours import Neighbourhood, is_georeferenced
from sparse_nonlocal.data.scene_preparation import ScenePreparation, Surroundings


def neighbouring_footprints(paths: Sequence[Path], steps: ScenePreparation, key: object) -> list[Sources]:
    """Return, for each file, the paths of the cached footprints of its neighbours among `paths`.

    `key` is the cache key of the prepared scenes.
    """

    def entries_of(some: Sequence[Path]) -> dict[int, Entry]:
        files = [(path,) for path in some]
        found = prepare_all(files, partial(_footprint, steps), ["footprints", key], steps.settings.jobs)
        return {i: entry for i, entry in enumerate(found) if isinstance(entry, Entry) and "bounds" in entry.summary}

    around: list[Sources] = [() for _ in paths]
    # The first and the last file are tried first, so that a data set without georeferencing is not read twice.
    if len(paths) > 1 and steps.terrain_reach and entries_of([paths[0], paths[-1]]):
        indices, entries = zip(*entries_of(paths).items(), strict=True)
        neighbourhood = Neighbourhood(np.array([entry.summary["bounds"] for entry in entries]), steps.terrain_reach)
        for number, index in enumerate(indices):
            around[index] = tuple(entries[other].path for other in neighbourhood.neighbours(number))
    return around


def read_surroundings(footprints: Sources) -> Surroundings | None:
    """Return the terrain that the cached `footprints` describe, or `None` if there are none."""
    seeds = [open_entry(entry, PreparedCloud).cloud.points for entry in footprints]
    return Surroundings(np.vstack(seeds)) if seeds else None


def _footprint(steps: ScenePreparation, path: Path) -> PreparedCloud:
    """Return the lowest point of each terrain cell. The summary has `bounds` only if the file is georeferenced."""
    points = steps.read_clean(path).points
    if not len(points) or not is_georeferenced(bounds := bounds_of(points), steps.georeference(path).units):
        return PreparedCloud(Cloud(np.zeros((0, 3))), {})
    return PreparedCloud(Cloud(steps.terrain_seeds(points, np.zeros(3))), {"bounds": bounds.tolist()})
