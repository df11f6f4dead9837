"""The table in snl-predict's output that lists each input, with what was found in it and done."""

from pathlib import Path

from sparse_nonlocal.data.findings import Notes
from sparse_nonlocal.data.sources.listing import INPUT_TABLE
from sparse_nonlocal.data.sources.manifest import all_entries
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.utils.spreadsheet import write_csv

_HEADER = ["file", "status", "found_and_done"]


def require_own_input_table(output: Path) -> None:
    """Refuse an output folder in which a file of the user's has the table's name."""
    path = output / INPUT_TABLE
    if path.is_file() and _HEADER[-1].encode() not in path.read_bytes().partition(b"\n")[0]:
        raise UserError(f"{path} was not written by snl-predict, and would be lost. Choose another output=FOLDER.")


def write_input_table(output: Path) -> None:
    """It covers the inputs of every command that has written to `output`."""
    rows = []
    for entry in sorted(all_entries(output), key=lambda entry: entry.name):
        notes = Notes.from_data(entry.notes)
        if entry.name and (entry.done or notes.findings):
            outcomes = sorted({finding.outcome for finding in notes.findings})
            rows.append([entry.name, ", ".join(outcomes) or "ok", " | ".join(notes.lines())])
    write_csv(output / INPUT_TABLE, [_HEADER, *rows])
