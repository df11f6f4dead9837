"""How snl-predict writes each task's answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import entr

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.asprs import CLASSIFICATION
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
from sparse_nonlocal.tasks.dataset import Classes
from sparse_nonlocal.utils.spreadsheet import write_csv

TABLE = Path("predictions.csv")
CODES = ""  # among a scene's answers, which no measure is named
Measures = dict[str, Callable[[np.ndarray], np.ndarray]]  # each takes probabilities `[n, classes]`


def confidence(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.max(1)


def entropy(probabilities: np.ndarray) -> np.ndarray:
    """In nats."""
    return entr(probabilities).sum(1)


class Output(ABC):
    field: str | None = None  # of the inputs, whose values rows that are left out keep

    def __init__(self, config: PredictConfig, classes: Classes) -> None:
        self.config, self.classes = config, classes
        self.measures: Measures = {"confidence": confidence} if config.confidence else {}
        self.measures |= {"entropy": entropy} if config.entropy else {}
        for label, name in enumerate(self._probability_names() if config.probabilities else ()):
            self.measures[name] = lambda probabilities, label=label: probabilities[:, label]  # type: ignore[misc]
        self.advice: set[str] = set()  # on opening what was written

    def _probability_names(self) -> list[str]:
        return [f"probability_{name}" for name in self.classes.names]

    @abstractmethod
    def destinations(self, names: dict[Path, Path]) -> dict[Path, Path]:
        """The file that holds each input's answer, by the input's name below the folder of inputs."""

    @abstractmethod
    def write(self, source: Path, destination: Path, answer: Any) -> list[object] | None:
        """Write what `Task.predict` gave, or return what `finish` needs of it."""

    def write_empty(self, source: Path, destination: Path) -> None:
        """Write the result for a file without points, if there can be one."""
        raise NoPointsError(f"{source}: holds no points")

    def is_whole(self, source: Path, destination: Path, recorded_size: int | None) -> bool:
        """Whether a file that was written for `source` is still complete. The user may have edited it since."""
        return recorded_size in (None, destination.stat().st_size)

    def finish(self, rows: dict[Path, list[object]]) -> None:  # noqa: B027
        """`rows` has what `write` returned for each name that is done, in this launch or in another."""


class Table(Output):
    """A row for each object."""

    def __init__(self, config: PredictConfig, classes: Classes) -> None:
        super().__init__(config, classes)
        if keys := [key for key in ("field", "format", "paint") if getattr(config, key)]:
            raise UserError(f"{keys[0]} is for scenes, and this checkpoint gives one class to a whole object.")

    def destinations(self, names: dict[Path, Path]) -> dict[Path, Path]:
        return dict.fromkeys(names.values(), Path(self.config.output, TABLE))

    def write(self, source: Path, destination: Path, answer: dict[str, float]) -> list[object]:
        likeliest, probability = next(iter(answer.items()))
        probabilities = np.array([[answer[name] for name in self.classes.names]])
        figures = [probability, *(float(measure(probabilities)[0]) for measure in self.measures.values())]
        return [likeliest, *(round(figure, 6) for figure in figures)]

    def finish(self, rows: dict[Path, list[object]]) -> None:
        if rows:
            header = ["file", "class", "probability", *self.measures]
            write_csv(Path(self.config.output, TABLE), [header, *([n.as_posix(), *row] for n, row in rows.items())])


class LabelledCopies(Output):
    """A file for each scene."""

    field: str

    def __init__(self, config: PredictConfig, classes: Classes, layout: Layout) -> None:
        super().__init__(config, classes)
        self._layout, settings = layout, layout.settings
        self._only_codes = not (self.measures or config.paint or config.field)
        self._spelled_field = config.field or settings.label_field or CLASSIFICATION
        (self.field,) = standard_names([self._spelled_field])
        if self.field in self.measures:
            raise UserError(f"field={self._spelled_field} would hold both the prediction and its {self.field}.")
        warn_of_unused_colours(settings, classes.names)
        self._colours = class_colours(classes.names, settings)

    def _probability_names(self) -> list[str]:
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

    def write(self, source: Path, destination: Path, answer: dict[str, np.ndarray]) -> None:
        self._write(source, destination, answer, self._layout.read_whole)

    def write_empty(self, source: Path, destination: Path) -> None:
        answer = {CODES: np.zeros(0, np.int32)} | {name: np.zeros(0, np.float32) for name in self.measures}
        self._write(source, destination, answer, lambda _: Cloud(np.zeros((0, 3))))

    def _write(
        self, source: Path, destination: Path, answer: dict[str, np.ndarray], read: Callable[[Path], Cloud]
    ) -> None:
        codes = answer[CODES]
        if self._submission(source):
            self._layout.write_submission(destination, codes)
            return
        columns = {name or self._spelled_field: values for name, values in answer.items()}
        write_labelled(
            source,
            destination,
            columns,
            lambda rows: self._colours[self.classes.labels(codes[rows])],
            self.config.paint,
            read=read,
            predicted=True,
        )
        if destination.suffix.lower() in LAS_SUFFIXES:
            self.advice.update(pdal_advice(destination, bool(self.measures) or self.field != CLASSIFICATION))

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
