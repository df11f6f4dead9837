"""Where each field of a LAS file is stored, and how to decode it alone."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sparse_nonlocal.data.formats.columns import AXES, standard_names

if TYPE_CHECKING:
    import laspy

# LAZ compresses point formats 6 to 10 in layers, which can be skipped one by one. Those that are not listed here are
# named after their only dimension.
_LAYERS = {
    "XY_RETURNS_CHANNEL": ("return_number", "number_of_returns", "scanner_channel"),
    "FLAGS": ("synthetic", "key_point", "withheld", "overlap", "scan_direction_flag", "edge_of_flight_line"),
    "RGB": ("red", "green", "blue"),
}


class LasField(NamedTuple):
    """One scalar field of a LAS file."""

    dimension: str  # The dimension's name, as the file spells it.
    part: int | None  # The element's index, if the dimension is an array.
    no_data: np.generic | None  # The stored value that means "missing", before scale and offset.

    def decode(self, chunk: laspy.ScaleAwarePointRecord) -> np.ndarray:
        """Return the field's values `[rows]` in a chunk. If it has a `no_data` value, that becomes NaN."""
        part = slice(None) if self.part is None else (slice(None), self.part)
        values = np.asarray(chunk[self.dimension])[part]
        if self.no_data is None:
            return values
        values = values.astype(np.result_type(values, np.float32))
        values[chunk.array[self.dimension][part] == self.no_data] = np.nan
        return values


def las_fields(header: laspy.LasHeader) -> dict[str, LasField]:
    """Return the file's fields other than x, y and z, by their names in `Cloud.fields`."""
    # Without a data type, a description's options are a count of bytes and not flags.
    no_data = {entry.format_name(): entry.no_data for entry in extra_descriptions(header) if entry.data_type}
    names, fields = [], []
    for info in header.point_format.dimensions:
        missing = None if info.is_standard else no_data.get(info.name)
        for part in range(info.num_elements) if info.num_elements > 1 else [None]:
            names.append(info.name if part is None else f"{info.name}_{part}")
            fields.append(LasField(info.name, part, None if missing is None else missing[part or 0]))
    return {name: field for name, field in zip(standard_names(names), fields, strict=True) if name not in AXES}


def extra_descriptions(header: laspy.LasHeader) -> list[laspy.vlrs.known.ExtraBytesStruct]:
    """Return the description of each extra dimension, from all of the header's Extra Bytes records."""
    return [entry for record in header.vlrs.get("ExtraBytesVlr") for entry in record.extra_bytes_structs]


def needed_layers(header: laspy.LasHeader, fields: Iterable[LasField]) -> laspy.DecompressionSelection:
    """Return the LAZ layers that must be decompressed to get the coordinates and `fields`."""
    from laspy import DecompressionSelection as Layers

    layer_of = {name.lower(): layer for name, layer in Layers.__members__.items()}
    layer_of |= {dimension: Layers[layer] for layer, dimensions in _LAYERS.items() for dimension in dimensions}
    layer_of |= dict.fromkeys(header.point_format.extra_dimension_names, Layers.ALL_EXTRA_BYTES)
    layers = Layers.XY_RETURNS_CHANNEL | Layers.Z
    for field in fields:
        layers |= layer_of.get(field.dimension, Layers.all())
    return layers
