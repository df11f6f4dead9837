"""What snl-predict records of each input in its output folder. snl-eval reads it to tell predictions from truth."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from sparse_nonlocal.data.sources.listing import PREDICTIONS_MARK


class Entry(NamedTuple):
    """It is stored as a list, so a new field goes last."""

    settings: str = ""  # a digest of the checkpoint and of all keys that shape a result
    stamp: Any = None  # of the input
    done: bool = False
    input: str = ""  # the file or folder that the command was given
    launch: str = ""
    row: Any = None
    sizes: dict[str, int] | None = None  # of the files written, by name; release 0.1.0 recorded none
    notes: list[Any] | None = None  # what was found in the input, and done about it
    name: str = ""  # of the input, below the folder of inputs


def entry_path(output: Path, name: Path) -> Path:
    """`name` is the input's path below the folder of inputs."""
    return output / PREDICTIONS_MARK / f"{hashlib.sha256(os.fsencode(name.as_posix())).hexdigest()[:24]}.json"


def read_entry(output: Path, name: Path) -> Entry:
    return _read(entry_path(output, name))


def all_entries(output: Path) -> list[Entry]:
    return [_read(path) for path in (output / PREDICTIONS_MARK).glob("*.json")]


def _read(path: Path) -> Entry:
    try:
        return Entry(*json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):  # there is none, or it was cut short
        return Entry()
