"""Running a network on scenes, tile by tile."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example
from sparse_nonlocal.data.datasets.scenes import POSSIBLE_CODES, SceneDataset, SceneExample
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.survey import Survey, find_surveys
from sparse_nonlocal.errors import BadFileError
from sparse_nonlocal.predict.base import Input, Runner, Select
from sparse_nonlocal.predict.outputs import Columns, LabelledCopies
from sparse_nonlocal.predict.scene_inputs import file_input, scene_input
from sparse_nonlocal.predict.tiling import network_tiles, tile_outputs
from sparse_nonlocal.runtime.embeddings import Embedding
from sparse_nonlocal.tasks.confusion import CODES
from sparse_nonlocal.tasks.meter import Meter
from sparse_nonlocal.tasks.task import decode_outputs
from sparse_nonlocal.utils.progress import tracked


class SceneRunner(Runner[SceneDataset]):
    """The network sees a scene's downsampled points. Each of the file's rows gets the result of its point."""

    def _predict_examples(self, examples: list[SceneExample], batch_size: int, meter: Meter) -> Iterator[Columns]:
        def metered(cloud: Cloud, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for rows, outputs in tile_outputs(cloud, self.dataset.settings, self.inference):
                meter.update(outputs, targets[rows])
                yield rows, outputs

        def needed(decoded: Columns) -> Columns:
            return {name: decoded[name] for name in meter.needs}

        for example in tracked(examples, "Scoring", len(examples), "file"):
            cloud, targets = self._with_targets(example)
            yield self._decoded(cloud, metered(cloud, targets), example.possible_codes, needed, len(cloud.points))

    def predict(self, prepared: Input, select: Select = dict) -> Columns:
        """A row that the network does not decide gets its fixed class code, -1 for other integers, and NaN."""
        cloud, _, merged_into, fixed_rows, fixed_codes, possible_codes = prepared
        wanted = np.zeros(len(cloud.points) + 1, bool)  # the last entry is for the rows that are left out
        wanted[merged_into] = True
        tiles = tile_outputs(cloud, self.dataset.settings, self.inference, wanted[:-1])
        columns = self._decoded(cloud, tiles, possible_codes, select, len(wanted))
        for name in columns:
            columns[name] = columns[name][merged_into]
            columns[name][fixed_rows] = fixed_codes if name == CODES else _missing(columns[name])
        return columns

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
        for rows, outputs in tiles:
            for name, values in decode(rows, outputs).items():
                columns[name][rows] = values
        return columns

    def preview(self, example: Example) -> tuple[Cloud, np.ndarray, np.ndarray]:
        cloud, targets = self._with_targets(example)
        rows, _ = next(network_tiles(cloud, self.dataset.settings, self.inference))
        return (tile := cloud.select(rows)), targets[rows], self.inference.of_points(tile)

    def prepare_cloud(self, cloud: Cloud) -> Input:
        return scene_input(self.dataset.steps, cloud)

    def prepare_file(self, path: Path, survey: Survey | None = None, field: str | None = None) -> Input:
        return file_input(self.dataset.steps, path, survey, field)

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
