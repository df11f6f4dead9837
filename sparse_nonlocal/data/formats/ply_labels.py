"""Writes a labelled cloud as a binary PLY file. CloudCompare loads properties named `scalar_...` as scalar fields."""

import logging
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.chunked import ChunkedFile
from sparse_nonlocal.data.formats.columns import AXES, COLOURS, NORMALS
from sparse_nonlocal.data.formats.labelling import Labelling, check_codes, check_columns, code_field, painter
from sparse_nonlocal.data.formats.names import field_name, header_names, rename_columns
from sparse_nonlocal.data.formats.provenance import fields_to_note, ply_comments
from sparse_nonlocal.utils.storage import writing

log = logging.getLogger(__name__)

_NAME_BYTES = 200  # CloudCompare's parser takes words of up to 255.
_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")


def write_ply(labelling: Labelling, destination: Path) -> None:
    """Write any source as a PLY file, one chunk at a time."""
    import plyfile

    source, columns = labelling.source, labelling.columns
    cloud = ChunkedFile(source, labelling.read)
    with naming_file(source):
        check_columns(columns, cloud.count)
        columns = rename_columns(columns, cloud.types)
        types = cloud.types | {name: values.dtype for name, values in columns.items()}
        if field := code_field(columns):
            check_codes(columns[field], -(2**31), 2**31 - 1, f"the field {field}", advice="Use smaller codes.")
            types[field] = np.dtype(np.int32)

    source_colours, normals = (names if set(names) <= set(cloud.types) else () for names in (COLOURS, NORMALS))
    colours = painter(labelling, (part.fields for _, part in cloud.chunks(COLOURS)) if source_colours else [], 255)
    scalars = [name for name in types if name not in (*source_colours, *normals)]
    header_name_of = dict(zip(scalars, header_names(scalars, _NAME_BYTES, AXES + COLOURS), strict=True))
    properties = {name: f"scalar_{header_name_of[name]}" if name in scalars else name for name in [*normals, *scalars]}
    noted = fields_to_note(source, columns, labelling.predicted)
    comments = ply_comments({header_name_of.get(name) or field_name(name) for name in noted})
    layout = dict.fromkeys(AXES, "f8") | dict.fromkeys(COLOURS, "u1")
    layout |= {written: _ply_type(types[name]) for name, written in properties.items()}
    vertex = plyfile.PlyElement("vertex", [plyfile.PlyProperty(*item) for item in layout.items()], cloud.count)

    rounded = set()
    with writing(destination) as file:
        file.write(f"{plyfile.PlyData([vertex], byte_order='<', comments=comments).header}\n".encode())
        for rows, part in cloud.chunks([name for name in cloud.types if name not in columns]):
            fields = part.fields | {name: values[rows] for name, values in columns.items()}
            records = np.empty(len(part.points), [(name, f"<{kind}") for name, kind in layout.items()])
            rgb = colours(rows, fields)
            for name, values in zip(AXES + COLOURS, [*part.points.T, *rgb.T], strict=True):
                records[name] = values
            for name, written in properties.items():
                records[written] = fields[name]
            rounded |= {name for name in properties if _loses_digits(fields[name])}
            file.write(records.data)
    if rounded:
        log.warning(f"{destination}: PLY has no 64-bit integers, so {', '.join(sorted(rounded))} lost some digits.")


def _ply_type(dtype: np.dtype) -> str:
    kind = f"{dtype.kind}{dtype.itemsize}"
    return kind if kind in _TYPES else {"b1": "u1", "f2": "f4"}.get(kind, "f8")


def _loses_digits(values: np.ndarray) -> bool:
    """Return whether these are integers that a double may not hold exactly."""
    return values.dtype.kind in "iu" and values.itemsize == 8 and max(int(values.max()), -int(values.min())) > 2**53
