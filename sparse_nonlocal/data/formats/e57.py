"""Reads E57 scans through pye57's bindings of libE57Format.

pye57's high-level `E57` class is not used, because it drops invalid rows, accepts no colour above 255 and no unknown
field, and reads a pose's numbers by their order instead of their names.
"""

import os
import re
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_complete, check_limit
from sparse_nonlocal.data.formats.columns import AXES, cloud_from_columns
from sparse_nonlocal.data.formats.parts import concatenate_scans, transform_part
from sparse_nonlocal.errors import MissingLibraryError, UserError

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_VALIDITY = {
    "cartesianInvalidState": _CARTESIAN,
    "sphericalInvalidState": _SPHERICAL,
    "isIntensityInvalid": ("intensity",),
    "isColorInvalid": ("colorRed", "colorGreen", "colorBlue"),
    "isTimeStampInvalid": ("timeStamp",),
}
_NAMES = {"colorRed": "red", "colorGreen": "green", "colorBlue": "blue", "returnCount": "number_of_returns"}


def read_e57(path: Path) -> Cloud:
    """Read all scans of a file into one cloud, each moved by its pose. Invalid values become NaN."""
    try:
        from pye57 import libe57
    except ImportError as error:
        raise MissingLibraryError(f"Reading E57 needs pye57 ({error}). Install it with: pip install pye57") from error
    try:
        file = libe57.ImageFile(os.fsencode(path), "r")
        try:
            scans = file.root()["data3D"]
            return concatenate_scans([_read_scan(libe57, file, scans[index]) for index in range(len(scans))])
        finally:
            file.close()
    except libe57.E57Exception as error:  # Its further lines are for the library's developers.
        raise UserError(f"The file is damaged, or not a .e57 file ({str(error).splitlines()[0]}).") from error


def _read_scan(libe57: ModuleType, file: Any, scan: Any) -> Cloud:
    if scan["points"].childCount() == 0:
        return Cloud(np.empty((0, 3)))
    stored = _read_columns(libe57, file, scan["points"])
    for flag, names in _VALIDITY.items():
        if flag in stored:
            is_invalid = stored.pop(flag) != 0
            for name in set(names) & set(stored):
                stored[name][is_invalid] = np.nan
    columns = list(zip(AXES, _pop_coordinates(stored), strict=True))
    if "returnIndex" in stored:
        stored["returnNumber"] = stored.pop("returnIndex") + 1  # LAS counts returns from 1.
    # An extension's field has a prefix, as in nor:normalX.
    columns += [
        (_NAMES.get(name, re.sub(".*:", "", name)), _float32_if_lossless(values)) for name, values in stored.items()
    ]
    return transform_part(cloud_from_columns(columns), *_pose(scan))


def _read_columns(libe57: ModuleType, file: Any, points: Any) -> dict[str, np.ndarray]:
    """Read every numeric field as float64, with its scale applied."""
    count, prototype = points.childCount(), libe57.StructureNode(points.prototype())
    check_limit(count)
    numeric = (libe57.NodeType.E57_FLOAT, libe57.NodeType.E57_INTEGER, libe57.NodeType.E57_SCALED_INTEGER)
    nodes = [prototype.get(index) for index in range(prototype.childCount())]
    columns = {node.elementName(): np.empty(count) for node in nodes if node.type() in numeric}
    buffers = libe57.VectorSourceDestBuffer()
    for name, values in columns.items():
        buffers.append(libe57.SourceDestBuffer(file, name, values, count, True, True))
    reader = points.reader(buffers)
    try:
        check_complete(count, reader.read())
    finally:
        reader.close()
    return columns


def _pop_coordinates(stored: dict[str, np.ndarray]) -> list[np.ndarray]:
    cartesian, spherical = (
        [stored.pop(name) for name in names if name in stored] for names in (_CARTESIAN, _SPHERICAL)
    )
    if len(cartesian) == 3:
        return cartesian
    if len(spherical) < 3:
        raise UserError("The file has a scan with neither Cartesian nor spherical coordinates.")
    distance, azimuth, elevation = spherical
    horizontal = distance * np.cos(elevation)
    return [horizontal * np.cos(azimuth), horizontal * np.sin(azimuth), distance * np.sin(elevation)]


def _float32_if_lossless(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow if np.array_equal(narrow, values, equal_nan=True) else values


def _pose(scan: Any) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial.transform import Rotation

    def numbers(part: str, names: str, default: list[float]) -> list[float]:
        if not (scan.isDefined("pose") and scan["pose"].isDefined(part)):
            return default
        nodes = (scan["pose"][part][name] for name in names)
        return [node.scaledValue() if hasattr(node, "scaledValue") else node.value() for node in nodes]

    quaternion = numbers("rotation", "xyzw", [0, 0, 0, 1])
    rotation = Rotation.from_quat(quaternion).as_matrix() if any(quaternion) else np.eye(3)  # Zeros mean no rotation.
    return rotation, np.array(numbers("translation", "xyz", [0, 0, 0]), float)
