"""Detects high outliers: birds, clouds and returns from the air, far above everything else."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sparse_nonlocal.data.geometry.grid import ADJACENT_SQUARES, cell_keys, square_keys

# Lengths are in the terrain's cells.
LINK = 2  # Points in adjacent cubes of this size form one group.
CLEARANCE = 8  # How far above the terrain and all other points an outlier lies.
COLUMN = 8  # A group must clear the points in its column of this width, and in the adjacent columns.
MAX_POINTS, MAX_CUBES = 64, 8  # A larger group may be a wire, a crane or a roof.
CLOUD_BASE = 40  # A group of any size above this height is a cloud, unless it is a wire or a roof.
WIRE_NEIGHBOURS = 6  # The cubes of wires have fewer adjacent ones, on average.
DENSE_SCENE, SPARSE_CUBE = 8, 2.5  # In a scene with 8 points per cell, only noise has under 2.5 per cube.


def high_outliers(points: np.ndarray, heights: np.ndarray, cell: float, per_cell: float) -> np.ndarray:
    """Return the mask `[n]` of the high outliers.

    Args:
        points: The scene, `[n, 3]`.
        heights: Each point's height above the terrain, `[n]`.
        cell: The terrain's cell size.
        per_cell: The mean number of points in an occupied cell.
    """
    outliers, high = np.zeros(len(points), bool), np.flatnonzero(heights > CLEARANCE * cell)
    if not len(high):
        return outliers
    cubes = np.floor(points[high] / (LINK * cell))
    _, first, cube_of_row = np.unique(cell_keys(cubes), return_index=True, return_inverse=True)
    pairs = KDTree(cubes[first]).query_pairs(1, p=np.inf, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(first), len(first)))
    group, counts = connected_components(links, directed=False)[1], np.bincount(cube_of_row)
    is_small = ((np.bincount(group, counts) <= MAX_POINTS) & (np.bincount(group) <= MAX_CUBES))[group]
    surplus, adjacent = counts - SPARSE_CUBE, links + links.T
    is_diffuse = (surplus + adjacent @ surplus < 0) & (per_cell >= DENSE_SCENE)
    is_wide = np.bincount(group, adjacent.sum(1)) > WIRE_NEIGHBOURS * np.bincount(group)
    is_cloud = _floats(points, heights, high, group[cube_of_row], cell) & is_wide
    suspects = high[(is_small | is_diffuse | is_cloud[group])[cube_of_row]]
    if not len(suspects):
        return outliers

    columns = square_keys(points[:, 0], points[:, 1], COLUMN * cell)
    around, places = np.unique(columns[suspects, None] + ADJACENT_SQUARES, return_inverse=True)
    place_of_row = np.searchsorted(around, columns).clip(max=len(around) - 1)
    others = around[place_of_row] == columns
    others[suspects] = False
    tops = np.full(len(around), -np.inf)
    np.maximum.at(tops, place_of_row[others], points[others, 2])
    outliers[suspects] = points[suspects, 2] > tops[places.reshape(len(suspects), -1)].max(1) + CLEARANCE * cell
    return outliers


def _floats(points: np.ndarray, heights: np.ndarray, rows: np.ndarray, group: np.ndarray, cell: float) -> np.ndarray:
    """Whether each `group` of the `rows` lies wholly above `CLOUD_BASE`, and mostly over land, which a roof hides."""
    is_aloft = np.bincount(group, heights[rows] < CLOUD_BASE * cell) == 0
    if not is_aloft.any():
        return is_aloft
    squares = square_keys(points[:, 0], points[:, 1], cell)
    is_over_land = np.isin(squares[rows], squares[heights <= CLEARANCE * cell])
    return is_aloft & (np.bincount(group, is_over_land) > np.bincount(group) / 2)
