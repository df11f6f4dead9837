"""What a point cloud file holds, whatever its format."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(eq=False)
class Cloud:
    """Every row of a file, in the file's order. Rows whose coordinates are NaN are kept."""

    points: np.ndarray  # float64 [rows, 3]
    fields: dict[str, np.ndarray] = field(default_factory=dict)  # each [rows]

    def select(self, rows: np.ndarray | slice) -> "Cloud":
        """The cloud of these rows, given as indices, a mask or a slice."""
        return Cloud(self.points[rows], {name: values[rows] for name, values in self.fields.items()})
