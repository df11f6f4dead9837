"""The places where a confident prediction contradicts the label. Many of them are mistakes in the labels."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.data.formats.chunked import ChunkedFile
from sparse_nonlocal.data.neighbours import connected_groups
from sparse_nonlocal.utils.spreadsheet import coordinate_cells, write_csv

SUSPECTS_TABLE = "suspects.csv"
CONFIDENT, MAX_SUSPECTS = 0.8, 200
CELL_VOXELS = 2  # Points in touching cubes of this size form one place.


class Suspect(NamedTuple):
    """Touching points that have the same label and the same other prediction. `row` is the one nearest their middle."""

    file: str
    row: int
    label: str
    predicted: str
    points: int
    confidence: float


def find_suspects(
    name: str, rows: np.ndarray, places: np.ndarray, labels: np.ndarray, confidence: np.ndarray, classes: list[str]
) -> list[Suspect]:
    """Group the contradicted `rows` `[n]` of a file.

    Args:
        name: The file's name.
        rows: The rows whose label differs from a confident prediction.
        places: Their coordinates in voxels, `[n, 3]`.
        labels: Their true and their predicted labels, `[n, 2]`.
        confidence: The probability of each prediction, `[n]`.
        classes: The name of each label.
    """
    if not len(rows):
        return []
    # Labels count as further axes, on which different ones never touch.
    cells, cell_of_row = np.unique(np.column_stack([places // CELL_VOXELS, 2 * labels]), axis=0, return_inverse=True)
    touching = KDTree(cells).query_pairs(1, np.inf, output_type="ndarray")
    groups = connected_groups(len(cells), touching)[cell_of_row.ravel()]
    order, starts = np.argsort(groups, kind="stable"), np.append(0, np.bincount(groups).cumsum())
    found = []
    for group in np.argsort(-np.bincount(groups, confidence), kind="stable")[:MAX_SUSPECTS]:
        members = order[starts[group] : starts[group + 1]]
        middle = members[np.linalg.norm(places[members] - places[members].mean(0), axis=1).argmin()]
        label, predicted = (classes[label] for label in labels[middle])
        found.append(
            Suspect(name, int(rows[middle]), label, predicted, len(members), float(confidence[members].mean()))
        )
    return found


def strongest(suspects: Iterable[Suspect]) -> list[Suspect]:
    """The places with the most confidence in all, which is their number of points times their mean confidence."""
    return sorted(suspects, key=lambda suspect: (-suspect.points * suspect.confidence, suspect[:2]))[:MAX_SUSPECTS]


def write_suspects(path: Path, suspects: list[Suspect], dataset: SceneDataset) -> None:
    """Write the table, with the coordinates that the files have, so that any viewer can show the places."""
    points: dict[Suspect, np.ndarray] = {}
    for name in dict.fromkeys(suspect.file for suspect in suspects):
        of_file = [suspect for suspect in suspects if suspect.file == name]
        points |= zip(of_file, _points_at(dataset, name, np.array([s.row for s in of_file])), strict=True)
    rows = ([*coordinate_cells(points[s]), *s[:-1], round(s.confidence, 3)] for s in suspects)
    write_csv(path, [["x", "y", "z", *Suspect._fields], *rows])


def _points_at(dataset: SceneDataset, name: str, rows: np.ndarray) -> np.ndarray:
    if custom := dataset.catalog.custom:
        return custom.read(name)[0].points[rows]
    return ChunkedFile(dataset.path_of(name), dataset.layout.read_whole).points_at(rows)
