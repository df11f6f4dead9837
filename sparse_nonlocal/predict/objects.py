"""Running a network on whole objects."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from sparse_nonlocal.config.commands import PredictConfig
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.datasets.base import Example
from sparse_nonlocal.data.datasets.objects import ObjectDataset
from sparse_nonlocal.data.formats.checks import naming_file
from sparse_nonlocal.data.frames import read_georeference
from sparse_nonlocal.data.placeholders import valid_rows
from sparse_nonlocal.data.sources.listing import Listing
from sparse_nonlocal.data.sources.targets import find_tables
from sparse_nonlocal.data.survey import Survey
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.base import Input, Runner, Select
from sparse_nonlocal.predict.outputs import Columns, Table
from sparse_nonlocal.runtime.embeddings import Embedding
from sparse_nonlocal.tasks.meter import Meter
from sparse_nonlocal.tasks.task import decode_outputs
from sparse_nonlocal.utils.progress import tracked


class ObjectRunner(Runner[ObjectDataset]):
    """Objects are scored in batches, and predicted one by one."""

    def _predict_examples(self, examples: list[Example], batch_size: int, meter: Meter) -> Iterator[Columns]:
        batches = [examples[start : start + batch_size] for start in range(0, len(examples), batch_size)]
        for batch in tracked(batches, "Scoring", len(batches), "step"):
            clouds, targets = zip(*map(self._with_targets, batch), strict=True)
            outputs = self._outputs(list(clouds))
            meter.update(np.concatenate(outputs), np.concatenate(targets))
            yield from map(self.task.decode, outputs, clouds)

    def _outputs(self, clouds: list[Cloud]) -> list[np.ndarray]:
        if self.task.per_point:
            return [self.inference.of_points(cloud) for cloud in clouds]
        return list(self.inference.of_clouds(clouds)[:, None])

    def preview(self, example: Example) -> tuple[Cloud, np.ndarray, np.ndarray]:
        cloud, targets = self._with_targets(example)
        return cloud, targets, self._outputs([cloud])[0]

    def prepare_cloud(self, cloud: Cloud) -> Input:
        return Input(*self.dataset.steps.corrected(cloud))

    def prepare_file(self, path: Path, survey: Survey | None = None, field: str | None = None) -> Input:
        stated, cloud = read_georeference(path, self.dataset.settings), self.read(path)
        with naming_file(path):
            return Input(*self.dataset.steps.corrected(cloud, stated))

    def predict(self, prepared: Input, select: Select = dict) -> Columns:
        self._require_one_output()
        return select(decode_outputs(self.task, self.inference.of_clouds([prepared.cloud]), prepared.cloud))

    def embed(self, prepared: Input, embedding: Embedding) -> np.ndarray:
        return embedding.of_clouds([prepared.cloud])[0]

    def input_around(self, path: Path, cloud: Cloud, row: int) -> tuple[Cloud, np.ndarray]:
        steps, thinned, nearest = self.dataset.steps, self.prepare_file(path).cloud, np.full(len(cloud.points), -1)
        centred = steps.centre(cloud, read_georeference(path, self.dataset.settings))
        nearest[valid_rows(cloud.points)] = KDTree(thinned.points).query(centred.points)[1]
        return thinned, nearest

    def list_inputs(self, folder: Path) -> Listing:
        listing = super().list_inputs(folder)
        listing.pass_over(find_tables(listing).__contains__, "taken for tables of values")
        return listing

    def output(self, config: PredictConfig) -> Table:
        self._require_one_output()
        return Table(config, self.task)

    def _require_one_output(self) -> None:
        if self.task.per_point:
            raise UserError(
                "This checkpoint predicts for each point of an object, but objects are thinned, so its outputs "
                "cannot be written for a file's rows. Fine-tune it with init_from, or train it with data=scenes."
            )
