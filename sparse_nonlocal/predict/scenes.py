"""Running a network on scenes, tile by tile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.asprs import LOW_NOISE
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example
from sparse_nonlocal.data.datasets.scenes import POSSIBLE_CODES, SceneDataset, SceneExample
from sparse_nonlocal.data.geometry.grid import bounds_of
from sparse_nonlocal.data.geometry.ground import is_bare
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.survey import Survey, find_surveys
from sparse_nonlocal.errors import BadFileError
from sparse_nonlocal.predict.base import Input, Runner, Select
from sparse_nonlocal.predict.outputs import HEIGHT_ABOVE_GROUND, Columns, LabelledCopies
from sparse_nonlocal.predict.scene_inputs import file_input, scene_input
from sparse_nonlocal.predict.terrain import recode_by_height, row_heights
from sparse_nonlocal.predict.tiling import network_tiles, tile_outputs
from sparse_nonlocal.runtime.embeddings import Embedding
from sparse_nonlocal.tasks.confusion import CODES
from sparse_nonlocal.tasks.meter import Meter
from sparse_nonlocal.tasks.semantic_segmentation import SemanticSegmentation
from sparse_nonlocal.tasks.task import decode_outputs
from sparse_nonlocal.utils.progress import tracked

# In voxels. So that the terrain has no seam, the ground of adjacent files is predicted this far, and estimated beyond.
TERRAIN_MARGIN = 16


@dataclass
class SceneRunner(Runner[SceneDataset]):
    """The network sees a scene's downsampled points. Each of the file's rows gets the result of its point."""

    adds_heights: bool = False

    def with_heights(self) -> "SceneRunner":
        if self._ground_code is None:
            return super().with_heights()
        return replace(self, adds_heights=True)

    @property
    def _ground_code(self) -> int | None:
        classifier = self.task.classifier
        return classifier.ground_code if isinstance(classifier, SemanticSegmentation) else None

    @property
    def _needs_terrain(self) -> bool:
        settings = self.dataset.settings
        is_used = self.adds_heights or settings.check_ground or settings.vegetation_heights
        return bool(is_used) and self._ground_code is not None

    def _predict_examples(self, examples: list[SceneExample], batch_size: int, meter: Meter) -> Iterator[Columns]:
        def metered(cloud: Cloud, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for rows, outputs in tile_outputs(cloud, self.dataset.settings, self.inference):
                meter.update(outputs, targets[rows])
                yield rows, outputs

        for example in tracked(examples, "Scoring", len(examples), "file"):
            cloud, targets = self._with_targets(example)
            yield self._decoded(cloud, metered(cloud, targets), example.possible_codes, meter.select, len(cloud.points))

    def predict(self, prepared: Input, select: Select = dict) -> Columns:
        """A row that the network does not decide gets its fixed class code, -1 for other integers, and NaN."""
        cloud, _, merged_into, fixed_rows, fixed_codes, possible_codes, *_ = prepared
        tiles = tile_outputs(cloud, self.dataset.settings, self.inference, wanted := self._wanted(prepared))
        # The last entry of each column is for the rows that are left out.
        columns = self._decoded(cloud, tiles, possible_codes, select, len(cloud.points) + 1)
        ground = None
        if self._needs_terrain:
            ground = cloud.points[np.where(wanted, columns[CODES][:-1] == self._ground_code, is_bare(cloud.fields))]
        for name in columns:
            columns[name] = columns[name][merged_into]
        if ground is not None:
            heights = row_heights(prepared, ground, self.dataset.steps)
            noise = recode_by_height(columns[CODES], heights, prepared, ground, self.dataset.steps)
            fixed_rows = np.append(fixed_rows, noise)
            fixed_codes = np.append(fixed_codes, np.full(len(noise), LOW_NOISE))
        for name in columns:
            if name not in self.task.independent_of_codes:
                columns[name][fixed_rows] = fixed_codes if name == CODES else _missing(columns[name])
        return columns | {HEIGHT_ABOVE_GROUND: heights / np.float32(prepared.z_unit)} if self.adds_heights else columns

    def _wanted(self, prepared: Input) -> np.ndarray:
        """The mask of the points that need an output. The others are context from adjacent files."""
        points = prepared.cloud.points
        wanted = np.zeros(len(points) + 1, bool)
        wanted[prepared.merged_into] = True
        if not self._needs_terrain or wanted[:-1].all():
            return wanted[:-1]
        low, high = bounds_of(prepared.rows) + TERRAIN_MARGIN * self.dataset.settings.voxel_size * np.array([[-1], [1]])
        return wanted[:-1] | ((points[:, :2] > low[:2]) & (points[:, :2] < high[:2])).all(1)

    def _decoded(
        self,
        cloud: Cloud,
        tiles: Iterable[tuple[np.ndarray, np.ndarray]],
        possible_codes: Sequence[int],
        select: Select,
        size: int,
    ) -> Columns:
        """Decode the outputs of each tile, and gather what `select` keeps in arrays of `size` rows."""

        def decode(rows: np.ndarray, outputs: np.ndarray) -> Columns:
            points = cloud.select(rows)
            points.fields[POSSIBLE_CODES] = np.broadcast_to(possible_codes, (len(rows), len(possible_codes)))
            return select(decode_outputs(self.task, outputs, points))

        columns = {}
        for name, empty in decode(np.zeros(0, int), np.zeros((0, self.task.num_outputs), np.float32)).items():
            dtype = np.result_type(empty, np.float32 if empty.dtype.kind == "f" else np.int32)  # which holds `_missing`
            columns[name] = np.full((size, *empty.shape[1:]), _missing(empty), dtype)
        for rows, outputs in self.task.refined(cloud, tiles):
            for name, values in decode(rows, outputs).items():
                columns[name][rows] = values
        return columns

    def preview(self, example: Example) -> tuple[Cloud, np.ndarray, np.ndarray]:
        cloud, targets = self._with_targets(example)
        rows, _ = next(network_tiles(cloud, self.dataset.settings, self.inference))
        return (tile := cloud.select(rows)), targets[rows], self.inference.of_points(tile)

    def prepare_cloud(self, cloud: Cloud) -> Input:
        return scene_input(self.dataset.steps, cloud, self._needs_terrain)

    def prepare_file(self, path: Path, survey: Survey | None = None, field: str | None = None) -> Input:
        return file_input(self.dataset.steps, path, survey, field, self._needs_terrain)

    def list_inputs(self, folder: Path) -> Listing:
        if not (listing := self.dataset.layout.scenes(folder)):
            return super().list_inputs(folder)
        listing.keep_only(self.dataset.settings.suffixes)
        return listing

    def surveys(self, paths: Sequence[Path], all_tiles: bool) -> dict[Path, Survey]:
        may_be_tiles = len(paths) > 1 and self.dataset.settings.layout == "folders"
        return find_surveys(paths, self.dataset.steps, all_tiles) if all_tiles or may_be_tiles else {}

    def embed(self, prepared: Input, embedding: Embedding) -> np.ndarray:
        """`[rows, width]`, with NaN where a row is left out."""
        cloud, embedding, found = prepared.cloud, replace(embedding, per_voxel=True), np.zeros((0, 0), np.float32)
        for rows, owned in network_tiles(cloud, self.dataset.settings, embedding):
            values = embedding.of_points(cloud.select(rows))
            if not found.size:
                found = np.full((len(cloud.points) + 1, values.shape[1]), np.nan, np.float32)
            found[rows[owned]] = values[owned]
        return found[prepared.merged_into] if found.size else np.zeros((len(prepared.merged_into), 0), np.float32)

    def input_around(self, path: Path, cloud: Cloud, row: int) -> tuple[Cloud, np.ndarray]:
        scene, _, merged_into, *_ = self.prepare_file(path)
        if merged_into[row] < 0:
            raise BadFileError(f"Its row attention_point={row} is left out.", path)
        tiles = network_tiles(scene, self.dataset.settings, self.inference)
        tile = next(rows for rows, owned in tiles if merged_into[row] in rows[owned])
        place_in_tile = np.full(len(scene.points) + 1, -1)  # the last entry is for the rows that are left out
        place_in_tile[tile] = np.arange(len(tile))
        return scene.select(tile), place_in_tile[merged_into]

    def output(self, config: PredictConfig) -> LabelledCopies:
        return LabelledCopies(config, self.task, self.dataset.layout)


def _missing(values: np.ndarray) -> float:
    return np.nan if values.dtype.kind == "f" else -1
