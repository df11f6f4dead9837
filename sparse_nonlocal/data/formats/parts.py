"""Combines the scans or meshes of one file, each in its own coordinate frame, into one cloud."""

from collections.abc import Sequence

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_limit
from sparse_nonlocal.data.formats.columns import NORMALS
from sparse_nonlocal.errors import UserError


def transform_part(part: Cloud, linear: np.ndarray, shift: np.ndarray) -> Cloud:
    """Map each point `p` to `linear @ p + shift`. Normals stay unit vectors perpendicular to the surface."""
    if not (np.isfinite(linear).all() and np.isfinite(shift).all()):
        raise UserError("The file has a pose or a transform that is not finite.")
    fields = dict(part.fields)
    if set(NORMALS) <= set(fields):
        normals = np.stack([fields[name] for name in NORMALS], axis=1) @ np.linalg.pinv(linear)
        lengths = np.linalg.norm(normals, axis=1, keepdims=True)
        fields.update(zip(NORMALS, (normals / np.where(lengths > 0, lengths, 1)).T.copy(), strict=True))
    return Cloud(part.points @ linear.T + shift, fields)


def concatenate_parts(parts: Sequence[Cloud]) -> Cloud:
    """Concatenate clouds. A field is NaN in the parts that lack it."""
    if not parts:
        raise UserError("The file holds no points.")
    check_limit(sum(len(part.points) for part in parts))
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part.fields)
    filled = [dict.fromkeys(names, np.full(len(part.points), np.nan, np.float32)) | part.fields for part in parts]
    fields = {name: np.concatenate([part[name] for part in filled]) for name in names}
    return Cloud(np.concatenate([part.points for part in parts]), fields)


def concatenate_scans(scans: Sequence[Cloud]) -> Cloud:
    """Concatenate scans, and add a field `scan` that numbers them from 0."""
    cloud = concatenate_parts(scans)
    numbers = np.repeat(np.arange(len(scans), dtype=np.int32), [len(scan.points) for scan in scans])
    return Cloud(cloud.points, cloud.fields | {"scan": numbers})
