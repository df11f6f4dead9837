"""The paths in a config, and refusing one that is not there. A command does so before it imports torch."""

from pathlib import Path

from sparse_nonlocal.config.checking import checked
from sparse_nonlocal.config.commands import RunPaths
from sparse_nonlocal.config.request import Request
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.pretrained import NAMES

LAST, BEST = "last.pt", "best.pt"


def paths_of(request: Request) -> RunPaths:
    """Return `output`, `resume` and `init_from`, which are needed before any checkpoint is opened."""
    return checked(RunPaths, {key: request.value(key) for key in RunPaths.model_fields})


def require_checkpoint(path: Path) -> None:
    """Raise a `UserError` unless `path` is a file."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a checkpoint, such as {path / BEST}, or {LAST} to resume.")
    if path.suffix in (".yaml", ".yml"):
        raise UserError(f"{path} is a config, not a checkpoint. Give it to snl-train as config=, or name a .pt file.")
    if not path.is_file():
        shipped = "" if path.suffix else f" The pretrained ones are: {', '.join(NAMES)}."
        raise UserError(f"There is no checkpoint {path}.{shipped}")


def require_input(path: Path) -> None:
    """Raise a `UserError` unless the key `input` names a file or a folder."""
    if not (path.is_file() or path.is_dir()):
        raise UserError(f"input: there is no file or folder {path}.")


def require_folder(key: str, path: Path) -> None:
    """Raise a `UserError` that names `key` unless `path` is a folder."""
    if not path.is_dir():
        raise UserError(f"{key}: there is no folder {path}.")
