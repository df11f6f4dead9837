"""What snl-eval adds for tasks with classes: merged classes, each file's scores, the terrain, and where it errs."""

import os
from pathlib import Path
from typing import cast

import numpy as np

from sparse_nonlocal.config.commands import EvalConfig
from sparse_nonlocal.config.data import CustomData, SceneSettings
from sparse_nonlocal.data.colours import warn_of_unused_colours
from sparse_nonlocal.data.datasets.base import Example
from sparse_nonlocal.data.datasets.scenes import SceneDataset
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.report.classes import common_classes
from sparse_nonlocal.report.files import ERRORS, FileScores, file_scores, write_errors, write_file_scores
from sparse_nonlocal.report.suspects import CONFIDENT, SUSPECTS_TABLE, Suspect, find_suspects, strongest, write_suspects
from sparse_nonlocal.report.terrain import ground_scores, ground_summary, terrain_counts
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.classification import PROBABILITIES, Classification
from sparse_nonlocal.tasks.meter import FILES_TABLE, Meter, Metrics
from sparse_nonlocal.tasks.pictures import confusion_picture
from sparse_nonlocal.tasks.semantic_segmentation import SemanticSegmentation
from sparse_nonlocal.utils.drawing import write_picture
from sparse_nonlocal.utils.spreadsheet import write_csv

_CONFIDENCE = "confidence"


class ClassEvaluation(Meter):
    """Wraps the task's `ConfusionMeter`, and counts in the classes that the checkpoint and the data share."""

    def __init__(self, task: Classification, config: EvalConfig, folder: Path) -> None:
        super().__init__(task)
        self._meter, self._rows, self._data = task.meter(), list[FileScores](), task.data.dataset.settings
        self.needs, self.files = self._meter.needs, (FILES_TABLE, "confusion.csv", "confusion.png")
        site = getattr(self._data, "classes", None) if config.data.get("classes") else None
        self._common = common_classes(task.classes, config.merge or {}, site)
        self._meter.score_as(self._common.classes)
        self._ground, self._ground_counts = self._find_ground(task), np.zeros(6)
        self._suspects = list[Suspect]()
        self.files += (SUSPECTS_TABLE,) if isinstance(self._data, SceneSettings) else ()
        if config.errors:
            self._check_errors(folder)
            self.files += (ERRORS,)

    def _find_ground(self, task: Classification) -> int | None:
        """The common label of the ground, if the checkpoint has such a class."""
        if not isinstance(task, SemanticSegmentation) or task.ground_code is None:
            return None
        return int(self._common.of_predicted[task.classes.codes.index(task.ground_code)])

    def _check_errors(self, folder: Path) -> None:
        data = self._data
        if not isinstance(data, SceneSettings):
            raise UserError(f"errors is for scenes. For objects, {FILES_TABLE} lists the mistakes.")
        if isinstance(data, CustomData):
            raise UserError(f"errors copies each scene's file, and {data.label} has none. See {FILES_TABLE} instead.")
        if Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(str(data.root))):
            raise UserError(f"Error clouds in {folder} would be taken for data. Choose an output outside data.root.")
        warn_of_unused_colours(data, self._common.classes.names)

    def update(self, outputs: np.ndarray, targets: np.ndarray) -> None:
        """An evaluation has no loss, since the class weights belong to the training run."""

    def select(self, decoded: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return super().select(decoded) | {_CONFIDENCE: decoded[PROBABILITIES].max(1)}

    def add_file(self, name: str, example: Example, predicted: dict[str, np.ndarray]) -> None:
        classes, of_truth, of_predicted = self._common
        truth, labels = self._meter.labels_of(example, predicted, (of_truth, of_predicted))
        self._meter.count(truth, labels)
        self._rows.append(file_scores(name, truth, labels, classes.names))
        if self._ground is not None:
            counts = self._count_ground(example, truth, labels)
            self._ground_counts += counts
            self._rows[-1] |= ground_scores(counts)
        if SUSPECTS_TABLE in self.files:
            self._add_suspects(name, example, np.column_stack([truth, labels]), predicted[_CONFIDENCE])
        if ERRORS in self.files:
            write_errors(self.folder, name, truth, labels, classes, cast(SceneSettings, self._data))

    def _add_suspects(self, name: str, example: Example, labels: np.ndarray, confidence: np.ndarray) -> None:
        point_of_row = example.original_labels()[1]
        rows = np.flatnonzero((labels >= 0).all(1) & (labels[:, 0] != labels[:, 1]))
        rows = rows[confidence[point_of_row[rows]] >= CONFIDENT]
        places = example.whole()[0].points[points := point_of_row[rows]] / self._data.voxel_size
        found = find_suspects(name, rows, places, labels[rows], confidence[points], self._common.classes.names)
        self._suspects = strongest([*self._suspects, *found])

    def _count_ground(self, example: Example, truth: np.ndarray, labels: np.ndarray) -> np.ndarray:
        is_true, is_found, point_of_row = truth == self._ground, labels == self._ground, example.original_labels()[1]
        table = np.bincount((2 * is_true + is_found)[truth >= 0], minlength=4)
        seen, metres = point_of_row >= 0, cast(SceneDataset, self.task.data.dataset).model_unit or 1
        points = example.whole()[0].points[point_of_row[seen]] * metres
        return np.append(table, terrain_counts(points, is_true[seen], is_found[seen]))

    def sum_over(self, world: World) -> None:
        self._ground_counts = np.sum(world.gather(self._ground_counts), 0)
        self._meter.sum_over(world)
        self._rows = [row for share in world.gather(self._rows) for row in share]
        self._suspects = strongest(suspect for share in world.gather(self._suspects) for suspect in share)

    def compute(self) -> Metrics:
        return self._meter.compute() | ({} if self._ground is None else ground_scores(self._ground_counts))

    def summary(self, metrics: Metrics) -> str:
        return self._meter.summary(metrics)

    def details(self, metrics: Metrics) -> str:
        return self._meter.details(metrics) + ("" if self._ground is None else f"\n\n{ground_summary(metrics)}")

    def write(self) -> None:
        classes, confusion = self._common.classes, self._meter.confusion
        counts = [[name, *row] for name, row in zip(classes.names, confusion.tolist(), strict=True)]
        write_csv(self.folder / "confusion.csv", [["truth \\ predicted", *classes.names], *counts])
        write_picture(self.folder / "confusion.png", confusion_picture(confusion, classes))
        write_file_scores(self.folder, self._rows, classes.names)
        if SUSPECTS_TABLE in self.files:
            write_suspects(self.folder / SUSPECTS_TABLE, self._suspects, cast(SceneDataset, self.task.data.dataset))
