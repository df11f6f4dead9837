"""Headerless rows of float32, as KITTI and nuScenes store their scans."""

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
    """Without `names`, a row is KITTI's, or nuScenes's in a `.pcd.bin`."""
    if path.with_suffix(".gltf").exists() and names is None:
        raise UserError(f"is part of {path.stem}.gltf, not a scan; read that file")
    is_nuscenes = path.name.lower().endswith(".pcd.bin")
    columns = names or ([*AXES, "intensity", "ring"] if is_nuscenes else [*AXES, "intensity"])
    rows, rest = divmod(path.stat().st_size, 4 * len(columns))
    check_limit(rows)
    if rest:
        raise UserError(f"is cut short, or its rows are not float32 {', '.join(columns)}; if not, {_ADVICE}")
    table = np.fromfile(path, "<f4").reshape(rows, len(columns))
    if not names:
        _check_layout(table, columns)
    return cloud_from_columns(zip(columns, table.T, strict=True))


def _check_layout(table: np.ndarray, names: Sequence[str]) -> None:
    values = table.reshape(-1)
    if re.fullmatch(rb"[\s -~]+", values[:_SAMPLE_SIZE].tobytes()):
        raise UserError("holds text, not float32 coordinates; if it is a table of points, name it .txt")
    places = np.random.default_rng(0).choice(len(values), min(len(values), _SAMPLE_SIZE), replace=False)
    sample = values[places]
    sizes = np.abs(sample[places % len(names) < 3])
    # Other bytes, such as half a float64, an integer or a file's signature, give numbers of any size at all.
    # Some sensors mark a missing point with the largest float32.
    is_odd = ((sizes > 1e9) & (sizes < 1e38)) | ((sizes > 0) & (sizes < 1e-25))
    if np.count_nonzero(is_odd) > 0.01 * len(sizes):
        raise UserError(f"does not hold float32 coordinates; save it as .npy, or {_ADVICE}")
    widths = [width for width in _WIDTHS if len(values) % width == 0]
    if width := _evident_width(sample, places, len(names), widths):
        raise UserError(f"seems to have {width} numbers a row, not {', '.join(names)}; {_ADVICE}")


def _evident_width(sample: np.ndarray, places: np.ndarray, assumed: int, widths: Sequence[int]) -> int | None:
    """A width whose columns tell clearly more about the size of their values than the assumed ones do."""
    levels = np.searchsorted(np.sort(sample), sample) * _LEVELS // len(sample)
    known = _information(levels, places % assumed)
    gains = {}
    for width in widths:
        gain = _information(levels, places % width) - known
        freedom = (width - 1) * (_LEVELS - 1)
        chance = (freedom + 7 * np.sqrt(2 * freedom) + 10) / (2 * len(sample))  # A G-test, at under one in a million.
        # A scanner that fires its beams in turn repeats itself every few rows too, but mostly in z alone.
        margin = 0.65 * np.log(width / assumed) if width % assumed == 0 else 0.0
        if gain > chance + margin:
            gains[width] = gain - chance
    return max(gains, key=gains.__getitem__, default=None)


def _information(levels: np.ndarray, columns: np.ndarray) -> float:
    """Mutual information, in nats."""
    return _entropy(levels) + _entropy(columns) - _entropy(columns * _LEVELS + levels)


def _entropy(codes: np.ndarray) -> float:
    shares = np.bincount(codes) / len(codes)
    return float(-(shares * np.log(shares, out=np.zeros_like(shares), where=shares > 0)).sum())
