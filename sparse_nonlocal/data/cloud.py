"""The in-memory form of a point cloud, whatever its file format."""

from dataclasses import dataclass, field

import numpy as np

CODE_FIELD = "_code"  # the field that holds a training crop's class codes while it is augmented


@dataclass(eq=False)
class Cloud:
    """A point cloud with named per-point fields.

    A cloud that was read from a file has every row in the file's order, including rows whose coordinates are NaN.

    Args:
        points: The x, y and z coordinates, as float64 `[rows, 3]`.
        fields: Further values by name, such as `intensity` or `red`, each of shape `[rows]`.
    """

    points: np.ndarray
    fields: dict[str, np.ndarray] = field(default_factory=dict)

    def select(self, rows: np.ndarray | slice) -> "Cloud":
        """Select some of the rows.

        Args:
            rows: Integer indices `[n]`, a boolean mask `[rows]`, or a slice.

        Returns:
            A cloud with the points and fields of these rows. With a slice, its arrays are views of this cloud's.
        """
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.shape == self.points.shape[:1]:
            rows = np.flatnonzero(rows)  # once, and not for each field
        # For integer indices, `take` is faster than indexing.
        if isinstance(rows, np.ndarray) and rows.dtype.kind in "iu":
            rows = rows.astype(np.intp, copy=False)
            fields = {name: values.take(rows, axis=0) for name, values in self.fields.items()}
            return Cloud(self.points.take(rows, axis=0), fields)
        return Cloud(self.points[rows], {name: values[rows] for name, values in self.fields.items()})
