"""Writes predictions, such as class codes and their confidence, into a copy of a cloud or into a label file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import read_cloud
from sparse_nonlocal.data.formats.labelling import ClassColours, Labelling
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES, row_chunks
from sparse_nonlocal.data.formats.las_labels import copy_las
from sparse_nonlocal.data.formats.las_new import write_new_las
from sparse_nonlocal.data.formats.ply_labels import write_ply
from sparse_nonlocal.errors import BadFileError, UserError
from sparse_nonlocal.utils.storage import writing

FORMATS = ("ply", "las", "laz")
_COPC_SUFFIX = ".copc.laz"
_read_whole = partial(read_cloud, mesh_points=None)


def labelled_name(name: Path, format: str | None = None, source: Path | None = None) -> Path:
    """Return the file name for the labelled copy of an input.

    Args:
        name: The input's name, which may include folders.
        format: One of `FORMATS`. By default LAS and LAZ keep their suffix, and any other input gets `.labels`.
        source: The input's actual path, which is needed to avoid a clash between a COPC file and its original.
    """
    if format not in (None, *FORMATS):
        raise UserError(f"Cannot write the format {format!r}; choose one of {', '.join(FORMATS)}.")
    if format is not None or name.suffix.lower() not in LAS_SUFFIXES:
        name = name.with_suffix(f".{format or 'labels'}")
    if not name.name.lower().endswith(_COPC_SUFFIX):
        return name
    # The copy is plain LAZ, which PDAL refuses under a COPC name. Dropping `.copc` may give the name of the file that
    # the COPC file was made from, which often lies beside it.
    stem = name.name[: -len(_COPC_SUFFIX)]
    twins = [stem + case for suffix in LAS_SUFFIXES for case in (suffix, suffix.upper())]
    has_twin = source is not None and any(source.with_name(twin).exists() for twin in twins)
    return name.with_name(f"{stem}{'_from_copc' if has_twin else ''}{name.suffix}")


def write_labelled(
    source: Path,
    destination: Path,
    columns: dict[str, np.ndarray],
    colours: ClassColours | None = None,
    paint: bool = False,
    *,
    read: Callable[[Path], Cloud] = _read_whole,
    predicted: bool = False,
) -> None:
    """Write the rows of `source`, in order, with new columns. The file is written completely or not at all.

    Args:
        source: Any file that `read_cloud` reads.
        destination: A `.las`, `.laz` or `.ply` file; or a `.labels` file, which takes the first column alone.
        columns: Arrays of shape `[rows]`, each of which replaces the source's field of the same name. The first holds
            class codes if its dtype is an integer. The others become extra dimensions or scalar fields.
        colours: Gives the class colours of a slice of rows, uint8 `[n, 3]`. A source without colours gets them, unless
            it is a LAS or LAZ file that is copied.
        paint: Whether to write the class colours even if the source has colours.
        read: Reads all rows and fields of a source that is not LAS or LAZ.
        predicted: Whether to note in a LAS, LAZ or PLY file that the class codes are predictions. Without class codes,
            the note lists every column. A note that the source already has is always kept.
    """
    if paint and colours is None:
        raise ValueError("paint=True needs colours.")
    if destination.exists() and source.exists() and destination.samefile(source):
        raise BadFileError("The file would be overwritten by its labelled copy. Choose another destination.", source)

    suffix, labelling = destination.suffix.lower(), Labelling(source, columns, colours, paint, read, predicted)
    if suffix == ".labels":
        codes = next(iter(columns.values()))
        with writing(destination) as file:
            for rows in row_chunks(len(codes)):
                file.write("".join(f"{code}\n" for code in codes[rows].tolist()).encode())
    elif suffix == ".ply":
        write_ply(labelling, destination)
    elif suffix not in LAS_SUFFIXES:
        raise UserError(f"Cannot write {destination}: its suffix must be .labels, .ply, .las or .laz.")
    elif source.suffix.lower() in LAS_SUFFIXES:
        copy_las(labelling, destination)
    else:
        write_new_las(labelling, destination)


def replace_field(path: Path, name: str, values: np.ndarray) -> None:
    """Give one field of a file that `write_labelled` wrote new `values` `[rows]`, completely or not at all."""
    write = write_ply if path.suffix.lower() == ".ply" else copy_las
    write(Labelling(path, {name: values}, None, False, _read_whole, False), path)
