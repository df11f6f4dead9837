"""The scores by which ground filters are judged (Sithole and Vosselman, 2004), and the error of the terrain model."""

import numpy as np
from scipy.interpolate import LinearNDInterpolator
from scipy.spatial import QhullError

from sparse_nonlocal.data.geometry.surfaces import mean_points
from sparse_nonlocal.data.geometry.tiles import fill_by_tiles, ground_cells, tiles

GroundScores = dict[str, float | None]
GROUND_SCORES = {
    "type_1_error": "type I error (ground missed) {:.2%}",
    "type_2_error": "type II error (objects taken as ground) {:.2%}",
    "ground_error": "total error {:.2%}",
    "terrain_rmse": "terrain RMSE {:.3f} m",
}
_TILE_SQUARES, _OVERLAP = 1_000_000, 200  # A triangulation takes about a kilobyte for each point.


def terrain_counts(points: np.ndarray, is_true: np.ndarray, is_found: np.ndarray) -> np.ndarray:
    """The number of square metres on which two terrains are compared, and the sum of their squared differences.

    Each terrain is triangulated through the mean of its ground points in each square metre.

    Args:
        points: A scene in metres, `[n, 3]`.
        is_true: The mask `[n]` of the labelled ground.
        is_found: The mask `[n]` of the predicted ground.
    """
    squares, square_of_point = mean_points(points, 1)
    centres, grounds = np.floor(squares[:, :2]) + 0.5, []
    for is_ground in is_true, is_found:
        grounds.append(means := np.full(squares.shape, np.nan))
        means[np.unique(square_of_point[is_ground])] = mean_points(points[is_ground], 1)[0]

    def in_tile(rows: np.ndarray) -> np.ndarray:
        true, found = (_triangulated(means[rows], centres[rows]) for means in grounds)
        return found - true

    errors = fill_by_tiles(np.empty(len(centres)), in_tile, tiles(ground_cells(centres, 1), _TILE_SQUARES, _OVERLAP))
    return np.array([np.isfinite(errors).sum(), np.nansum(errors**2)])


def ground_scores(counts: np.ndarray) -> GroundScores:
    """The scores from six sums: the four cells of the ground's confusion matrix, and `terrain_counts`."""
    rejected, accepted, missed, found, squares, squared_error = counts.tolist()
    return {
        "type_1_error": missed / (missed + found) if missed + found else None,
        "type_2_error": accepted / (accepted + rejected) if accepted + rejected else None,
        "ground_error": (missed + accepted) / points if (points := missed + found + accepted + rejected) else None,
        "terrain_rmse": (squared_error / squares) ** 0.5 if squares else None,
    }


def ground_summary(scores: GroundScores) -> str:
    """One line for the log."""
    figures = [text.format(scores[key]) for key, text in GROUND_SCORES.items() if scores[key] is not None]
    return f"Ground: {', '.join(figures)}"


def _triangulated(ground: np.ndarray, places: np.ndarray) -> np.ndarray:
    ground = ground[np.isfinite(ground[:, 2])]
    try:
        return LinearNDInterpolator(ground[:, :2] - places[0], ground[:, 2])(places - places[0])
    except (QhullError, ValueError):  # The ground points are too few, or lie on a line.
        return np.full(len(places), np.nan)
