"""The note in a LAS, LAZ or PLY file that lists its predicted fields, so that they are never taken for ground truth."""

import itertools
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import quote, unquote

import laspy
import numpy as np

from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import standard_names
from sparse_nonlocal.data.formats.labelling import INSTANCE, code_field
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES, open_las
from sparse_nonlocal.data.formats.las_writing import replace_record

_OWNER, _NUMBER = "sparse_nonlocal", 1  # The user id and the record id of the note in a LAS file.
_COMMENT = b"predicted by sparse_nonlocal: "
_MAX_HEADER_LINES = 20_000


def predicted_fields(path: Path) -> set[str]:
    """Return the standard names of the fields that the file's note lists. Other formats have no note."""
    notes = []
    with naming_file(path):
        if path.suffix.lower() in LAS_SUFFIXES:
            with open_las(path) as reader:
                notes = [record.record_data_bytes() for record in reader.header.vlrs.get_by_id(_OWNER, [_NUMBER])]
        elif path.suffix.lower() == ".ply":
            with path.open("rb") as file:
                lines = itertools.islice(file, _MAX_HEADER_LINES)
                header = itertools.takewhile(lambda line: line.strip() != b"end_header", lines)
                notes = [line.partition(_COMMENT)[2] for line in header if line.startswith(b"comment " + _COMMENT)]
    return {unquote(name) for note in notes for name in note.split()}


def fields_to_note(source: Path, columns: Mapping[str, np.ndarray], predicted: bool) -> set[str]:
    """Return the standard names that the note in a labelled copy of `source` must list.

    They are those in the source's note and, if `predicted`, the columns of class codes and instance ids, or every
    column if there are no class codes.
    """
    names = [field, *{INSTANCE} & columns.keys()] if (field := code_field(columns)) else list(columns)
    return predicted_fields(source) | set(standard_names(names) if predicted else ())


def note_in_las(header: laspy.LasHeader, fields: Collection[str]) -> None:
    """Store the note as a variable-length record, replacing any earlier note."""
    replace_record(header, (_OWNER, _NUMBER), "Fields that hold predictions", _encoded(fields))


def ply_comments(fields: Collection[str]) -> list[str]:
    """Return the note as the comments of a PLY header. There are none if there are no fields to list."""
    return [(_COMMENT + _encoded(fields)).decode()] if fields else []


def _encoded(fields: Collection[str]) -> bytes:
    return " ".join(map(quote, sorted(fields))).encode()
