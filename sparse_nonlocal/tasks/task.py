"""What the trainer and the commands ask of a task: to prepare, sample, score, predict and write."""

import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.config.data import DataSettings
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.data.asprs import ClassCodes
from sparse_nonlocal.data.cache import Entry, prepare_made
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.crops import within_budget
from sparse_nonlocal.data.drift.reference import Reference
from sparse_nonlocal.data.findings import Notes
from sparse_nonlocal.data.objects import ObjectPreparation
from sparse_nonlocal.data.scenes import LabelledScenePreparation
from sparse_nonlocal.data.sources.catalog import Catalog
from sparse_nonlocal.data.sources.custom import CustomDataset
from sparse_nonlocal.data.sources.layouts import Item, set_labels_aside
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.survey import Survey
from sparse_nonlocal.data.transforms import Transform
from sparse_nonlocal.data.voxelizer import Voxelizer, Voxels
from sparse_nonlocal.errors import BadFileError, UnknownCodesError, UserError
from sparse_nonlocal.runtime.embeddings import Embedding
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.dataset import Classes, Dataset, E
from sparse_nonlocal.tasks.outputs import Measures, Output
from sparse_nonlocal.tasks.tally import Loss, Tally
from sparse_nonlocal.utils.progress import tracked

log = logging.getLogger(__name__)
FILES_ADVICE = "Mend them, or set data.skip_bad_files=true."
CODES_ADVICE = "Add unknown codes to data.classes or data.ignore, or set data.other_codes=ignore."
S = TypeVar("S", bound=DataSettings)
Preparation = dict[str, Any]  # what the training data decided about preparing clouds
Steps = ObjectPreparation | LabelledScenePreparation
Answer = tuple[np.ndarray, np.ndarray]  # the true and the predicted label of each row that a score counts


class Sampling(NamedTuple):
    """How a run makes its training samples."""

    voxelizer: Voxelizer
    augment: Sequence[Transform]
    batch_size: int
    others: Sequence[Any] = ()  # the examples that one may be mixed with


class Drawn(NamedTuple):
    cloud: Cloud
    labels: np.ndarray  # one, or one for each point
    budget: int = sys.maxsize  # voxels


class Sample(NamedTuple):
    """The network gives `outputs` rows for it, and `labels[i]` is scored against the row `rows[i]` of those."""

    voxels: Voxels
    labels: np.ndarray
    rows: np.ndarray
    outputs: int


class Input(NamedTuple):
    """A new cloud, prepared."""

    cloud: Cloud
    notes: Notes
    # If the answer is for each row:
    merged_into: np.ndarray = np.zeros(0, np.int32)  # the point that each went into, or -1
    fixed_rows: np.ndarray = np.zeros(0, np.intp)  # whose code the network does not decide, such as those with -1
    fixed_codes: np.ndarray = np.zeros(0, np.int32)
    possible_codes: Sequence[int] = ()  # if only some are


class Training(NamedTuple):
    """What a trained model learned from."""

    classes: ClassCodes
    drift: Reference


class Preview(NamedTuple):
    """A cloud to draw, with the true and the predicted label of each point, and their colours, if points have any."""

    cloud: Cloud
    labels: Answer | None = None
    colours: np.ndarray = np.zeros((0, 3), np.uint8)


class Task(ABC, Generic[S, E]):
    headline: str  # the score that picks best.pt
    method: ClassVar[str]  # of `Predictor`
    purpose: ClassVar[str]
    labels_points: ClassVar[bool] = False

    def __init__(self, settings: S, preparation: Preparation | None = None, training: Training | None = None) -> None:
        """`preparation` is a checkpoint's. Without it, the task settles that from its own data.

        With `training`, the task puts a model to use, and corrects inputs that are unlike what it learned from.
        """
        self.settings, self.training = settings, training
        self._stored_preparation = preparation
        self.digests: dict[str, str] = {}  # of the content of each file that has been prepared, by its item's name

    @property
    def preparation(self) -> Preparation:
        """A checkpoint must keep it."""
        return self._stored_preparation or {}

    def recovered_preparation(self) -> Preparation:
        """For a checkpoint that kept none: what its training files, if they are still there, tell of it."""
        return {}

    @property
    def model_unit(self) -> float | None:
        """In metres, if it is known."""
        return None

    @property
    @abstractmethod
    def catalog(self) -> Catalog: ...

    @abstractmethod
    def prepare(self, splits: Collection[str], classes: Classes | None = None) -> Dataset[E]:
        """`classes` are a trained network's. Without them, they are found in the data."""

    def check_training_split(self, dataset: Dataset[E], given: Collection[str] = ()) -> None:
        """Refuse what shows only in the split as a whole. `given` has the dotted keys that the user has set."""

    @abstractmethod
    def samples_in(self, example: E, sampling: Sampling) -> int:
        """How many an epoch draws from `example`."""

    @abstractmethod
    def draw(self, example: E, sampling: Sampling, random: np.random.Generator) -> Drawn:
        """An augmented cloud to train on."""

    def reads_moved_points(self, sampling: Sampling) -> bool:
        """Whether `draw` goes on to use the points that the augmentations have moved."""
        return False

    @property
    def merge_chance(self) -> float:
        """That two samples of a batch become one."""
        return 0

    def merged(self, first: Drawn, second: Drawn, sampling: Sampling) -> Drawn:
        """One cloud with all the points that the two would have had in a batch."""
        raise NotImplementedError

    def sample(self, example: E, sampling: Sampling, random: np.random.Generator) -> Sample:
        return self.voxelized(self.draw(example, sampling, random), sampling)

    def voxelized(self, drawn: Drawn, sampling: Sampling) -> Sample:
        cloud, labels, budget = drawn
        voxels = sampling.voxelizer(cloud)
        if not self.labels_points:
            return Sample(voxels, labels, rows=np.array([0]), outputs=1)
        voxels, labels = within_budget(voxels, labels, budget)
        return Sample(voxels, labels, rows=voxels.voxel_of_point, outputs=len(voxels.cells))

    def tally(self, classes: Classes, loss: Loss | None = None) -> Tally:
        return Tally(len(classes.names), loss)

    def score(self, examples: list[E], inference: Inference, batch_size: int, tally: Tally, world: World) -> Tally:
        """Each rank scores its share, and all get the sum."""
        for answer in self.answers(examples[world.rank :: world.size], inference, batch_size, tally):
            tally.count(*answer)
        tally.sum_over(world)
        return tally

    @abstractmethod
    def answers(self, examples: list[E], inference: Inference, batch_size: int, tally: Tally) -> Iterator[Answer]:
        """One for each example. `tally` gets their loss."""

    @abstractmethod
    def preview(self, example: E, inference: Inference) -> Preview: ...

    @abstractmethod
    def read(self, path: Path) -> Cloud:
        """A new file's points, and the fields that the model needs."""

    @abstractmethod
    def prepare_input(self, cloud: Cloud) -> Input:
        """The points of `cloud` may be changed in place."""

    @abstractmethod
    def prepare_file(self, path: Path, survey: Survey | None = None, field: str | None = None) -> Input:
        """Rows that are left out keep their value of `field`."""

    def inputs(self, folder: Path) -> Listing:
        listing = Listing(folder)
        listing.keep_only(self.settings.suffixes)
        set_labels_aside(listing)
        return listing

    def surveys(self, paths: Sequence[Path], all_tiles: bool) -> dict[Path, Survey]:
        """Unless `all_tiles`, only the files that evidently are tiles count as such."""
        if all_tiles:
            raise UserError(f"neighbours is for scenes, and this checkpoint {self.purpose}.")
        return {}

    @abstractmethod
    def predict(self, prepared: Input, inference: Inference, classes: Classes, measures: Measures) -> Any: ...

    @abstractmethod
    def embed(self, prepared: Input, embedding: Embedding) -> np.ndarray: ...

    @abstractmethod
    def input_around(self, path: Path, cloud: Cloud, row: int, inference: Inference) -> tuple[Cloud, np.ndarray]:
        """What the network gets when it predicts `row`, and the point of that for each of the cloud's rows, or -1."""

    @abstractmethod
    def output(self, config: PredictConfig, classes: Classes) -> Output: ...

    def _cached(self, items: list[Item], steps: Steps) -> dict[Item, Entry]:
        """The cache entry of each item that can be prepared."""
        self._tell_passed_over()
        settings = self.settings.model_dump(include=keys_with(Role.CACHE_KEY, type(self.settings)))
        key = settings | {name: value for name, value in self.preparation.items() if value}
        key |= {"drift": asdict(steps.drift)} if steps.drift else {}
        if own := self.catalog.custom:
            results = [_made_entry(own, item, steps, key) for item in tracked(items, "Preparing", len(items), "cloud")]
        else:
            results = self._prepare_files(items, key)
        self._report_bad_files([result for result in results if isinstance(result, BadFileError)])
        entries = {item: result for item, result in zip(items, results, strict=True) if isinstance(result, Entry)}
        if not own:  # whose clouds may be sampled anew at each launch
            self.digests |= {item.name: entry.summary["digest"] for item, entry in entries.items()}
        return entries

    @abstractmethod
    def _prepare_files(self, items: list[Item], key: object) -> list[Entry | BadFileError]: ...

    def _path(self, item: Item) -> Path:
        return Path(str(self.settings.root), item.name)

    def _tell_passed_over(self) -> None:
        if self.catalog.listing:
            self.catalog.listing.log_skipped()

    def _report_bad_files(self, errors: list[BadFileError]) -> None:
        listing = "".join(f"\n  {error}" for error in errors)
        if errors and not self.settings.skip_bad_files:
            advice = dict.fromkeys(CODES_ADVICE if isinstance(e, UnknownCodesError) else FILES_ADVICE for e in errors)
            raise UserError(f"Bad files: {len(errors)}. {' '.join(advice)}{listing}")
        if errors:
            log.warning(f"Skipped bad files: {len(errors)}.{listing}")


def _made_entry(own: CustomDataset, item: Item, steps: Steps, key: object) -> Entry | BadFileError:
    def prepare(cloud: Cloud, codes: np.ndarray) -> Any:
        try:
            return steps.prepare_labelled(cloud, codes)
        except UserError as error:
            raise (type(error) if isinstance(error, BadFileError) else BadFileError)(f"{item.name}: {error}") from error

    try:
        return prepare_made(*own.read(item.name), prepare, key)
    except BadFileError as error:
        return type(error)(str(error))  # without the traceback, which holds the cloud
