"""What every data set does: it lists its files, prepares and caches them, and draws training samples from them."""

import copy
import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from sparse_nonlocal.config.data import DataSettings
from sparse_nonlocal.config.roles import Role, keys_with
from sparse_nonlocal.data.annotations import target_key
from sparse_nonlocal.data.asprs import ClassCodes
from sparse_nonlocal.data.cache import Entry, PreparedCloud, prepare_all, prepare_made
from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.drift.reference import Reference
from sparse_nonlocal.data.findings import Notes
from sparse_nonlocal.data.input_stats import InputStats
from sparse_nonlocal.data.sources.catalog import Catalog
from sparse_nonlocal.data.sources.custom import CustomDataset
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.transforms import Transform
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.errors import BadFileError, UserError, describe_bad_files, for_file
from sparse_nonlocal.utils.progress import tracked

log = logging.getLogger(__name__)
PROBES = 16
Preparation = dict[str, Any]  # what the training data decided about preparing clouds, such as the model's unit


class Example(ABC):
    """One prepared object or scene. Its properties come from its summary, and do not load its points."""

    __slots__ = ()
    source: Entry | PreparedCloud

    @property
    @abstractmethod
    def label_counts(self) -> dict[int, int]:
        """The number of objects or points, by their label."""

    @property
    def class_sets(self) -> dict[int, list[int]]:
        """The classes that each partial label may be. These labels follow those of the classes."""
        return {}

    @property
    def field_moments(self) -> np.ndarray:
        """The count, mean and variance of each field, `[fields, 3]`."""
        return np.array(self.source.summary["moments"])

    @property
    def stats(self) -> InputStats:
        """The statistics that the drift check compares."""
        return self.source.summary.get("traits", {})

    @property
    def notes(self) -> Notes:
        """What was found in the file, and what was done about it."""
        return Notes.from_data(self.source.summary.get("notes"))

    @property
    def annotated(self) -> int:
        """The number of objects or rows that belong to an instance, or have a regression target."""
        return self.source.summary["annotated"]

    @abstractmethod
    def original_annotations(self) -> np.ndarray:
        """The instance numbers or targets before downsampling, `[annotations, rows]`, for `original_labels`' rows."""

    @abstractmethod
    def whole(self) -> tuple[Cloud, np.ndarray]:
        """The prepared cloud, and its labels: `[1]` for an object, `[points]` for a scene."""

    @abstractmethod
    def original_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """The labels as the file has them, before downsampling, and the index of each in `whole`, or -1."""


S = TypeVar("S", bound=DataSettings)
E = TypeVar("E", bound=Example)


class Sampling(NamedTuple):
    """How a run makes its training samples."""

    voxelizer: Voxelizer
    augment: Sequence[Transform]
    batch_size: int
    others: Sequence[Any] = ()  # the examples that a sample may be mixed with


class Sample(NamedTuple):
    """An augmented object or crop, before it is voxelized."""

    cloud: Cloud
    labels: np.ndarray  # `[1]` for an object, `[points]` for a crop
    max_voxels: int = sys.maxsize


class TrainingData(NamedTuple):
    """What a trained model learned from. `classes` is None if the model does not predict classes."""

    classes: ClassCodes | None
    drift: Reference


@dataclass(frozen=True)
class PreparedSplits(Generic[E]):
    """The examples of some splits of a data set."""

    classes: Classes
    examples: dict[Item, E]
    skipped_files: int

    def split(self, *names: str) -> list[E]:
        """The examples of the splits with these names."""
        return [example for item, example in self.examples.items() if item.split in names]

    def class_counts(self, *splits: str) -> np.ndarray:
        """The number of objects or points of each class, `[classes]`."""
        counts = np.zeros(len(self.classes.names), np.int64)
        for example in self.split(*splits):
            for label, count in example.label_counts.items():
                counts[label] += count
        return counts


@dataclass
class PointDataset(ABC, Generic[S, E]):
    """A source of objects or scenes.

    Args:
        settings: The `data` section of the config.
        stored_preparation: A checkpoint's `preparation`. Without one, the data set derives it from its own files.
        trained_on: For a trained model, against whose training data each input is checked and corrected.
        needs_labels: Whether a file without labels is an error.
    """

    _HARMLESS: ClassVar[tuple[type[BadFileError], ...]] = ()  # files with these errors are always skipped

    settings: S
    stored_preparation: Preparation | None = None
    trained_on: TrainingData | None = None
    needs_labels: bool = True
    digests: dict[str, str] = field(default_factory=dict)  # of the content of each prepared file, by its item's name

    @property
    @abstractmethod
    def catalog(self) -> Catalog:
        """The items of the data set, with their splits."""

    @property
    @abstractmethod
    def preparation(self) -> Preparation:
        """What a checkpoint must store, so that new clouds are prepared as the training data was."""

    @property
    @abstractmethod
    def steps(self) -> Any:
        """The `ObjectPreparation` or `ScenePreparation` that turns a file into a prepared cloud."""

    @abstractmethod
    def prepare(self, splits: Collection[str], classes: Classes | None = None) -> PreparedSplits[E]:
        """Prepare the files of `splits`, or find them in the cache. `classes` are a trained model's."""

    @abstractmethod
    def early_classes(self) -> tuple[Classes, bool]:
        """The classes that are known before anything is prepared, and whether they are all. It may refuse a file."""

    @abstractmethod
    def check_training_split(self, prepared: PreparedSplits[E], given: Collection[str] = ()) -> None:
        """Refuse mistakes that show only in the split as a whole. `given` has the dotted keys that the user has set."""

    @property
    @abstractmethod
    def target_names(self) -> list[str]:
        """The names of the regression targets."""

    @property
    def annotation_keys(self) -> list[str]:
        """The fields of a prepared cloud that hold its instance numbers and its regression targets."""
        return list(map(target_key, self.target_names))

    @property
    def standardized_fields(self) -> list[str]:
        """The features and the targets whose mean and standard deviation a run stores, as `field_moments` has them."""
        return [*self.settings.standardized_features, *map(target_key, self.target_names)]

    def has_labels(self, prepared: PreparedSplits[E], *splits: str) -> bool:
        """Whether these splits have anything to learn from, or to score."""
        if self.annotation_keys:
            return any(example.annotated for example in prepared.split(*splits))
        return bool(prepared.class_counts(*splits).any() if self.needs_labels else prepared.split(*splits))

    def with_settings(self, settings: S) -> "PointDataset[S, E]":
        """The same items, which are not listed again, with other settings for preparing them."""
        dataset = replace(self, settings=settings)
        if "catalog" in vars(self):
            vars(dataset)["catalog"] = self.catalog
        return dataset

    def label_members(self, classes: Classes) -> list[list[int]]:
        """For each label, the classes that it may be. Any partial labels follow those of `classes`."""
        return [[label] for label in range(len(classes.names))]

    def samples_per_epoch(self, examples: Sequence[E], sampling: Sampling) -> np.ndarray:
        """The number of samples that an epoch draws from each of `examples`."""
        return self.samples_to_cover(examples, sampling)

    def samples_to_cover(self, examples: Sequence[E], sampling: Sampling) -> np.ndarray:
        """The number of samples that hold about as many voxels as each of `examples`."""
        return np.ones(len(examples), int)

    @abstractmethod
    def sample(self, example: E, sampling: Sampling, random: np.random.Generator) -> Sample:
        """Draw one augmented training sample from `example`."""

    @property
    def merge_chance(self) -> float:
        """The probability that two samples of a batch are merged into one, as in Mix3D."""
        return 0

    def merged(self, first: Sample, second: Sample, sampling: Sampling) -> Sample:
        """One sample with all the points that the two would have had in a batch."""
        raise NotImplementedError

    def path_of(self, name: str) -> Path:
        """The file of the item `name`."""
        return Path(str(self.settings.root), name)

    def files_of(self, name: str) -> tuple[Path, ...]:
        """The file of the item `name`, and any label files."""
        return (self.path_of(name),)

    def _cached(self, items: list[Item]) -> dict[Item, Entry]:
        """The cache entry of each item that can be prepared."""
        self._log_skipped()
        key = self.settings.model_dump(include=keys_with(Role.CACHE_KEY, type(self.settings)))
        key |= {name: value for name, value in self.preparation.items() if value}
        key |= {"drift": asdict(self.steps.drift)} if self.steps.drift else {}
        key |= {} if self.needs_labels else {"needs_labels": False}
        if custom := self.catalog.custom:
            results = [
                self._custom_entry(custom, i.name, key) for i in tracked(items, "Preparing", len(items), "cloud")
            ]
        else:
            results = self._prepare_files(items, key)
        self._report_bad_files([result for result in results if isinstance(result, BadFileError)], len(items))
        entries = {item: result for item, result in zip(items, results, strict=True) if isinstance(result, Entry)}
        if not custom:  # a custom data set may sample its clouds anew at each launch
            self.digests |= {item.name: entry.summary["digest"] for item, entry in entries.items()}
        return entries

    def _prepare_files(self, items: list[Item], key: object) -> list[Entry | BadFileError]:
        files = [self.files_of(item.name) for item in items]
        return prepare_all(files, self.steps.prepare_file, key, self.settings.jobs)

    def _custom_entry(self, custom: CustomDataset, name: str, key: object) -> Entry | BadFileError:
        def prepare(cloud: Cloud, codes: np.ndarray) -> Any:
            try:
                return self.steps.prepare_labelled(cloud, codes)
            except UserError as error:
                raise for_file(error, name) from error

        try:
            return prepare_made(*custom.read(name), prepare, key)
        except BadFileError as error:
            return copy.copy(error)  # without the traceback, which holds the cloud

    def _log_skipped(self) -> None:
        if self.catalog.listing:
            self.catalog.listing.log_skipped()

    def _report_bad_files(self, errors: list[BadFileError], total: int) -> None:
        faults = [error for error in errors if not isinstance(error, self._HARMLESS)]
        if errors and (len(errors) == total or (faults and not self.settings.skip_bad_files)):
            raise UserError(describe_bad_files(faults or errors, total))
        if errors:
            log.warning(describe_bad_files(errors, total, skipped=True))


def probes(count: int) -> Sequence[int]:
    """A few indices that are spread evenly over `range(count)`."""
    return np.linspace(0, count - 1, min(count, PROBES)).astype(int).tolist()
