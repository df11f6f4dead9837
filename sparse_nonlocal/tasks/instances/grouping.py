"""Groups voxels into instances by the centres that they vote for. All lengths are in voxels.

The votes of one instance form a peak of density, and quick shift (Vedaldi and Soatto, 2008) leads each vote to its
peak. The network also predicts each instance's radius and number of voxels, which set the bandwidth and tell a whole
instance from a fragment. No threshold therefore depends on the size of the objects or on the density of the scan.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.data.geometry.grid import cell_keys
from sparse_nonlocal.data.neighbours import connected_groups

BANDWIDTH = 0.3  # as a share of the instance's radius
NEIGHBOURS = 24  # Each bin of votes is compared with this many others, so the time is about linear.
# A cluster's mass is its number of voxels over the predicted number, so a whole instance has a mass of about 1.
FRAGMENT_MASS, WHOLE_MASS, LEAST_MASS = 0.3, 1.5, 0.25


class Votes(NamedTuple):
    """Votes, or groups of them: their instances' `centres` `[n, 3]` and `radii` `[n]`, and their `masses` `[n]`."""

    centres: np.ndarray
    radii: np.ndarray
    masses: np.ndarray

    def merged(self, groups: np.ndarray) -> "Votes":
        """One weighted mean for each of the `groups` `[n]`, which are numbered from 0."""
        masses = np.bincount(groups, self.masses)
        *centres, radii = (np.bincount(groups, self.masses * part) / masses for part in (*self.centres.T, self.radii))
        return Votes(np.column_stack(centres), radii, masses)


def group_votes(votes: Votes) -> tuple[np.ndarray, np.ndarray]:
    """Return each vote's instance `[n]`, counted from 1 or else 0, and each instance's quality from 0 to 1."""
    if not len(votes.radii):
        return np.zeros(0, np.intp), np.zeros(0)
    groups = _bins(votes)
    groups = _peaks(votes.merged(groups))[groups]
    groups = _with_fragments_joined(votes.merged(groups))[groups]
    found = votes.merged(groups)
    # A good instance is as large as predicted, and its votes agree.
    misses = np.linalg.norm(votes.centres - found.centres[groups], axis=1) / found.radii[groups]
    quality = np.exp(-np.bincount(groups, misses) / np.bincount(groups) - np.abs(np.log(found.masses)) / 2)
    is_kept = found.masses >= LEAST_MASS
    return (is_kept.cumsum() * is_kept)[groups], quality[is_kept]


def voxels_of(points: np.ndarray) -> np.ndarray:
    """Return the voxel `[n]` of each of the `points` `[n, 3]`, numbered from 0."""
    return np.unique(cell_keys(np.floor(points)), return_inverse=True)[1]


def _bins(votes: Votes) -> np.ndarray:
    """The bin `[n]` of each vote. Bins are about half a bandwidth wide, so an instance of any size fills only a few."""
    levels = np.floor(np.log2(votes.radii * BANDWIDTH / 1.5))
    cells = voxels_of(votes.centres / 2 ** levels.clip(min=0)[:, None])
    return np.unique(levels.astype(np.int64) * len(cells) + cells, return_inverse=True)[1]


def _peaks(bins: Votes) -> np.ndarray:
    """The peak of density `[n]` that each bin leads to."""
    distances, others = _nearest(bins)
    distances /= np.maximum(BANDWIDTH * bins.radii, 1)[:, None]
    densities = (bins.masses[others] * np.exp(-2 * distances**2)).sum(1)
    return _followed(others, (distances < 1) & _are_higher(densities, others))


def _with_fragments_joined(clusters: Votes) -> np.ndarray:
    """The instance `[n]` of each cluster. A fragment joins a heavier cluster, and so does half of an instance."""
    distances, others = _nearest(clusters)
    masses = clusters.masses[:, None]
    is_part = (masses < FRAGMENT_MASS) | (masses + clusters.masses[others] < WHOLE_MASS)
    is_near = distances < np.maximum(clusters.radii[:, None], clusters.radii[others])
    return _followed(others, is_part & is_near & _are_higher(clusters.masses, others))


def _nearest(votes: Votes) -> tuple[np.ndarray, np.ndarray]:
    """The distances and the indices `[n, neighbours]` of the nearest centres, which include each centre itself."""
    return KDTree(votes.centres).query(votes.centres, range(1, min(NEIGHBOURS, len(votes.radii)) + 1))


def _are_higher(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    ranks = values.argsort(kind="stable").argsort()  # which have no ties
    return ranks[others] > ranks[:, None]


def _followed(others: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Link each row to the first of its `others` that is `allowed`, and number the groups that result."""
    rows = np.flatnonzero(allowed.any(1))
    return connected_groups(len(others), np.column_stack([rows, others[rows, allowed[rows].argmax(1)]]))
