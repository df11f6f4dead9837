"""The rules for the settings of scenes."""

from statistics import median
from typing import cast

import numpy as np

from sparse_nonlocal.config.data import GEOMETRIC_FEATURES, SceneSettings
from sparse_nonlocal.data.auto import geometry
from sparse_nonlocal.data.auto.fields import MEASUREMENTS, likely_label_fields, varying_measurements
from sparse_nonlocal.data.auto.scenes import MeasuredScene
from sparse_nonlocal.data.auto.situation import KEEPS_TARGETS, Choice, Rule, Situation, rounded, transform
from sparse_nonlocal.data.cleaning import varies
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import LABEL_SUFFIXES
from sparse_nonlocal.data.formats.columns import COLOURS, standard_names
from sparse_nonlocal.data.input_stats import INTENSITIES
from sparse_nonlocal.data.rounding import MAX_STEPS
from sparse_nonlocal.errors import FOR_MEASUREMENTS, UserError, in_words

NEIGHBOURS = 6
SPACINGS_PER_VOXEL = 1.45  # This gives about as many neighbours in an even scan from the air.
VOXELS_ACROSS, VOXELS_HIGH = 250, 120  # A dense scene needs no finer voxels than give it both of these.
CROP_WIDTH, CROP_VOXELS, STEP_VOXELS = 80, (3000, 10_000), 20_000
INSTANCE_CROP_VOXELS = 5000  # at least, since a crop that cuts a large instance teaches the network to split it
EVEN = 8  # the most `unevenness_of` a scan from the air
LARGE_INSTANCE, SMALL_INSTANCE = 26, 4  # the width in voxels of a large one at most, and of a small one at least
DROP_CHANCE = 0.1
PASTE = {"_target_": "sparse_nonlocal.data.instance_transforms.PasteInstances"}


def label_field(situation: Situation) -> Choice:
    """Label files come first. Otherwise it is the one field that looks like labels."""
    settings = cast(SceneSettings, situation.config.data)
    if settings.layout != "folders" or situation.catalog.custom or not situation.needs_labels:
        return Choice(None)
    if any(file.labels is not None for file in situation.files):
        return Choice(None, "the scenes have label files.")
    annotations = standard_names(settings.annotation_fields)
    fields = [name for name in likely_label_fields(situation.files, settings.asprs) if name not in annotations]
    if len(fields) > 1:
        raise UserError(
            f"The labels may be in {in_words(fields, 'or')}. Say which, as in data.label_field={fields[0]}."
        )
    if not fields:
        raise UserError(
            f"The scenes have no label file ({' '.join(LABEL_SUFFIXES)}), and no field with the codes of several "
            "classes was found in a sample of them. Add label files, or set data.label_field. To label airborne LiDAR "
            "without any labels, use snl-predict checkpoint=airborne. To find separate objects, name the field of "
            f"their ids in data.instance_field. {FOR_MEASUREMENTS}"
        )
    return Choice(fields[0], "it is the only field that looks like labels.")


def voxel_size(situation: Situation) -> Choice:
    """The smallest size that keeps surfaces connected, unless the scenes are denser than their extent calls for."""
    sizes = np.array([_sizes(scene) for scene in situation.scenes])
    # Among scenes of many densities, the denser ones hold most of the labels.
    connected, enough, least = np.quantile(sizes[:, 0], 1 / 3), np.median(sizes[:, 1]), sizes[:, 2].max()
    if (of_instances := _size_for_instances(situation)) > max(connected, enough, least):
        return Choice(rounded(of_instances), "the network must see each instance whole, to find its centre.")
    if least > max(connected, enough):
        return Choice(rounded(1.05 * least), "the files store their coordinates too coarsely for smaller voxels.")
    if enough > connected:
        reason = f"the points would allow {connected:.2g}, but a scene is {VOXELS_ACROSS} voxels wide or {VOXELS_HIGH}"
        return Choice(rounded(enough), f"{reason} high already.")
    return Choice(rounded(connected), f"at this size a voxel has about {NEIGHBOURS} occupied neighbours.")


def _size_for_instances(situation: Situation) -> float:
    """The size at which most instances fit well into a crop, as long as the small ones keep their shape."""
    field, widths = situation["data.instance_field"], []
    for scene in situation.scenes if field else ():
        if (ids := scene.file.field(field)) is not None:
            points = scene.file.stated.project(Cloud(scene.file.points)).points @ scene.to_model
            widths += geometry.instance_widths(points, ids[scene.file.valid]).tolist()
    small, large = np.percentile(widths or [0], [10, 90])
    return min(large / LARGE_INSTANCE, small / SMALL_INSTANCE)


def _sizes(scene: MeasuredScene) -> tuple[float, float, float]:
    """The voxel sizes that a scene's spacing, its extent and the precision of its coordinates call for."""
    connected, width = geometry.connecting_size(scene.points, NEIGHBOURS), geometry.width_of(scene.points)
    if scene.header_density:
        # Stretches of rows miss the overlap of flight lines, and a box overstates a corridor. Both are too sparse.
        connected = min(connected, SPACINGS_PER_VOXEL / scene.header_density**0.5)
    height = geometry.height_of(scene.points, min(width / 16, 32 * connected) or connected)
    steps = 0 if scene.file.stated.frame else (np.abs(scene.file.stated.scales @ scene.to_model) / MAX_STEPS).max()
    return connected, min(width / VOXELS_ACROSS, height / VOXELS_HIGH), float(steps)


def features(situation: Situation) -> Choice:
    """The geometry, and the measurements that most files have."""
    plain = situation.config.data.features
    if situation.keeps_channels:
        return Choice(plain, "your own network, weights or task may expect these channels.")
    # A field that another key names and that no file has is left out, so that the key is refused.
    plain = [n for n in plain if n in GEOMETRIC_FEATURES or any(file.field(n) is not None for file in situation.files)]
    groups = varying_measurements(situation.files, situation.truth_fields, 0.5 if _may_drop(situation) else 1)
    fields = [name for group in groups for name in group if name not in plain]
    reason = "these measured fields vary in the files." if fields else "no further measured field varies in the files."
    return Choice([*plain, *fields], reason)


def optional_fields(situation: Situation) -> Choice:
    """The fields that `features` added, so that files without them can still be labelled."""
    fields = [name for name in situation["data.features"] if name not in situation.config.data.features]
    if not fields or not _may_drop(situation):
        return Choice([])
    return Choice(fields, "the model also learns to do without them, so new files need not have them.")


def _may_drop(situation: Situation) -> bool:
    """A network does without a field only if `augment` has blanked it now and then."""
    return {"data.optional_fields", "data.augment"} <= set(situation.automatic)


def augment(situation: Situation) -> Choice:
    """Scans from the air differ less from place to place than others, and their classes may be defined by heights."""
    chosen, optional = situation["data.features"], situation["data.optional_fields"]
    groups = [fields for group in MEASUREMENTS if (fields := [name for name in group if name in optional])]
    groups += [optional] if optional and optional not in groups else []
    drops = [transform("DropFields", fields=list(fields), chance=DROP_CHANCE) for fields in groups]
    if situation["data.target_field"]:
        return Choice(drops, KEEPS_TARGETS)
    transforms = [PASTE, transform("Scale", low=0.8, high=1.25)] if situation["data.instance_field"] else []
    transforms += [transform("Rotate"), transform("Mirror")]
    if from_the_air := median(_is_from_the_air(s, situation["data.voxel_size"]) for s in situation.scenes) > 0.5:
        transforms += [transform("Scale", low=0.95, high=1.05, per_axis=True)]
    else:
        transforms += [transform("Scale", low=0.85, high=1.15, per_axis=True)]
        transforms += [transform("Gain", field=name, factor=1.3) for name in INTENSITIES if name in chosen]
    transforms += [transform("Colour")] if set(COLOURS) <= set(chosen) else []
    kind = "evenly from the air" if from_the_air else "from nearby, so they vary more"
    return Choice(transforms + drops, f"the scenes seem to be scanned {kind}.")


def _is_from_the_air(scene: MeasuredScene, voxel_size: float) -> bool:
    returns = scene.file.field("number_of_returns")
    is_survey = scene.file.is_georeferenced or (returns is not None and varies(returns))
    return is_survey and geometry.unevenness_of(scene.points, 8 * voxel_size) < EVEN


def batch_size(situation: Situation) -> Choice:
    """Small crops come in larger numbers, so that each step costs about the same."""
    if "data.max_voxels" not in situation.automatic:
        return Choice(None)
    crops = int(np.clip(round(STEP_VOXELS / _crop_voxels(situation)), 2, 8))
    return Choice(crops, f"a step then has about {STEP_VOXELS:,} voxels.")


def max_voxels(situation: Situation) -> Choice:
    """Each crop is about as wide as the default network can see."""
    crop, crops = _crop_voxels(situation), situation["train.batch_size"] or SceneSettings.default_batch_size
    return Choice(crop * crops, f"each crop has up to {crop:,} voxels, and is about {CROP_WIDTH} voxels wide.")


def _crop_voxels(situation: Situation) -> int:
    size, (least, most) = situation["data.voxel_size"], CROP_VOXELS
    least = INSTANCE_CROP_VOXELS if situation["data.instance_field"] else least
    counts = [
        geometry.voxels_in_a_crop(scene.points, size, CROP_WIDTH) if scene.file.is_whole else most
        for scene in situation.scenes
    ]
    return int(np.clip(round(median(counts), -3), least, most))


RULES: dict[str, Rule] = {
    "data.label_field": label_field,
    "data.voxel_size": voxel_size,
    "data.features": features,
    "data.optional_fields": optional_fields,
    "data.augment": augment,
    "train.batch_size": batch_size,
    "data.max_voxels": max_voxels,
}
