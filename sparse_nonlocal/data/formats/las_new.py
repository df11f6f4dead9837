"""Writes a labelled cloud of another format as a new LAS 1.4 or LAZ file."""

from collections.abc import Iterator
from pathlib import Path

import laspy
import numpy as np

from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import AXES, COLOURS, finite_bounds, is_numeric
from sparse_nonlocal.data.formats.labelling import Labelling, check_columns, code_field, painter
from sparse_nonlocal.data.formats.las import row_chunks
from sparse_nonlocal.data.formats.las_writing import (
    add_dimension,
    check_las_codes,
    describe_dimensions,
    holds_losslessly,
    reserved_names,
    write_las,
)
from sparse_nonlocal.data.formats.names import LAS_NAME_BYTES, LAS_SPELLINGS, field_name, header_names, rename_columns
from sparse_nonlocal.data.formats.provenance import fields_to_note, note_in_las
from sparse_nonlocal.errors import UserError

_WANTED_STEPS = 1e7  # Steps across the cloud, which match float32's precision. More would only make a LAZ file larger.
_MAX_STEPS = 4e9  # A coordinate has 32 bits.
_COARSEST_SCALE = 0.01


def write_new_las(labelling: Labelling, destination: Path) -> None:
    """Write a source that is not LAS or LAZ as one.

    LAS cannot store NaN coordinates, so such rows are moved to the lowest corner and marked as withheld.
    """
    source, columns = labelling.source, labelling.columns
    cloud = labelling.read(source)
    fields = {name: values for name, values in cloud.fields.items() if is_numeric(values)}
    source_colours = {name: fields.pop(name) for name in COLOURS} if set(COLOURS) <= set(fields) else {}
    colours = painter(labelling, [source_colours] if source_colours else [], 65_535)
    is_finite = np.isfinite(cloud.points).all(axis=1)
    bounds = finite_bounds(cloud.points) if len(cloud.points) else np.zeros((2, 3))

    with naming_file(source):
        check_columns(columns, len(cloud.points))
        columns = rename_columns(columns, fields)
        header = laspy.LasHeader(version="1.4", point_format=8 if "nir" in fields else 7)
        header.global_encoding.wkt = True  # These point formats require it, with or without a CRS.
        header.scales, header.offsets = _scales(bounds), bounds.mean(axis=0).round()
        dimensions = _assign_dimensions(header, fields | columns, code_field(columns), is_finite)
        note_in_las(header, set(map(field_name, fields_to_note(source, columns, labelling.predicted))))

    def chunks() -> Iterator[laspy.PackedPointRecord]:
        for rows in row_chunks(len(is_finite)):
            chunk = laspy.PackedPointRecord.zeros(rows.stop - rows.start, header.point_format)
            points = np.where(is_finite[rows, None], cloud.points[rows], bounds[0])
            steps = np.rint((points - header.offsets) / header.scales)
            rgb = colours(rows, cloud.select(rows).fields)
            for name, values in zip(("X", "Y", "Z", *COLOURS), [*steps.T, *rgb.T], strict=True):
                chunk[name] = values
            chunk["return_number"] = chunk["number_of_returns"] = np.ones(len(chunk), np.uint8)  # LAS counts from 1.
            for name, values in dimensions.items():
                chunk[name] = values[rows].astype(header.point_format.dimension_by_name(name).dtype or np.uint8)
            chunk["withheld"] = np.asarray(chunk["withheld"]) | ~is_finite[rows]
            yield chunk

    write_las(destination, header, chunks())


def _scales(bounds: np.ndarray) -> np.ndarray:
    """Choose a power of ten for each axis, such as a micrometre for a room or a tenth of a millimetre for a tile."""
    extent = np.maximum(bounds[1] - bounds[0], 0.01)
    wanted = np.minimum(np.floor(np.log10(extent / _WANTED_STEPS)), -3)
    scales = 10 ** np.maximum(wanted, np.ceil(np.log10(extent / _MAX_STEPS)))
    if scales.max() > _COARSEST_SCALE:
        raise UserError(
            f"The file's points span {extent.max():.3g}, too far for LAS to keep them apart. Write a PLY file instead."
        )
    return scales


def _assign_dimensions(
    header: laspy.LasHeader, fields: dict[str, np.ndarray], field: str | None, is_finite: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the values to write, by dimension. `field` names the class codes, if there are any.

    A field that no standard dimension holds without loss is added to the header as an extra dimension.
    """
    point_format = header.point_format
    standard = {info.name: info for info in point_format.dimensions if info.name not in COLOURS}
    placed = {
        name: name
        for name, values in fields.items()
        if name in standard and (name == field or holds_losslessly(values, standard[name]))
    }
    extra = [name for name in fields if name not in placed]
    names = header_names(extra, LAS_NAME_BYTES, {*AXES, *reserved_names(point_format)})
    placed |= {name: LAS_SPELLINGS.get(written, written) for name, written in zip(extra, names, strict=True)}
    types = {name: np.dtype(np.int32) if name == field else fields[name].dtype for name in extra}
    describe_dimensions(header, [add_dimension(point_format, placed[name], types[name]) for name in extra])

    dimensions = {placed[name]: values for name, values in fields.items()}
    if field is not None:
        # A row without finite coordinates has no prediction, and its stand-in code need not fit the dimension.
        codes, info = fields[field], point_format.dimension_by_name(placed[field])
        dimensions[info.name] = np.where(is_finite | ((info.min <= codes) & (codes <= info.max)), codes, 0)
        check_las_codes(dimensions[info.name], point_format, info.name)
    return dimensions
