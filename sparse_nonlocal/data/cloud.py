"""What a point cloud file holds, whatever its format."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(eq=False)
class Cloud:
    """Every row of a file, in the file's order. Rows whose coordinates are NaN are kept."""

    points: np.ndarray  # float64 [rows, 3]
    fields: dict[str, np.ndarray] = field(default_factory=dict)  # each [rows]
