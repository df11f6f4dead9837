"""The checkpoints that come with the package, which are chosen by name, as in `checkpoint=airborne`."""

import os
from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = ("airborne",)


def checkpoint_file(name: object) -> object:
    """Return the path of the shipped checkpoint of this name, or else the value itself. A user's file comes first."""
    return str(FOLDER / f"{name}.pt") if name in NAMES and not os.path.isfile(str(name)) else name


def beside(checkpoint: Path, name: str) -> Path:
    """The default place for a result: beside the checkpoint, or in the working folder if that is a shipped one."""
    return Path(name).absolute() if checkpoint.parent == FOLDER else checkpoint.with_name(name)
