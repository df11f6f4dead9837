"""The digest of a checkpoint and of the settings that shape a prediction, by which an output folder is resumed."""

import hashlib
import json
from pathlib import Path

from sparse_nonlocal.checkpoint.trained import Trained
from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.config.section import Section, Values

# A folder may be continued with other values of these.
FREE_KEYS = {"checkpoint", "input", "output", "overwrite", "resume", "device", "engine", "trust_code", "data", "model"}
FREE_DATA_KEYS = {"max_voxels", "skip_bad_files", "suffixes", "jobs"}
# The optional keys of release 0.1.0. Any later key counts only when it is set, so that adding one changes no digest.
_FIRST_KEYS = (
    "neighbours field format paint confidence entropy probabilities bin_fields field_scale standardize splits split_by "
    "download layout other_codes leave_out colours unit z_unit voxel_unit mix"
)


def settings_digest(config: PredictConfig, trained: Trained) -> str:
    data = _values(trained.config.data, FREE_DATA_KEYS)
    data["splits"] = data["splits"] or None  # loading a checkpoint of release 0.1.0 turns its null into {}
    # Which neighbours a file had is in its own stamp.
    settings = [_values(config, FREE_KEYS) | {"neighbours": config.neighbours is True}, data]
    return hashlib.sha256(Path(config.checkpoint).read_bytes() + json.dumps(settings).encode()).hexdigest()


def _values(section: Section, free_keys: set[str]) -> Values:
    counted = {*section.model_dump(exclude_defaults=True), *_FIRST_KEYS.split()}
    return {key: value for key, value in section.model_dump(exclude=free_keys).items() if key in counted}
