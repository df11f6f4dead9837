"""What differs between classifying objects and segmenting scenes, once the batches are made."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from tqdm import tqdm

from sparse_nonlocal.data.cache import cloud_from, open_entry
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.objects import Objects
from sparse_nonlocal.data.scenes import Scenes
from sparse_nonlocal.data.settings import DataSettings, SceneSettings
from sparse_nonlocal.training.inference import Inference, scene_tiles
from sparse_nonlocal.training.metrics import confusion_matrix
from sparse_nonlocal.training.world import World

T = TypeVar("T")
TRUTH_FIELD = "_truth"


@dataclass
class Classification:
    split: Objects
    classes: list[str]
    batch_size: int
    headline = "accuracy"

    def confusion(self, inference: Inference, world: World) -> np.ndarray:
        share = np.arange(len(self.split))[world.rank :: world.size]
        batches = [share[start : start + self.batch_size] for start in range(0, len(share), self.batch_size)]
        confusion = np.zeros((len(self.classes),) * 2, np.int64)
        for batch in _with_bar(batches, world):
            predicted = inference.classify([self.split.clouds[index] for index in batch]).argmax(1)
            confusion += confusion_matrix(self.split.labels[batch], predicted, len(self.classes))
        return world.sum(confusion).long().numpy()

    def example(self) -> Cloud:
        return self.split.clouds[0]


@dataclass
class Segmentation:
    split: Scenes
    classes: list[str]
    settings: SceneSettings
    headline = "miou"

    def confusion(self, inference: Inference, world: World) -> np.ndarray:
        """Counts the files' original points."""
        confusion = np.zeros((len(self.classes),) * 2, np.int64)
        for entry in _with_bar(self.split.entries[world.rank :: world.size], world):
            scene = open_entry(entry)
            predicted = inference.segment(cloud_from(scene), self.settings)[scene["merged_into"]]
            confusion += confusion_matrix(self.split.labels(scene["row_codes"]), predicted, len(self.classes))
        return world.sum(confusion).long().numpy()

    def example(self) -> Cloud:
        """The first tile of the first scene, with its labels in `TRUTH_FIELD`."""
        scene = open_entry(self.split.entries[0])
        rows, _ = next(scene_tiles(cloud_from(scene), self.settings))
        tile = cloud_from(scene).select(rows)
        return Cloud(tile.points, tile.fields | {TRUTH_FIELD: self.split.labels(scene["codes"][rows])})


Task = Classification | Segmentation


def task_for(split: Objects | Scenes, classes: list[str], settings: DataSettings, batch_size: int) -> Task:
    if isinstance(split, Objects):
        return Classification(split, classes, batch_size)
    assert isinstance(settings, SceneSettings)
    return Segmentation(split, classes, settings)


def _with_bar(items: Sequence[T], world: World) -> Iterable[T]:
    return tqdm(items, "Scoring", leave=False, delay=1, disable=None if world.is_writer else True)
