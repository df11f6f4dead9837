"""A class for each whole cloud."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from torch.utils.data import get_worker_info

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.config.data import ObjectSettings
from sparse_nonlocal.data.cache import DIGEST_LENGTH, Entry, open_entry, prepare_all
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.findings import Notes
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.frames import read_georeference
from sparse_nonlocal.data.geometry.grid import unit_mistake
from sparse_nonlocal.data.input_stats import InputStats
from sparse_nonlocal.data.objects import Object, ObjectPreparation
from sparse_nonlocal.data.sources.catalog import Catalog, object_catalog
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.survey import Survey
from sparse_nonlocal.data.transforms import augmented
from sparse_nonlocal.errors import BadFileError, UserError
from sparse_nonlocal.runtime.embeddings import Embedding
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.tasks.dataset import Classes, Dataset, probes
from sparse_nonlocal.tasks.outputs import Measures, Table
from sparse_nonlocal.tasks.tally import Tally
from sparse_nonlocal.tasks.task import Answer, Drawn, Input, Preparation, Preview, Sampling, Task
from sparse_nonlocal.utils.progress import tracked

KEPT_POINTS = 4_000_000  # about 100 MB. Any further objects are read from the cache each time.


@dataclass
class LabelledObject:
    label: int
    source: Object | Entry  # in the cache, until it is first needed
    is_kept: bool = True  # in memory from then on

    @property
    def cloud(self) -> Cloud:
        if isinstance(self.source, Object):
            return self.source.cloud
        loaded = deepcopy(open_entry(self.source.path, Object))  # a process may map only so many files
        if self.is_kept and get_worker_info() is None:  # or each data worker would come to hold them too
            self.source = loaded
        return loaded.cloud

    @property
    def label_counts(self) -> dict[int, int]:
        return {self.label: 1}

    @property
    def field_moments(self) -> np.ndarray:
        return np.array(self.source.summary["moments"])

    @property
    def traits(self) -> InputStats:
        return self.source.summary.get("traits", {})

    @property
    def notes(self) -> Notes:
        return Notes.from_data(self.source.summary.get("notes"))


class Objects(Task[ObjectSettings, LabelledObject]):
    headline = "accuracy"
    method = "classify"
    purpose = "gives one class to a whole object"

    @cached_property
    def catalog(self) -> Catalog:
        return object_catalog(self.settings)

    @cached_property
    def preparation(self) -> Preparation:
        if self._stored_preparation is not None:
            return self._stored_preparation
        return {"sample_size": min(self.settings.points, max(map(len, self.catalog.points.values()), default=0))}

    @cached_property
    def _steps(self) -> ObjectPreparation:
        drift = self.training.drift if self.training and self.settings.fields else None  # objects drift in no other way
        return ObjectPreparation(self.settings, self.preparation.get("sample_size"), drift)

    def prepare(self, splits: Collection[str], classes: Classes | None = None) -> Dataset[LabelledObject]:
        catalog = self.catalog
        classes = classes or Classes(catalog.classes, list(range(len(catalog.classes))))
        if unknown := [name for name in catalog.classes if name not in classes.names]:
            raise UserError(f"The data has classes that the checkpoint lacks: {unknown}. It knows {classes.names}.")
        items = [item for item in catalog.items if item.split in splits]
        sources: Mapping[Item, Object | Entry]
        if catalog.points or catalog.bad_files:
            if fields := self.settings.fields:
                raise UserError(f"HDF5 and synthetic objects have no field {fields[0]!r}; check data.features.")
            self._tell_passed_over()
            self._report_bad_files(catalog.bad_files)
            sources = {item: self._prepare_row(item) for item in items}
        else:
            sources = self._cached(items, self._steps)
        label_of = {name: label for label, name in enumerate(classes.names)}
        examples = {
            item: LabelledObject(label_of[item.class_name], sources[item], number * self.settings.points < KEPT_POINTS)
            for number, item in enumerate(sources)
        }
        return Dataset(classes, examples, len(items) - len(examples) + len(catalog.bad_files))

    def _prepare_files(self, items: list[Item], key: object) -> list[Entry | BadFileError]:
        return prepare_all([(self._path(item),) for item in items], self._steps.prepare_file, key, self.settings.jobs)

    def _prepare_row(self, item: Item) -> Object:
        points = self.catalog.points[item.name]
        if self.settings.root:  # synthetic shapes have no file to edit, and another CPU may round them otherwise
            self.digests[item.name] = hashlib.sha256(points.tobytes()).hexdigest()[:DIGEST_LENGTH]
        if not self.preparation:  # a checkpoint of release 0.1.0, which learned from the first points
            points = points[: self.settings.points]
        try:
            return Object(self._steps.prepare(Cloud(points)), {})
        except UserError as error:
            raise UserError(f"{item.name}: {error}") from error

    def check_training_split(self, dataset: Dataset[LabelledObject], given: Collection[str] = ()) -> None:
        examples = dataset.split("train")
        mistakes = [unit_mistake(examples[i].cloud.points, self.settings.voxel_size) for i in probes(len(examples))]
        if all(mistakes):
            raise UserError(f"Each object tried {mistakes[0]}")

    def samples_in(self, example: LabelledObject, sampling: Sampling) -> int:
        return 1

    def draw(self, example: LabelledObject, sampling: Sampling, random: np.random.Generator) -> Drawn:
        return Drawn(augmented(example.cloud, sampling.augment, random), np.array([example.label]))

    def answers(
        self, examples: list[LabelledObject], inference: Inference, batch_size: int, tally: Tally
    ) -> Iterator[Answer]:
        batches = [examples[start : start + batch_size] for start in range(0, len(examples), batch_size)]
        for batch in tracked(batches, "Scoring", len(batches), "step"):
            labels = np.array([example.label for example in batch])
            probabilities = inference.of_clouds([example.cloud for example in batch])
            tally.add_loss(probabilities, labels)
            yield from zip(labels[:, None], probabilities.argmax(1)[:, None], strict=True)

    def preview(self, example: LabelledObject, inference: Inference) -> Preview:
        return Preview(example.cloud)

    def read(self, path: Path) -> Cloud:
        return self._steps.read(path)

    def prepare_input(self, cloud: Cloud) -> Input:
        return Input(*self._steps.corrected(cloud))

    def prepare_file(self, path: Path, survey: Survey | None = None, field: str | None = None) -> Input:
        stated, cloud = read_georeference(path, self.settings), self.read(path)
        with naming_file(path):
            return Input(*self._steps.corrected(cloud, stated))

    def predict(self, prepared: Input, inference: Inference, classes: Classes, measures: Measures) -> dict[str, float]:
        """Each class's probability, the likeliest first."""
        (probabilities,) = inference.of_clouds([prepared.cloud])
        return {classes.names[i]: float(probabilities[i]) for i in np.argsort(-probabilities, kind="stable")}

    def embed(self, prepared: Input, embedding: Embedding) -> np.ndarray:
        return embedding.of_clouds([prepared.cloud])[0]

    def input_around(self, path: Path, cloud: Cloud, row: int, inference: Inference) -> tuple[Cloud, np.ndarray]:
        thinned, nearest = self.prepare_file(path).cloud, np.full(len(cloud.points), -1)
        centred = self._steps.centre(cloud, read_georeference(path, self.settings))
        nearest[self._steps.real_rows(cloud.points)] = KDTree(thinned.points).query(centred.points)[1]
        return thinned, nearest

    def output(self, config: PredictConfig, classes: Classes) -> Table:
        return Table(config, classes)
