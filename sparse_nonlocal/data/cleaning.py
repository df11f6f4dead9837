"""What brings a file's own conventions to the model's: its rows, its units and its fields."""

from collections.abc import Collection, Mapping

import numpy as np

from sparse_nonlocal.config.data import METRES, DataSettings, SceneSettings
from sparse_nonlocal.data.asprs import CLASSIFICATION
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.crs import Units
from sparse_nonlocal.data.input_stats import BANDS, FIELD_FACTOR, INTENSITIES, typical_values
from sparse_nonlocal.data.transforms import UPRIGHT
from sparse_nonlocal.errors import UserError

WITHHELD = "withheld"


def present_codes(fields: Mapping[str, np.ndarray], settings: SceneSettings) -> np.ndarray | None:
    """The codes that a file already has."""
    return fields.get(settings.label_field or CLASSIFICATION, fields.get(CLASSIFICATION))


def left_out(cloud: Cloud, codes: np.ndarray | None, settings: SceneSettings, noise: Collection[int]) -> np.ndarray:
    """The rows that are withheld, as the LAS standard has it, or whose codes are in `data.leave_out` or `noise`."""
    rows = cloud.fields[WITHHELD] > 0 if WITHHELD in cloud.fields else np.zeros(len(cloud.points), bool)
    return rows if codes is None else rows | np.isin(codes, [*settings.leave_out, *noise])


def units_of(stated: Units, settings: SceneSettings) -> Units:
    """The settings win over the file. Heights are in the horizontal unit unless either says otherwise."""
    horizontal = METRES.get(settings.unit, stated.horizontal)
    return Units(horizontal, METRES.get(settings.z_unit, stated.vertical) or horizontal)


def to_model(stated: Units, settings: SceneSettings, model_unit: float | None) -> np.ndarray:
    """The matrix that turns a file's points upright, and into `model_unit`, which is in metres.

    Where that is not known, only a setting converts: to metres if it names the horizontal unit.
    """
    units = units_of(stated, settings)
    if model_unit is None:
        if settings.unit == settings.z_unit == "auto":
            return UPRIGHT[settings.up_axis]
        model_unit = 1.0 if settings.unit != "auto" else units.horizontal or 1.0
    horizontal, vertical = ((unit or model_unit) / model_unit for unit in units)
    return UPRIGHT[settings.up_axis] * [horizontal, horizontal, vertical]


def on_the_scale_of(own: Cloud, other: Cloud, settings: DataSettings) -> Cloud:
    """`other`, ready to be rescaled together with `own`. Only a field on another scale is changed."""
    fields = dict(other.fields)
    for name in fields.keys() & {*settings.standardize, *INTENSITIES, *BANDS}:
        ours, theirs = typical_values(own.fields[name]), typical_values(fields[name])
        smaller, larger = sorted(np.hypot(values.mean(), values.std()) for values in (ours, theirs))
        if larger > FIELD_FACTOR * smaller:
            fields[name] = ((fields[name] - theirs.mean()) / (theirs.std() or 1) * ours.std() + ours.mean()).astype("f")
    return Cloud(other.points, fields)


def rescaled(cloud: Cloud, settings: DataSettings) -> Cloud:
    fields = {name: cloud.fields[name] * np.float32(factor) for name, factor in (settings.field_scale or {}).items()}
    for name in settings.standardize:
        typical = typical_values(cloud.fields[name])
        fields[name] = (cloud.fields[name] - np.float32(typical.mean())) / np.float32(typical.std() or 1)
    return Cloud(cloud.points, cloud.fields | fields)


def checked_copy(cloud: Cloud, names: list[str]) -> Cloud:
    """Of a cloud that a program gives. Further fields are kept if they can mark rows to leave out."""
    points = np.array(cloud.points, np.float64)
    if points.ndim != 2 or points.shape[1] != 3:
        raise UserError(f"A cloud's points have the shape [rows, 3], not {list(points.shape)}.")
    fields = {name: np.asarray(values) for name, values in cloud.fields.items() if np.shape(values) == (len(points),)}
    if missing := [name for name in names if name not in fields]:
        raise UserError(f"The model needs the field {missing[0]!r}, with one value for each point.")
    return Cloud(
        points, {name: values for name, values in fields.items() if name in names or values.dtype.kind in "biuf"}
    )
