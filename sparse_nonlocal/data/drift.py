"""Data drift: how an input differs from a model's training data, and the correction where there is one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparse_nonlocal.config.data import METRES, DataSettings, SceneSettings
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.findings import Finding
from sparse_nonlocal.data.traits import BANDS, FIELD_FACTOR, INTENSITIES, Extremes, Traits
from sparse_nonlocal.data.transforms import UPRIGHT
from sparse_nonlocal.errors import UserError

COLOUR_DEPTHS = (1, 255, 65_535)  # the brightest value of each
# How far beyond every training file an input may be.
FIELD_DEVIATIONS = 3
SPARSER, DENSER = 2.5, 5
USUAL_FACTOR = 2
UNRECORDED = 1.5  # a further allowance for a checkpoint without traits
# How many times as much smooth floor another axis must give to be up, and then one of its two directions.
AXIS_FACTOR, UPWARD_FACTOR, DOWNWARD_FACTOR = 3, 1.2, 2
# In metres above the terrain. A hundredth of a scene's points may well be `TALL`, and are seldom `TOO_TALL`.
TALL, TOO_TALL = 25, 45
INSISTING_KEYS = ("up_axis", "unit", "z_unit", "field_scale", "leave_out")
FOOT = METRES["ft"]


class Rescaling(NamedTuple):
    """A field's correction. A factor of NaN makes it missing, which a network takes for the training mean."""

    factor: float
    shift: float = 0


@dataclass(frozen=True)
class DriftCheck:
    """What a checkpoint knows of its training data. It never corrects the data keys that the user has `given`."""

    traits: Extremes
    statistics: dict[str, list[float]]  # each field's mean and deviation
    given: tuple[str, ...] = ()

    def geometry(
        self, traits: Traits, settings: SceneSettings, unit: float | None
    ) -> tuple[dict[str, str], Finding] | None:
        """The data keys that correct the first fault of a scene's axes or units. `unit` is the model's, in metres.

        Raises a `UserError` if there is a fault whose correction is not clear.
        """
        found = self._up_axis(traits, settings) or self._stated_units(traits, settings, unit)
        if not (found := found or self._feet(traits, settings, unit)):
            return None
        changes, evidence = found
        key, value = next(iter(changes.items()))
        insisted = getattr(settings, key).replace("auto", "m")
        message = f"{evidence}, so it is read as with data.{key}={value}. To prevent that, set data.{key}={insisted}."
        return changes, Finding(key, "corrected", message)

    def fields(
        self, traits: Traits, settings: DataSettings, survey_traits: Callable[[], Traits] = dict
    ) -> tuple[dict[str, Rescaling], list[Finding]]:
        """The correction of each field that needs one. That for `survey_traits` is preferred, so no seam shows."""
        rescalings, findings = dict[str, Rescaling](), []
        for field in settings.fields:
            if f"{field}.mean" not in traits or field not in self.statistics:
                continue
            low, high, mean, deviation = (traits[f"{field}.{key}"] for key in ("low", "high", "mean", "deviation"))
            least, most = self._known(field, "low")[0], self._known(field, "high")[1]
            trained = f"ran from {least:,.5g} to {most:,.5g} in training"
            if not traits[f"{field}.varies"] and self._always_varied(field, settings):
                is_blank = field in INTENSITIES or not least <= mean <= most or not mean
                action = "The training mean stands in for it. " if is_blank else ""
                message = (
                    f"its {field} is the same everywhere ({mean:,.5g}) or missing, and {trained}. {action}"
                    f"Export the files with their {field}, or train a model without it in data.features."
                )
                rescalings |= {field: Rescaling(math.nan)} if is_blank else {}
                findings.append(Finding(f"constant {field}", "unlike", message))
            elif field not in settings.standardize and not self._fits(field, mean, deviation):
                seen = f"its {field} runs from {low:,.5g} to {high:,.5g}, and {trained}"
                is_given = "field_scale" in self.given and field in (settings.field_scale or {})
                if is_given or not (own := self._rescaling(field, traits)):
                    findings.append(
                        Finding(field, "unlike", f"{seen}. If that is another scale, set data.field_scale.")
                    )
                    continue
                factor, shift = shared = self._rescaling(field, survey_traits()) or own
                rescalings[field] = shared if self._fits(field, factor * mean + shift, factor * deviation) else own
                action = f"so it is rescaled to match. To prevent that, set 'data.field_scale={{{field}:1}}'."
                findings.append(Finding(field, "corrected", f"{seen}, {action}"))
        return rescalings, findings

    def _fits(self, field: str, mean: float, deviation: float) -> bool:
        """Whether values with this mean and deviation are on the training data's scale."""
        (lowest, highest), (least, most) = self._known(field, "mean"), self._known(field, "deviation")
        factor = FIELD_FACTOR * (1 if self.traits else UNRECORDED)
        smallest, largest = math.hypot(np.clip(0, lowest, highest), least), math.hypot(max(-lowest, highest), most)
        is_shifted = max(lowest - mean, mean - highest) > FIELD_DEVIATIONS * self.statistics[field][1]
        return not is_shifted and smallest / factor <= math.hypot(mean, deviation) <= largest * factor

    def _rescaling(self, field: str, traits: Traits) -> Rescaling | None:
        """What brings a field that depends on the sensor to the training data's scale."""
        (target_mean, target_deviation), mean = self.statistics[field], traits.get(f"{field}.mean", 0)
        deviation = traits.get(f"{field}.deviation", 0)
        if field not in (*INTENSITIES, *BANDS) or not (size := math.hypot(mean, deviation)):
            return None
        factor = math.hypot(target_mean, target_deviation) / size
        if field in BANDS:  # a dark or a red scene is no fault, so only the bit depth is corrected
            new, old = map(_colour_depth, (self._known(field, "high")[1], traits[f"{field}.high"]))
            return Rescaling(new / old) if new != old else None
        if min(traits[f"{field}.low"], self._known(field, "low")[0]) >= 0 and (
            not deviation or 1 / 2 < factor * deviation / target_deviation < 2
        ):
            return Rescaling(factor)
        factor = target_deviation / (deviation or 1)
        return Rescaling(factor, target_mean - factor * mean)

    def doubts(self, traits: Traits, settings: SceneSettings, unit: float | None) -> Iterator[Finding]:
        """What else is unlike the training data in a corrected scene, and has no correction."""
        for key in ("unit", "z_unit"):
            if key in self.given and _contradicts(traits, settings, key):
                stated, chosen = _unit_name(traits[key]), getattr(settings, key)
                yield Finding(key, "unlike", f"its CRS says {stated}, and data.{key}={chosen} is followed instead.")
                return  # its density would only mislead
        if "density" in traits and "density" in self.traits:
            density, (least, most) = traits["density"], self.traits["density"]
            if not least / SPARSER <= density <= most * DENSER:
                remedy = (
                    "train with the Thin augmentation, as config=airborne does" if density < least else "thin the files"
                )
                area = "square metre" if unit == 1 else "square unit"
                message = (
                    f"its density is {density:,.3g} points to a {area}, and was {least:,.3g} to {most:,.3g} in "
                    f"training. If its unit is another, set data.unit, such as ft. Otherwise {remedy}, or fine-tune "
                    "with init_from."
                )
                yield Finding("density", "unlike", message)

    def _known(self, field: str, figure: str) -> list[float]:
        """The range of a figure among the training files, which is estimated if the checkpoint has no traits."""
        mean, deviation = self.statistics[field]
        pooled = {"low": mean - 2 * deviation, "high": mean + 2 * deviation, "mean": mean, "deviation": deviation}
        return self.traits.get(f"{field}.{figure}", [pooled.get(figure, deviation != 1)] * 2)

    def _always_varied(self, field: str, settings: DataSettings) -> bool:
        return bool(self._known(field, "varies")[0] and (self.traits or isinstance(settings, SceneSettings)))

    def _up_axis(self, traits: Traits, settings: SceneSettings) -> tuple[dict[str, str], str] | None:
        has_crs = "unit" in traits
        if "up_axis" in self.given or "floor.y" not in traits or (has_crs and settings.up_axis == "z"):
            return None
        if has_crs and "unit" not in self.traits:
            return {"up_axis": "z"}, "it has a projected CRS"

        def in_the_file(axis: str) -> str:
            up = (UPRIGHT[settings.up_axis] @ UPRIGHT[axis])[:, 2]
            return next(name for name, turn in UPRIGHT.items() if np.array_equal(turn[:, 2], up))

        floors = {axis: traits.get(f"floor.{axis}", 1) for axis in UPRIGHT}
        usual = {axis: self.traits.get(f"floor.{axis}", [UNRECORDED])[-1] for axis in UPRIGHT if axis != "z"}
        best, sideways = max(floors, key=floors.__getitem__), max(usual[axis] for axis in ("x", "y", "-x", "-y"))
        factor, limit = (DOWNWARD_FACTOR, usual["-z"]) if best == "-z" else (AXIS_FACTOR, sideways)
        if floors[best] <= factor * max(1, limit):
            return None
        opposite = best[1:] if best.startswith("-") else f"-{best}"
        margin = DOWNWARD_FACTOR if in_the_file(best).startswith("-") else UPWARD_FACTOR
        # Where walls were as large as floors in training, as in rooms, a large smooth side is weak evidence.
        if sideways < 1 / 2 and floors[best] > margin * floors[opposite]:
            return {"up_axis": in_the_file(best)}, f"its ground faces along {in_the_file(best)}"
        first, second = sorted(map(in_the_file, (best, opposite)), key=len)
        raise UserError(
            f"its up axis seems to be {first} or {second}. Say which, as in data.up_axis={first}, "
            f"or insist with data.up_axis={settings.up_axis}"
        )

    def _stated_units(
        self, traits: Traits, settings: SceneSettings, unit: float | None
    ) -> tuple[dict[str, str], str] | None:
        for key in ("unit", "z_unit"):
            # The training files may have had the same wrong CRS, which the run's setting corrected.
            if (
                key not in self.given
                and _contradicts(traits, settings, key)
                and traits[key] not in self.traits.get(key, ())
            ):
                return {key: "auto"}, f"its CRS says {_unit_name(traits[key])}, unlike the training files"
            if traits.get(key, 1) != 1 and unit is None and settings.unit == settings.z_unit == "auto":
                raise UserError(
                    f"its CRS has lengths in {_unit_name(traits[key])}, and the checkpoint does not record its own "
                    "unit. Name the training files' unit, as in data.voxel_unit=m"
                )
        return None

    def _feet(self, traits: Traits, settings: SceneSettings, unit: float | None) -> tuple[dict[str, str], str] | None:
        """Feet taken for metres make a scene 3.3 times as tall and, if x and y are in feet too, 11 times as sparse."""
        is_known = "z_unit" in traits or "z_unit" in self.given or settings.z_unit != "auto"
        is_known |= "unit" in self.given or settings.unit != "auto" or traits.get("unit", 1) != 1
        # Without either trait, the training files may themselves have been in feet.
        if is_known or unit != 1 or not self.traits.keys() & {"top", "unit"}:
            return None
        top, trained = traits.get("top", 0), self.traits.get("top", [0])[-1]
        is_sparse = "unit" not in traits and self._differs_by(traits, "density", FOOT**2)
        is_rough = self._differs_by(traits, "roughness", 1 / FOOT)
        is_tall, is_too_tall = top > max(TALL, 1.2 * trained), top > max(TOO_TALL, 2 * trained)
        seen = f"it rises {top:.0f} units above its terrain"
        if is_sparse and is_rough and is_too_tall:
            return {"unit": "ft"}, f"{seen}, and has the training data's density and roughness in feet"
        if is_sparse and is_tall:
            raise UserError(
                f"may be in feet: it states no CRS, {seen}, and has the training data's density in feet. "
                "Say which, with data.unit=ft or data.unit=m"
            )
        if is_too_tall or (is_tall and is_rough and self._is_usual(traits, "density")):
            both = "" if "unit" in traits else ", or data.unit=ft if x and y are in feet too"
            raise UserError(
                f"its heights may be in feet: it states no unit for them, and {seen}. "
                f"Say which, with data.z_unit=ft or data.z_unit=m{both}"
            )
        return None

    def _is_usual(self, traits: Traits, name: str, factor: float = 1) -> bool:
        """Whether a trait is about `factor` times what it was in training."""
        least, most = self.traits.get(name, (math.inf, 0))
        return least / USUAL_FACTOR <= traits.get(name, 0) / factor <= most * USUAL_FACTOR

    def _differs_by(self, traits: Traits, name: str, factor: float) -> bool:
        return self._is_usual(traits, name, factor) and not self._is_usual(traits, name)


def with_rescaled_fields(cloud: Cloud, rescalings: dict[str, Rescaling]) -> Cloud:
    fields = {name: cloud.fields[name] * np.float32(a) + np.float32(b) for name, (a, b) in rescalings.items()}
    return Cloud(cloud.points, cloud.fields | fields)


def _colour_depth(brightest: float) -> int:
    return min(COLOUR_DEPTHS, key=lambda depth: abs(math.log(depth / max(brightest, 1))))


def _contradicts(traits: Traits, settings: SceneSettings, key: str) -> bool:
    chosen = getattr(settings, key)
    return key in traits and chosen != "auto" and not math.isclose(METRES[chosen], traits[key], rel_tol=1e-4)


def _unit_name(metres: float) -> str:
    return next((name for name, size in METRES.items() if math.isclose(size, metres)), f"{metres:g} m")
