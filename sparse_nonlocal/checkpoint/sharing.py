"""A checkpoint to give to others: the weights and how to prepare their input, and nothing about the training files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sparse_nonlocal.checkpoint.format import Checkpoint
from sparse_nonlocal.config.checking import checked
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.data import DATA_KEYS
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.data import landscapes
from sparse_nonlocal.errors import UserError

# These settings name the training files or describe their labels, and would be wrong for anyone else's.
_OF_THE_FILES: Values = {
    "root": None,
    "url": None,
    "splits": None,
    "split_by": "auto",
    "site_codes": None,
    "target_table": None,
    "ground_tolerance": 0.0,
    "label_fraction": 1.0,
}


def write_shareable(checkpoint: Checkpoint, path: Path) -> None:
    """Write a copy that predicts, is scored and is fine-tuned like the original, but cannot be resumed."""
    config: Values = checkpoint.config.model_dump() | {"init_from": None}
    data = {key: _OF_THE_FILES.get(key, value) for key, value in config["data"].items() if key in DATA_KEYS}
    # These augmentations read and write class codes, which may mean something else in another user's files.
    data["augment"] = [entry for entry in data["augment"] if not entry["_target_"].startswith(landscapes.__name__)]
    if key := next(_keys_with_paths(config | {"data": data}), None):
        raise UserError(f"The checkpoint cannot be shared without a path, since its setting {key} holds one.")
    private: Values = {"fingerprints": {}, "digests": {}, "training": None, "validation": None}
    checkpoint.model_copy(update=private | {"config": checked(TrainConfig, config | {"data": data})}).save(path)


def _keys_with_paths(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, str) and os.path.isabs(os.path.expanduser(value)):
        yield key.removeprefix(".")
    for name, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from _keys_with_paths(item, f"{key}.{name}")
