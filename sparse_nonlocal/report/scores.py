"""The scores that a run or an evaluation returns, and their file."""

import json
from pathlib import Path
from typing import NamedTuple

from sparse_nonlocal.tasks.meter import Metrics
from sparse_nonlocal.utils.storage import write_text

METRICS_FILE = "metrics.json"


class Result(NamedTuple):
    """Where a run or an evaluation wrote its files, and the task's primary metric if there was data to score."""

    folder: Path
    score: float | None
    higher_is_better: bool

    @property
    def objective(self) -> float | None:
        """What a hyperparameter search maximizes."""
        return self.score if self.higher_is_better or self.score is None else -self.score


def write_metrics(folder: Path, metrics: Metrics) -> None:
    """Write metrics.json in `folder`, atomically."""
    write_text(folder / METRICS_FILE, json.dumps(metrics, indent=2, allow_nan=False) + "\n")
