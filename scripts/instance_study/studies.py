"""The two studies, which use default settings, and their picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sparse_nonlocal as snl
from scripts.instance_study.baselines import COMPONENTS, WATERSHEDS, Scene, read_scenes, scores, tuned
from scripts.training_runs import train_all
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.tasks.pictures import instance_colours
from sparse_nonlocal.utils.drawing import drawing, pixels, write_picture

MINUTES, FOLDS = 20, 3
SHOWN = {"precision": "Precision", "recall": "Recall", "f1": "F1", "pq": "Panoptic quality"}


class Fold(NamedTuple):
    """A run that holds out every `FOLDS`th patch of trees. Its last weights are scored, so it needs no validation."""

    number: int

    @property
    def folder(self) -> Path:
        return Path(f"trees_{self.number}")

    def settings(self, data: Path) -> list[str]:
        held_out = ",".join(path.name for path in sorted((data / "trees").glob("*.laz"))[self.number :: FOLDS])
        splits = [f"data.splits={{test:[{held_out}]}}", "data.val_fraction=0"]
        return ["data=scenes", "data.instance_field=classification", f"data.root={data / 'trees'}", *splits]


def tables(data: Path, output: Path) -> None:
    """The baseline is tuned on the test scenes themselves, which favours it."""
    if not (output / "osd" / "metrics.json").exists():
        words = ["data=scenes", "data.instance_field=object", f"data.root={data / 'osd'}", f"train.minutes={MINUTES}"]
        snl.train(*words, resume="auto", output=output / "osd")
    scenes = read_scenes(data / "osd" / "test", "object")
    baseline = tuned(COMPONENTS, scenes)
    _print_scores(scenes, {"Ours": _predicted(output / "osd", scenes), str(baseline): list(map(baseline, scenes))})


def trees(data: Path, output: Path) -> None:
    """Like the network, the watershed is fitted to the training patches of each fold."""
    train_all([Fold(number) for number in range(FOLDS)], data, output, jobs=2)
    patches, held_out, ours, watershed = read_scenes(data / "trees", "classification"), [], [], []
    for number in range(FOLDS):
        held_out += (scenes := patches[number::FOLDS])
        ours += _predicted(output / Fold(number).folder, scenes)
        watershed += map(tuned(WATERSHEDS, [p for i, p in enumerate(patches) if i % FOLDS != number]), scenes)
    best = tuned(WATERSHEDS, patches)
    methods = {"Ours": ours, "Watershed": watershed, f"Tuned on all patches: {best}": list(map(best, held_out))}
    _print_scores(held_out, methods)


def picture(data: Path, output: Path) -> None:
    """The patch that has the most trees, from above. OSD is not shown, since its terms allow only measurements."""
    patches = read_scenes(data / "trees", "classification")
    number = int(np.argmax([len(np.unique(patch.ids)) for patch in patches]))
    scene, run = patches[number], output / Fold(number % FOLDS).folder
    shown = {
        "truth": scene.ids,
        "task=instances": _predicted(run, [scene])[0],
        "watershed": tuned(WATERSHEDS, patches)(scene),
    }
    x, y, z = scene.points.T
    order = np.argsort(z)
    with drawing(7, 6.5) as figure:
        for axes, (title, ids) in zip(figure.subplots(len(shown)), shown.items(), strict=True):
            axes.scatter(y[order], x[order], c=instance_colours(ids[order]) / 255, s=3, linewidths=0)
            axes.set(title=title, aspect="equal")
            axes.set_axis_off()
    write_picture(output / "instances.png", pixels(figure))


def _predicted(run: Path, scenes: Sequence[Scene]) -> list[np.ndarray]:
    predictor = Predictor(run / "best.pt")
    return [predictor.predict(scene.path)["instance"] for scene in scenes]


def _print_scores(scenes: Sequence[Scene], methods: dict[str, list[np.ndarray]]) -> None:
    print(f"| Method | {' | '.join(SHOWN.values())} |")
    for name, predictions in methods.items():
        metrics = scores(scenes, predictions)
        print(f"| {name} | {' | '.join(f'{100 * metrics[key]:.1f}' for key in SHOWN)} |")
    print(f"{len(scenes)} scenes have {metrics['true_instances']} instances.")
