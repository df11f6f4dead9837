"""Readers for point clouds, meshes and label files. Each format's library is imported on first use."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.arrays import read_npy, read_npz
from sparse_nonlocal.data.formats.checks import MAX_POINTS, naming_file
from sparse_nonlocal.data.formats.columns import choose_fields, finite_bounds
from sparse_nonlocal.data.formats.e57 import read_e57
from sparse_nonlocal.data.formats.gltf import read_gltf
from sparse_nonlocal.data.formats.labels import LABEL_SUFFIXES, read_labels
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES, header_bounds, read_las
from sparse_nonlocal.data.formats.meshes import read_obj, read_off, read_stl
from sparse_nonlocal.data.formats.pcd import read_pcd
from sparse_nonlocal.data.formats.ply import read_ply
from sparse_nonlocal.data.formats.ptx import read_ptx
from sparse_nonlocal.data.formats.raw import read_bin
from sparse_nonlocal.data.formats.surface import Mesh, sample_surface
from sparse_nonlocal.data.formats.text import read_text
from sparse_nonlocal.errors import NoPointsError, UserError

__all__ = ["LABEL_SUFFIXES", "MAX_POINTS", "SUFFIXES", "read_bounds", "read_cloud", "read_labels", "read_rows"]

_READERS: dict[str, Callable[[Path], Cloud | Mesh]] = {
    **dict.fromkeys((".asc", ".csv", ".pts", ".txt", ".xyz", ".xyzn", ".xyzrgb"), read_text),
    **dict.fromkeys((".glb", ".gltf"), read_gltf),
    **dict.fromkeys(LAS_SUFFIXES, read_las),
    ".bin": read_bin,
    ".e57": read_e57,
    ".npy": read_npy,
    ".npz": read_npz,
    ".obj": read_obj,
    ".off": read_off,
    ".pcd": read_pcd,
    ".ply": read_ply,
    ".ptx": read_ptx,
    ".stl": read_stl,
}
SUFFIXES = tuple(sorted(_READERS))
HDF5_SUFFIXES = (".h5", ".hdf5")  # Such a file holds a whole data set, which `sources.hdf5` reads.


def read_cloud(
    path: str | os.PathLike[str],
    *,
    mesh_points: int | None = 10_000,
    seed: int = 0,
    fields: Sequence[str] | None = None,
    bin_fields: Sequence[str] | None = None,
    text_fields: Sequence[str] | None = None,
    suffixes: Collection[str] = (),
) -> Cloud:
    """Read a point cloud file, or sample points from a mesh.

    Args:
        path: A file whose suffix, in any letter case, is in `SUFFIXES` or `suffixes`.
        mesh_points: How many points to sample from a mesh's surface. `None` returns its vertices instead.
        seed: The random seed for sampling a mesh.
        fields: The only fields to return. Each is returned under the name given here, which may be its standard name or
            the file's spelling. `None` returns all fields under their standard names.
        bin_fields: The names of the float32 columns of a `.bin` file. `None` assumes KITTI's or nuScenes's layout.
        text_fields: The column names of a text file without a header. `None` gives x, y, z, column4 and so on.
        suffixes: Further suffixes, such as `[".dat"]`, whose files are read as delimited text.

    Returns:
        Every row of the file, in the file's order: float64 points `[rows, 3]`, and fields of shape `[rows]`.

    Raises:
        UserError: If the file is missing or damaged, or lacks one of `fields`. The message starts with its path.
    """
    return read_rows(
        Path(path),
        fields,
        mesh_points=mesh_points,
        seed=seed,
        bin_fields=bin_fields,
        text_fields=text_fields,
        suffixes=suffixes,
    )


def read_rows(
    path: Path,
    fields: Sequence[str] | None,
    optional: Sequence[str] = (),
    *,
    mesh_points: int | None = None,
    seed: int = 0,
    bin_fields: Sequence[str] | None = None,
    text_fields: Sequence[str] | None = None,
    suffixes: Collection[str] = (),
    truth_fields: Mapping[str, str] | None = None,
) -> Cloud:
    """Read a file as `read_cloud` does, except that a mesh gives its vertices by default.

    The fields in `optional` are returned too, if the file has them and they hold numbers. `truth_fields` are those of
    the data settings. A text file without a header may lack these columns of `text_fields`, as unlabelled files do.
    """
    with naming_file(path):
        suffix = path.suffix.lower()
        reader = read_text if suffix in custom_suffixes(suffixes) else _READERS.get(suffix)
        if reader is None:
            advice = f" If it is delimited text, set data.suffixes=[{suffix}]." if custom_suffixes([suffix]) else ""
            raise UserError(f"The file has an unknown format. The known ones are {' '.join(SUFFIXES)}.{advice}")
        if reader is read_las:
            reader = partial(read_las, fields=fields, optional=optional, truth_fields=truth_fields)
        elif reader is read_bin:
            reader = partial(read_bin, names=bin_fields)
        elif reader is read_text:
            reader = partial(read_text, names=text_fields, truth_fields=truth_fields)
        cloud = reader(path)
        if isinstance(cloud, Mesh):
            cloud = cloud.vertices if mesh_points is None else sample_surface(cloud, mesh_points, seed)
        if not len(cloud.points):
            raise NoPointsError
        if not any(np.isfinite(part).all(axis=1).any() for part in np.array_split(cloud.points, 32)):
            raise UserError("The file holds no points with finite coordinates.")
        chosen = choose_fields(cloud, fields, optional, truth_fields)
        return Cloud(cloud.points, {asked: cloud.fields[name] for asked, name in chosen.items()})


def read_bounds(path: Path, **options: Any) -> np.ndarray:
    """Return the lowest and the highest corner of a file's finite points, as float64 `[2, 3]`.

    LAS and LAZ files state them in the header. Any other file is read whole, with `options` as keywords of `read_rows`.
    """
    if path.suffix.lower() in LAS_SUFFIXES:
        with naming_file(path):
            if (bounds := header_bounds(path)) is not None:
                return bounds
    return finite_bounds(read_rows(path, (), **options).points)


def dotted(suffixes: Collection[str]) -> set[str]:
    """Spell suffixes as `Path.suffix` does, with a leading dot, and in lower case."""
    return {f".{suffix.lower().lstrip('.')}" for suffix in suffixes}


def custom_suffixes(suffixes: Collection[str]) -> set[str]:
    """Return the suffixes that belong to no known format. A user lists these to have them read as text."""
    return dotted(suffixes) - {*SUFFIXES, *HDF5_SUFFIXES, *LABEL_SUFFIXES, "."}
