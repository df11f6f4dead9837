"""Height above the ground, estimated without labels."""

import numpy as np

from sparse_nonlocal.data.tiles import ground_cells, tiles

# In raster cells of two voxels. A narrow window follows the terrain closely; only a wide one sees under a roof.
WINDOWS = (1, 3, 11, 51)
HEIGHT_FIELDS = tuple(f"_height_{window}" for window in WINDOWS)


def height_fields(points: np.ndarray, voxel_size: float) -> dict[str, np.ndarray]:
    """`log(1 + height / voxel_size)` above a morphological opening of the lowest points, for each window."""
    from scipy import ndimage

    cells = ground_cells(points, 2 * voxel_size)
    fields = {name: np.empty(len(points), np.float32) for name in HEIGHT_FIELDS}
    for rows, owned in tiles(cells, 2_000_000, overlap=max(WINDOWS), max_side=1024):
        x, y = (axis - axis.min() for axis in cells[:, rows])
        z = points[rows, 2]
        lowest = np.full((x.max() + 1, y.max() + 1), np.inf)
        np.minimum.at(lowest, (x, y), z)
        for name, window in zip(HEIGHT_FIELDS, WINDOWS, strict=True):
            ground = ndimage.grey_opening(lowest, size=window, mode="nearest")
            fields[name][rows[owned]] = np.log1p((z - ground[x, y])[owned] / voxel_size)
    return fields
