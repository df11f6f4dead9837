"""Reads a file of any format one chunk of rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats import las
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.formats.columns import is_numeric


class ChunkedFile:
    """A point cloud file, read in chunks. A LAS or LAZ file is never held in memory whole.

    Args:
        path: The file.
        read: Reads all rows and fields of a file that is not LAS or LAZ.

    Attributes:
        count: The number of rows.
        types: The dtype of each numeric field.
    """

    def __init__(self, path: Path, read: Callable[[Path], Cloud]) -> None:
        self.path = path
        self._whole: Cloud | None = None
        if path.suffix.lower() in las.LAS_SUFFIXES:
            with naming_file(path), las.open_las(path) as reader:
                self.count, fields = reader.header.point_count, las.empty_cloud(reader.header).fields
        else:
            self._whole = read(path)
            self.count, fields = len(self._whole.points), self._whole.fields
        self.types = {name: values.dtype for name, values in fields.items() if is_numeric(values)}

    def chunks(self, names: Sequence[str]) -> Iterator[tuple[slice, Cloud]]:
        """Yield each chunk's slice of the file's rows, and its cloud with at least the fields `names`."""
        if self._whole is None:
            with naming_file(self.path), las.open_las(self.path) as reader:
                yield from las.las_clouds(reader, names)
        else:
            yield from ((rows, self._whole.select(rows)) for rows in las.row_chunks(self.count))

    def points_at(self, rows: np.ndarray) -> np.ndarray:
        """Return the coordinates `[n, 3]` of the file's `rows` `[n]`."""
        points = np.zeros((len(rows), 3))
        for chunk, cloud in self.chunks([]):
            inside = (rows >= chunk.start) & (rows < chunk.stop)
            points[inside] = cloud.points[rows[inside] - chunk.start]
        return points
