"""What would stop a run on some data, or spoil its result."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.auto import Situation
from sparse_nonlocal.data.auto.fields import MEASURED, are_painted, code_counts, varying_measurements
from sparse_nonlocal.data.auto.sampling import FileSample
from sparse_nonlocal.data.auto.scene_rules import voxel_size
from sparse_nonlocal.data.drift.geometry import FINER_LOOK, require_upright
from sparse_nonlocal.data.formats.columns import COLOURS
from sparse_nonlocal.data.formats.provenance import predicted_fields
from sparse_nonlocal.data.geometry.grid import unit_mistake
from sparse_nonlocal.data.input_stats import shape_stats
from sparse_nonlocal.data.rounding import require_fine_steps
from sparse_nonlocal.data.sparse_labels import require_no_filler_code
from sparse_nonlocal.errors import UserError, describe_bad_files, in_words
from sparse_nonlocal.inspection.contents import Contents
from sparse_nonlocal.inspection.description import crs_name

NAMES_SHOWN = 3
COMPARED_BYTES, MAX_COMPARED = 2**16, 2000


def problems(situation: Situation, contents: Contents) -> Iterator[str]:
    """Yield a few sentences for each problem. Those of the labels need the rules to have run."""
    catalog, settings = situation.catalog, situation.config.data
    if contents.errors:
        yield describe_bad_files(contents.errors, max(len(catalog.items), len(contents.errors)))
    if catalog.listing and (skipped := catalog.listing.skipped()):
        yield skipped
    yield from _copies(situation, contents.sizes)
    if invalid := {file.item.name: count for file in contents.files if (count := np.count_nonzero(~file.valid))}:
        rows = f"{sum(invalid.values()):,} rows are not finite or are placeholders"
        yield f"{rows}, and will be left out. They are in {_some(list(invalid))}."
    if len({outline.crs.units.horizontal for outline in contents.outlines.values()} - {None}) > 1:
        names = sorted(
            {crs_name(outline.crs) for outline in contents.outlines.values() if outline.crs.units.horizontal}
        )
        yield f"The files differ in their unit, and will be converted to the commonest: {_some(names)}."
    if len(catalog.items) > 1 and settings.val_fraction and not any(item.split == "val" for item in catalog.items):
        yield "There is no validation split, and there are too few files or folders to draw one. Set data.splits."
    if isinstance(settings, SceneSettings) and situation.sample.files and situation.has("data.label_field"):
        yield from _of_the_labels(situation, settings, contents.files)
    if isinstance(settings, SceneSettings) and situation.sample.files:
        yield from _of_the_coordinates(situation, settings)


def _copies(situation: Situation, sizes: dict[str, int]) -> Iterator[str]:
    """Only files of one size can be copies, and then their beginning and their middle are compared."""
    by_size, by_content = defaultdict(list), defaultdict(list)
    for item in (item for item in situation.catalog.items if item.name in sizes):
        by_size[sizes[item.name]].append(item)
    alike = [item for items in by_size.values() if len({item.split for item in items}) > 1 for item in items]
    for item in alike[:MAX_COMPARED]:
        with Path(str(situation.config.data.root), item.name).open("rb") as file:
            digest = hashlib.sha256(file.read(COMPARED_BYTES))
            file.seek(sizes[item.name] // 2)
            digest.update(file.read(COMPARED_BYTES))
        by_content[sizes[item.name], digest.digest()].append(item)
    if copies := [items for items in by_content.values() if len({item.split for item in items}) > 1]:
        of_each_split = ({item.split: item.name for item in reversed(items)} for items in copies)
        names = [" = ".join(f"{name} ({split})" for split, name in sorted(found.items())) for found in of_each_split]
        yield f"Copies of a file are in several splits, which inflates the scores: {_some(names)}."


def _of_the_labels(situation: Situation, settings: SceneSettings, files: Sequence[FileSample]) -> Iterator[str]:
    field, root = situation["data.label_field"], Path(str(settings.root))
    settings = settings.model_copy(update={"label_field": field})
    if unlabelled := [file.item.name for file in files if file.codes(field) is None]:
        yield f"There are no labels {f'in a field {field}' if field else 'in a label file'} for {_some(unlabelled)}."
    if predicted := [file.item.name for file in files if field in predicted_fields(root / file.item.name)]:
        yield f"The labels of {_some(predicted)} were written by snl-predict. They are predictions, unless corrected."
    counts, trained = code_counts(files, field), code_counts(situation.files, field)
    known = {code for codes in [*(settings.classes or {}).values(), settings.ignore] for code in codes}
    if settings.classes and settings.other_codes == "refuse" and (unknown := sorted(counts.keys() - known)):
        yield f"The codes {unknown} are in neither data.classes nor data.ignore."
    is_all = len(situation.files) == sum(item.split == "train" for item in situation.catalog.items)
    if is_all and all(file.is_whole for file in files) and (unseen := sorted(counts.keys() - trained.keys())):
        yield f"The codes {unseen} are not in the training split, so they cannot be learned."
    try:
        reserved = asprs.NOISE | asprs.UNLABELLED
        left = asprs.left_out_of_training(reserved, settings, files[0].is_las)
        if not settings.classes:
            require_no_filler_code({c: n for c, n in trained.items() if c not in (*left, *settings.ignore)}, settings)
    except UserError as error:
        yield str(error)
    coloured = [file for file in files if all(file.field(name) is not None for name in COLOURS)]
    if are_painted(coloured, field):
        yield "The colours only show the labels, so they must not be among data.features."
    everywhere = [name for group in varying_measurements(files, [field], 1) for name in group]
    if patchy := [name for name in situation["data.features"] if name in MEASURED and name not in everywhere]:
        yield f"Some files lack {in_words(patchy, 'or')}, or have one value everywhere."


def _of_the_coordinates(situation: Situation, settings: SceneSettings) -> Iterator[str]:
    size = situation["data.voxel_size"] if situation.has("data.voxel_size") else voxel_size(situation).value
    for scene in situation.scenes if not settings.allow_coarse else ():
        try:
            require_fine_steps(scene.file.cloud.points, scene.file.stated, scene.to_model / size)
        except UserError as error:
            yield f"{scene.file.item.name}: {error}"
            break
    for scene in situation.scenes:
        if mistake := unit_mistake(scene.points, size, axes=2):
            yield f"{scene.file.item.name} {mistake} All files need one unit, unless each states its own in a CRS."
    scenes = [s for s in situation.scenes if settings.layout == "folders" and not s.file.stated.units.horizontal]
    try:
        for scale in (size, size / FINER_LOOK) if scenes else ():
            require_upright({scene.file.item.name: shape_stats(scene.points, scale) for scene in scenes}, settings)
    except UserError as error:
        yield str(error)


def _some(names: Sequence[str]) -> str:
    return in_words([*names[:NAMES_SHOWN], *([f"{len(names) - NAMES_SHOWN:,} more"] if names[NAMES_SHOWN:] else [])])
