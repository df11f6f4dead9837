"""Scores from a confusion matrix, whose rows are the truth and whose columns are the predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch

from sparse_nonlocal.data.classes import IGNORED, Classes
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.meter import Meter, Metrics, text_table

if TYPE_CHECKING:
    from sparse_nonlocal.tasks.classification import Classification

CODES = "class"  # the key of the predicted class codes, among what `Task.decode` gives


class ConfusionMeter(Meter):
    """Accuracy and IoU count the files' original rows. The loss counts the downsampled points, as in training."""

    needs = (CODES,)
    task: Classification

    def __init__(self, task: Classification) -> None:
        super().__init__(task)
        self.score_as(task.classes)

    def score_as(self, classes: Classes) -> None:
        """Start an empty matrix for `classes`, which snl-eval may have merged."""
        self.classes, self.confusion = classes, np.zeros((len(classes.names),) * 2, np.int64)

    def update(self, outputs: np.ndarray, targets: np.ndarray) -> None:
        if self.task.criterion:
            logits = torch.from_numpy(outputs).clamp(min=torch.finfo(torch.float32).tiny).log()
            self._add_means(logits, torch.from_numpy(targets))

    def add_file(self, name: str, example: Example, predicted: dict[str, np.ndarray]) -> None:
        self.count(*self.labels_of(example, predicted))

    def labels_of(
        self, example: Example, predicted: dict[str, np.ndarray], merging: tuple[np.ndarray, np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The true and the predicted label of each of the file's original rows, after the two tables of `merging`.

        A partial label counts as the predicted class if it allows that, and otherwise as its first class.
        """
        (truth, points), classes, sets = example.original_labels(), self.task.classes, example.class_sets
        of_truth, of_predicted = merging or (np.array([*range(len(classes.names)), IGNORED], np.int16),) * 2
        labels = of_predicted[np.append(classes.labels(predicted[CODES]), IGNORED)][points]
        known = np.insert(of_truth, -1, [of_truth[members[0]] for members in sets.values()])[truth]
        for label, members in sets.items():
            np.copyto(known, labels, where=(truth == label) & np.isin(labels, of_truth[members]))
        return known, labels

    def count(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        """Add one file's labels, each `[rows]`."""
        add_to_confusion(self.confusion, truth, predicted)

    def sum_over(self, world: World) -> None:
        super().sum_over(world)
        self.confusion = world.sum(self.confusion).long().numpy()

    def compute(self) -> Metrics:
        return super().compute() | class_scores(self.confusion, self.classes.names)

    def scalars(self, metrics: Metrics) -> dict[str, float]:
        ious = {
            name.encode(errors="backslashreplace").decode(): row["iou"] for name, row in metrics["per_class"].items()
        }
        return super().scalars(metrics) | {f"val_iou/{name}": iou for name, iou in ious.items() if iou is not None}

    def summary(self, metrics: Metrics) -> str:
        miou, rows = f"mIoU {percent(metrics['miou'])}", metrics["per_class"].values()
        if "miou_present" in metrics:
            present = sum(row["count"] > 0 for row in rows)
            miou += f" over all {len(rows)} classes and {percent(metrics['miou_present'])} over the {present} present"
        figures = [
            f"accuracy {percent(metrics['accuracy'])}",
            f"mean class accuracy {percent(metrics['mean_class_accuracy'])}",
            miou,
            f"count {metrics['count']:,}",
        ]
        if "instance_miou" in metrics:
            figures += [f"{kind} mIoU {percent(metrics[f'{kind}_miou'])}" for kind in ("instance", "category")]
        return ", ".join([f"loss {metrics['loss']:.3f}", *figures] if metrics.get("loss") is not None else figures)

    def details(self, metrics: Metrics) -> str:
        return class_table(metrics)

    def pictures(self, cloud: Cloud, targets: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        from sparse_nonlocal.tasks.pictures import confusion_picture  # late, since matplotlib is slow to import

        return {"val/confusion": confusion_picture(self.confusion, self.classes)}


def add_to_confusion(confusion: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> None:
    """Count labels `[rows]` in `confusion` `[classes, classes]`. Rows whose truth is negative are left out."""
    np.add.at(confusion.ravel(), (truth.astype(np.int64) * len(confusion) + predicted)[truth >= 0], 1)


def class_scores(confusion: np.ndarray, classes: Sequence[str]) -> Metrics:
    """Accuracy and IoU, overall and for each class. A figure with nothing to count is None, and is in no mean."""
    correct, counts, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    per_class = {
        name: {
            "count": int(counts[i]),
            "accuracy": _ratio(correct[i], counts[i]),
            "precision": _ratio(correct[i], predicted[i]),
            "iou": _ratio(correct[i], counts[i] + predicted[i] - correct[i]),
        }
        for i, name in enumerate(classes)
    }

    def mean(figure: str) -> float | None:
        values = [value for row in per_class.values() if (value := row[figure]) is not None]
        return _ratio(sum(values), len(values))

    return {
        "accuracy": _ratio(correct.sum(), counts.sum()),
        "mean_class_accuracy": mean("accuracy"),
        "miou": mean("iou"),
        "count": int(counts.sum()),
        "per_class": per_class,
    }


def class_table(metrics: Metrics) -> str:
    """A plain-text table of what `class_scores` gave, with a line for each class."""
    rows = [["class", "count", "accuracy", "precision", "IoU"]]
    for name, row in metrics["per_class"].items():
        rows.append([name, f"{row['count']:,}", *(percent(row[key]) for key in ("accuracy", "precision", "iou"))])
    return text_table(rows)


def percent(fraction: float | None) -> str:
    """Format a score that may be undefined."""
    return "absent" if fraction is None else f"{fraction:.2%}"


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
