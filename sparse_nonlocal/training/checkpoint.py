"""The checkpoint format. A checkpoint is plain data and tensors, so opening one runs no code."""

from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict, ValidationError
from torch import Tensor

from sparse_nonlocal import __version__
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.storage import is_intact, save_tensors

FORMAT = "sparse_nonlocal"
FORMAT_VERSION = 1


class Checkpoint(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    config: dict[str, Any]
    classes: list[str]
    codes: list[int]  # each class's code in the user's labels
    field_statistics: dict[str, list[float]]
    fingerprints: dict[str, str]  # of each split's list of files
    model: dict[str, Tensor] = {}
    validation: dict[str, Any] | None = None  # these weights' metrics, in best.pt
    training: dict[str, Any] | None = None  # the trainer's state

    def save(self, path: Path) -> None:
        save_tensors(path, {"format": FORMAT, "format_version": FORMAT_VERSION, "version": __version__, **dict(self)})


def load_checkpoint(path: Path) -> Checkpoint:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a checkpoint, such as {path / 'best.pt'}.")
    if not path.is_file():
        raise UserError(f"There is no checkpoint {path}.")
    if not is_intact(path):
        raise UserError(f"{path} is damaged, unreadable or no checkpoint.")
    foreign = UserError(f"{path} is not a sparse_nonlocal checkpoint.")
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
        return Checkpoint.model_validate(content)
    except ValidationError as error:
        raise UserError(f"{path} is damaged: its {error.errors()[0]['loc'][0]!r} is missing or wrong.") from error
