"""The records that snl-predict keeps of each input, and the table that shows them to the user.

snl-eval reads the records to tell predictions from ground truth.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from sparse_nonlocal.data.findings import Notes
from sparse_nonlocal.data.sources.listing import INPUT_TABLE, PREDICTIONS_MARK
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.spreadsheet import write_csv

_HEADER = ["file", "status", "found_and_done"]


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


def require_own_input_table(output: Path) -> None:
    """Refuse an output folder in which a file of the user's has the table's name."""
    path = output / INPUT_TABLE
    if path.is_file() and _HEADER[-1].encode() not in path.read_bytes().partition(b"\n")[0]:
        raise UserError(f"{path} was not written by snl-predict, and would be lost. Choose another output=FOLDER.")


def write_input_table(output: Path) -> None:
    """List what was found and done in each input of every command that has written to `output`."""
    entries, rows = map(_read, (output / PREDICTIONS_MARK).glob("*.json")), []
    for entry in sorted(entries, key=lambda entry: entry.name):
        notes = Notes.from_data(entry.notes)
        if entry.name and (entry.done or notes.findings):
            outcomes = sorted({finding.outcome for finding in notes.findings})
            rows.append([entry.name, ", ".join(outcomes) or "ok", " | ".join(notes.lines())])
    write_csv(output / INPUT_TABLE, [_HEADER, *rows])


def _read(path: Path) -> Entry:
    try:
        return Entry(*json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):  # The record is missing, or was cut short.
        return Entry()
