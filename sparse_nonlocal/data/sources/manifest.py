"""The records that snl-predict keeps of each input. snl-eval reads them to tell predictions from ground truth."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from sparse_nonlocal.data.sources.listing import PREDICTIONS_MARK


class Entry(NamedTuple):
    """The record of one input. It is stored as a JSON list, so a new field must go last."""

    settings: str = ""  # A digest of the checkpoint and of all settings that affect a result.
    stamp: Any = None  # The size and time of the input and its neighbours, which show whether they have changed.
    done: bool = False
    input: str = ""  # The file or folder that the command was given.
    launch: str = ""  # Identifies the command that wrote the record.
    row: Any = None  # The input's row in the table of results, if the output has one.
    sizes: dict[str, int] | None = None  # The size of each written file, by name. Release 0.1.0 recorded none.
    notes: list[Any] | None = None  # The result of `Notes.as_data`.
    name: str = ""  # The input's path below the folder of inputs.


def entry_path(output: Path, name: Path) -> Path:
    """Return the path of an input's record. `name` is the input's path below the folder of inputs."""
    return output / PREDICTIONS_MARK / f"{hashlib.sha256(os.fsencode(name.as_posix())).hexdigest()[:24]}.json"


def read_entry(output: Path, name: Path) -> Entry:
    """Read an input's record. One that is missing or damaged reads as an empty `Entry`."""
    return _read(entry_path(output, name))


def all_entries(output: Path) -> list[Entry]:
    """Read every record in an output folder, in no particular order."""
    return [_read(path) for path in (output / PREDICTIONS_MARK).glob("*.json")]


def _read(path: Path) -> Entry:
    try:
        return Entry(*json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):  # The record is missing, or was cut short.
        return Entry()
