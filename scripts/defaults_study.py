"""Compare the defaults of release 0.1.0, today's defaults and our recipes, at equal time and on validation data.

It can be stopped and started again. The cores should be otherwise quiet, since each run is as long as time allows.
"""

import argparse
import json
from itertools import product
from pathlib import Path
from typing import NamedTuple

from scripts.training_runs import mean_iou, train_all
from sparse_nonlocal.config.presets import inline_yaml, option_values
from sparse_nonlocal.data.auto.situation import transform

MINUTES = 3
ARMS = {"old": "Defaults of 0.1.0", "new": "Defaults", "recipe": "Recipe"}
_OLD = {"loss": "cross_entropy", "optim": "adamw", "train.label_smoothing": 0.1, "train.class_balance": 0}
OLD = {
    "scenes": _OLD
    | {
        "data.voxel_size": 0.25,
        "data.features": ["offset", "height"],
        "data.augment": [transform("Rotate"), transform("Mirror")],
        "data.max_voxels": 40_000,
    },
    "folder": _OLD
    | {
        "data.voxel_size": 0.05,
        "data.features": ["xyz", "offset"],
        "data.augment": [
            transform("Rotate", steps=4),
            transform("Mirror"),
            transform("Scale", low=0.85, high=1.15, per_axis=True),
            transform("Shift", distance=0.1),
        ],
    },
}
_IGN = {"unclassified": [1], "ground": [2], "low": [3], "medium": [4], "high": [5], "building": [6]}
_AHN = {"unclassified": [1], "ground": [2], "building": [6]}
_KITTI = option_values("data", "semantickitti")


class DataSet(NamedTuple):
    """`labels` are the `data` settings that say what is learned and scored, which all arms share."""

    folder: str
    labels: dict[str, object]
    recipe: str | None
    option: str = "scenes"
    old_voxel_size: float | None = None  # what a user of 0.1.0 had to set, since its default was of no use


def _sites(classes: dict[str, list[int]], train: list[str], val: list[str]) -> DataSet:
    labels = {"classes": classes, "other_codes": "ignore", "splits": {"train": train, "val": val}, "test_fraction": 0}
    return DataSet("airborne", {"label_field": "classification", **labels}, "airborne")


DATA_SETS = {
    "lidarhd": DataSet("lidarhd", {"classes": _IGN, "other_codes": "ignore"}, "lidarhd"),
    "streets": DataSet(
        "semantickitti_sample",
        {key: _KITTI[key] for key in ("classes", "ignore")}
        | {"splits": {"val": [f"sequences/{number:02}" for number in (0, 5, 7, 8)]}, "test_fraction": 0}
        | {"suffixes": [".bin"]},
        "semantickitti_small",
    ),
    "osd": DataSet("osd", {"label_field": "classification", "val_fraction": 0.25}, None, old_voxel_size=0.01),
    "french": _sites(_IGN, ["fr_0563_*", "fr_0689_*", "fr_0726_*", "fr_0931_*"], ["fr_montpellier"]),
    "dutch": _sites(_AHN, ["nl_amsterdam_*", "nl_41cz2_*"], ["nl_delft_south"]),
    "thinned": _sites(_IGN, ["fr_0299_*", "fr_0382_*"], ["fr_0292_*"]),
    "modelnet40": DataSet("modelnet40_1024", {}, "modelnet40", "folder"),
}


class Run(NamedTuple):
    name: str
    arm: str
    seed: int

    @property
    def folder(self) -> Path:
        return Path(self.name, f"{self.arm}_seed{self.seed}")

    def settings(self, data: Path) -> list[str]:
        dataset = DATA_SETS[self.name]
        values = {f"data.{key}": value for key, value in dataset.labels.items()}
        if self.arm == "old":
            values |= OLD[dataset.option] | ({"data.voxel_size": size} if (size := dataset.old_voxel_size) else {})
        # Only the last weights are scored, so that the validation data chooses no epoch.
        values |= {"seed": self.seed, "train.minutes": MINUTES, "train.validate_every": 10**6}
        start = f"config={dataset.recipe}" if self.arm == "recipe" else f"data={dataset.option}"
        return [start, f"data.root={data / dataset.folder}", *(f"{k}={inline_yaml(v)}" for k, v in values.items())]


def score(folder: Path, is_scenes: bool) -> float:
    """In percent: the accuracy on objects, and the mean IoU of the classes that the validation scenes have."""
    return mean_iou(folder) if is_scenes else 100 * json.loads((folder / "metrics.json").read_text())["accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds the folders of the data sets")
    parser.add_argument("--output", type=Path, default=Path("runs/defaults_study"))
    parser.add_argument("--jobs", type=int, default=2, help="runs at a time, each on one thread")
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    runs = [Run(*run) for run in product(DATA_SETS, ARMS, range(arguments.seeds))]
    runs = [run for run in runs if run.arm != "recipe" or DATA_SETS[run.name].recipe]
    train_all(runs, arguments.data.absolute(), arguments.output, arguments.jobs)
    print(f"| Data | {' | '.join(ARMS.values())} |\n{'|---' * (1 + len(ARMS))}|")
    for name, dataset in DATA_SETS.items():
        folders = ([arguments.output / run.folder for run in runs if run[:2] == (name, arm)] for arm in ARMS)
        cells = (", ".join(f"{score(f, dataset.option == 'scenes'):.1f}" for f in of_arm) for of_arm in folders)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
