"""Detects and corrects fields that are constant, or on another scale than in training."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.config.data import DataSettings, SceneSettings
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.drift.reference import UNRECORDED, Reference
from sparse_nonlocal.data.findings import Finding
from sparse_nonlocal.data.input_stats import BANDS, FIELD_FACTOR, INTENSITIES, InputStats

COLOUR_DEPTHS = (1, 255, 65_535)  # The value of full brightness at each depth.
COLOUR_FACTOR = 4  # Up to this factor, a scene may simply be darker or brighter.
FIELD_DEVIATIONS = 3  # How many standard deviations an input's mean may lie outside the training files' means.


class Rescaling(NamedTuple):
    """A field's correction, `factor * value + shift`.

    A factor of NaN marks the field as missing, so that the network gets the training mean.
    """

    factor: float
    shift: float = 0


def field_corrections(
    reference: Reference, stats: InputStats, settings: DataSettings, survey_stats: Callable[[], InputStats] = dict
) -> tuple[dict[str, Rescaling], list[Finding]]:
    """Return the correction of each field that needs one, and the findings to report.

    `stats` describe the input. `survey_stats` gives the statistics of its survey, whose correction is preferred so that
    no seam shows between tiles.
    """
    rescalings, findings = dict[str, Rescaling](), []
    for field in settings.fields:
        if f"{field}.mean" not in stats or field not in reference.statistics:
            continue
        low, high, mean, deviation = (stats[f"{field}.{key}"] for key in ("low", "high", "mean", "deviation"))
        least, most = _training_range(reference, field, "low")[0], _training_range(reference, field, "high")[1]
        trained = f"ran from {least:,.5g} to {most:,.5g} in training"
        if not stats[f"{field}.varies"] and field not in settings.required_fields:
            continue
        if not stats[f"{field}.varies"] and _always_varied(reference, field, settings):
            is_blank = field in INTENSITIES or not least <= mean <= most or not mean
            action = "The training mean stands in for it. " if is_blank else ""
            message = (
                f"its {field} is the same everywhere ({mean:,.5g}) or missing, and {trained}. {action}"
                f"Export the files with their {field}, or train a model without it in data.features."
            )
            rescalings |= {field: Rescaling(math.nan)} if is_blank else {}
            findings.append(Finding(f"constant {field}", "unlike", message))
        elif field not in settings.standardize and not fits(reference, field, mean, deviation):
            seen = f"its {field} runs from {low:,.5g} to {high:,.5g}, and {trained}"
            is_given = "field_scale" in reference.given and field in (settings.field_scale or {})
            if is_given or not (of_input := _rescaling(reference, field, stats, settings)):
                findings.append(Finding(field, "unlike", f"{seen}. If that is another scale, set data.field_scale."))
                continue
            factor, shift = shared = _rescaling(reference, field, survey_stats(), settings) or of_input
            rescalings[field] = (
                shared if fits(reference, field, factor * mean + shift, factor * deviation) else of_input
            )
            action = f"so it is rescaled to match. To prevent that, set 'data.field_scale={{{field}:1}}'."
            findings.append(Finding(field, "corrected", f"{seen}, {action}"))
    return rescalings, findings


def with_rescaled_fields(cloud: Cloud, rescalings: dict[str, Rescaling]) -> Cloud:
    """Apply each field's correction."""
    fields = {name: cloud.fields[name] * np.float32(a) + np.float32(b) for name, (a, b) in rescalings.items()}
    return Cloud(cloud.points, cloud.fields | fields)


def fits(reference: Reference, field: str, mean: float, deviation: float) -> bool:
    """Return whether a field with this mean and standard deviation is on the training data's scale."""
    (lowest, highest), (least, most) = (
        _training_range(reference, field, "mean"),
        _training_range(reference, field, "deviation"),
    )
    factor = FIELD_FACTOR * (1 if reference.ranges else UNRECORDED)
    smallest, largest = math.hypot(np.clip(0, lowest, highest), least), math.hypot(max(-lowest, highest), most)
    is_shifted = max(lowest - mean, mean - highest) > FIELD_DEVIATIONS * reference.statistics[field][1]
    return not is_shifted and smallest / factor <= math.hypot(mean, deviation) <= largest * factor


def _rescaling(reference: Reference, field: str, stats: InputStats, settings: DataSettings) -> Rescaling | None:
    """Return the correction that brings a sensor-dependent field to the training data's scale, if there is one."""
    (target_mean, target_deviation), mean = reference.statistics[field], stats.get(f"{field}.mean", 0)
    deviation = stats.get(f"{field}.deviation", 0)
    if field not in (*INTENSITIES, *BANDS) or not (size := math.hypot(mean, deviation)):
        return None
    factor = math.hypot(target_mean, target_deviation) / size
    if field in BANDS:  # The bit depth gives the exact factor, whereas the mean depends on the colours shown.
        new, old = map(_colour_depth, (_training_range(reference, field, "high")[1], stats[f"{field}.high"]))
        if 1 / COLOUR_FACTOR < factor * old / new < COLOUR_FACTOR or not isinstance(settings, SceneSettings):
            return Rescaling(new / old) if new != old else None
    if min(stats[f"{field}.low"], _training_range(reference, field, "low")[0]) >= 0 and (
        not deviation or 1 / 2 < factor * deviation / target_deviation < 2
    ):
        return Rescaling(factor)
    factor = target_deviation / (deviation or 1)
    return Rescaling(factor, target_mean - factor * mean)


def _colour_depth(brightest: float) -> int:
    return next((depth for depth in COLOUR_DEPTHS if brightest <= 2 * depth), COLOUR_DEPTHS[-1])


def _training_range(reference: Reference, field: str, key: str) -> list[float]:
    """Return a statistic's range among the training files, or an estimate if the checkpoint lacks it."""
    mean, deviation = reference.statistics[field]
    pooled = {"low": mean - 2 * deviation, "high": mean + 2 * deviation, "mean": mean, "deviation": deviation}
    return reference.ranges.get(f"{field}.{key}", [pooled.get(key, deviation != 1)] * 2)


def _always_varied(reference: Reference, field: str, settings: DataSettings) -> bool:
    return bool(
        _training_range(reference, field, "varies")[0] and (reference.ranges or isinstance(settings, SceneSettings))
    )
