"""What makes two evaluations, or two reports, the same work."""

import csv
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparse_nonlocal.checkpoint.trained import Trained
from sparse_nonlocal.config.commands import EvalConfig, ReportConfig
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.data.datasets.base import PointDataset
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.errors import BadFileError
from sparse_nonlocal.report.files import FILES_TABLE
from sparse_nonlocal.report.scores import METRICS_FILE

# These say where and how the work is done, and change no score.
_FREE_KEYS = {"output", "overwrite", "device", "engine", "trust_code", "batch_size", "errors", "corrected"}
_FREE_DATA_KEYS = {"jobs", "colours"}


def evaluation_source(config: EvalConfig, trained: Trained) -> Values:
    """What metrics.json says was scored."""
    data = trained.config.data
    return {
        "checkpoint": config.checkpoint,
        "data": data.root or data.label,
        "split": config.split,
        "votes": config.votes,
    }


def evaluation_digest(config: EvalConfig, trained: Trained, items: Sequence[Item]) -> str:
    """Covers the checkpoint's content, the settings and the data. Defaults are left out, so that keys can be added."""
    settings = [
        config.model_dump(exclude=_FREE_KEYS | {"checkpoint", "data"}, exclude_defaults=True),
        trained.config.data.model_dump(exclude=_FREE_DATA_KEYS, exclude_defaults=True),
    ]
    digest = hashlib.sha256(Path(config.checkpoint).read_bytes() + _encoded(settings))
    for item in items:
        digest.update(_encoded(item))
        for part in _data_of(trained.dataset, item.name):
            digest.update(part)
    return digest.hexdigest()


def report_digest(config: ReportConfig, folder: Path) -> str:
    """A report is about a folder of runs, so it is brought up to date when that has gained runs or has moved."""
    settings = config.model_dump(exclude=_FREE_KEYS, exclude_defaults=True)
    settings |= {"runs": os.path.relpath(config.runs, folder), "data": _given(config.data)}
    return hashlib.sha256(_encoded(settings)).hexdigest()


def is_released_evaluation(folder: Path, config: EvalConfig, trained: Trained) -> bool:
    """Release 0.1.0 did not record the settings, so only an evaluation that changes none can be the same."""
    if config.merge or config.model or _given(config.data).keys() - {"root", *_FREE_DATA_KEYS}:
        return False
    try:
        metrics, table = json.loads((folder / METRICS_FILE).read_bytes()), folder / FILES_TABLE
        return (
            all(metrics[key] == value for key, value in evaluation_source(config, trained).items())
            and list(metrics["per_class"]) == trained.classes.names
            and os.path.getmtime(config.checkpoint) <= os.path.getmtime(folder / METRICS_FILE)
            and (not table.exists() or table.read_bytes().startswith(b'"file","count","accuracy"'))
        )
    except (OSError, ValueError, KeyError, TypeError):
        return False


def is_released_report(folder: Path, config: ReportConfig) -> bool:
    """Release 0.1.0 did not record the runs, so only a report in their own folder is known to be about them."""
    if folder != Path(config.runs, f"report_{config.split}") or _given(config.data):
        return False
    try:
        text = (folder / "report.md").read_text("utf-8").replace("\\", "")
        first_row = next(csv.DictReader((folder / "report.csv").read_text("utf-8").splitlines()))["variant"]
    except (OSError, ValueError, KeyError, StopIteration, csv.Error):
        return False
    baselines = [config.baseline] if config.baseline else ["none", first_row]
    return text.endswith("(report.png)\n") and any(f"| against {name} |" in text for name in baselines)


def _data_of(dataset: PointDataset[Any, Any], name: str) -> Iterator[bytes]:
    """The content of an item that is held in memory, or else the size and time of each of its files."""
    catalog = dataset.catalog
    try:
        if catalog.custom:
            cloud, codes = catalog.custom.read(name)
            yield from map(np.ndarray.tobytes, [cloud.points, codes, *cloud.fields.values()])
        elif name in catalog.points:
            yield catalog.points[name].tobytes()
        else:
            for file in dataset.files_of(name):
                yield _encoded([file.stat().st_size, file.stat().st_mtime_ns])
    except (OSError, BadFileError):  # preparing the item reports it
        return


def _given(data: Values) -> Values:
    return {key: value for key, value in data.items() if value is not None}


def _encoded(values: object) -> bytes:
    return json.dumps(values, sort_keys=True).encode()
