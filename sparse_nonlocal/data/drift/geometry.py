"""Detects scenes whose up axis, unit or density differs from the training data's, and corrects what it can."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from sparse_nonlocal.config.data import METRES, SceneSettings
from sparse_nonlocal.data.drift.reference import UNRECORDED, Reference
from sparse_nonlocal.data.findings import Finding
from sparse_nonlocal.data.input_stats import InputStats
from sparse_nonlocal.data.transforms import UPRIGHT
from sparse_nonlocal.errors import UserError

SPARSER, DENSER = 2.5, 5  # The factors by which an input's density may lie outside the training files' range.
USUAL_FACTOR = 2  # A statistic within this factor of the training files' range counts as usual.
# How many times as much smooth floor is needed as evidence: for another axis against z, for one direction of that axis
# against the opposite one, and for -z against z.
AXIS_FACTOR, UPWARD_FACTOR, DOWNWARD_FACTOR = 3, 1.2, 2
# Large voxels make a floor look like a wall, so a few training scenes are also checked at a third of the size.
FINER_LOOK = 3
# In metres above the terrain. The 99th percentile of a scene's heights often reaches `TALL`, but seldom `TOO_TALL`.
TALL, TOO_TALL = 25, 45
FOOT = METRES["ft"]
Correction = tuple[dict[str, str], str]  # New values of data settings, and the evidence for them.


def geometry_correction(
    reference: Reference, stats: InputStats, settings: SceneSettings, unit: float | None
) -> tuple[dict[str, str], Finding] | None:
    """Return the data settings that correct the first fault in a scene's axes or units, and its finding.

    `stats` describe the scene, and `unit` is the model's unit in metres. The result is `None` if there is no fault.

    Raises:
        UserError: If there is a fault whose correction is not clear.
    """
    found = _up_axis(reference, stats, settings) or _stated_units(reference, stats, settings, unit)
    if not (found := found or _feet(reference, stats, settings, unit)):
        return None
    changes, evidence = found
    key, value = next(iter(changes.items()))
    insisted = getattr(settings, key).replace("auto", "m")
    message = f"{evidence}, so it is read as with data.{key}={value}. To prevent that, set data.{key}={insisted}."
    return changes, Finding(key, "corrected", message)


def uncorrected_drift(
    reference: Reference, stats: InputStats, settings: SceneSettings, unit: float | None
) -> Iterator[Finding]:
    """Yield the ways in which a corrected scene still differs from the training data."""
    for key in ("unit", "z_unit"):
        if key in reference.given and _contradicts(stats, settings, key):
            stated, chosen = unit_name(stats[key]), getattr(settings, key)
            yield Finding(key, "unlike", f"its CRS says {stated}, and data.{key}={chosen} is followed instead.")
            return  # In the wrong unit, a finding about the density would only mislead.
    if "density" in stats and "density" in reference.ranges:
        density, (least, most) = stats["density"], reference.ranges["density"]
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


def require_upright(stats: Mapping[str, InputStats], settings: SceneSettings) -> None:
    """Refuse training scenes if most lie on their side, or if one does while the rest are clearly upright.

    `stats` has the statistics of each scene, by its name.
    """
    for axis in "xy":
        floors = {
            name: 0 if "unit" in scene else max(scene[f"floor.{axis}"], scene[f"floor.-{axis}"])
            for name, scene in stats.items()
        }
        typical, worst = np.median(list(floors.values())), max(floors, key=floors.__getitem__)
        up = _axis_in_file(axis, settings).lstrip("-")
        insist = f"or insist with data.up_axis={settings.up_axis}."
        if typical > AXIS_FACTOR**2:
            raise UserError(
                f"The training scenes' up axis seems to be {up} or -{up}. Say which, as in data.up_axis={up}, {insist}"
            )
        if floors[worst] > AXIS_FACTOR**2 and typical < 1 / 2:
            raise UserError(
                f"{worst} seems to have {up} up, unlike the other scenes. Turn it, or take it out, {insist}"
            )


def _axis_in_file(axis: str, settings: SceneSettings) -> str:
    """Return the file's name for an axis of points that have been rotated by `data.up_axis`."""
    up = (UPRIGHT[settings.up_axis] @ UPRIGHT[axis])[:, 2]
    return next(name for name, turn in UPRIGHT.items() if np.array_equal(turn[:, 2], up))


def _up_axis(reference: Reference, stats: InputStats, settings: SceneSettings) -> Correction | None:
    has_crs = "unit" in stats
    if "up_axis" in reference.given or "floor.y" not in stats or (has_crs and settings.up_axis == "z"):
        return None
    if has_crs and "unit" not in reference.ranges:
        return {"up_axis": "z"}, "it has a projected CRS"

    floors = {axis: stats.get(f"floor.{axis}", 1) for axis in UPRIGHT}
    usual = {axis: reference.ranges.get(f"floor.{axis}", [UNRECORDED])[-1] for axis in UPRIGHT if axis != "z"}
    best, sideways = max(floors, key=floors.__getitem__), max(usual[axis] for axis in ("x", "y", "-x", "-y"))
    factor, limit = (DOWNWARD_FACTOR, usual["-z"]) if best == "-z" else (AXIS_FACTOR, sideways)
    if floors[best] <= factor * max(1, limit) or (best == "-z" and stats.get("georeferenced")):
        return None
    opposite, up = best[1:] if best.startswith("-") else f"-{best}", _axis_in_file(best, settings)
    # Tree crowns without ground are smoothest from above, so a negative axis is never chosen automatically. Nor is any
    # axis if walls were as large as floors in training, as in rooms, where a large smooth side is weak evidence.
    if not up.startswith("-") and sideways < 1 / 2 and floors[best] > UPWARD_FACTOR * floors[opposite]:
        return {"up_axis": up}, f"its ground faces along {up}"
    raise UserError(
        f"The file's up axis seems to be {up} or {_axis_in_file(opposite, settings)}. Say which, as in "
        f"data.up_axis={up}, or insist with data.up_axis={settings.up_axis}."
    )


def _stated_units(
    reference: Reference, stats: InputStats, settings: SceneSettings, unit: float | None
) -> Correction | None:
    for key in ("unit", "z_unit"):
        # The training files may have had the same wrong CRS, which the run's setting corrected.
        if (
            key not in reference.given
            and _contradicts(stats, settings, key)
            and stats[key] not in reference.ranges.get(key, ())
        ):
            return {key: "auto"}, f"its CRS says {unit_name(stats[key])}, unlike the training files"
        if stats.get(key, 1) != 1 and unit is None and settings.unit == settings.z_unit == "auto":
            raise UserError(
                f"The file's CRS has lengths in {unit_name(stats[key])}, and the checkpoint does not record its own "
                "unit. Name the training files' unit, as in data.voxel_unit=m."
            )
    return None


def _feet(reference: Reference, stats: InputStats, settings: SceneSettings, unit: float | None) -> Correction | None:
    """Detect feet read as metres: the scene is 3.3 times as tall and, if x and y are in feet, 11 times as sparse."""
    is_known = "z_unit" in stats or "z_unit" in reference.given or settings.z_unit != "auto"
    is_known |= "unit" in reference.given or settings.unit != "auto"
    # Without either statistic, the training files may themselves have been in feet.
    if is_known or unit != 1 or not reference.ranges.keys() & {"top", "unit"}:
        return None
    top, (lowest, trained) = stats.get("top", 0), reference.ranges.get("top", (0, 0))
    if stats.get("unit", 1) != 1:  # Its heights have then been taken to be in the horizontal unit, feet, too.
        is_flat = top < lowest / 2 and _differs_by(reference, stats, "roughness", FOOT)
        if is_flat and _is_usual(reference, stats, "density"):
            raise UserError(
                "The file's heights may be in metres: its CRS has no unit for them, and as feet they are very low and "
                "smooth. Say which, with data.z_unit=m or data.z_unit=ft."
            )
        return None
    is_sparse = "unit" not in stats and _differs_by(reference, stats, "density", FOOT**2)
    is_rough = _differs_by(reference, stats, "roughness", 1 / FOOT)
    is_tall, is_too_tall = top > max(TALL, 1.2 * trained), top > max(TOO_TALL, 2 * trained)
    seen = f"it rises {top:.0f} units above its terrain"
    if is_sparse and is_rough and is_too_tall:
        return {"unit": "ft"}, f"{seen}, and has the training data's density and roughness in feet"
    if is_sparse and is_tall:
        raise UserError(
            f"The file may be in feet: it states no CRS, {seen}, and has the training data's density in feet. Say "
            "which, with data.unit=ft or data.unit=m."
        )
    if is_too_tall or (is_tall and is_rough and _is_usual(reference, stats, "density")):
        both = "" if "unit" in stats else ", or data.unit=ft if x and y are in feet too"
        raise UserError(
            f"The file's heights may be in feet: it states no unit for them, and {seen}. Say which, with "
            f"data.z_unit=ft or data.z_unit=m{both}."
        )
    return None


def _is_usual(reference: Reference, stats: InputStats, name: str, factor: float = 1) -> bool:
    """Return whether a statistic is about `factor` times what it was in training."""
    least, most = reference.ranges.get(name, (math.inf, 0))
    return least / USUAL_FACTOR <= stats.get(name, 0) / factor <= most * USUAL_FACTOR


def _differs_by(reference: Reference, stats: InputStats, name: str, factor: float) -> bool:
    return _is_usual(reference, stats, name, factor) and not _is_usual(reference, stats, name)


def _contradicts(stats: InputStats, settings: SceneSettings, key: str) -> bool:
    chosen = getattr(settings, key)
    return key in stats and chosen != "auto" and not math.isclose(METRES[chosen], stats[key], rel_tol=1e-4)


def unit_name(metres: float) -> str:
    """Return the name of a unit of this length, such as ft."""
    if metres < 0:
        return f"{unit_name(-metres)} downwards"
    return next((name for name, size in METRES.items() if math.isclose(size, metres)), f"{metres:g} m")
