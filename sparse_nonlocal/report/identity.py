"""What makes two evaluations, or two reports, the same work."""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparse_nonlocal.checkpoint.trained import Trained
from sparse_nonlocal.config.commands import EvalConfig, ReportConfig
from sparse_nonlocal.data.datasets.base import PointDataset
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.errors import BadFileError

# These say where and how the work is done, and change no score.
_FREE_KEYS = {"output", "overwrite", "device", "engine", "trust_code", "batch_size", "errors", "corrected"}
_FREE_DATA_KEYS = {"jobs", "colours"}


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
    settings |= {
        "runs": os.path.relpath(config.runs, folder),
        "data": {k: v for k, v in config.data.items() if v is not None},
    }
    return hashlib.sha256(_encoded(settings)).hexdigest()


def _data_of(dataset: PointDataset[Any, Any], name: str) -> Iterator[bytes]:
    """The content of an item that is held in memory, or else the size and time of each of its files."""
    catalog = dataset.catalog
    if catalog.targets:
        yield catalog.targets.values[name].tobytes()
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


def _encoded(values: object) -> bytes:
    return json.dumps(values, sort_keys=True).encode()
