"""Train and score two regressions beside baselines of simple statistics. It can be stopped and started again."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import laspy
import numpy as np
from scipy.spatial import ConvexHull

from scripts.survey.references import GROUND, UNSCORED, read_site, surface
from scripts.training_runs import run_command, train_all
from sparse_nonlocal.data.geometry.grid import square_keys
from sparse_nonlocal.data.sources.hdf5 import read_hdf5_folder
from sparse_nonlocal.data.sources.listing import HDF5_SUFFIXES, Listing
from sparse_nonlocal.tasks.regression.meter import error_sums, regression_scores
from sparse_nonlocal.utils.spreadsheet import write_csv

SQUARES = (2, 5, 10, 20)  # in metres
Sample = tuple[str, np.ndarray, np.ndarray]  # a file's split, its rows' statistics, and their targets


class Study(NamedTuple):
    """One run, whose data lies in the folder of its `name`."""

    name: str
    words: list[str]

    @property
    def folder(self) -> Path:
        return Path(f"{self.name}_run")

    def settings(self, data: Path) -> list[str]:
        return [f"data.root={data / self.name}", *self.words]


# None of these changes a height above the terrain.
AUGMENT = ",".join(f"{{_target_:sparse_nonlocal.data.transforms.{name}}}" for name in ("Rotate", "Mirror", "Tilt"))
HEIGHTS = Study(
    "heights",
    [
        *("data=scenes", "data.target_field=above_terrain", "data.features=[offset]", f"data.augment=[{AUGMENT}]"),
        *("data.voxel_size=1", "train.steps=2000"),  # With smaller voxels, a treetop is out of sight of the ground.
    ],
)
VOLUMES = Study("volumes", ["data=folder", "task=regression"])


def write_heights(data: Path, folder: Path) -> Iterator[Sample]:
    """Each point's height above the triangulated ground. The baseline knows its height above nearby lowest points."""
    for site in sorted([*data.glob("airborne/train/*"), *data.glob("airborne/val/*")]):
        split = "train" if site.parent.name == "train" else "test"  # The run draws its own validation sites.
        for tile in read_site(site):
            kept = ~np.isin(tile.codes, UNSCORED)
            points, is_ground = tile.points[kept], tile.codes[kept] == GROUND
            heights = points[:, 2] - surface(points[is_ground], points[:, :2])  # NaN outside the triangles
            las = laspy.create(point_format=6)
            las.add_extra_dim(laspy.ExtraBytesParams("above_terrain", np.float32))
            las.xyz, las.above_terrain = points, heights
            (folder / split / site.name).mkdir(parents=True, exist_ok=True)
            if not (path := folder / split / site.name / f"{tile.name}.laz").exists():
                las.write(path)
            yield split, np.column_stack([_above_the_lowest(points, width) for width in SQUARES]), heights


def _above_the_lowest(points: np.ndarray, width: float) -> np.ndarray:
    squares, square_of_point = np.unique(square_keys(points[:, 0], points[:, 1], width), return_inverse=True)
    np.minimum.at(lowest := np.full(len(squares), np.inf), square_of_point, points[:, 2])
    return points[:, 2] - lowest[square_of_point]


def write_volumes(data: Path, folder: Path) -> Iterator[Sample]:
    """The volume of each ModelNet40 shape's convex hull. The baseline knows its box and its standard deviations."""
    _, items, points, _ = read_hdf5_folder(Listing(data / "modelnet40_1024", HDF5_SUFFIXES))
    rows: list[list[object]] = [["file", "volume"]]
    for number, item in enumerate(items):
        shape, path = points[item.name].astype(float), folder / item.split / f"{number}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            np.save(path, shape)
        rows.append([path.name, volume := ConvexHull(shape, qhull_options="QJ").volume])
        extents, deviations = np.ptp(shape, axis=0), np.sqrt(np.linalg.eigvalsh(np.cov(shape.T)).clip(min=0))
        yield item.split, np.array([[*extents, extents.prod(), *deviations, deviations.prod()]]), np.array([volume])
    write_csv(folder / "volumes.csv", rows)


def baselines(samples: list[Sample]) -> dict[str, dict[str, float]]:
    """The test scores of the training mean, and of a least-squares fit to the statistics."""

    def of_split(split: str) -> tuple[np.ndarray, np.ndarray]:
        statistics, targets = (np.concatenate([s[part] for s in samples if s[0] == split]) for part in (1, 2))
        return np.column_stack([statistics, np.ones(len(targets))])[~np.isnan(targets)], targets[~np.isnan(targets)]

    (statistics, targets), (test_statistics, truth) = of_split("train"), of_split("test")
    predictions = {
        "The training mean": np.full(len(truth), targets.mean()),
        "Least squares": test_statistics @ np.linalg.lstsq(statistics, targets)[0],
    }
    return {name: regression_scores(error_sums(truth, values)[None]) for name, values in predictions.items()}


def main() -> None:
    studies = {"heights": (HEIGHTS, write_heights), "volumes": (VOLUMES, write_volumes)}
    parser = argparse.ArgumentParser(prog="python -m scripts.regression_study", description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--data", type=Path, required=True, help="holds the folders airborne and modelnet40_1024")
    parser.add_argument("--output", type=Path, default=Path("runs/regression_study"))
    arguments = parser.parse_args()
    (study, write), output = studies[arguments.study], arguments.output.absolute()
    scores = baselines(list(write(arguments.data, output / study.name)))
    train_all([study], output, output, jobs=1)
    run = output / study.folder
    run_command(
        "eval", [f"checkpoint={run / 'best.pt'}", f"output={run / 'test'}", "overwrite=true"], run / "output.txt"
    )
    scores["task=regression"] = json.loads((run / "test" / "metrics.json").read_text())
    print("| Method | MAE | RMSE | R2 | Count |")
    for name, row in scores.items():
        print(f"| {name} | {row['mae']:.3g} | {row['rmse']:.3g} | {row['r2']:.3f} | {row['count']:,} |")


if __name__ == "__main__":
    main()
