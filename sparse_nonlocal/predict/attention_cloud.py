"""A cloud coloured by what one of its points attends to."""

from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from sparse_nonlocal.checkpoint.trained import Trained
from sparse_nonlocal.config.section import label_of
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.base import Runner
from sparse_nonlocal.runtime.inspection import attention_weights, showable_blocks
from sparse_nonlocal.utils.storage import writing

RED = (255, 0, 0)
VERTEX = np.dtype({"names": ["x", "y", "z", "red", "green", "blue", "weight"], "formats": list("dddBBBf")})


def attending_stages(trained: Trained) -> list[str]:
    """The names of the blocks whose attention can be shown. A model without any is refused."""
    stages = list(showable_blocks(trained.inference.network))
    if not stages:
        raise UserError(
            f"attention_point: a model with attention={label_of(trained.config.attention)} has none to show."
        )
    return stages


def attention_of_row(runner: Runner, path: Path, row: int) -> tuple[Cloud, np.ndarray, dict[str, np.ndarray]]:
    """A file's cloud, the rows `[n]` that the network sees together with `row`, and each block's weights `[n]`."""
    cloud = runner.read(path)
    with naming_file(path):
        if row >= len(cloud.points) or not np.isfinite(cloud.points[row]).all():
            raise UserError(
                f"attention_point={row} is not a finite row of the file, which has {len(cloud.points):,} rows."
            )
    seen, point_of_row = runner.input_around(path, cloud, row)
    shown = np.flatnonzero(point_of_row >= 0)
    by_block = attention_weights(runner.inference, seen, point_of_row[row])
    return cloud, shown, {block: weights[point_of_row[shown]] for block, weights in by_block.items()}


def write_attention_clouds(runner: Runner, path: Path, row: int, destinations: dict[str, Path]) -> None:
    """A PLY for each stage, in the file's own coordinates, with `row` in red. Of a scene, the tile around `row`."""
    from sparse_nonlocal.predict.attention_picture import ATTENTION_COLOURS  # late, since matplotlib is slow to import

    cloud, shown, by_block = attention_of_row(runner, path, row)
    for stage, weights in by_block.items():
        colours = ATTENTION_COLOURS((weights - weights.min()) / (np.ptp(weights) or 1), bytes=True)[:, :3]
        colours[shown == row] = RED
        vertices = np.rec.fromarrays([*cloud.points[shown].T, *colours.T, weights], VERTEX)
        with writing(destinations[stage]) as file:
            PlyData([PlyElement.describe(vertices, "vertex")]).write(file)
