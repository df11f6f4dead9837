"""Brings a file's rows, units and fields to the conventions of the model."""

from collections.abc import Collection, Mapping

import numpy as np

from sparse_nonlocal.config.data import METRES, DataSettings, SceneSettings
from sparse_nonlocal.data.asprs import CLASSIFICATION
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.crs import Units
from sparse_nonlocal.data.input_stats import BANDS, FIELD_FACTOR, INTENSITIES, typical_values
from sparse_nonlocal.data.transforms import UPRIGHT, with_blank_fields
from sparse_nonlocal.errors import UserError

WITHHELD = "withheld"


def present_codes(fields: Mapping[str, np.ndarray], settings: SceneSettings) -> np.ndarray | None:
    """Return the class codes `[rows]` that a file already has, from `data.label_field` or `classification`."""
    return fields.get(settings.label_field or CLASSIFICATION, fields.get(CLASSIFICATION))


def left_out(cloud: Cloud, codes: np.ndarray | None, settings: SceneSettings, noise: Collection[int]) -> np.ndarray:
    """Return a mask `[rows]` of the rows that are flagged as withheld, or have codes in `data.leave_out` or `noise`."""
    rows = cloud.fields[WITHHELD] > 0 if WITHHELD in cloud.fields else np.zeros(len(cloud.points), bool)
    return rows if codes is None else rows | np.isin(codes, [*settings.leave_out, *noise])


def varies(values: np.ndarray) -> bool:
    """Return whether `values` `[n]` hold at least two different numbers, apart from NaN."""
    return bool(len(values) and np.fmax.reduce(values) > np.fmin.reduce(values))


def with_model_fields(cloud: Cloud, settings: SceneSettings) -> Cloud:
    """Keep the model's fields. An optional one is blank if it is absent or constant, as LAS stores a missing field."""
    missing = [name for name in settings.optional_fields if not varies(cloud.fields.get(name, np.zeros(0)))]
    fields = with_blank_fields(cloud, missing).fields
    return Cloud(cloud.points, {name: fields[name] for name in settings.fields})


def units_of(stated: Units, settings: SceneSettings) -> Units:
    """Combine the units that a file states with the settings, which take precedence.

    Heights are in the horizontal unit unless the file or the settings say otherwise.
    """
    horizontal = METRES.get(settings.unit, stated.horizontal)
    return Units(horizontal, METRES.get(settings.z_unit, stated.vertical) or horizontal)


def to_model(stated: Units, settings: SceneSettings, model_unit: float | None) -> np.ndarray:
    """Return the `[3, 3]` matrix for which `points @ matrix` has z up and is in the model's unit.

    `model_unit` is that unit's length in metres. If it is unknown, lengths are converted only when the settings name a
    unit: to metres if `data.unit` is set, and otherwise to the file's horizontal unit.
    """
    units = units_of(stated, settings)
    if model_unit is None:
        if settings.unit == settings.z_unit == "auto":
            return UPRIGHT[settings.up_axis]
        model_unit = 1.0 if settings.unit != "auto" else units.horizontal or 1.0
    horizontal, vertical = ((unit or model_unit) / model_unit for unit in units)
    return UPRIGHT[settings.up_axis] * [horizontal, horizontal, vertical]


def match_field_scales(tile: Cloud, neighbour: Cloud, settings: DataSettings) -> Cloud:
    """Return `neighbour` with its sensor-dependent fields on the scale of `tile`, where they differ."""
    fields = dict(neighbour.fields)
    for name in fields.keys() & {*settings.standardize, *INTENSITIES, *BANDS}:
        ours, theirs = typical_values(tile.fields[name]), typical_values(fields[name])
        smaller, larger = sorted(np.hypot(values.mean(), values.std()) for values in (ours, theirs))
        if larger > FIELD_FACTOR * smaller:
            fields[name] = ((fields[name] - theirs.mean()) / (theirs.std() or 1) * ours.std() + ours.mean()).astype("f")
    return Cloud(neighbour.points, fields)


def rescaled(cloud: Cloud, settings: DataSettings) -> Cloud:
    """Apply `data.field_scale` and `data.standardize` to a cloud's fields."""
    fields = {name: cloud.fields[name] * np.float32(factor) for name, factor in (settings.field_scale or {}).items()}
    for name in settings.standardize:
        typical = typical_values(cloud.fields[name])
        fields[name] = (cloud.fields[name] - np.float32(typical.mean())) / np.float32(typical.std() or 1)
    return Cloud(cloud.points, cloud.fields | fields)


def checked_copy(cloud: Cloud, names: list[str]) -> Cloud:
    """Validate and copy a cloud that a program passes in, which must have the fields `names`.

    Other numeric fields are kept too, because they may mark rows to leave out.
    """
    points = np.array(cloud.points, np.float64)
    if points.ndim != 2 or points.shape[1] != 3:
        raise UserError(f"A cloud's points must have the shape [rows, 3], not {list(points.shape)}.")
    fields = {name: np.asarray(values) for name, values in cloud.fields.items() if np.shape(values) == (len(points),)}
    if missing := [name for name in names if name not in fields]:
        raise UserError(f"The model needs the field {missing[0]!r}, with one value for each point.")
    return Cloud(
        points, {name: values for name, values in fields.items() if name in names or values.dtype.kind in "biuf"}
    )
