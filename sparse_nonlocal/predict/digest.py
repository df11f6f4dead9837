"""The digest of a checkpoint and of the settings that shape a prediction, by which an output folder is resumed."""

import hashlib
import json
from pathlib import Path

from sparse_nonlocal.checkpoint.migration import without_added_keys
from sparse_nonlocal.checkpoint.trained import Trained
from sparse_nonlocal.config.commands import PredictConfig

# A folder may be continued with other values of these.
FREE_KEYS = {"checkpoint", "input", "output", "overwrite", "resume", "device", "engine", "trust_code", "data", "model"}
FREE_DATA_KEYS = {"max_voxels", "skip_bad_files", "suffixes", "jobs"}


def settings_digest(config: PredictConfig, trained: Trained) -> str:
    """Return a hash of the checkpoint and the settings. It equals that of release 0.1.0 unless a later key is set."""
    data = without_added_keys(trained.config.data.model_dump(exclude=FREE_DATA_KEYS), since="0.2.0")
    data["splits"] = data["splits"] or None  # the migration turns the null of release 0.1.0 into {}
    # The manifest records which neighbours each file had, so only the explicit `true` counts here.
    command = config.model_dump(exclude=FREE_KEYS) | {"neighbours": config.neighbours is True}
    return hashlib.sha256(Path(config.checkpoint).read_bytes() + json.dumps([command, data]).encode()).hexdigest()
