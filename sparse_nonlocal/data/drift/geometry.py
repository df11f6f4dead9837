"""Scenes with another axis up than in training, in another unit, or of another density."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from sparse_nonlocal.config.data import METRES, SceneSettings
from sparse_nonlocal.data.drift.reference import UNRECORDED, Reference
from sparse_nonlocal.data.findings import Finding
from sparse_nonlocal.data.input_stats import InputStats
from sparse_nonlocal.data.transforms import UPRIGHT
from sparse_nonlocal.errors import UserError

SPARSER, DENSER = 2.5, 5  # how far beyond every training file's density an input's may be
USUAL_FACTOR = 2
# How many times as much smooth floor another axis must give to be up, then its upper side, and z reversed.
AXIS_FACTOR, UPWARD_FACTOR, DOWNWARD_FACTOR = 3, 1.2, 2
# In metres above the terrain. A hundredth of a scene's points may well be `TALL`, and are seldom `TOO_TALL`.
TALL, TOO_TALL = 25, 45
FOOT = METRES["ft"]
Correction = tuple[dict[str, str], str]  # data keys, and the evidence for them


def geometry_correction(
    reference: Reference, traits: InputStats, settings: SceneSettings, unit: float | None
) -> tuple[dict[str, str], Finding] | None:
    """The data keys that correct the first fault of a scene's axes or units. `unit` is the model's, in metres.

    Raises a `UserError` if there is a fault whose correction is not clear.
    """
    found = _up_axis(reference, traits, settings) or _stated_units(reference, traits, settings, unit)
    if not (found := found or _feet(reference, traits, settings, unit)):
        return None
    changes, evidence = found
    key, value = next(iter(changes.items()))
    insisted = getattr(settings, key).replace("auto", "m")
    message = f"{evidence}, so it is read as with data.{key}={value}. To prevent that, set data.{key}={insisted}."
    return changes, Finding(key, "corrected", message)


def doubts(reference: Reference, traits: InputStats, settings: SceneSettings, unit: float | None) -> Iterator[Finding]:
    """What else is unlike the training data in a corrected scene, and has no correction."""
    for key in ("unit", "z_unit"):
        if key in reference.given and _contradicts(traits, settings, key):
            stated, chosen = _unit_name(traits[key]), getattr(settings, key)
            yield Finding(key, "unlike", f"its CRS says {stated}, and data.{key}={chosen} is followed instead.")
            return  # its density would only mislead
    if "density" in traits and "density" in reference.traits:
        density, (least, most) = traits["density"], reference.traits["density"]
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


def require_upright(traits: Mapping[str, InputStats], settings: SceneSettings) -> None:
    """Refuse training scenes of which most lie on their side, or any if the rest clearly stand upright."""
    for axis in "xy":
        floors = {
            name: 0 if "unit" in of else max(of[f"floor.{axis}"], of[f"floor.-{axis}"]) for name, of in traits.items()
        }
        typical, worst = np.median(list(floors.values())), max(floors, key=floors.__getitem__)
        up = _in_the_file(axis, settings).lstrip("-")
        insist = f"or insist with data.up_axis={settings.up_axis}."
        if typical > AXIS_FACTOR**2:
            raise UserError(
                f"The training scenes' up axis seems to be {up} or -{up}. Say which, as in data.up_axis={up}, {insist}"
            )
        if floors[worst] > AXIS_FACTOR**2 and typical < 1 / 2:
            raise UserError(
                f"{worst} seems to have {up} up, unlike the other scenes. Turn it, or take it out, {insist}"
            )


def _in_the_file(axis: str, settings: SceneSettings) -> str:
    """The file's own name for an axis of its points, which have been turned by `data.up_axis`."""
    up = (UPRIGHT[settings.up_axis] @ UPRIGHT[axis])[:, 2]
    return next(name for name, turn in UPRIGHT.items() if np.array_equal(turn[:, 2], up))


def _up_axis(reference: Reference, traits: InputStats, settings: SceneSettings) -> Correction | None:
    has_crs = "unit" in traits
    if "up_axis" in reference.given or "floor.y" not in traits or (has_crs and settings.up_axis == "z"):
        return None
    if has_crs and "unit" not in reference.traits:
        return {"up_axis": "z"}, "it has a projected CRS"

    floors = {axis: traits.get(f"floor.{axis}", 1) for axis in UPRIGHT}
    usual = {axis: reference.traits.get(f"floor.{axis}", [UNRECORDED])[-1] for axis in UPRIGHT if axis != "z"}
    best, sideways = max(floors, key=floors.__getitem__), max(usual[axis] for axis in ("x", "y", "-x", "-y"))
    factor, limit = (DOWNWARD_FACTOR, usual["-z"]) if best == "-z" else (AXIS_FACTOR, sideways)
    if floors[best] <= factor * max(1, limit) or (best == "-z" and traits.get("georeferenced")):
        return None
    opposite, up = best[1:] if best.startswith("-") else f"-{best}", _in_the_file(best, settings)
    # Crowns without their ground are smoothest from above, so an axis is never reversed unasked. And where walls were
    # as large as floors in training, as in rooms, a large smooth side is weak evidence.
    if not up.startswith("-") and sideways < 1 / 2 and floors[best] > UPWARD_FACTOR * floors[opposite]:
        return {"up_axis": up}, f"its ground faces along {up}"
    raise UserError(
        f"its up axis seems to be {up} or {_in_the_file(opposite, settings)}. Say which, as in data.up_axis={up}, "
        f"or insist with data.up_axis={settings.up_axis}"
    )


def _stated_units(
    reference: Reference, traits: InputStats, settings: SceneSettings, unit: float | None
) -> Correction | None:
    for key in ("unit", "z_unit"):
        # The training files may have had the same wrong CRS, which the run's setting corrected.
        if (
            key not in reference.given
            and _contradicts(traits, settings, key)
            and traits[key] not in reference.traits.get(key, ())
        ):
            return {key: "auto"}, f"its CRS says {_unit_name(traits[key])}, unlike the training files"
        if traits.get(key, 1) != 1 and unit is None and settings.unit == settings.z_unit == "auto":
            raise UserError(
                f"its CRS has lengths in {_unit_name(traits[key])}, and the checkpoint does not record its own "
                "unit. Name the training files' unit, as in data.voxel_unit=m"
            )
    return None


def _feet(reference: Reference, traits: InputStats, settings: SceneSettings, unit: float | None) -> Correction | None:
    """Feet taken for metres make a scene 3.3 times as tall and, if x and y are in feet too, 11 times as sparse."""
    is_known = "z_unit" in traits or "z_unit" in reference.given or settings.z_unit != "auto"
    is_known |= "unit" in reference.given or settings.unit != "auto"
    # Without either trait, the training files may themselves have been in feet.
    if is_known or unit != 1 or not reference.traits.keys() & {"top", "unit"}:
        return None
    top, (lowest, trained) = traits.get("top", 0), reference.traits.get("top", (0, 0))
    if traits.get("unit", 1) != 1:  # so its heights have been taken for feet too
        is_flat = top < lowest / 2 and _differs_by(reference, traits, "roughness", FOOT)
        if is_flat and _is_usual(reference, traits, "density"):
            raise UserError(
                "its heights may be in metres: its CRS has no unit for them, and as feet they are very low and smooth. "
                "Say which, with data.z_unit=m or data.z_unit=ft"
            )
        return None
    is_sparse = "unit" not in traits and _differs_by(reference, traits, "density", FOOT**2)
    is_rough = _differs_by(reference, traits, "roughness", 1 / FOOT)
    is_tall, is_too_tall = top > max(TALL, 1.2 * trained), top > max(TOO_TALL, 2 * trained)
    seen = f"it rises {top:.0f} units above its terrain"
    if is_sparse and is_rough and is_too_tall:
        return {"unit": "ft"}, f"{seen}, and has the training data's density and roughness in feet"
    if is_sparse and is_tall:
        raise UserError(
            f"may be in feet: it states no CRS, {seen}, and has the training data's density in feet. "
            "Say which, with data.unit=ft or data.unit=m"
        )
    if is_too_tall or (is_tall and is_rough and _is_usual(reference, traits, "density")):
        both = "" if "unit" in traits else ", or data.unit=ft if x and y are in feet too"
        raise UserError(
            f"its heights may be in feet: it states no unit for them, and {seen}. "
            f"Say which, with data.z_unit=ft or data.z_unit=m{both}"
        )
    return None


def _is_usual(reference: Reference, traits: InputStats, name: str, factor: float = 1) -> bool:
    """Whether a trait is about `factor` times what it was in training."""
    least, most = reference.traits.get(name, (math.inf, 0))
    return least / USUAL_FACTOR <= traits.get(name, 0) / factor <= most * USUAL_FACTOR


def _differs_by(reference: Reference, traits: InputStats, name: str, factor: float) -> bool:
    return _is_usual(reference, traits, name, factor) and not _is_usual(reference, traits, name)


def _contradicts(traits: InputStats, settings: SceneSettings, key: str) -> bool:
    chosen = getattr(settings, key)
    return key in traits and chosen != "auto" and not math.isclose(METRES[chosen], traits[key], rel_tol=1e-4)


def _unit_name(metres: float) -> str:
    if metres < 0:
        return f"{_unit_name(-metres)} downwards"
    return next((name for name, size in METRES.items() if math.isclose(size, metres)), f"{metres:g} m")
