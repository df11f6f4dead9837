"""Score the ground that checkpoints find: on labelled tiles, and on synthetic wide roofs, hills and terraces."""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scripts.survey.references import GROUND, terrain_errors
from sparse_nonlocal.data import Cloud, read_cloud
from sparse_nonlocal.predict import Predictor

DENSITY = 8  # of synthetic scenes, in points to a square metre
ROOF_WIDTHS, ROOF_HEIGHT, ROOF_MARGIN = (30, 50, 75, 100, 150), 8, 10


def terrain_rmse(points: np.ndarray, found: np.ndarray, true: np.ndarray) -> float:
    """Between the surfaces through each square metre's mean ground point, at each occupied square metre."""
    return float(np.mean(terrain_errors(points - np.floor(points.min(0)), found, true) ** 2) ** 0.5)


def synthetic_scenes() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each scene's name, its points, and a mask of those that are counted."""
    random = np.random.default_rng(0)

    def places(side: float) -> np.ndarray:
        return random.uniform(-side / 2, side / 2, (2, int(DENSITY * side**2)))

    def scene(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.column_stack([x, y, z + random.normal(0, 0.02, len(z))])

    for width in ROOF_WIDTHS:
        x, y = places(width + 2 * ROOF_MARGIN)
        is_roof = np.maximum(abs(x), abs(y)) < width / 2
        yield f"a flat roof {width} m wide", scene(x, y, ROOF_HEIGHT * is_roof), is_roof
    x, y = places(140)
    yield "a hill 25 m high", scene(x, y, 25 * np.exp(-(x**2 + y**2) / 1200)), np.ones(len(x), bool)
    yield "terraces 12 m wide, with steps of 2 m", scene(x, y, 2 * (x // 12)), np.ones(len(x), bool)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", type=Path, nargs="+")
    parser.add_argument("--tiles", type=Path, nargs="*", default=[])
    arguments = parser.parse_args()
    predictors = [Predictor(path) for path in arguments.checkpoints]
    warnings.filterwarnings("ignore", ".* is unlike the training data")

    def row(name: str, cells: list[str]) -> None:
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    row("", [path.parent.name for path in arguments.checkpoints])
    print("|---" * (1 + len(predictors)) + "|")
    for path in arguments.tiles:
        tile = read_cloud(path)
        true, found = tile.fields["classification"] == GROUND, [p.segment(path) == GROUND for p in predictors]
        row(f"{path.name}: terrain RMSE, m", [f"{terrain_rmse(tile.points, mask, true):.2f}" for mask in found])
        row(f"{path.name}: ground found, %", [f"{100 * mask[true].mean():.1f}" for mask in found])
    for name, points, counted in synthetic_scenes():
        shares = [(predictor.segment(Cloud(points))[counted] == GROUND).mean() for predictor in predictors]
        row(f"{name}: labelled ground, %", [f"{100 * share:.1f}" for share in shares])


if __name__ == "__main__":
    main()
