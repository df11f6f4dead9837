"""Copies a LAS or LAZ file with new class codes or other columns, leaving everything else as it was."""

from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path

import laspy
import numpy as np
from laspy.vlrs.known import ExtraBytesStruct

from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import COLOURS, standard_names
from sparse_nonlocal.data.formats.labelling import Labelling, check_columns, code_field, painter
from sparse_nonlocal.data.formats.las import las_chunks, open_las
from sparse_nonlocal.data.formats.las_fields import extra_descriptions, las_fields
from sparse_nonlocal.data.formats.las_records import leading_records, trailing_records
from sparse_nonlocal.data.formats.las_writing import (
    add_dimension,
    check_las_codes,
    describe_dimensions,
    holds_losslessly,
    reserved_names,
    write_las,
)
from sparse_nonlocal.data.formats.names import LAS_NAME_BYTES, LAS_SPELLINGS, rename_columns
from sparse_nonlocal.data.formats.provenance import fields_to_note, note_in_las
from sparse_nonlocal.errors import UserError

# These records describe how the source's points are stored, so they would be wrong in the copy.
_LAYOUT_USER_IDS = ("copc", "laszip encoded", "lascompatible")
_FORMAT_WITH_COLOUR = {0: 2, 1: 3, 4: 5, 6: 7, 9: 10}
# The first LAS 1.x that has each point format. Later formats need LAS 1.4, and laspy cannot write LAS 1.0.
_FIRST_MINOR_VERSION = {0: 1, 1: 1, 2: 2, 3: 2, 4: 3, 5: 3}


def copy_las(labelling: Labelling, destination: Path) -> None:
    """Write a labelled copy of a LAS or LAZ file. Its colours change only if it is to be painted."""
    source, columns = labelling.source, labelling.columns
    with naming_file(source):
        with open_las(source) as reader:
            header = deepcopy(reader.header)
        check_columns(columns, header.point_count)
        columns = _by_dimension(columns, header)
        descriptions = _extend_point_format(header, columns, needs_colour=labelling.paint)
        _check_values(columns, header.point_format)
        leading = [record for record in leading_records(source) if record.user_id not in _LAYOUT_USER_IDS]
        trailing = [record for record in trailing_records(source, header) if record.user_id not in _LAYOUT_USER_IDS]
        header.vlrs[:] = [laspy.VLR(vlr.user_id, vlr.number, vlr.title, vlr.content()) for vlr in leading]
        describe_dimensions(header, descriptions)
        note_in_las(header, fields_to_note(source, columns, labelling.predicted))
    write_las(destination, header, _labelled_chunks(labelling, columns, header.point_format), trailing)


def _by_dimension(columns: dict[str, np.ndarray], header: laspy.LasHeader) -> dict[str, np.ndarray]:
    """Rename the columns to the names that their dimensions will have in the copy's header."""
    spellings = LAS_SPELLINGS | {name: field.dimension for name, field in las_fields(header).items()}
    field, *others = columns
    if field not in spellings:  # An extra dimension `Classification` may exist beside the standard one.
        field = next((name for name, dimension in spellings.items() if dimension == field), field)
        columns = dict(zip([field, *others], columns.values(), strict=True)) if field not in others else columns
    # The user chose the name of the class codes and will ask for it, so it is kept as typed if LAS can hold it.
    if code_field(columns) and field.isprintable() and len(field.encode()) <= LAS_NAME_BYTES:
        spellings.setdefault(standard_names([field])[0], field)
    named = rename_columns(columns, spellings)
    if len(dimensions := {spellings.get(name, name): values for name, values in named.items()}) < len(named):
        raise UserError("The file has a field of several parts, which cannot hold labels.")
    return dimensions


def _extend_point_format(
    header: laspy.LasHeader, columns: dict[str, np.ndarray], needs_colour: bool
) -> list[ExtraBytesStruct]:
    """Give the header a point format that holds the columns, and return the descriptions of its extra bytes."""
    old, field = header.point_format, code_field(columns)
    new = laspy.PointFormat(_FORMAT_WITH_COLOUR.get(old.id, old.id) if needs_colour else old.id)
    descriptions = extra_descriptions(header)
    if (undescribed := old.num_extra_bytes - sum(entry.dtype().itemsize for entry in descriptions)) > 0:
        descriptions.append(ExtraBytesStruct(b"ExtraBytes", (0, undescribed)))

    for index, info in enumerate(old.extra_dimensions):
        if info.name in columns and info.name != field and info.num_elements == 1:
            # Another tool's `confidence` may be a byte. All its values are replaced, so its type is too.
            descriptions[index] = add_dimension(new, info.name, columns[info.name].dtype)
        else:
            new.dimensions.append(info)
        if info.name == field and (entry := descriptions[index]).data_type:  # Its range and no-data are outdated.
            entry.options &= ~(entry.MIN_BIT_MASK | entry.MAX_BIT_MASK | entry.NO_DATA_BIT_MASK)

    added = [name for name in columns if name not in set(new.dimension_names)]
    uses = Counter([*reserved_names(laspy.PointFormat(new.id)), *added, *(e.format_name() for e in descriptions)])
    if clashes := [name for name in {*new.standard_dimension_names, *added} if uses[name] > 1]:
        raise UserError(f"The labelled copy would have two fields named {min(clashes)}.")
    for name in added:
        descriptions.append(add_dimension(new, name, np.dtype(np.int32) if name == field else columns[name].dtype))
    oldest = laspy.header.Version(1, _FIRST_MINOR_VERSION.get(new.id, 4))
    header.set_version_and_point_format(max(header.version, oldest), new)
    return descriptions


def _check_values(columns: dict[str, np.ndarray], point_format: laspy.PointFormat) -> None:
    for name, values in columns.items():
        info = point_format.dimension_by_name(name)
        if name == code_field(columns):
            check_las_codes(values, point_format, name)
        elif info.num_elements > 1 or (info.is_standard and not holds_losslessly(values, info)):
            raise UserError(f"The file's field {name} cannot hold the new values of that name. Choose another name.")


def _labelled_chunks(
    labelling: Labelling, columns: dict[str, np.ndarray], point_format: laspy.PointFormat
) -> Iterator[laspy.PackedPointRecord]:
    colours = painter(labelling, [], 65_535)
    with naming_file(labelling.source), open_las(labelling.source) as reader:
        for rows, chunk in las_chunks(reader):
            if chunk.array.dtype == point_format.dtype():
                labelled = laspy.PackedPointRecord(chunk.array, point_format)
            else:
                labelled = laspy.PackedPointRecord.zeros(len(chunk), point_format)
                for name in set(chunk.array.dtype.names) - set(columns):
                    labelled.array[name] = chunk.array[name]
            for name, values in columns.items():
                labelled[name] = values[rows].astype(point_format.dimension_by_name(name).dtype or np.uint8)
            if labelling.paint:
                for name, values in zip(COLOURS, colours(rows, {}).T, strict=True):
                    labelled[name] = values
            yield labelled
