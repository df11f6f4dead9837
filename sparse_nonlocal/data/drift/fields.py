"""Fields on another scale than in training, or blank."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.config.data import DataSettings, SceneSettings
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.drift.reference import UNRECORDED, Reference
from sparse_nonlocal.data.findings import Finding
from sparse_nonlocal.data.input_stats import BANDS, FIELD_FACTOR, INTENSITIES, InputStats

COLOUR_DEPTHS = (1, 255, 65_535)  # the brightest value of each
COLOUR_FACTOR = 4  # by up to this, a scene may simply be darker or brighter
FIELD_DEVIATIONS = 3  # how far beyond every training file's mean an input's may be


class Rescaling(NamedTuple):
    """A field's correction. A factor of NaN makes it missing, which a network takes for the training mean."""

    factor: float
    shift: float = 0


def field_corrections(
    reference: Reference, traits: InputStats, settings: DataSettings, survey_stats: Callable[[], InputStats] = dict
) -> tuple[dict[str, Rescaling], list[Finding]]:
    """The correction of each field that needs one. That for `survey_stats` is preferred, so no seam shows."""
    rescalings, findings = dict[str, Rescaling](), []
    for field in settings.fields:
        if f"{field}.mean" not in traits or field not in reference.statistics:
            continue
        low, high, mean, deviation = (traits[f"{field}.{key}"] for key in ("low", "high", "mean", "deviation"))
        least, most = _known(reference, field, "low")[0], _known(reference, field, "high")[1]
        trained = f"ran from {least:,.5g} to {most:,.5g} in training"
        if not traits[f"{field}.varies"] and _always_varied(reference, field, settings):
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
            if is_given or not (own := _rescaling(reference, field, traits, settings)):
                findings.append(Finding(field, "unlike", f"{seen}. If that is another scale, set data.field_scale."))
                continue
            factor, shift = shared = _rescaling(reference, field, survey_stats(), settings) or own
            rescalings[field] = shared if fits(reference, field, factor * mean + shift, factor * deviation) else own
            action = f"so it is rescaled to match. To prevent that, set 'data.field_scale={{{field}:1}}'."
            findings.append(Finding(field, "corrected", f"{seen}, {action}"))
    return rescalings, findings


def with_rescaled_fields(cloud: Cloud, rescalings: dict[str, Rescaling]) -> Cloud:
    fields = {name: cloud.fields[name] * np.float32(a) + np.float32(b) for name, (a, b) in rescalings.items()}
    return Cloud(cloud.points, cloud.fields | fields)


def fits(reference: Reference, field: str, mean: float, deviation: float) -> bool:
    """Whether values with this mean and deviation are on the training data's scale."""
    (lowest, highest), (least, most) = _known(reference, field, "mean"), _known(reference, field, "deviation")
    factor = FIELD_FACTOR * (1 if reference.traits else UNRECORDED)
    smallest, largest = math.hypot(np.clip(0, lowest, highest), least), math.hypot(max(-lowest, highest), most)
    is_shifted = max(lowest - mean, mean - highest) > FIELD_DEVIATIONS * reference.statistics[field][1]
    return not is_shifted and smallest / factor <= math.hypot(mean, deviation) <= largest * factor


def _rescaling(reference: Reference, field: str, traits: InputStats, settings: DataSettings) -> Rescaling | None:
    """What brings a field that depends on the sensor to the training data's scale."""
    (target_mean, target_deviation), mean = reference.statistics[field], traits.get(f"{field}.mean", 0)
    deviation = traits.get(f"{field}.deviation", 0)
    if field not in (*INTENSITIES, *BANDS) or not (size := math.hypot(mean, deviation)):
        return None
    factor = math.hypot(target_mean, target_deviation) / size
    if field in BANDS:  # the bit depth gives the exact factor, and an object may have any colour
        new, old = map(_colour_depth, (_known(reference, field, "high")[1], traits[f"{field}.high"]))
        if 1 / COLOUR_FACTOR < factor * old / new < COLOUR_FACTOR or not isinstance(settings, SceneSettings):
            return Rescaling(new / old) if new != old else None
    if min(traits[f"{field}.low"], _known(reference, field, "low")[0]) >= 0 and (
        not deviation or 1 / 2 < factor * deviation / target_deviation < 2
    ):
        return Rescaling(factor)
    factor = target_deviation / (deviation or 1)
    return Rescaling(factor, target_mean - factor * mean)


def _colour_depth(brightest: float) -> int:
    return next((depth for depth in COLOUR_DEPTHS if brightest <= 2 * depth), COLOUR_DEPTHS[-1])


def _known(reference: Reference, field: str, figure: str) -> list[float]:
    """The range of a figure among the training files, which is estimated if the checkpoint has no traits."""
    mean, deviation = reference.statistics[field]
    pooled = {"low": mean - 2 * deviation, "high": mean + 2 * deviation, "mean": mean, "deviation": deviation}
    return reference.traits.get(f"{field}.{figure}", [pooled.get(figure, deviation != 1)] * 2)


def _always_varied(reference: Reference, field: str, settings: DataSettings) -> bool:
    return bool(_known(reference, field, "varies")[0] and (reference.traits or isinstance(settings, SceneSettings)))
