"""The checkpoint format. A checkpoint is plain data and tensors, so opening one runs no code."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import torch
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from torch.serialization import get_unsafe_globals_in_checkpoint

from sparse_nonlocal import __version__
from sparse_nonlocal.checkpoint.migration import migrate_checkpoint
from sparse_nonlocal.checkpoint.state_dicts import StateDict
from sparse_nonlocal.config.checking import checked
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.paths import BEST, LAST, require_checkpoint
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.config.section import Values
from sparse_nonlocal.config.training import CustomOptim
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.storage import is_intact, save_tensors

FORMAT = "sparse_nonlocal"
FORMAT_VERSION = 1
BlockWidth = Annotated[int, Field(ge=1, le=8192)]


class DamagedCheckpointError(UserError):
    """The file's checksums are wrong, or cannot be read."""


class ForeignFileError(UserError):
    """The file is intact, but is not a sparse_nonlocal checkpoint."""


class Checkpoint(BaseModel):
    """The validated content of a checkpoint file. Files of earlier releases pass through `migration` first."""

    model_config = ConfigDict(arbitrary_types_allowed=True, frozen=True)

    config: TrainConfig
    classes: list[str]
    codes: list[int]  # each class's code in the user's labels
    field_statistics: dict[str, list[float]]
    fingerprints: dict[str, str]  # a hash of each split's list of files
    digests: dict[str, str] = {}  # a hash of the content of each training and validation file, with its label files
    preparation: dict[str, Any] = {}  # what the training data decided about preparing clouds, such as their unit
    fitted: dict[str, Any] = {}  # what the task has derived from the training data
    traits: dict[str, list[float]] = {}  # the lowest and highest value of each input statistic in the training files
    placements: list[dict[str, BlockWidth]] = []  # the modules that the blocks of `attention.after` follow
    model: StateDict = {}
    validation: dict[str, Any] | None = None  # the metrics of these weights, in best.pt
    training: dict[str, Any] | None = None  # the trainer's state

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically."""
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "version": __version__}
        save_tensors(path, header | dict(self) | {"config": self.config.model_dump()})
        if isinstance(self.config.optim, CustomOptim) and (code := get_unsafe_globals_in_checkpoint(path)):
            raise UserError(f"The state of {self.config.optim.label} holds {code[0]}, so {path} could never be opened.")

    @property
    def is_shared(self) -> bool:
        """Whether this is a copy to share, which records nothing of the files that it was trained on."""
        return not self.fingerprints

    def settings(self) -> Values:
        """Return the stored config as plain data, without the keys that are never inherited."""
        values = self.config.model_dump()
        for key in keys_with(Role.NOT_INHERITED, TrainConfig):
            section, _, name = key.rpartition(".")
            (values[section] if section else values).pop(name, None)
        return values


def load_checkpoint(path: Path) -> Checkpoint:
    """Read, migrate and validate a checkpoint. Any fault of the file raises a `UserError`."""
    require_checkpoint(path)
    if not is_intact(path):
        raise DamagedCheckpointError(f"{path} is damaged, unreadable or not a checkpoint.{_recovery_advice(path)}")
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
        content = migrate_checkpoint(content)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path} is damaged: one of its entries is missing or wrong ({error!r}).") from error
    try:
        config = checked(TrainConfig, content["config"])
    except UserError as error:
        raise UserError(f"The config in {path} is damaged, or from a newer version.\n{error}") from error
    try:
        return Checkpoint.model_validate(content | {"config": config})
    except ValidationError as error:
        raise UserError(f"{path} is damaged: its {error.errors()[0]['loc'][0]!r} is missing or wrong.") from error


def _recovery_advice(damaged: Path) -> str:
    other = {LAST: BEST, BEST: LAST}.get(damaged.name)
    if not other or not is_intact(damaged.with_name(other)):
        return ""
    command = f"snl-train resume=auto output={shlex.quote(str(damaged.parent))}"
    return f" The {other} beside it is intact: use it instead, or repair the run from it with\n  {command}"
