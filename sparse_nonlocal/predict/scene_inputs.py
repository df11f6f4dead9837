"""A new scene, prepared for prediction."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from sparse_nonlocal.data import asprs
from sparse_nonlocal.data.cleaning import left_out, present_codes
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.findings import PLACEHOLDERS, Finding, Notes
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.frames import UNREFERENCED, Georeference
from sparse_nonlocal.data.geometry.ground import OUTLIER_FIELD, Outlier
from sparse_nonlocal.data.input_stats import InputStats
from sparse_nonlocal.data.scene_preparation import ScenePreparation, Surroundings
from sparse_nonlocal.data.survey import Survey
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.base import Input

NOISE_CODES = {Outlier.LOW: asprs.LOW_NOISE, Outlier.HIGH: asprs.HIGH_NOISE}
_NO_CODES = Finding(
    "codes", "unlike", "it has no codes, so data.leave_out leaves nothing out. Name their field in data.label_field."
)


def scene_input(steps: ScenePreparation, cloud: Cloud, keep_rows: bool) -> Input:
    """Prepare a scene that the user holds in memory, and which therefore has no CRS and no neighbours."""
    if not np.isfinite(cloud.points).all(1).any():
        raise UserError("The file holds no points with finite coordinates.")
    return _prepared(steps, _clean(steps, cloud, UNREFERENCED, field=None), UNREFERENCED, keep_rows)


def file_input(steps: ScenePreparation, path: Path, survey: Survey | None, field: str | None, keep_rows: bool) -> Input:
    """Read and prepare a scene, with the context of its `survey`. Rows that are left out keep their `field`."""
    steps = survey.steps if survey else steps
    stated, cloud = steps.georeference(path), steps.read(path, optional=(field,) if field else ())
    with naming_file(path):
        clean = _clean(steps, cloud, stated, field)
        del cloud
        context = (partial(survey.with_context, path), partial(survey.field_stats, path)) if survey else ()
        prepared = _prepared(steps, clean, stated, keep_rows, *context)
        return prepared._replace(possible_codes=steps.layout.possible_codes(path))


def _clean(steps: ScenePreparation, cloud: Cloud, stated: Georeference, field: str | None) -> Input:
    """The rows that the network gets, and the code of each row whose code it does not decide."""
    settings, codes, kept_codes = steps.settings, present_codes(cloud.fields, steps.settings), steps.kept_codes(cloud)
    left = left_out(cloud, codes, settings, asprs.NOISE.intersection(kept_codes))
    steps.require_precision(cloud.points, stated)
    clean, seen = steps.clean(cloud, left, stated)
    is_kept = np.isin(codes, list(kept_codes)) if codes is not None and kept_codes else np.zeros_like(seen)
    rows = np.flatnonzero(~seen | is_kept)
    is_finite, is_kept = np.isfinite(cloud.points[rows]).all(1), is_kept[rows]
    is_placeholder = is_finite & ~left[rows] & ~seen[rows]

    # A row that is left out keeps its code. One that has none, or is not finite, gets the first ignored one or -1.
    fixed_codes = np.full(len(rows), next(iter(settings.ignore), -1), np.int32)
    if (before := cloud.fields.get(field or "", codes)) is not None:
        np.copyto(fixed_codes, before[rows], "unsafe", where=(left[rows] | is_finite) & np.isfinite(before[rows]))
    if _marks_noise(steps) and seen.any():
        is_high = cloud.points[rows[is_placeholder], 2] > cloud.points[seen.argmax(), 2]
        fixed_codes[is_placeholder] = np.where(is_high, asprs.HIGH_NOISE, asprs.LOW_NOISE)
    treated = Counter({PLACEHOLDERS: int(is_placeholder.sum())})
    if codes is not None:
        fixed_codes[is_kept] = codes[rows[is_kept]]
        for code, count in zip(*np.unique(fixed_codes[is_kept], return_counts=True), strict=True):
            treated[f"points kept as code {code}"] = int(count)
    is_pointless = codes is None and settings.leave_out and steps.drift and "leave_out" in steps.drift.given
    notes = Notes([_NO_CODES] if is_pointless else [], +treated)
    return Input(clean, notes, np.where(seen, seen.cumsum(dtype=np.int32) - 1, -1), rows, fixed_codes)


def _prepared(
    steps: ScenePreparation,
    clean: Input,
    stated: Georeference,
    keep_rows: bool,
    with_context: Callable[[Cloud], tuple[Cloud, Surroundings | None]] = lambda cloud: (cloud, None),
    survey_stats: Callable[[], InputStats] = dict,
) -> Input:
    cloud, notes = clean.cloud, clean.notes
    if not len(cloud.points):
        return clean
    inspection = steps.inspect(cloud, stated, survey_stats)
    count, (joined, surroundings) = len(cloud.points), with_context(cloud)
    cloud.points, cloud.fields = joined.points, joined.fields  # which frees the file's own rows
    del joined
    own_rows = cloud.points[:count] if keep_rows else clean.rows  # a view, which `prepare` moves into place
    first_row, origin = cloud.points[0], cloud.points[0] @ inspection.matrix  # another such view
    merged_into = np.append(steps.prepare(cloud, inspection, surroundings), np.int32(-1))[clean.merged_into]
    origin -= first_row
    del first_row
    own_rows = own_rows.astype(np.float32)  # which is exact enough near the origin, and frees the neighbours' rows
    rows, codes, treated = [clean.fixed_rows], [clean.fixed_codes], Counter(notes.treated)
    if _marks_noise(steps) and OUTLIER_FIELD in cloud.fields:
        outliers = np.append(cloud.fields[OUTLIER_FIELD], np.int8(Outlier.NONE))[merged_into]
        outliers[clean.fixed_rows] = Outlier.NONE
        for kind, code in NOISE_CODES.items():
            rows.append(np.flatnonzero(outliers == kind))
            codes.append(np.full(len(rows[-1]), code, np.int32))
            treated[f"points marked as {kind.name.lower()} noise ({code})"] = len(rows[-1])
    notes = Notes([*inspection.findings, *notes.findings], +treated)
    z_unit = float(np.linalg.norm((steps.to_model(stated.units) @ inspection.matrix)[:, 2]))
    return Input(cloud, notes, merged_into, np.concatenate(rows), np.concatenate(codes), (), own_rows, z_unit, origin)


def _marks_noise(steps: ScenePreparation) -> bool:
    return steps.classes is not None and asprs.marks_noise(steps.classes, steps.settings)
