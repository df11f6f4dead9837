"""What a cloud is labelled with besides its classes: instance ids, and the targets of a regression.

They travel as fields of a prepared cloud, so that crops and augmentations keep them with their points. None of them is
an input of the network. NaN means that a point's annotation is unknown.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data.geometry.downsample import finite_means
from sparse_nonlocal.errors import UserError

INSTANCE_FIELD = "_instance"  # 0 for no instance, and otherwise a number from 1 within the scene
MAX_INSTANCES = 2**24  # in one file, which float32 counts exactly
NO_DATA = (-999, -9999, -32768, -99999, -999999)  # what GIS software writes for a missing value
HUGE = 1e30  # Other software writes the largest float.

Fields = dict[str, np.ndarray]


def target_key(name: str) -> str:
    """Return the name of a regression target among a prepared cloud's fields, and among the field statistics."""
    return f"target.{name}"


def annotation_keys(settings: SceneSettings) -> list[str]:
    """Return the names that `settings.annotation_fields` have in a prepared cloud."""
    return [*([INSTANCE_FIELD] if settings.instance_field else []), *map(target_key, settings.target_field)]


def row_annotations(fields: Mapping[str, np.ndarray], settings: SceneSettings) -> tuple[Fields, Counter[str]]:
    """Return a scene's annotations `[rows]` by their keys, and counts of the values that are missing.

    Targets are float64, since a time or an altitude may vary only in digits that float32 lacks.
    """
    if missing := [name for name in settings.annotation_fields if name not in fields]:
        raise UserError(f"The cloud has no field {missing[0]!r}, which {settings.truth_fields[missing[0]]} names.")
    found = {INSTANCE_FIELD: instance_numbers(fields[settings.instance_field])} if settings.instance_field else {}
    found |= {target_key(name): known_values(fields[name]) for name in settings.target_field}
    unknown = zip(settings.annotation_fields, (int(np.isnan(values).sum()) for values in found.values()), strict=True)
    return found, Counter({f"points ignored whose {name} is missing": count for name, count in unknown})


def instance_numbers(ids: np.ndarray) -> np.ndarray:
    """Number the positive `ids` `[rows]` from 1. Any other id means no instance, and becomes 0.

    So does a missing id, as lidR writes it, unless the file has other ids for that purpose. It is then unknown.
    """
    ids = ids if ids.dtype.kind in "iu" else known_values(ids)
    is_missing = np.isnan(ids)
    if (ids[~is_missing] % 1).any():
        raise UserError("Instance ids must be whole numbers. Check data.instance_field, or see task=regression.")
    numbers, is_instance = np.zeros(len(ids), np.float32), ids > 0
    distinct, inverse = np.unique(ids[is_instance], return_inverse=True)
    if len(distinct) >= MAX_INSTANCES:
        raise UserError(f"The file has over {MAX_INSTANCES:,} instances. Check data.instance_field.")
    numbers[is_instance] = inverse + 1
    numbers[is_missing] = np.nan if (ids <= 0).any() or not is_instance.any() else 0
    return numbers


def known_values(values: np.ndarray) -> np.ndarray:
    """Return `values` `[n]` as float64, with NaN for those that stand for a missing value."""
    values = np.where(np.abs(values.astype(float)) < HUGE, values, np.nan).astype(float)
    is_code = np.isin(values, NO_DATA)
    # A depth of -999 among others like it is a measurement.
    values[is_code & (values < 2 * np.nanmin(values[~is_code], initial=0))] = np.nan
    return values


def merged_annotations(annotations: Fields, merged_into: np.ndarray) -> Fields:
    """Give each downsampled point the mean of its rows' known targets, and the highest of their instance numbers."""
    counts = np.bincount(merged_into)
    merged = {key: finite_means(rows, merged_into, counts) for key, rows in annotations.items()}
    if INSTANCE_FIELD in merged:
        np.fmax.at(merged[INSTANCE_FIELD], merged_into, annotations[INSTANCE_FIELD])
    return merged


def count_annotated(annotations: Fields) -> int:
    """Count the rows that belong to an instance, or have a target."""
    masks = [values > 0 if key == INSTANCE_FIELD else ~np.isnan(values) for key, values in annotations.items()]
    return int(np.count_nonzero(np.any(masks, 0))) if masks else 0


def is_known(fields: Mapping[str, np.ndarray]) -> np.ndarray | None:
    """Return a mask `[points]` of the points with a known annotation, or None if a cloud's `fields` hold none."""
    masks = [~np.isnan(values) for key, values in fields.items() if key.startswith((INSTANCE_FIELD, target_key("")))]
    return np.any(masks, 0) if masks else None
