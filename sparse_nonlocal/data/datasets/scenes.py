"""Data sets of scenes, which have a label at each point and are sampled in crops."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from sparse_nonlocal.config.data import METRES, TERRAIN_FEATURES, SceneSettings
from sparse_nonlocal.data.annotations import annotation_keys
from sparse_nonlocal.data.cache import Entry, Sources, open_entry, prepare_all
from sparse_nonlocal.data.classes import NO_CLASSES, Classes
from sparse_nonlocal.data.cleaning import units_of
from sparse_nonlocal.data.cloud import CODE_FIELD, Cloud
from sparse_nonlocal.data.crops import (
    mixed,
    nearest_first,
    random_crop,
    with_new_heights,
    with_new_terrain,
    within_budget,
    without_openings,
)
from sparse_nonlocal.data.datasets.base import (
    Example,
    PointDataset,
    Preparation,
    PreparedSplits,
    Sample,
    Sampling,
    probes,
)
from sparse_nonlocal.data.drift.geometry import FINER_LOOK, require_upright
from sparse_nonlocal.data.footprints import neighbouring_footprints
from sparse_nonlocal.data.formats.columns import standard_names
from sparse_nonlocal.data.formats.crs import UNSTATED, Units
from sparse_nonlocal.data.formats.provenance import predicted_fields
from sparse_nonlocal.data.frames import group_by_frame, read_georeference
from sparse_nonlocal.data.geometry.grid import count_cells
from sparse_nonlocal.data.input_stats import shape_stats
from sparse_nonlocal.data.landscapes import Landscape
from sparse_nonlocal.data.scenes import LabelledScenePreparation, Scene
from sparse_nonlocal.data.sites import balanced_counts, label_members, require_sites, site_codes, with_class_sets
from sparse_nonlocal.data.sources.benchmarks import LAYOUTS, Layout
from sparse_nonlocal.data.sources.catalog import Catalog, scene_catalog
from sparse_nonlocal.data.sources.layouts import Item
from sparse_nonlocal.data.sparse_labels import require_no_filler_code
from sparse_nonlocal.data.transforms import augmented, changes_terrain
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.errors import BadFileError, NoPointsError, UserError, describe_bad_files
from sparse_nonlocal.utils.integers import ceil_div

log = logging.getLogger(__name__)
FEW_VOXELS, POINTS_PER_VOXEL = 200, 4  # a scene with fewer voxels, and more points in each, has lost its shape
GROUND_CROPS = 4  # a crop whose ground is estimated anew starts this many times as large, for the sake of its rim
RIM = 1.2  # the same, once it has been augmented, if all of its terrain is estimated anew
TRIED_FILES = 3
KEPT_SCENES, KEPT_BYTES = 16, 2**24  # the last few small scenes stay mapped into memory
POSSIBLE_CODES = "_possible_codes"  # the field `[points, codes]` that tells `Task.decode` the only codes that can occur


@lru_cache(KEPT_SCENES)
def _kept_open(entry: Path, modified: int) -> Scene:
    """An entry that was written again has another time, and so is opened anew."""
    return open_entry(entry, Scene)


@dataclass(slots=True)
class SceneExample(Example):
    """A scene whose arrays are mapped from the cache when it is opened.

    Its `classes` include any sets of classes, and `members` has the labels that each of its labels may be.
    """

    source: Entry
    name: str
    classes: Classes
    members: list[list[int]]

    def open(self) -> Scene:
        return open_entry(self.source.path, Scene)

    def open_for_crops(self) -> Scene:
        """Return arrays that must not be changed. Mapping a small scene anew would add much to the cost of a crop."""
        path, status = self.source.path, self.source.path.stat()
        return _kept_open(path, status.st_mtime_ns) if status.st_size <= KEPT_BYTES else self.open()

    @property
    def label_counts(self) -> dict[int, int]:
        counts = Counter[int]()
        for code, count in zip(self.source.summary["codes"], self.source.summary["counts"], strict=True):
            if code in self.classes.codes:
                counts[self.members[self.classes.codes.index(code)][0]] += count
        return counts

    @property
    def class_sets(self) -> dict[int, list[int]]:
        return {label: members for label, members in enumerate(self.members) if len(members) > 1}

    @property
    def voxels(self) -> int:
        return self.source.summary["voxels"]

    @property
    def possible_codes(self) -> list[int]:
        return self.source.summary["possible_codes"]

    def whole(self) -> tuple[Cloud, np.ndarray]:
        scene = self.open()
        return scene.cloud, self.classes.labels(scene.codes)

    def original_labels(self) -> tuple[np.ndarray, np.ndarray]:
        scene = self.open()
        return self.classes.labels(scene.row_codes), scene.merged_into

    def original_annotations(self) -> np.ndarray:
        return self.open().row_annotations


class SceneDataset(PointDataset[SceneSettings, SceneExample]):
    """Scenes from a user's folders, from a benchmark's download, or from a custom class."""

    _HARMLESS = (NoPointsError,)  # a survey has empty tiles

    @cached_property
    def layout(self) -> Layout:
        return LAYOUTS[self.settings.layout](self.settings)

    @cached_property
    def catalog(self) -> Catalog:
        return scene_catalog(self.layout)

    @cached_property
    def preparation(self) -> Preparation:
        """`unit` is the model's, in metres: that of most training files, which is the metre if they state none."""
        if self.stored_preparation is not None:
            return self.stored_preparation
        unit = METRES.get(self.settings.voxel_unit) or self._training_units().horizontal or 1.0
        if unit != 1 and self.settings.voxel_unit == "auto":
            size = self.settings.voxel_size
            log.info(
                f"data.voxel_size={size:g} is in the files' unit, so it is {size * unit:.3g} m. See data.voxel_unit."
            )
        return {"unit": unit}

    @property
    def target_names(self) -> list[str]:
        return self.settings.target_field

    @property
    def annotation_keys(self) -> list[str]:
        return annotation_keys(self.settings)

    def recovered_preparation(self) -> Preparation:
        """For a checkpoint without a unit: that of its training files, if they are still there and agree on one."""
        with suppress(UserError):
            horizontal, vertical = self._training_units()
            return {"unit": horizontal} if horizontal and horizontal == vertical else {}
        return {}

    @property
    def model_unit(self) -> float | None:
        """In metres, if it is known."""
        return METRES.get(self.settings.voxel_unit, self.preparation.get("unit"))

    @cached_property
    def steps(self) -> LabelledScenePreparation:
        classes, drift = self.trained_on or (None, None)
        return LabelledScenePreparation(self.layout, self.model_unit, drift, classes, needs_labels=self.needs_labels)

    def _training_units(self) -> Units:
        if self.catalog.custom:
            return units_of(UNSTATED, self.settings)
        names = [item.name for item in self.catalog.items if item.split == "train"]
        found = Counter[Units]()
        for index in probes(len(names)):
            with suppress(BadFileError):
                stated = read_georeference(self.path_of(names[index]), self.settings)
                units = units_of(stated.units, self.settings)
                found[units] += bool(units.horizontal)
        return max(+found, key=lambda units: (found[units], units.horizontal == 1), default=Units(None, None))

    def prepare(self, splits: Collection[str], classes: Classes | None = None) -> PreparedSplits[SceneExample]:
        settings = self.settings
        if classes and self.needs_labels and not settings.classes:
            # Name the classes as training found them, so that any other code is refused.
            named = settings.model_copy(update={"classes": classes.by_name})
            return SceneDataset(named, self.preparation, self.trained_on).prepare(splits)
        items = [item for item in self.catalog.items if item.split in splits]
        entries = self._cached(items)
        summaries = [entry.summary for entry in entries.values()]
        if other_codes := sorted({code for summary in summaries for code in summary["other_codes"]}):
            log.warning(f"Ignored the codes {other_codes}, which are in neither data.classes nor data.ignore.")
        present = sorted({code for summary in summaries for code in summary["codes"]})
        name_of = self.catalog.custom.name_of if self.catalog.custom else str
        groups = settings.classes or {name_of(code): [code] for code in present}
        classes = Classes(list(groups), [group[0] for group in groups.values()]) if self.needs_labels else NO_CLASSES
        labels = (with_class_sets(classes, settings), label_members(classes, settings))
        examples = {item: SceneExample(entry, item.name, *labels) for item, entry in entries.items()}
        return PreparedSplits(classes, examples, len(items) - len(examples))

    def true_labels(self, path: Path, classes: Classes) -> np.ndarray:
        """The label `[rows]` that snl-eval would score in any file. Codes without a class are `IGNORED`."""
        named = {"classes": self.settings.classes or classes.by_name, "other_codes": "ignore", "instance_field": None}
        lenient = SceneDataset(self.settings.model_copy(update=named), self.preparation, self.trained_on)
        root = Path(self.settings.root or path).absolute()
        name = path.absolute().relative_to(root).as_posix() if root in path.absolute().parents else path.name
        steps = replace(lenient.steps, needs_labels=False, site_codes=site_codes(name, self.settings))
        scene = steps.prepare_file(path, *self.layout.companions(path))
        return with_class_sets(classes, self.settings).labels(scene.row_codes)

    def files_of(self, name: str) -> tuple[Path, ...]:
        return self.path_of(name), *self.layout.companions(self.path_of(name))

    def _prepare_files(self, items: list[Item], key: object) -> list[Entry | BadFileError]:
        """A tile's terrain takes in the other tiles of its split and frame. A benchmark's scenes stand alone."""
        splits, prepared = {self.path_of(item.name): item.split for item in items}, dict[Path, Entry | BadFileError]()
        schemes = {self.path_of(item.name): self._label_scheme(item) for item in items}
        for frame, paths in group_by_frame(list(splits), self.settings).items():
            steps, around = replace(self.steps, frame=frame), dict[Path, Sources]()
            for split in set(splits.values()) if self.settings.layout == "folders" else ():
                members = [path for path in paths if splits[path] == split]
                around |= zip(members, neighbouring_footprints(members, steps, [key, frame]), strict=True)
            for scheme in dict.fromkeys(schemes[path] for path in paths):
                members = [path for path in paths if schemes[path] == scheme]
                files = [(path, *self.layout.companions(path)) for path in members]
                codes, fraction = scheme
                prepare = replace(steps, site_codes=dict(codes), label_fraction=fraction).prepare_file
                hiding = [fraction, self.settings.seed] if fraction < 1 else []
                contexts = [around.get(path, ()) for path in members]
                entries = prepare_all(files, prepare, [key, frame, *codes, *hiding], self.settings.jobs, contexts)
                prepared |= zip(members, entries, strict=True)
        return [prepared[self.path_of(item.name)] for item in items]

    def _label_scheme(self, item: Item) -> tuple[tuple[tuple[int, int], ...], float]:
        """What an item's codes mean, and the share of its labels to keep. Scores count all labels."""
        is_learned = item.split == "train" and not self.trained_on
        return tuple(site_codes(item.name, self.settings).items()), self.settings.label_fraction if is_learned else 1

    def early_classes(self) -> tuple[Classes, bool]:
        codes = [] if self.catalog.custom else self._codes_of_one_file()
        if named := self.settings.classes:
            return Classes(list(named), [group[0] for group in named.values()]), True
        codes = codes if len(codes) > 1 else [0, 1]
        return Classes(list(map(str, codes)), codes), False

    def _codes_of_one_file(self) -> list[int]:
        """Read the smallest of a few training files that has usable labels. If none has, the settings are wrong."""
        paths = [self.path_of(item.name) for item in self.catalog.items if item.split == "train"]
        faults = []
        for path in sorted((paths[index] for index in probes(len(paths))), key=_size)[:TRIED_FILES]:
            try:
                return self.steps.codes_in(path)
            except BadFileError as error:
                faults += [] if isinstance(error, self._HARMLESS) else [error]
        if len(faults) == TRIED_FILES < len(paths) and not self.settings.skip_bad_files:
            raise UserError(f"{describe_bad_files(faults, TRIED_FILES)} Only {TRIED_FILES} files were tried.")
        return []

    def check_training_split(self, prepared: PreparedSplits[SceneExample], given: Collection[str] = ()) -> None:
        require_sites([item.name for item in self.catalog.items], self.settings)
        if "data.classes" not in given:
            require_no_filler_code(
                dict(zip(prepared.classes.codes, prepared.class_counts("train"), strict=True)), self.settings
            )
        self._warn_of_predicted_labels([item.name for item in prepared.examples])
        examples = prepared.split("train")
        typical = sorted(examples, key=lambda example: example.voxels)[len(examples) // 2]
        if "data.up_axis" not in given and self.settings.layout == "folders":
            require_upright({item.name: example.stats for item, example in prepared.examples.items()}, self.settings)
            some, size = [examples[index] for index in probes(len(examples))], self.settings.voxel_size / FINER_LOOK
            # A scene with a CRS counts as upright, so it is not measured again.
            finer = {e.name: e.stats if "unit" in e.stats else shape_stats(e.open().cloud.points, size) for e in some}
            require_upright(finer, self.settings)
        points = len(typical.open().row_codes) if typical.voxels < FEW_VOXELS else 0
        if points > POINTS_PER_VOXEL * typical.voxels:
            fitting = np.ptp(typical.open().cloud.points, axis=0).max() / 100
            raise UserError(
                f"data.voxel_size={self.settings.voxel_size:g} leaves {typical.voxels} voxels of a typical scene's "
                f"{points:,} points, which is too few to learn from. Set a smaller one, such as "
                f"data.voxel_size={max(fitting, self.settings.voxel_size / 100):.1g}."
            )

    def _warn_of_predicted_labels(self, names: list[str]) -> None:
        """Learning from corrected predictions is common, and only the user knows whether these are corrected."""
        fields = standard_names([self.settings.label_field] if self.settings.label_field and self.needs_labels else [])
        probed = (names[index] for index in probes(len(names)) if fields and not self.catalog.custom)
        if name := next((name for name in probed if fields[0] in predicted_fields(self.path_of(name))), None):
            log.warning(f"snl-predict wrote the labels of {name}. Unless corrected, they repeat its mistakes.")

    def label_members(self, classes: Classes) -> list[list[int]]:
        return label_members(classes, self.settings)

    def samples_per_epoch(self, examples: Sequence[SceneExample], sampling: Sampling) -> np.ndarray:
        crops = self.settings.crops_per_scene
        counts = np.full(len(examples), crops) if crops else self.samples_to_cover(examples, sampling)
        counts = balanced_counts(counts, [example.name for example in examples], self.settings.site_balance)
        if self.settings.instance_field:  # A scene without instances teaches what is none.
            return counts
        labels = np.array([e.annotated if self.target_names else sum(e.label_counts.values()) for e in examples])
        return np.minimum(counts, labels) if self._at_labels and labels.any() else counts

    def samples_to_cover(self, examples: Sequence[SceneExample], sampling: Sampling) -> np.ndarray:
        return np.array([ceil_div(example.voxels, self._crop_voxels(sampling)) for example in examples], int)

    def sample(self, example: SceneExample, sampling: Sampling, random: np.random.Generator) -> Sample:
        budget, crop = self._crop_voxels(sampling), self._crop(example, sampling, random)
        is_whole = example.voxels <= budget  # and stays so, though turning it may fill a few more voxels
        if self.settings.mix_mode == "overlay" and self.settings.mix and random.random() < self.settings.mix:
            other = sampling.others[int(random.integers(len(sampling.others)))]
            crop = nearest_first(mixed(crop, self._crop(other, sampling, random)))
            is_whole = example.voxels + other.voxels <= budget
        labels = example.classes.labels(crop.fields[CODE_FIELD])
        return Sample(crop, labels) if is_whole else Sample(crop, labels, budget)

    @property
    def merge_chance(self) -> float:
        return self.settings.mix if self.settings.mix_mode == "merge" else 0

    def merged(self, first: Sample, second: Sample, sampling: Sampling) -> Sample:
        first, second = (_within_its_budget(sample, sampling.voxelizer) for sample in (first, second))
        return Sample(mixed(first.cloud, second.cloud), np.concatenate([first.labels, second.labels]))

    def estimates_ground(self, sampling: Sampling) -> bool:
        """Whether an augmentation changes the terrain, so that each crop's heights are computed anew."""
        uses_heights = TERRAIN_FEATURES.intersection(self.settings.features)
        return bool(uses_heights) and any(map(changes_terrain, sampling.augment))

    def _crop(self, example: SceneExample, sampling: Sampling, random: np.random.Generator) -> Cloud:
        budget, size = self._crop_voxels(sampling), self.settings.voxel_size
        new_ground = self.estimates_ground(sampling)
        scene, voxels = example.open_for_crops(), budget
        if new_ground:
            scene, voxels = without_openings(scene), budget * GROUND_CROPS
        crop = random_crop(scene, size, voxels, random, self._at_labels)
        crop = augmented(crop, sampling.augment, random)
        if not new_ground:
            return crop
        if "relief" not in self.settings.features and not any(isinstance(t, Landscape) for t in sampling.augment):
            return with_new_heights(crop, size, self.settings.height_version)
        # The crop is then a scene of its own. Estimating its terrain is slow, so it keeps only a narrow rim.
        rows = int(RIM * budget * len(crop.points) / count_cells(crop.points, size))
        crop = nearest_first(crop).select(slice(rows))
        return with_new_terrain(crop, self.settings, self.steps.terrain_cell)

    @property
    def _at_labels(self) -> bool:
        return self.settings.crop_at_labels and (self.needs_labels or bool(self.annotation_keys))

    def _crop_voxels(self, sampling: Sampling) -> int:
        return max(1, self.settings.max_voxels // sampling.batch_size)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _within_its_budget(sample: Sample, voxelizer: Voxelizer) -> Sample:
    cloud, labels, budget = sample
    if len(labels) <= budget:
        return sample
    _, rows = within_budget(replace(voxelizer, features=[])(cloud), np.arange(len(labels)), budget)
    return Sample(cloud.select(rows), labels[rows])
