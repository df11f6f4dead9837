"""Gives the instances in an output folder their final ids, and lists them.

An instance keeps its id when files are added later. Each step is recorded before it is taken, so that a command that
was interrupted can be continued.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.data.formats import read_cloud
from sparse_nonlocal.data.formats.chunked import ChunkedFile
from sparse_nonlocal.data.formats.labelled import replace_field
from sparse_nonlocal.data.formats.labelling import INSTANCE
from sparse_nonlocal.data.geometry.downsample import majority_by_sorting
from sparse_nonlocal.data.geometry.grid import bounds_of
from sparse_nonlocal.data.neighbours import Neighbourhood, connected_groups
from sparse_nonlocal.data.sources.listing import INSTANCE_TABLE, PREDICTIONS_MARK
from sparse_nonlocal.predict.instance_parts import MARK, Parts, parts_path
from sparse_nonlocal.predict.records import read_entry
from sparse_nonlocal.utils.progress import tracked
from sparse_nonlocal.utils.spreadsheet import coordinate_cells, write_csv

HEADER = ["instance", "file", "class", "confidence", "points", "x", "y", "z", "size_x", "size_y", "size_z"]


def number_instances(output: Path, classes: Sequence[str], voxel_size: float) -> int:
    """Renumber the results of every command that has written to `output`, write the table, and count its rows."""
    files = sorted(_finished(output), key=lambda parts: parts.name)
    starts = np.cumsum([0, *(len(parts.ids) for parts in files)])
    ids = final_ids(
        _joined(files, "ids"), np.vstack([np.zeros((0, 2), int), *_links(output, files, starts, voxel_size)])
    )
    for parts, new in zip(files, np.split(ids, starts[1:-1]), strict=False):
        if (new != parts.ids).any():
            changes = np.column_stack([parts.ids, new])[new != parts.ids]
            earlier = np.column_stack([parts.renames[:, 0], renamed(parts.renames[:, 1], changes)])
            _update(output, parts, ids=new, renames=np.vstack([earlier, changes]))
    unfinished = [parts for parts in files if len(parts.renames)]
    for parts in tracked(unfinished, "Numbering instances", len(unfinished), "file"):
        chunks = ChunkedFile(output / parts.result, read_cloud).chunks([INSTANCE])
        written = np.concatenate([cloud.fields[INSTANCE] for _, cloud in chunks])
        replace_field(output / parts.result, INSTANCE, renamed(written, parts.renames).astype(np.int32))
        _update(output, parts, renames=parts.renames[:0])
    write_csv(output / INSTANCE_TABLE, [HEADER, *(rows := _rows(files, classes) if len(ids) else [])])
    return len(rows)


def final_ids(ids: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return an id for each part. Parts that are linked, or have one positive id, get the lowest id among them.

    Args:
        ids: The ids so far, `[parts]`, which are negative for new parts.
        links: Pairs of parts `[n, 2]` that are one instance.
    """
    known = np.flatnonzero(ids > 0)
    _, first, inverse = np.unique(ids[known], return_index=True, return_inverse=True)
    groups = connected_groups(len(ids), np.vstack([links, np.column_stack([known, known[first][inverse]])]))
    lowest = np.full(groups.max(initial=-1) + 1, np.inf)
    np.minimum.at(lowest, groups[known], ids[known])
    is_new = np.isinf(lowest)
    lowest[is_new] = ids.max(initial=0) + 1 + np.arange(np.count_nonzero(is_new))
    return lowest[groups].astype(np.int64)


def renamed(ids: np.ndarray, renames: np.ndarray) -> np.ndarray:
    """Replace each of the `ids` that is in the first column of `renames` `[n, 2]` by the second."""
    old, new = renames[renames[:, 0].argsort()].T
    places = np.searchsorted(old, ids).clip(max=len(old) - 1)
    return np.where(old[places] == ids, new[places], ids)


def same_instances(first: np.ndarray, second: np.ndarray, voxel_size: float) -> np.ndarray:
    """Return the pairs of parts `[n, 2]` that are one instance, given the seams of two files.

    Both files have predicted the points of their common seam. Two parts are one if each shares more of these with the
    other than with any third, and they share at least half of the smaller one's.
    """
    distances, nearest = KDTree(second[:, :3]).query(first[:, :3], distance_upper_bound=voxel_size / 2)
    is_shared, sides = np.isfinite(distances), (first[:, 3].astype(int), second[:, 3].astype(int))
    if not is_shared.any():
        return np.zeros((0, 2), int)
    ours, theirs = sides[0][is_shared], sides[1][nearest[is_shared]]
    pairs, counts = np.unique(np.column_stack([ours, theirs]), axis=0, return_counts=True)
    a, b = pairs.T
    is_mutual = (majority_by_sorting(theirs, ours)[a] == b) & (majority_by_sorting(ours, theirs)[b] == a)
    return pairs[is_mutual & (2 * counts >= np.minimum(np.bincount(ours)[a], np.bincount(theirs)[b]))]


def _finished(output: Path) -> Iterator[Parts]:
    for path in (output / PREDICTIONS_MARK).glob("*.npz"):
        parts = Parts.load(path, with_seam=False)  # The seams of a whole survey would not fit into memory.
        if read_entry(output, parts.name).row == MARK and (output / parts.result).exists():
            yield parts


def _links(output: Path, files: list[Parts], starts: np.ndarray, voxel_size: float) -> Iterator[np.ndarray]:
    """Pairs of parts in adjacent files, by their place among all parts."""

    @lru_cache(maxsize=16)
    def seam(index: int) -> np.ndarray:
        return Parts.load(parts_path(output, files[index].name)).seam

    bounds = {index: bounds_of(seam(index)[:, :3]) for index in range(len(files)) if len(seam(index))}
    indices, neighbourhood = list(bounds), Neighbourhood(np.reshape(list(bounds.values()), (-1, 2, 3)), 0, True)
    for number, index in enumerate(indices):
        for other in (indices[found] for found in neighbourhood.neighbours(number, voxel_size) if found > number):
            yield same_instances(seam(index), seam(other), voxel_size) + starts[[index, other]]


def _update(output: Path, parts: Parts, **changes: np.ndarray) -> None:
    stored = Parts.load(path := parts_path(output, parts.name))
    for record in (parts, stored):
        vars(record).update(changes)
    stored.save(path)


def _joined(files: list[Parts], key: str) -> np.ndarray:
    return np.concatenate([getattr(parts, key) for parts in files]) if files else np.zeros(0, int)


def _rows(files: list[Parts], classes: Sequence[str]) -> list[list[object]]:
    """An instance is listed under the file that has most of its points."""
    ids, instances = np.unique(_joined(files, "ids"), return_inverse=True)
    counts, names = _joined(files, "counts"), np.array([parts.name.as_posix() for parts in files for _ in parts.ids])
    order = np.lexsort((-counts, instances))
    firsts = np.searchsorted(instances[order], np.arange(len(ids)))

    def pooled(key: str, operation: np.ufunc = np.add) -> np.ndarray:
        return operation.reduceat(_joined(files, key)[order], firsts)

    points, sizes = pooled("counts"), pooled("highs", np.maximum) - pooled("lows", np.minimum)
    means = pooled("sums") / points[:, None]
    labels = [classes[label] for label in pooled("class_counts").argmax(1)] if classes else [""] * len(ids)
    columns = zip(ids.tolist(), names[order][firsts].tolist(), labels, means, points.tolist(), sizes, strict=True)
    return [
        [
            number,
            name,
            label,
            round(mean[3].item(), 4),
            count,
            *coordinate_cells(mean[:3]),
            *(float(f"{s:.6g}") for s in size),
        ]
        for number, name, label, mean, count, size in columns
    ]
