"""Scores from a confusion matrix, whose rows are the truth."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparse_nonlocal.utils.storage import write_text

Metrics = dict[str, Any]
_OVER = ("instance", "category")  # what the IoU of parts is averaged over
METRICS_FILE = "metrics.json"


def score(confusion: np.ndarray, classes: Sequence[str]) -> Metrics:
    """A figure with nothing to count is None, and is left out of the means."""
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


def percent(fraction: float | None) -> str:
    return "absent" if fraction is None else f"{fraction:.2%}"


def summary(metrics: Metrics) -> str:
    return (
        f"accuracy {percent(metrics['accuracy'])}, mean class accuracy {percent(metrics['mean_class_accuracy'])}, "
        f"mIoU {percent(metrics['miou'])}{_over_which_classes(metrics)}, count {metrics['count']:,}"
    ) + "".join(f", {kind} mIoU {percent(metrics[key])}" for kind in _OVER if (key := f"{kind}_miou") in metrics)


def _over_which_classes(metrics: Metrics) -> str:
    if "miou_present" not in metrics:
        return ""
    rows = metrics["per_class"].values()
    present = sum(row["count"] > 0 for row in rows)
    return f" over all {len(rows)} classes and {percent(metrics['miou_present'])} over the {present} present"


def class_table(metrics: Metrics) -> str:
    rows = [["class", "count", "accuracy", "precision", "IoU"]]
    for name, row in metrics["per_class"].items():
        rows.append([name, f"{row['count']:,}", *(percent(row[key]) for key in ("accuracy", "precision", "iou"))])
    width = max(len(row[0]) for row in rows)
    return "\n".join(name.ljust(width) + "".join(cell.rjust(12) for cell in cells) for name, *cells in rows)


def write_metrics(folder: Path, metrics: Metrics) -> None:
    write_text(folder / METRICS_FILE, json.dumps(metrics, indent=2, allow_nan=False) + "\n")


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
