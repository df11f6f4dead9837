"""Predicting the instances of scenes, and writing them with a table of all instances."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.chunked import ChunkedFile
from sparse_nonlocal.data.formats.labelling import INSTANCE
from sparse_nonlocal.data.sources.benchmarks import Layout
from sparse_nonlocal.data.sources.listing import INSTANCE_TABLE
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.base import Input, Select
from sparse_nonlocal.predict.instance_parts import MARK, Parts, measured_parts, parts_path
from sparse_nonlocal.predict.instance_table import HEADER, number_instances
from sparse_nonlocal.predict.outputs import Columns, LabelledCopies
from sparse_nonlocal.predict.scenes import SceneRunner
from sparse_nonlocal.tasks.confusion import CODES
from sparse_nonlocal.tasks.instances.meter import CONFIDENCE
from sparse_nonlocal.tasks.instances.task import FOUND_IDS
from sparse_nonlocal.tasks.task import Task

SEAM = "_seam"  # the key, among the columns, of the points that `_seam` gives
SEAM_VOXELS = 8  # how far a seam reaches into each of two files


@dataclass
class InstanceRunner(SceneRunner):
    """The context from adjacent files is predicted too, so that an instance on a file's border is seen whole."""

    def _wanted(self, prepared: Input) -> np.ndarray:
        return np.ones(len(prepared.cloud.points), bool)

    def predict(self, prepared: Input, select: Select = dict) -> Columns:
        """A row that the network does not see is in no instance. A row that only keeps its class code may be in one."""
        columns = super().predict(prepared, select)
        if INSTANCE in columns:
            columns[INSTANCE] = columns[INSTANCE].clip(min=0)
            columns |= {SEAM: seam} if len(seam := self._seam(prepared)) else {}
        return columns

    def _seam(self, prepared: Input) -> np.ndarray:
        """The points and ids `[n, 4]` of the instances that cross the border, near it and on both of its sides."""
        points, ids = prepared.cloud.points, prepared.cloud.fields[FOUND_IDS]
        is_own = np.zeros(len(ids) + 1, bool)
        is_own[prepared.merged_into] = True
        sides = [np.flatnonzero((ids > 0) & side) for side in (is_own[:-1], ~is_own[:-1])]
        crossing = np.intersect1d(ids[sides[0]], ids[sides[1]])
        own, other = (rows[np.isin(ids[rows], crossing)] for rows in sides)
        reach = SEAM_VOXELS * self.dataset.settings.voxel_size
        near = [
            rows[KDTree(points[across]).query(points[rows], distance_upper_bound=reach)[0] < reach]
            for rows, across in ((own, other), (other, own))
        ]
        rows = np.concatenate(near)
        return np.column_stack([points[rows] + prepared.origin, ids[rows]])

    def output(self, config: PredictConfig) -> "InstanceCopies":
        return InstanceCopies(config, self.task, self.dataset.layout)


class InstanceCopies(LabelledCopies):
    """A copy of each scene with the field `instance`, and the table of all instances.

    Files are written in any order and by any process, so a copy first gets ids of its own, which are negative.
    `finish` then joins the instances that cross a border, and gives each instance its final id.
    """

    def __init__(self, config: PredictConfig, task: Task, layout: Layout) -> None:
        super().__init__(config, task, layout)
        self._names: dict[Path, Path] = {}
        if self.has_classes and self.field == INSTANCE:
            raise UserError("The field `instance` gets the instance ids. Choose another for the classes, with field=.")
        table = Path(config.output, INSTANCE_TABLE)
        if (
            table.exists()
            and not config.overwrite
            and HEADER[-1].encode() not in table.read_bytes().partition(b"\n")[0]
        ):
            raise UserError(f"{table} was not written by snl-predict, and would be lost. Choose another output=FOLDER.")

    @property
    def _class_options(self) -> list[str]:
        return [key for key in super()._class_options if key != "confidence"]

    def select(self, decoded: Columns) -> Columns:
        of_classes = super().select(decoded) if self.has_classes else {}
        return of_classes | {name: decoded[name] for name in (INSTANCE, CONFIDENCE)}

    def destinations(self, names: dict[Path, Path]) -> dict[Path, Path]:
        self._names = names
        if any(source.resolve() == Path(self.config.output, INSTANCE_TABLE).resolve() for source in names):
            raise UserError(f"{INSTANCE_TABLE} is an input, and is never overwritten. Choose another output.")
        return super().destinations(names)

    def write(self, source: Path, destination: Path, columns: Columns) -> list[object]:
        name, seam = self._names[source], columns.pop(SEAM, np.zeros((0, 4)))
        labels = self.classes.labels(columns[CODES]) if self.has_classes else None
        file, classes = ChunkedFile(source, self._layout.read_whole), len(self.classes.names)
        numbers, measures = measured_parts(file, columns[INSTANCE], columns[CONFIDENCE], labels, classes, seam)
        super().write(source, destination, self._without_unasked(columns | {INSTANCE: -numbers}))
        Parts(name, destination.relative_to(self.config.output), *measures).save(
            parts_path(Path(self.config.output), name)
        )
        return MARK

    def write_empty(self, source: Path, destination: Path) -> None:
        self._write(source, destination, self._without_unasked(self.no_rows), lambda _: Cloud(np.zeros((0, 3))))

    def _without_unasked(self, columns: Columns) -> Columns:
        return {name: values for name, values in columns.items() if name != CONFIDENCE or self.config.confidence}

    def finish(self, rows: dict[Path, list[object]]) -> None:
        if rows:
            count = number_instances(Path(self.config.output), self.classes.names, self._layout.settings.voxel_size)
            self.advice.add(f"{INSTANCE_TABLE} there lists the {count:,} instances.")
