"""A class for each point."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.config.data import METRES, SceneSettings
from sparse_nonlocal.data.asprs import ground_code
from sparse_nonlocal.data.cache import Entry, Sources, open_entry, prepare_all
from sparse_nonlocal.data.cleaning import units_of
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.colours import class_colours
from sparse_nonlocal.data.crops import CODE_FIELD, mixed, nearest_first, random_crop, with_new_heights, within_budget
from sparse_nonlocal.data.drift.geometry import require_upright
from sparse_nonlocal.data.findings import Notes
from sparse_nonlocal.data.footprints import neighbouring_footprints, prepare_among
from sparse_nonlocal.data.formats.crs import UNSTATED, Units
from sparse_nonlocal.data.frames import group_by_frame, read_georeference
from sparse_nonlocal.data.geometry.ground import OUTLIER_FIELD
from sparse_nonlocal.data.input_stats import InputStats
from sparse_nonlocal.data.scenes import LabelledScenePreparation, Scene
from sparse_nonlocal.data.sources.benchmarks import LAYOUTS
from sparse_nonlocal.data.sources.catalog import Catalog, scene_catalog
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.survey import Survey, find_surveys
from sparse_nonlocal.data.transforms import augmented, changes_terrain
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.errors import BadFileError, UserError
from sparse_nonlocal.runtime.embeddings import Embedding
from sparse_nonlocal.runtime.inference import Inference
from sparse_nonlocal.tasks.dataset import IGNORED, Classes, Dataset, probes
from sparse_nonlocal.tasks.outputs import CODES, LabelledCopies, Measures
from sparse_nonlocal.tasks.scene_inputs import file_input, scene_input
from sparse_nonlocal.tasks.tally import Loss, Tally
from sparse_nonlocal.tasks.task import Answer, Drawn, Input, Preparation, Preview, Sampling, Task, Training
from sparse_nonlocal.tasks.tiling import network_tiles, tile_probabilities
from sparse_nonlocal.utils.integers import ceil_div
from sparse_nonlocal.utils.progress import tracked

log = logging.getLogger(__name__)
FEW_VOXELS, POINTS_PER_VOXEL = 200, 4  # a scene with fewer voxels, and more points in each, has lost its shape
GROUND_CROPS = 4  # a crop whose ground is estimated anew starts this many times as large, for the sake of its rim
SEMANTICKITTI_CLASSES = 19


@dataclass(slots=True)
class LabelledScene:
    entry: Entry
    classes: Classes

    def open(self) -> Scene:
        return open_entry(self.entry.path, Scene)

    @property
    def label_counts(self) -> dict[int, int]:
        return dict(
            zip(map(self.classes.codes.index, self.entry.summary["codes"]), self.entry.summary["counts"], strict=True)
        )

    @property
    def field_moments(self) -> np.ndarray:
        return np.array(self.entry.summary["moments"])

    @property
    def traits(self) -> InputStats:
        return self.entry.summary["traits"]

    @property
    def notes(self) -> Notes:
        return Notes.from_data(self.entry.summary["notes"])

    @property
    def voxels(self) -> int:
        return self.entry.summary["voxels"]


class Scenes(Task[SceneSettings, LabelledScene]):
    method = "segment"
    purpose = "labels each point of a scene"
    labels_points = True

    def __init__(
        self, settings: SceneSettings, preparation: Preparation | None = None, training: Training | None = None
    ) -> None:
        super().__init__(settings, preparation, training)
        self.layout = LAYOUTS[settings.layout](settings)
        self.headline = "instance_miou" if self.layout.parts else "miou"

    @cached_property
    def catalog(self) -> Catalog:
        return scene_catalog(self.layout)

    @cached_property
    def preparation(self) -> Preparation:
        """`unit` is the model's, in metres: that of most training files, which is the metre if they state none."""
        if self._stored_preparation is not None:
            return self._stored_preparation
        unit = METRES.get(self.settings.voxel_unit) or self._training_units().horizontal or 1.0
        if unit != 1 and self.settings.voxel_unit == "auto":
            size = self.settings.voxel_size
            log.info(
                f"data.voxel_size={size:g} is in the files' unit, so it is {size * unit:.3g} m. See data.voxel_unit."
            )
        return {"unit": unit}

    def recovered_preparation(self) -> Preparation:
        with suppress(UserError):
            horizontal, vertical = self._training_units()
            return {"unit": horizontal} if horizontal and horizontal == vertical else {}
        return {}

    @property
    def model_unit(self) -> float | None:
        return METRES.get(self.settings.voxel_unit, self.preparation.get("unit"))

    @cached_property
    def _steps(self) -> LabelledScenePreparation:
        classes, drift = self.training or (None, None)
        return LabelledScenePreparation(self.layout, self.model_unit, drift, classes)

    def _training_units(self) -> Units:
        if self.catalog.custom:
            return units_of(UNSTATED, self.settings)
        names = [item.name for item in self.catalog.items if item.split == "train"]
        found = Counter[Units]()
        for index in probes(len(names)):
            with suppress(BadFileError):
                stated = read_georeference(Path(str(self.settings.root), names[index]), self.settings)
                units = units_of(stated.units, self.settings)
                found[units] += bool(units.horizontal)
        return max(+found, key=lambda units: (found[units], units.horizontal == 1), default=Units(None, None))

    def prepare(self, splits: Collection[str], classes: Classes | None = None) -> Dataset[LabelledScene]:
        settings = self.settings
        if classes and not settings.classes:  # as training found them, so that any other code is refused
            named = settings.model_copy(update={"classes": classes.by_name})
            return Scenes(named, self.preparation, self.training).prepare(splits)
        items = [item for item in self.catalog.items if item.split in splits]
        entries = self._cached(items, self._steps)
        summaries = [entry.summary for entry in entries.values()]
        if other_codes := sorted({code for summary in summaries for code in summary["other_codes"]}):
            log.warning(f"Ignored the codes {other_codes}, which are in neither data.classes nor data.ignore.")
        present = sorted({code for summary in summaries for code in summary["codes"]})
        name_of = self.catalog.custom.name_of if self.catalog.custom else str
        groups = settings.classes or {name_of(code): [code] for code in present}
        classes = Classes(list(groups), [group[0] for group in groups.values()])
        examples = {item: LabelledScene(entry, classes) for item, entry in entries.items()}
        return Dataset(classes, examples, len(items) - len(examples))

    def _prepare_files(self, items: list[Item], key: object) -> list[Entry | BadFileError]:
        """A tile's terrain takes in the other tiles of its split and frame. A benchmark's scenes stand alone."""
        splits, prepared = {self._path(item): item.split for item in items}, dict[Path, Entry | BadFileError]()
        for frame, paths in group_by_frame(list(splits), self.settings).items():
            steps, around = replace(self._steps, frame=frame), dict[Path, Sources]()
            for split in set(splits.values()) if self.settings.layout == "folders" else ():
                members = [path for path in paths if splits[path] == split]
                around |= zip(members, neighbouring_footprints(members, steps, [key, frame]), strict=True)
            files = [(path, *self.layout.companions(path)) for path in paths]
            contexts = [around.get(path, ()) for path in paths]
            entries = prepare_all(files, partial(prepare_among, steps), [key, frame], self.settings.jobs, contexts)
            prepared |= zip(paths, entries, strict=True)
        return [prepared[self._path(item)] for item in items]

    def check_training_split(self, dataset: Dataset[LabelledScene], given: Collection[str] = ()) -> None:
        examples = dataset.split("train")
        typical = sorted(examples, key=lambda example: example.voxels)[len(examples) // 2]
        if "data.up_axis" not in given and self.settings.layout == "folders":
            require_upright({item.name: example.traits for item, example in dataset.examples.items()}, self.settings)
        points = len(typical.open().row_codes) if typical.voxels < FEW_VOXELS else 0
        if points > POINTS_PER_VOXEL * typical.voxels:
            fitting = np.ptp(typical.open().cloud.points, axis=0).max() / 100
            raise UserError(
                f"data.voxel_size={self.settings.voxel_size:g} leaves {typical.voxels} voxels of a typical scene's "
                f"{points:,} points, which is too few to learn from. Set a smaller one, such as "
                f"data.voxel_size={max(fitting, self.settings.voxel_size / 100):.1g}."
            )

    def samples_in(self, example: LabelledScene, sampling: Sampling) -> int:
        """By default, as many crops as would cover the scene."""
        return self.settings.crops_per_scene or ceil_div(example.voxels, self._crop_voxels(sampling))

    def draw(self, example: LabelledScene, sampling: Sampling, random: np.random.Generator) -> Drawn:
        budget, crop = self._crop_voxels(sampling), self._crop(example, sampling, random)
        is_whole = example.voxels <= budget  # and stays so, though turning it may fill a few more voxels
        if self.settings.mix_mode == "overlay" and self.settings.mix and random.random() < self.settings.mix:
            other = sampling.others[int(random.integers(len(sampling.others)))]
            crop = nearest_first(mixed(crop, self._crop(other, sampling, random)))
            is_whole = example.voxels + other.voxels <= budget
        labels = example.classes.labels(crop.fields[CODE_FIELD])
        return Drawn(crop, labels) if is_whole else Drawn(crop, labels, budget)

    @property
    def merge_chance(self) -> float:
        return self.settings.mix if self.settings.mix_mode == "merge" else 0

    def merged(self, first: Drawn, second: Drawn, sampling: Sampling) -> Drawn:
        first, second = (_cut_to_its_budget(drawn, sampling.voxelizer) for drawn in (first, second))
        return Drawn(mixed(first.cloud, second.cloud), np.concatenate([first.labels, second.labels]))

    def reads_moved_points(self, sampling: Sampling) -> bool:
        return bool(self.settings.mix) or self._finds_new_ground(sampling)

    def _finds_new_ground(self, sampling: Sampling) -> bool:
        return "height" in self.settings.features and any(map(changes_terrain, sampling.augment))

    def _crop(self, example: LabelledScene, sampling: Sampling, random: np.random.Generator) -> Cloud:
        budget, size = self._crop_voxels(sampling), self.settings.voxel_size
        new_ground = self._finds_new_ground(sampling)
        crop = random_crop(example.open(), size, budget * GROUND_CROPS if new_ground else budget, random)
        crop = augmented(crop, sampling.augment, random)
        return with_new_heights(crop, size, self.settings.height_version) if new_ground else crop

    def _crop_voxels(self, sampling: Sampling) -> int:
        return max(1, self.settings.max_voxels // sampling.batch_size)

    def tally(self, classes: Classes, loss: Loss | None = None) -> Tally:
        parts = {name: classes.labels(np.array(codes)) for name, codes in self.layout.parts.items()}
        part_labels = [labels[labels >= 0] for labels in parts.values()]
        return Tally(len(classes.names), loss, part_labels, counts_absent_classes(self.settings, classes.names))

    def answers(
        self, examples: list[LabelledScene], inference: Inference, batch_size: int, tally: Tally
    ) -> Iterator[Answer]:
        """Scores count the files' own points. The loss counts the downsampled ones, as in training."""
        for example in tracked(examples, "Scoring", len(examples), "file"):
            scene = example.open()
            predicted = np.empty(len(scene.codes), np.int16)
            for rows, probabilities in tile_probabilities(scene.cloud, self.settings, inference):
                possible = self._possible(scene.cloud, rows, example.classes, scene.summary["possible_codes"])
                predicted[rows] = _among(possible, probabilities).argmax(1)
                tally.add_loss(probabilities, example.classes.labels(scene.codes[rows]))
            yield example.classes.labels(scene.row_codes), np.append(predicted, IGNORED)[scene.merged_into]

    def preview(self, example: LabelledScene, inference: Inference) -> Preview:
        scene = example.open()
        rows, _ = next(network_tiles(scene.cloud, self.settings, inference))
        tile = scene.cloud.select(rows)
        labels = example.classes.labels(scene.codes[rows]), inference.of_points(tile).argmax(1)
        return Preview(tile, labels, class_colours(example.classes.names, self.settings))

    def read(self, path: Path) -> Cloud:
        return self._steps.read(path)

    def prepare_input(self, cloud: Cloud) -> Input:
        return scene_input(self._steps, cloud)

    def prepare_file(self, path: Path, survey: Survey | None = None, field: str | None = None) -> Input:
        return file_input(self._steps, path, survey, field)

    def inputs(self, folder: Path) -> Listing:
        if not (listing := self.layout.scenes(folder)):
            return super().inputs(folder)
        listing.keep_only(self.settings.suffixes)
        return listing

    def surveys(self, paths: Sequence[Path], all_tiles: bool) -> dict[Path, Survey]:
        may_be_tiles = len(paths) > 1 and self.settings.layout == "folders"
        return find_surveys(paths, self._steps, all_tiles) if all_tiles or may_be_tiles else {}

    def predict(
        self, prepared: Input, inference: Inference, classes: Classes, measures: Measures
    ) -> dict[str, np.ndarray]:
        """Each row's code, under `CODES`, and each of `measures`, which is NaN where the code is not the network's."""
        cloud, _, merged_into, fixed_rows, fixed_codes, possible_codes = prepared
        size = len(cloud.points) + 1  # the last is for the rows that are left out
        wanted, codes = np.zeros(size, bool), np.zeros(size, np.int32)
        wanted[merged_into] = True
        shapes = {name: measure(np.ones((1, len(classes.names)))).shape[1:] for name, measure in measures.items()}
        answers = {CODES: codes} | {name: np.full((size, *shape), np.nan, np.float32) for name, shape in shapes.items()}
        for rows, of_any_class in tile_probabilities(cloud, self.settings, inference, wanted[:-1]):
            probabilities = _among(self._possible(cloud, rows, classes, possible_codes), of_any_class)
            codes[rows] = np.array(classes.codes)[probabilities.argmax(1)]
            for name, measure in measures.items():
                answers[name][rows] = measure(probabilities)
        for name in answers:
            answers[name] = answers[name][merged_into]
            answers[name][fixed_rows] = fixed_codes if name == CODES else np.nan
        return answers

    def _possible(self, cloud: Cloud, rows: np.ndarray, classes: Classes, possible_codes: Sequence[int]) -> np.ndarray:
        """Which of the network's classes each of the `rows` may get. An outlier is never ground."""
        named = self.training.classes if self.training else self.settings.classes or classes.by_name
        codes = np.array([group[0] for group in named.values()])
        possible = np.tile(among if (among := np.isin(codes, possible_codes)).any() else ~among, (len(rows), 1))
        if OUTLIER_FIELD in cloud.fields:
            possible[cloud.fields[OUTLIER_FIELD][rows] > 0] &= codes != ground_code(named, self.settings)
        return possible

    def embed(self, prepared: Input, embedding: Embedding) -> np.ndarray:
        """NaN where a row is left out."""
        cloud, embedding, found = prepared.cloud, replace(embedding, per_voxel=True), np.zeros((0, 0), np.float32)
        for rows, owned in network_tiles(cloud, self.settings, embedding):
            values = embedding.of_points(cloud.select(rows))
            if not found.size:
                found = np.full((len(cloud.points) + 1, values.shape[1]), np.nan, np.float32)
            found[rows[owned]] = values[owned]
        return found[prepared.merged_into] if found.size else np.zeros((len(prepared.merged_into), 0), np.float32)

    def input_around(self, path: Path, cloud: Cloud, row: int, inference: Inference) -> tuple[Cloud, np.ndarray]:
        scene, _, merged_into, *_ = self.prepare_file(path)
        if merged_into[row] < 0:
            raise BadFileError(f"{path}: its row attention_point={row} is left out")
        tile = next(
            rows for rows, owned in network_tiles(scene, self.settings, inference) if merged_into[row] in rows[owned]
        )
        place_in_tile = np.full(len(scene.points) + 1, -1)  # the last is for the rows that are left out
        place_in_tile[tile] = np.arange(len(tile))
        return scene.select(tile), place_in_tile[merged_into]

    def output(self, config: PredictConfig, classes: Classes) -> LabelledCopies:
        return LabelledCopies(config, classes, self.layout)


def counts_absent_classes(settings: SceneSettings, classes: Sequence[str]) -> bool:
    """SemanticKITTI's scorer always divides by its 19 classes. Merged classes are no longer that benchmark."""
    return settings.layout == "semantickitti" and len(classes) == SEMANTICKITTI_CLASSES


def _cut_to_its_budget(drawn: Drawn, voxelizer: Voxelizer) -> Drawn:
    cloud, labels, budget = drawn
    if len(labels) <= budget:
        return drawn
    _, rows = within_budget(replace(voxelizer, features=[])(cloud), np.arange(len(labels)), budget)
    return Drawn(cloud.select(rows), labels[rows])


def _among(possible: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    if len(rows := np.flatnonzero(~possible.all(1) & possible.any(1))):
        kept, probabilities = (
            probabilities[rows].clip(min=np.finfo(np.float32).tiny) * possible[rows],
            probabilities.copy(),
        )
        probabilities[rows] = kept / kept.sum(1, keepdims=True)
    return probabilities
