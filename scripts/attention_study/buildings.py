"""Finds the wide buildings among a tile's labels."""

import numpy as np
from scipy import ndimage

from scripts.survey.references import BUILDING, GROUND

WIDTH = 40  # in metres
MAX_GAP = 4  # In metres. A sparse roof is closed over gaps up to this wide.
WATER = 9


def in_wide_buildings(points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The mask `[n]` of the points of buildings that are over `WIDTH` across, in whichever direction one measures.

    Buildings that touch count as one. The `points` are in metres, and not negative.
    """
    cells, is_building = points[:, :2].astype(int).T, codes == BUILDING
    is_seen, is_roof = (np.zeros(cells.max(1) + 1, bool) for _ in range(2))
    is_seen[tuple(cells[:, np.isin(codes, (GROUND, WATER, BUILDING))])] = True
    is_roof[tuple(cells[:, is_building])] = True
    distances, nearest = ndimage.distance_transform_edt(~is_seen, return_indices=True)
    footprints, _ = ndimage.label(is_roof[tuple(nearest)] & (distances < MAX_GAP))
    angles = np.radians(np.arange(0, 180, 5))
    widths = [
        np.ptp(np.argwhere(footprints[box] == number) @ [np.cos(angles), np.sin(angles)], axis=0).min()
        for number, box in enumerate(ndimage.find_objects(footprints), 1)
    ]
    return is_building & (np.array([0, *widths])[footprints[tuple(cells)]] > WIDTH)
