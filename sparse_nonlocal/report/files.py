"""What snl-eval says of each file: its scores, and where its errors lie."""

from pathlib import Path
from typing import Any

import numpy as np

from sparse_nonlocal.config.data import SceneSettings
from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.data.colours import class_colours
from sparse_nonlocal.data.formats.labelled import labelled_name, write_labelled
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES
from sparse_nonlocal.data.frames import read_georeference
from sparse_nonlocal.data.sources.benchmarks import LAYOUTS
from sparse_nonlocal.data.transforms import upright
from sparse_nonlocal.report.terrain import GROUND_SCORES
from sparse_nonlocal.tasks.confusion import add_to_confusion, class_scores
from sparse_nonlocal.tasks.meter import FILES_TABLE
from sparse_nonlocal.tasks.pictures import error_colours, segmentation_picture
from sparse_nonlocal.utils.drawing import write_picture
from sparse_nonlocal.utils.spreadsheet import write_csv

ERRORS = "errors"
FileScores = dict[str, Any]
_COLUMNS = ["file", "count", "accuracy", "miou", "most_mistaken", "taken_for"]


def file_scores(name: str, truth: np.ndarray, predicted: np.ndarray, classes: list[str]) -> FileScores:
    """One row of files.csv, from the true and the predicted labels `[rows]` of the file `name`."""
    truth, predicted = truth[truth >= 0], predicted[truth >= 0]
    present = np.flatnonzero(np.bincount(np.concatenate([truth, predicted])))  # an object needs no matrix of all
    names, confusion = [classes[label] for label in present], np.zeros((len(present),) * 2, np.int64)
    add_to_confusion(confusion, np.searchsorted(present, truth), np.searchsorted(present, predicted))
    metrics = class_scores(confusion, names)
    row = {"file": name} | {key: metrics[key] for key in ("count", "accuracy", "miou")}
    if (mistakes := confusion * (1 - np.eye(len(present)))).any():
        true, taken = divmod(int(mistakes.argmax()), len(present))
        row |= {"most_mistaken": names[true], "taken_for": names[taken]}
    return row | {f"iou_{name}": scores["iou"] for name, scores in metrics["per_class"].items() if len(truth) > 1}


def write_file_scores(folder: Path, rows: list[FileScores], classes: list[str]) -> None:
    """The lowest accuracy first. A file with nothing to count comes last."""
    used = {column for row in rows for column in row}
    further = [*(f"iou_{name}" for name in classes), *GROUND_SCORES]
    columns = [*_COLUMNS, *(column for column in further if column in used)]
    rows = sorted(rows, key=lambda row: (row["accuracy"] if row["count"] else 2, row["file"]))
    write_csv(folder / FILES_TABLE, [columns, *([row.get(column) for column in columns] for row in rows)])


def write_errors(
    folder: Path, name: str, truth: np.ndarray, predicted: np.ndarray, classes: Classes, settings: SceneSettings
) -> None:
    """A copy of the scene with its errors in red, and a picture from above."""
    source, codes = Path(str(settings.root), name), np.array([*classes.codes, -1], np.int32)
    layout = LAYOUTS[settings.layout](settings)
    wrong = (truth >= 0) & (truth != predicted)
    columns = {"predicted": codes[predicted], "truth": codes[truth], "error": wrong.astype(np.uint8)}
    cloud_name = labelled_name(Path(name), source=source) if source.suffix.lower() in LAS_SUFFIXES else f"{name}.ply"
    write_labelled(
        source,
        folder / ERRORS / cloud_name,
        columns,
        lambda rows: error_colours(truth[rows], predicted[rows]),
        True,
        read=layout.read_whole,
    )
    seen = predicted >= 0
    cloud = (stated := read_georeference(source, settings)).project(layout.read(source, (), ()).select(seen))
    points = upright(cloud, settings.up_axis).points
    if stated.frame:  # the coordinates of the local projection would mean nothing to the user
        points = points - points.min(0)
    colours = class_colours(classes.names, settings)
    picture = segmentation_picture(points, truth[seen], predicted[seen], classes, colours)
    write_picture(folder / ERRORS / f"{name}.png", picture)
