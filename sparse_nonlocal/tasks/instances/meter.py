"""Accumulating the scores of instance segmentation over a split."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sparse_nonlocal.data.annotations import INSTANCE_FIELD
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example
from sparse_nonlocal.data.formats.labelling import INSTANCE
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.confusion import CODES, percent
from sparse_nonlocal.tasks.instances.scores import Matches, instance_scores, joined, match
from sparse_nonlocal.tasks.meter import FILES_TABLE, Meter, Metrics, text_table
from sparse_nonlocal.utils.spreadsheet import write_csv

if TYPE_CHECKING:
    from sparse_nonlocal.tasks.instances.task import Instances

CONFIDENCE = "instance_confidence"
TITLES = {"precision": "precision", "recall": "recall", "f1": "F1", "ap": "AP", "ap50": "AP50", "pq": "PQ"}


class InstanceMeter(Meter):
    """The scores count the files' original rows. With classes, they include those of semantic segmentation."""

    files = (FILES_TABLE,)
    task: Instances

    def __init__(self, task: Instances) -> None:
        super().__init__(task)
        self._names, self._semantic = task.data.classes.names, task.classifier.meter() if task.classifier else None
        self._classes, self._scenes = max(len(self._names), 1), dict[str, tuple[int, Matches]]()
        self.needs = (INSTANCE, CONFIDENCE, *([CODES] if self._semantic else []))

    def update(self, outputs: np.ndarray, targets: np.ndarray) -> None:
        if self.task.data.class_counts is not None:  # The class weights belong to the training run.
            super().update(outputs, targets)

    def add_file(self, name: str, example: Example, predicted: dict[str, np.ndarray]) -> None:
        points, true_ids = example.original_labels()[1], np.nan_to_num(example.original_annotations()[0], nan=-1)
        true_labels = labels = np.zeros(len(points), int)
        if self._semantic:
            true_labels, labels = self._semantic.labels_of(example, predicted)
            self._semantic.count(true_labels, labels)
        ids, confidences = predicted[INSTANCE][points], predicted[CONFIDENCE][points]
        matches = match(true_ids.astype(np.int64), true_labels, ids, labels, confidences, self._classes)
        self._scenes[name] = int(np.count_nonzero((true_ids >= 0) & (true_labels >= 0))), matches

    def sum_over(self, world: World) -> None:
        super().sum_over(world)
        self._scenes = {name: scene for share in world.gather(self._scenes) for name, scene in share.items()}
        if self._semantic:
            self._semantic.sum_over(world)

    def compute(self) -> Metrics:
        scenes = [self._scenes[name] for name in sorted(self._scenes)]
        metrics = super().compute() | instance_scores(joined([m for _, m in scenes], self._classes), self._names)
        if self._semantic:
            of_points = self._semantic.compute()
            metrics |= {key: of_points[key] for key in ("accuracy", "miou")}
            for name, row in of_points["per_class"].items():
                metrics["per_class"][name]["iou"] = row["iou"]
        return metrics | {"count": sum(count for count, _ in scenes)}

    def summary(self, metrics: Metrics) -> str:
        titles = TITLES | ({"miou": "mIoU"} if self._semantic else {})
        figures = [f"loss {metrics['loss']:.3f}"] if metrics.get("loss") is not None else []
        figures += [f"{title} {percent(metrics[key])}" for key, title in titles.items()]
        return ", ".join([*figures, f"instances {metrics['true_instances']:,}"])

    def details(self, metrics: Metrics) -> str:
        if not self._semantic:
            return ""
        titles = TITLES | {"iou": "IoU"}
        rows = (
            [name, f"{row['true_instances']:,}", *(percent(row[key]) for key in titles)]
            for name, row in metrics["per_class"].items()
        )
        return text_table([["class", "instances", *titles.values()], *rows])

    def write(self) -> None:
        """The scene with the lowest F1 comes first."""
        keys = ["true_instances", "predicted_instances", *TITLES]
        scores = {name: instance_scores(matches, self._names) for name, (_, matches) in self._scenes.items()}
        names = sorted(scores, key=lambda name: (2 if scores[name]["f1"] is None else scores[name]["f1"], name))
        write_csv(
            self.folder / FILES_TABLE, [["file", *keys], *([name, *map(scores[name].get, keys)] for name in names)]
        )

    def pictures(self, cloud: Cloud, targets: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        from sparse_nonlocal.tasks.pictures import panels_picture  # late, since matplotlib is slow to import

        colours = {
            tag.removeprefix("val/"): paint for tag, paint in self.point_colours(cloud, targets, outputs).items()
        }
        return {"val/truth_and_prediction": panels_picture(cloud.points, colours)}

    def point_colours(self, cloud: Cloud, targets: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        from sparse_nonlocal.tasks.pictures import instance_colours  # late, since matplotlib is slow to import

        self.task.refined(cloud, [(np.arange(len(outputs)), outputs)])
        found = self.task.decode(outputs, cloud)[INSTANCE]
        return {"val/truth": instance_colours(cloud.fields[INSTANCE_FIELD]), "val/prediction": instance_colours(found)}
