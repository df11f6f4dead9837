"""Point clouds, meshes and label files, read into one form. Each format's library is imported on first use."""

import os
from collections.abc import Callable, Collection, Sequence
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
    ".asc": read_text,
    ".bin": read_bin,
    ".csv": read_text,
    ".e57": read_e57,
    ".glb": read_gltf,
    ".gltf": read_gltf,
    ".las": read_las,
    ".laz": read_las,
    ".npy": read_npy,
    ".npz": read_npz,
    ".obj": read_obj,
    ".off": read_off,
    ".pcd": read_pcd,
    ".ply": read_ply,
    ".pts": read_text,
    ".ptx": read_ptx,
    ".stl": read_stl,
    ".txt": read_text,
    ".xyz": read_text,
    ".xyzn": read_text,
    ".xyzrgb": read_text,
}
SUFFIXES = tuple(_READERS)
HDF5_SUFFIXES = (".h5", ".hdf5")  # These hold whole data sets, which `sources` reads.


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
    """Read every row of a file. Whatever is wrong with it raises a `UserError` that names it.

    Args:
        path: A file with one of `SUFFIXES` or `suffixes`, in any letter case.
        mesh_points: How many points to draw from a mesh's surface. `None` takes its vertices instead.
        seed: Decides which points are drawn.
        fields: The only fields to return, under these names, which may be the file's own. `None` returns all.
        bin_fields: The names of a row's float32 columns in a `.bin`. `None` is KITTI's or nuScenes's layout.
        text_fields: The names of the columns of a text without a header. `None` is x, y, z, column4 and so on.
        suffixes: Further suffixes, such as `[".dat"]`, whose files are read as delimited text.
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
    label_field: str | None = None,
) -> Cloud:
    """As `read_cloud`, with those of `optional` that the file has as numbers. A mesh gives its vertices by default.

    A text without a header may lack the one of its `text_fields` that is `label_field`.
    """
    with naming_file(path):
        suffix = path.suffix.lower()
        reader = read_text if suffix in custom_suffixes(suffixes) else _READERS.get(suffix)
        if reader is None:
            advice = f". If it is delimited text, set data.suffixes=[{suffix}]" if custom_suffixes([suffix]) else ""
            raise UserError(f"unknown format; the known ones are {' '.join(SUFFIXES)}{advice}")
        if reader is read_las:
            reader = partial(read_las, fields=fields, optional=optional)
        elif reader is read_bin:
            reader = partial(read_bin, names=bin_fields)
        elif reader is read_text:
            reader = partial(read_text, names=text_fields, label_field=label_field)
        cloud = reader(path)
        if isinstance(cloud, Mesh):
            if mesh_points is None or len(cloud.triangles) == 0:
                cloud = cloud.vertices
            else:
                cloud = sample_surface(cloud, mesh_points, seed)
        if not len(cloud.points):
            raise NoPointsError
        if not any(np.isfinite(part).all(axis=1).any() for part in np.array_split(cloud.points, 32)):
            raise UserError("holds no points with finite coordinates")
        chosen = choose_fields(cloud, fields, optional, label_field)
        return Cloud(cloud.points, {asked: cloud.fields[name] for asked, name in chosen.items()})


def read_bounds(path: Path, **options: Any) -> np.ndarray:
    """The lowest and the highest corner of the finite points, float64 `[2, 3]`. LAS and LAZ state them.

    `options` are keywords of `read_rows`.
    """
    if path.suffix.lower() in LAS_SUFFIXES:
        with naming_file(path):
            if (bounds := header_bounds(path)) is not None:
                return bounds
    return finite_bounds(read_rows(path, (), **options).points)


def dotted(suffixes: Collection[str]) -> set[str]:
    """As `Path.suffix` spells them, in lower case."""
    return {f".{suffix.lower().lstrip('.')}" for suffix in suffixes}


def custom_suffixes(suffixes: Collection[str]) -> set[str]:
    """Those of no format of clouds or labels. A user who lists one says that it is delimited text."""
    return dotted(suffixes) - {*SUFFIXES, *HDF5_SUFFIXES, *LABEL_SUFFIXES, "."}
