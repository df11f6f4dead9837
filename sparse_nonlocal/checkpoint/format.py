"""The checkpoint format. A checkpoint is plain data and tensors, so opening one runs no code."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from torch.serialization import get_unsafe_globals_in_checkpoint

from sparse_nonlocal import __version__
from sparse_nonlocal.checkpoint.state_dicts import StateDict, assume_default_cross, metadata_of
from sparse_nonlocal.config.checking import checked
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.config.model import Width
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.config.training import CustomOptim
from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.input_stats import Extremes
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.tasks.dataset import Classes
from sparse_nonlocal.tasks.scenes import counts_absent_classes
from sparse_nonlocal.tasks.tally import mious_over_all_classes
from sparse_nonlocal.tasks.task import Preparation
from sparse_nonlocal.utils.storage import is_intact, save_tensors

FORMAT = "sparse_nonlocal"
FORMAT_VERSION = 1
LAST, BEST = "last.pt", "best.pt"


class DamagedCheckpointError(UserError):
    """Its checksums are wrong, or cannot be read."""


class ForeignFileError(UserError):
    """It is whole, but no checkpoint of ours."""


class Checkpoint(BaseModel):
    """A key added after a release has a default, which says how that release behaved."""

    model_config = ConfigDict(arbitrary_types_allowed=True, frozen=True)

    config: TrainConfig
    classes: list[str]
    codes: list[int]  # each class's code in the user's labels
    field_statistics: dict[str, list[float]]
    fingerprints: dict[str, str]  # of each split's list of files
    digests: dict[str, str] = {}  # of the content of each training and validation file, with its label files
    preparation: Preparation = {}
    traits: Extremes = {}
    placements: list[dict[str, Width]] = []  # of the blocks that `attention.after` adds
    model: StateDict = {}
    validation: dict[str, Any] | None = None  # these weights' metrics, in best.pt
    training: dict[str, Any] | None = None  # the trainer's state

    def save(self, path: Path) -> None:
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "version": __version__}
        save_tensors(path, header | dict(self) | {"config": self.config.model_dump()})
        if isinstance(self.config.optim, CustomOptim) and (code := get_unsafe_globals_in_checkpoint(path)):
            raise UserError(f"The state of {self.config.optim.label} holds {code[0]}, so {path} could never be opened.")

    def settings(self) -> Values:
        """What a config may inherit."""
        values = self.config.model_dump()
        for key in keys_with(Role.NOT_INHERITED, TrainConfig):
            section, _, name = key.rpartition(".")
            (values[section] if section else values).pop(name, None)
        return values


def load_checkpoint(path: Path) -> Checkpoint:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a checkpoint, such as {path / BEST}.")
    if not path.is_file():
        raise UserError(f"There is no checkpoint {path}.")
    if not is_intact(path):
        raise DamagedCheckpointError(f"{path} is damaged, unreadable or no checkpoint.{_way_out(path)}")
    foreign = ForeignFileError(f"{path} is not a sparse_nonlocal checkpoint.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # unpickling raises every kind of exception
        raise foreign from error
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise foreign
    if content.get("format_version") != FORMAT_VERSION:
        raise UserError(
            f"{path} has format {content.get('format_version')}, from the newer sparse_nonlocal "
            f"{content.get('version')}. Version {__version__} reads format {FORMAT_VERSION}: upgrade it."
        )
    try:
        config = checked(TrainConfig, content.get("config"))
    except UserError as error:
        raise UserError(f"The config in {path} is damaged, or from a newer version.\n{error}") from error
    try:
        return _migrated(Checkpoint.model_validate(content | {"config": config}), content.get("version"))
    except ValidationError as error:
        raise UserError(f"{path} is damaged: its {error.errors()[0]['loc'][0]!r} is missing or wrong.") from error


def with_splits(config: TrainConfig, splits: dict[Any, list[str]] | None) -> TrainConfig:
    return config.model_copy(update={"data": config.data.model_copy(update={"splits": splits})})


def _migrated(checkpoint: Checkpoint, version: object) -> Checkpoint:
    """Say in today's terms what an earlier version's settings meant."""
    if version != "0.1.0":
        return checkpoint
    if checkpoint.config.engine == "builtin" and not metadata_of(checkpoint.model):
        assume_default_cross(checkpoint.model, (checkpoint.training or {}).get("unaveraged"))
    data, changes = checkpoint.config.data, dict[str, Any]()
    if data.splits is None:  # it looked for no lists of splits, nor for nested folders
        changes["splits"] = {}
    reserved = {*asprs.NOISE, *asprs.UNLABELLED}.intersection(checkpoint.codes)
    if isinstance(data, SceneSettings) and asprs.applies(data) and reserved and not data.classes:  # it learned any code
        changes["classes"] = Classes(checkpoint.classes, checkpoint.codes).by_name
    config = checkpoint.config.model_copy(update={"data": data.model_copy(update=changes)})
    return checkpoint.model_copy(update={"config": config, "validation": _rescored(checkpoint)})


def _rescored(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """Release 0.1.0 left absent classes out of SemanticKITTI's mIoU, which a resumed run would then never beat."""
    data, scores = checkpoint.config.data, checkpoint.validation
    if not (scores and isinstance(data, SceneSettings) and counts_absent_classes(data, checkpoint.classes)):
        return scores
    ious, counts = np.array([(row["iou"] or 0, row["count"]) for row in scores["per_class"].values()]).T
    return scores | mious_over_all_classes(ious, counts)


def _way_out(damaged: Path) -> str:
    other = {LAST: BEST, BEST: LAST}.get(damaged.name)
    if not other or not is_intact(damaged.with_name(other)):
        return ""
    command = f"snl-train resume=auto output={shlex.quote(str(damaged.parent))}"
    return f" The {other} beside it is intact: use that, or mend the run from it with\n  {command}"
