"""What snl-predict writes: a table for objects, and a labelled copy of each scene."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.special import entr

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.asprs import CLASSIFICATION, with_vegetation_bands
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.colours import class_colours, warn_of_unused_colours
from sparse_nonlocal.data.formats import read_cloud, read_labels
from sparse_nonlocal.data.formats.chunked import ChunkedFile
from sparse_nonlocal.data.formats.columns import standard_names
from sparse_nonlocal.data.formats.labelled import labelled_name, write_labelled
from sparse_nonlocal.data.formats.las import LAS_SUFFIXES
from sparse_nonlocal.data.formats.las_pdal import pdal_advice
from sparse_nonlocal.data.formats.names import class_field_names
from sparse_nonlocal.data.sources.benchmarks import Layout
from sparse_nonlocal.errors import NoPointsError, UserError
from sparse_nonlocal.tasks.classification import PROBABILITIES
from sparse_nonlocal.tasks.confusion import CODES
from sparse_nonlocal.tasks.task import Task, decode_outputs
from sparse_nonlocal.utils.spreadsheet import write_csv

TABLE = Path("predictions.csv")
HEIGHT_ABOVE_GROUND = "HeightAboveGround"  # as PDAL spells it
Columns = dict[str, np.ndarray]


def entropy(probabilities: np.ndarray) -> np.ndarray:
    """The entropy in nats, `[rows]`, of `probabilities` `[rows, classes]`."""
    return entr(probabilities).sum(1)


def single_columns(decoded: Columns) -> Columns:
    """Split each array `[rows, n]` into n columns, whose names are numbered."""
    return {
        name if values.ndim == 1 else f"{name}_{number}": column
        for name, values in decoded.items()
        for number, column in enumerate([values] if values.ndim == 1 else values.T)
    }


class Output(ABC):
    """Writes the results of one snl-predict command."""

    field: str | None = None  # the inputs' field whose values the rows that are left out keep

    def __init__(self, config: PredictConfig, task: Task) -> None:
        self.config, self.task, self.classes = config, task, task.data.classes
        self.has_classes = task.classifier is not None
        self.advice: set[str] = set()  # on opening what was written
        if not self.has_classes:
            self._refuse(self._class_options, "tasks that predict classes")
        self._probability_names = self._name_probabilities() if config.probabilities else []
        no_points = Cloud(np.zeros((0, 3)), dict.fromkeys(task.data.dataset.settings.fields, np.zeros(0, np.float32)))
        self.no_rows = self.select(decode_outputs(task, np.zeros((0, task.num_outputs), np.float32), no_points))

    @property
    def _class_options(self) -> list[str]:
        return ["confidence", "entropy", "probabilities", "paint", "field"]

    def _refuse(self, keys: Sequence[str], purpose: str) -> None:
        if given := [key for key in keys if getattr(self.config, key)]:
            raise UserError(f"{given[0]} is for {purpose}, so it does not apply to this checkpoint. Leave it out.")

    def _name_probabilities(self) -> list[str]:
        return [f"probability_{name}" for name in self.classes.names]

    def select(self, decoded: Columns) -> Columns:
        """The columns to write, each `[rows]`, of what `Task.decode` gave."""
        if not self.has_classes:
            return single_columns(decoded)
        probabilities, columns = decoded[PROBABILITIES], {CODES: decoded[CODES]}
        columns |= {"confidence": probabilities.max(1)} if self.config.confidence else {}
        columns |= {"entropy": entropy(probabilities)} if self.config.entropy else {}
        return columns | dict(zip(self._probability_names, probabilities.T, strict=False))

    @abstractmethod
    def destinations(self, names: dict[Path, Path]) -> dict[Path, Path]:
        """The file that holds each input's result, by the input's name below the folder of inputs."""

    @abstractmethod
    def write(self, source: Path, destination: Path, columns: Columns) -> list[object] | None:
        """Write the result for one input, or return what `finish` needs of it."""

    def write_empty(self, source: Path, destination: Path) -> None:
        """Write the result for a file without points, if there can be one."""
        raise NoPointsError(path=source)

    def is_whole(self, source: Path, destination: Path, recorded_size: int | None) -> bool:
        """Whether a file that was written for `source` is still complete. The user may have edited it since."""
        return recorded_size in (None, destination.stat().st_size)

    def finish(self, rows: dict[Path, list[object]]) -> None:  # noqa: B027
        """`rows` has what `write` returned for each name that is done, in this launch or in another."""


class Table(Output):
    """One CSV file, with a row for each object."""

    def __init__(self, config: PredictConfig, task: Task) -> None:
        super().__init__(config, task)
        self._refuse(["field", "format", "paint"], "scenes")

    def select(self, decoded: Columns) -> Columns:
        if not self.has_classes:
            return super().select(decoded)
        first = {CODES: np.array(self.classes.names)[decoded[CODES]], "probability": decoded[PROBABILITIES].max(1)}
        return first | {name: values for name, values in super().select(decoded).items() if name != CODES}

    def destinations(self, names: dict[Path, Path]) -> dict[Path, Path]:
        return dict.fromkeys(names.values(), Path(self.config.output, TABLE))

    def write(self, source: Path, destination: Path, columns: Columns) -> list[object]:
        cells = [values.item() for values in columns.values()]
        return [round(cell, 6) if isinstance(cell, float) and self.has_classes else cell for cell in cells]

    def finish(self, rows: dict[Path, list[object]]) -> None:
        if rows:
            table = [[name.as_posix(), *row] for name, row in rows.items()]
            write_csv(Path(self.config.output, TABLE), [["file", *self.no_rows], *table])


class LabelledCopies(Output):
    """A file for each scene: a copy with the new fields, or a list of class codes."""

    def __init__(self, config: PredictConfig, task: Task, layout: Layout) -> None:
        super().__init__(config, task)
        self._layout, settings = layout, layout.settings
        self.no_rows |= {HEIGHT_ABOVE_GROUND: np.zeros(0, np.float32)} if config.height_above_ground else {}
        self._only_codes = self.has_classes and len(self.no_rows) == 1 and not (config.paint or config.field)
        self._spelled_field = config.field or settings.label_field or CLASSIFICATION
        (self.field,) = standard_names([self._spelled_field])
        if self.has_classes and self.field in self.no_rows.keys() - {CODES}:
            raise UserError(f"field={self._spelled_field} would hold both the prediction and its {self.field}.")
        if self.has_classes:
            self._written = with_vegetation_bands(self.classes, settings)
            warn_of_unused_colours(settings, self._written.names)

    def _name_probabilities(self) -> list[str]:
        return class_field_names("probability", *self.classes)

    def destinations(self, names: dict[Path, Path]) -> dict[Path, Path]:
        owners: dict[Path, Path] = {}
        for source, name in names.items():
            result = self._submission(source) or labelled_name(name, self.config.format, source)
            if result.suffix == ".labels" and not self._only_codes:
                result = labelled_name(name, "ply")  # since a label file holds nothing but codes
            if owners.setdefault(result, name) != name:
                raise UserError(f"{owners[result]} and {name} would both give {result}. Rename one.")
        return {name: self.config.output / result for result, name in owners.items()}

    def _submission(self, source: Path) -> Path | None:
        return self._layout.submission(source) if self._only_codes and not self.config.format else None

    def write(self, source: Path, destination: Path, columns: Columns) -> list[object] | None:
        self._write(source, destination, columns, self._layout.read_whole)
        return None

    @cached_property
    def _colours(self) -> np.ndarray:
        """Only some outputs are painted, and the others need not wait for matplotlib."""
        return class_colours(self._written.names, self._layout.settings)

    def write_empty(self, source: Path, destination: Path) -> None:
        self._write(source, destination, self.no_rows, lambda _: Cloud(np.zeros((0, 3))))

    def _write(self, source: Path, destination: Path, columns: Columns, read: Callable[[Path], Cloud]) -> None:
        if self._submission(source):
            self._layout.write_submission(destination, columns[CODES])
            return
        colours = (lambda rows: self._colours[self._written.labels(columns[CODES][rows])]) if self.has_classes else None
        fields = {self._spelled_field if name == CODES else name: values for name, values in columns.items()}
        write_labelled(source, destination, fields, colours, self.config.paint, read=read, predicted=True)
        if destination.suffix.lower() in LAS_SUFFIXES:
            self.advice.update(pdal_advice(destination, standard_names(list(fields)) != [CLASSIFICATION]))

    def is_whole(self, source: Path, destination: Path, recorded_size: int | None) -> bool:
        if (size := destination.stat().st_size) == recorded_size:
            return True
        try:
            if destination.suffix.lower() in (".ply", *LAS_SUFFIXES):
                return ChunkedFile(destination, read_cloud).count > 0  # its header tells whether it was cut short
            if self._submission(source):  # in a format that we only write
                return size > 0 and recorded_size is None
            read_labels(destination, ChunkedFile(source, self._layout.read_whole).count)
        except UserError:
            return False
        return destination.read_bytes().endswith(b"\n")  # or the last code may have lost a digit
