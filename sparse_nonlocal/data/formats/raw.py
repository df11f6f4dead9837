"""Reads headerless rows of float32, as KITTI and nuScenes store their scans."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.checks import check_limit
from sparse_nonlocal.data.formats.columns import AXES, cloud_from_columns
from sparse_nonlocal.errors import UserError

_ADVICE = "name the float32 columns of a row in data.bin_fields, such as [x,y,z,red,green,blue]"
_WIDTHS = range(3, 17)
_SAMPLE_SIZE = 8192
_LEVELS = 8


def read_bin(path: Path, names: Sequence[str] | None = None) -> Cloud:
    """Read a `.bin` file whose columns are `names`.

    Without `names`, the layout is nuScenes's for a `.pcd.bin` and KITTI's otherwise, and the values are checked for
    evidence of another layout.
    """
    if path.with_suffix(".gltf").exists() and names is None:
        raise UserError(f"The file is part of {path.stem}.gltf, not a scan. Read the .gltf file instead.")
    is_nuscenes = path.name.lower().endswith(".pcd.bin")
    columns = names or ([*AXES, "intensity", "ring"] if is_nuscenes else [*AXES, "intensity"])
    rows, rest = divmod(path.stat().st_size, 4 * len(columns))
    check_limit(rows)
    if rest:
        raise UserError(
            f"The file is cut short, or its rows are not float32 {', '.join(columns)}. If they are not, {_ADVICE}."
        )
    table = np.fromfile(path, "<f4").reshape(rows, len(columns))
    if not names:
        _check_layout(table, columns)
    return cloud_from_columns(zip(columns, table.T, strict=True))


def _check_layout(table: np.ndarray, names: Sequence[str]) -> None:
    values = table.reshape(-1)
    if re.fullmatch(rb"[\s -~]+", values[:_SAMPLE_SIZE].tobytes()):
        raise UserError("The file holds text, not float32 coordinates. If it is a table of points, name it .txt.")
    indices = np.random.default_rng(0).choice(len(values), min(len(values), _SAMPLE_SIZE), replace=False)
    sample = values[indices]
    sizes = np.abs(sample[indices % len(names) < 3])
    # Other bytes, such as half a float64, an integer or a file's signature, give numbers of any size at all.
    # Some sensors mark a missing point with the largest float32.
    is_odd = ((sizes > 1e9) & (sizes < 1e38)) | ((sizes > 0) & (sizes < 1e-25))
    if np.count_nonzero(is_odd) > 0.01 * len(sizes):
        raise UserError(f"The file does not hold float32 coordinates. Save it as .npy, or {_ADVICE}.")
    widths = [width for width in _WIDTHS if len(values) % width == 0]
    if width := _evident_width(sample, indices, len(names), widths):
        raise UserError(f"The file seems to have {width} numbers a row, not {', '.join(names)}. To read it, {_ADVICE}.")


def _evident_width(sample: np.ndarray, indices: np.ndarray, assumed: int, widths: Sequence[int]) -> int | None:
    """Return a row width that clearly fits the values better than the `assumed` one, if there is any.

    Under the true width, a value's column tells most about its size. `indices` are the sample's indices in the file.
    """
    levels = np.searchsorted(np.sort(sample), sample) * _LEVELS // len(sample)
    known = _information(levels, indices % assumed)
    gains = {}
    for width in widths:
        gain = _information(levels, indices % width) - known
        freedom = (width - 1) * (_LEVELS - 1)
        chance = (freedom + 7 * np.sqrt(2 * freedom) + 10) / (2 * len(sample))  # A G-test, at under one in a million.
        # A scanner that fires its beams in turn repeats itself every few rows too, but mostly in z alone.
        margin = 0.65 * np.log(width / assumed) if width % assumed == 0 else 0.0
        if gain > chance + margin:
            gains[width] = gain - chance
    return max(gains, key=gains.__getitem__, default=None)


def _information(levels: np.ndarray, columns: np.ndarray) -> float:
    """Return the mutual information between a value's quantile and its column, in nats."""
    return _entropy(levels) + _entropy(columns) - _entropy(columns * _LEVELS + levels)


def _entropy(codes: np.ndarray) -> float:
    shares = np.bincount(codes) / len(codes)
    return float(-(shares * np.log(shares, out=np.zeros_like(shares), where=shares > 0)).sum())
