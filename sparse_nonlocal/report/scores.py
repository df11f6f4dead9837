"""The file metrics.json."""

import json
from pathlib import Path

from sparse_nonlocal.tasks.meter import Metrics
from sparse_nonlocal.utils.storage import write_text

METRICS_FILE = "metrics.json"


def write_metrics(folder: Path, metrics: Metrics) -> None:
    """Write metrics.json in `folder`, atomically."""
    write_text(folder / METRICS_FILE, json.dumps(metrics, indent=2, allow_nan=False) + "\n")
