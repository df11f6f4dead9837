"""Data sets in which each cloud is one sample, and has one label or one row of targets."""

import hashlib
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from torch.utils.data import get_worker_info

from sparse_nonlocal.config.data import ObjectSettings
from sparse_nonlocal.data.annotations import target_key
from sparse_nonlocal.data.cache import DIGEST_LENGTH, Entry, PreparedCloud, open_entry
from sparse_nonlocal.data.classes import IGNORED, Classes
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import (
    Example,
    PointDataset,
    Preparation,
    PreparedSplits,
    Sample,
    Sampling,
    probes,
)
from sparse_nonlocal.data.geometry.grid import unit_mistake
from sparse_nonlocal.data.objects import ObjectPreparation
from sparse_nonlocal.data.sources.catalog import Catalog, object_catalog
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.transforms import augmented
from sparse_nonlocal.data.voxelizer import field_moments
from sparse_nonlocal.errors import UserError

KEPT_POINTS = 4_000_000  # about 100 MB. Any further objects are read from the cache each time.


@dataclass
class ObjectExample(Example):
    """An object that is loaded from the cache when it is first needed, and stays in memory if `is_kept`."""

    label: int
    source: PreparedCloud | Entry
    is_kept: bool = True
    targets: dict[str, float] = field(default_factory=dict)  # by their names

    @property
    def cloud(self) -> Cloud:
        """Each target is a field that has the same value at all points."""
        cloud = self._loaded()
        targets = {target_key(name): np.full(len(cloud.points), value) for name, value in self.targets.items()}
        return Cloud(cloud.points, cloud.fields | targets) if targets else cloud

    def _loaded(self) -> Cloud:
        if isinstance(self.source, PreparedCloud):
            return self.source.cloud
        loaded = deepcopy(open_entry(self.source.path, PreparedCloud))  # a process may map only so many files
        if self.is_kept and get_worker_info() is None:  # or each data worker would come to hold them too
            self.source = loaded
        return loaded.cloud

    @property
    def label_counts(self) -> dict[int, int]:
        return {} if self.label == IGNORED else {self.label: 1}

    @property
    def field_moments(self) -> np.ndarray:
        of_targets = [[not np.isnan(value), value, 0] for value in self.targets.values()]
        return np.array([*self.source.summary["moments"], *of_targets])

    @property
    def annotated(self) -> int:
        return int(bool(self.targets))

    def original_annotations(self) -> np.ndarray:
        return np.array(list(self.targets.values()))[:, None]

    def whole(self) -> tuple[Cloud, np.ndarray]:
        return self.cloud, np.array([self.label])

    def original_labels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.label]), np.array([0])


class ObjectDataset(PointDataset[ObjectSettings, ObjectExample]):
    """Whole objects, from a folder for each class, from HDF5 files, from a custom class, or synthetic."""

    @cached_property
    def catalog(self) -> Catalog:
        targets = (self.stored_preparation or {}).get("targets") or self.settings.target_field
        return object_catalog(self.settings, self.needs_labels, targets)

    @cached_property
    def preparation(self) -> Preparation:
        if self.stored_preparation is not None:
            return self.stored_preparation
        sample_size = min(self.settings.points, max(map(len, self.catalog.points.values()), default=0))
        return {"sample_size": sample_size} | ({"targets": self.catalog.targets.names} if self.catalog.targets else {})

    @property
    def target_names(self) -> list[str]:
        return self.preparation.get("targets", [])

    @cached_property
    def steps(self) -> ObjectPreparation:
        drift = self.trained_on.drift if self.trained_on and self.settings.standardized_features else None
        return ObjectPreparation(self.settings, self.preparation.get("sample_size"), drift)

    def prepare(self, splits: Collection[str], classes: Classes | None = None) -> PreparedSplits[ObjectExample]:
        catalog, found = self.catalog, self.catalog.classes if self.needs_labels else []
        classes = classes or Classes(found, list(range(len(found))))
        if unknown := [name for name in found if name not in classes.names]:
            raise UserError(f"The data has classes that the checkpoint lacks: {unknown}. It knows {classes.names}.")
        items = [item for item in catalog.items if item.split in splits]
        sources: dict[Item, PreparedCloud | Entry]
        if catalog.points or catalog.bad_files:
            if fields := self.settings.fields:
                raise UserError(f"HDF5 and synthetic objects have no field {fields[0]!r}; check data.features.")
            self._log_skipped()
            self._report_bad_files(catalog.bad_files, len(catalog.bad_files) + len(items))
            sources = {item: self._prepare_in_memory(item) for item in items}
        else:
            sources = {**self._cached(items)}
        labels, kept = {name: label for label, name in enumerate(classes.names)}, KEPT_POINTS / self.settings.points
        examples = {
            item: ObjectExample(labels.get(item.class_name, IGNORED), source, number < kept, self._targets_of(item))
            for number, (item, source) in enumerate(sources.items())
        }
        return PreparedSplits(classes, examples, len(items) - len(examples) + len(catalog.bad_files))

    def _targets_of(self, item: Item) -> dict[str, float]:
        if not self.catalog.targets:
            return {}
        values = self.catalog.targets.values[item.name]
        # A resumed run must notice an edited table, as it does an edited file.
        self.digests[f"the values of {item.name}"] = hashlib.sha256(values.tobytes()).hexdigest()[:DIGEST_LENGTH]
        return dict(zip(self.target_names, values.tolist(), strict=True))

    def _prepare_in_memory(self, item: Item) -> PreparedCloud:
        points = self.catalog.points[item.name]
        if self.settings.root:  # synthetic shapes have no file to edit, and another CPU may round them otherwise
            self.digests[item.name] = hashlib.sha256(points.tobytes()).hexdigest()[:DIGEST_LENGTH]
        if not self.preparation:  # without a sample size, a model learned from the first points
            points = points[: self.settings.points]
        try:
            cloud = self.steps.prepare(Cloud(points))
        except UserError as error:
            raise UserError(f"{item.name}: {error}") from error
        return PreparedCloud(cloud, {"moments": field_moments(cloud, self.settings.standardized_features).tolist()})

    def early_classes(self) -> tuple[Classes, bool]:
        return Classes(self.catalog.classes, list(range(len(self.catalog.classes)))), True

    def check_training_split(self, prepared: PreparedSplits[ObjectExample], given: Collection[str] = ()) -> None:
        examples = prepared.split("train")
        mistakes = [unit_mistake(examples[i].cloud.points, self.settings.voxel_size) for i in probes(len(examples))]
        if all(mistakes):
            raise UserError(f"Each object tried {mistakes[0]}")

    def sample(self, example: ObjectExample, sampling: Sampling, random: np.random.Generator) -> Sample:
        return Sample(augmented(example.cloud, sampling.augment, random), np.array([example.label]))
