"""What prediction and scoring ask of objects and of scenes alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example, PointDataset
from sparse_nonlocal.data.findings import Notes
from sparse_nonlocal.data.sources.layouts import set_labels_aside
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.survey import Survey
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.outputs import Columns, Output
from sparse_nonlocal.runtime.embeddings import Embedding
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.meter import Meter
from sparse_nonlocal.tasks.task import Task, make_targets

D = TypeVar("D", bound=PointDataset[Any, Any])
Select = Callable[[Columns], Columns]  # what to keep of each result of `Task.decode`


class Input(NamedTuple):
    """A new cloud, prepared for the network. The arrays are for scenes, and relate it to the file's rows."""

    cloud: Cloud
    notes: Notes
    merged_into: np.ndarray = np.zeros(0, np.int32)  # [rows]: the point that each row went into, or -1
    fixed_rows: np.ndarray = np.zeros(0, np.intp)  # the rows whose code the network does not decide
    fixed_codes: np.ndarray = np.zeros(0, np.int32)
    possible_codes: Sequence[int] = ()  # if only some codes can occur in this file
    rows: np.ndarray = np.zeros((0, 3))  # if heights are wanted: the rows that are not left out, placed like `cloud`
    z_unit: float = 1.0  # the unit of the file's heights, in the model's
    origin: np.ndarray = np.zeros(3)  # where the origin of `cloud` lies in the coordinates that adjacent files share


@dataclass
class Runner(ABC, Generic[D]):
    """Runs a network on whole clouds of one kind of data set. Validation, snl-eval and snl-predict all use it."""

    dataset: D
    task: Task
    inference: Inference

    def with_heights(self) -> Any:
        """A runner whose predictions also have each row's height above the predicted ground."""
        raise UserError("Heights above the ground need a checkpoint with a class for the ground, and this has none.")

    def score(self, examples: dict[str, Any], batch_size: int, meter: Meter, world: World) -> None:
        """Add `examples` to `meter`. Each rank runs its share, and all ranks end with the sum."""
        names = list(examples)[world.rank :: world.size]
        predictions = self._predict_examples([examples[name] for name in names], batch_size, meter)
        for name, predicted in zip(names, predictions, strict=True):
            meter.add_file(name, examples[name], predicted)
        meter.sum_over(world)

    def _with_targets(self, example: Example) -> tuple[Cloud, np.ndarray]:
        return make_targets(self.task, *example.whole(), seed=[0])  # so that every validation has the same targets

    @abstractmethod
    def _predict_examples(self, examples: list[Any], batch_size: int, meter: Meter) -> Iterator[Columns]:
        """Update `meter` with each pass, and yield the decoded outputs that it needs of each example."""

    @abstractmethod
    def preview(self, example: Example) -> tuple[Cloud, np.ndarray, np.ndarray]:
        """An object, or a scene's first tile, with its targets and the network's outputs."""

    def read(self, path: Path) -> Cloud:
        """A new file's points, with the fields that the model needs."""
        return self.dataset.steps.read(path)

    @abstractmethod
    def prepare_cloud(self, cloud: Cloud) -> Input:
        """The points of `cloud` may be changed in place."""

    @abstractmethod
    def prepare_file(self, path: Path, survey: Survey | None = None, field: str | None = None) -> Input:
        """`survey` has the file's neighbours. Rows that are left out keep their value of `field`."""

    def list_inputs(self, folder: Path) -> Listing:
        """The clouds in `folder`, without their label files."""
        listing = Listing(folder)
        listing.keep_only(self.dataset.settings.suffixes)
        set_labels_aside(listing)
        return listing

    def surveys(self, paths: Sequence[Path], all_tiles: bool) -> dict[Path, Survey]:
        """The survey that each file is a tile of. Unless `all_tiles`, only georeferenced files count as tiles."""
        if all_tiles:
            raise UserError("neighbours is for scenes, and this checkpoint was trained on whole objects.")
        return {}

    @abstractmethod
    def predict(self, prepared: Input, select: Select = dict) -> Columns:
        """The decoded outputs: one row for an object, and a row for each of a scene's original rows."""

    @abstractmethod
    def embed(self, prepared: Input, embedding: Embedding) -> np.ndarray:
        """The features `[width]` of an object, or `[rows, width]` of a scene."""

    @abstractmethod
    def input_around(self, path: Path, cloud: Cloud, row: int) -> tuple[Cloud, np.ndarray]:
        """The cloud that the network gets when it predicts `row`, and the index in it of each row of `cloud`, or -1."""

    @abstractmethod
    def output(self, config: PredictConfig) -> Output:
        """The writer of the results of an snl-predict command."""
