"""Cutting a scene that is too large for one forward pass into overlapping tiles."""

from collections.abc import Iterator

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.geometry.grid import count_cells, square_keys
from sparse_nonlocal.data.geometry.tiles import Tile, ground_cells, tiles
from sparse_nonlocal.data.input_stats import sample_rows
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.runtime.inspection import PROBE_VOXELS, input_strides
from sparse_nonlocal.utils.progress import Progress
from sparse_nonlocal.utils.threads import in_threads

# A tile may outgrow a training batch, since nothing is kept for a backward pass.
LEAST_BUDGETS, MOST_BUDGETS = 4, 16
# A narrow tile is mostly overlap. With full attention, a wide one costs more than it saves.
OVERLAPS_PER_SIDE, OVERLAPS_WITH_FULL_ATTENTION = 26, 13
ATTENTION_VOXELS = 50_000  # in one full attention: well below its limit, since its time grows with their square


def network_tiles(
    cloud: Cloud, settings: SceneSettings, inference: Inference, wanted: np.ndarray | None = None
) -> Iterator[Tile]:
    """Each tile's points, and a mask of those that it owns. Points that are not `wanted` are context alone."""
    points, size = cloud.points, settings.voxel_size
    wanted = np.ones(len(points), bool) if wanted is None else wanted
    if not wanted.any():
        return
    stride = _attention_stride(cloud, inference) if len(points) > ATTENTION_VOXELS else None

    def cut(rows: np.ndarray, owned: np.ndarray, budget: int) -> Iterator[Tile]:
        cells = ground_cells(points if len(rows) == len(points) else points[rows], size)
        for part, owns in tiles(cells, budget, settings.tile_overlap, wanted=owned):
            part = rows[part]
            attended = count_cells(points[part], stride * size) if stride and len(part) > ATTENTION_VOXELS else 0
            # A tile that is over its budget is as narrow as tiles get.
            if attended > ATTENTION_VOXELS and len(part) <= budget:
                yield from cut(part, owns, len(part) * ATTENTION_VOXELS // attended)
            else:
                yield part, owns

    budget = _tile_points(points, settings, OVERLAPS_WITH_FULL_ATTENTION if stride else OVERLAPS_PER_SIDE)
    everything = np.arange(len(points), dtype=np.int32)
    if len(points) <= budget and not (stride and count_cells(points, stride * size) > ATTENTION_VOXELS):
        yield everything, wanted
    else:
        yield from cut(everything, wanted, budget)


def tile_outputs(
    cloud: Cloud, settings: SceneSettings, inference: Inference, wanted: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each tile, the indices of the points that it owns, and their outputs `[points, outputs]`."""

    def of_tile(tile: Tile) -> tuple[np.ndarray, np.ndarray]:
        rows, owned = tile
        return rows[owned], inference.of_points(cloud.select(rows)).compress(owned, axis=0)

    all_tiles = network_tiles(cloud, settings, inference, wanted)
    results = in_threads(of_tile, all_tiles) if inference.network.runs_in_threads else map(of_tile, all_tiles)
    with Progress("This scene", len(cloud.points) if wanted is None else int(wanted.sum()), "point") as progress:
        for rows, outputs in results:
            yield rows, outputs
            progress.advance(count=len(rows))


def _attention_stride(cloud: Cloud, inference: Inference) -> int | None:
    """The finest stride at which the network has full attention."""
    blocks = [module for module in inference.network.model.modules() if getattr(module, "quadratic", False)]
    strides = input_strides(inference.network, inference.voxelizer(cloud.select(slice(PROBE_VOXELS)))) if blocks else {}
    return min((strides[block] for block in blocks if block in strides), default=None)


def _tile_points(points: np.ndarray, settings: SceneSettings, overlaps_per_side: int) -> int:
    x, y, _ = points[sample_rows(len(points))].T
    per_square = len(points) / len(np.unique(square_keys(x, y, max(settings.tile_overlap, 1) * settings.voxel_size)))
    least, most = LEAST_BUDGETS * settings.max_voxels, MOST_BUDGETS * settings.max_voxels
    return int(np.clip(per_square * overlaps_per_side**2, least, most))
