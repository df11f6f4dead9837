"""Semantic segmentation: one class for each point of a scene."""

from collections.abc import Iterable
from typing import cast

import numpy as np

from sparse_nonlocal.data.asprs import building_code, ground_code
from sparse_nonlocal.data.classes import IGNORED, NO_CODE
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.colours import class_colours
from sparse_nonlocal.data.datasets.scenes import POSSIBLE_CODES, SceneDataset
from sparse_nonlocal.data.geometry.ground import OUTLIER_FIELD, Outlier, is_bare
from sparse_nonlocal.data.geometry.ground_check import false_ground
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.classification import Classification
from sparse_nonlocal.tasks.confusion import ConfusionMeter
from sparse_nonlocal.tasks.losses import Criterion
from sparse_nonlocal.tasks.meter import Metrics
from sparse_nonlocal.tasks.task import DataInfo, TileOutputs

SEMANTICKITTI_CLASSES = 19


class SemanticSegmentation(Classification):
    """Classification of each point, among the classes that are possible there."""

    per_point = True

    def __init__(self, data: DataInfo, criterion: Criterion | None = None) -> None:
        super().__init__(data, criterion)
        self.dataset = dataset = cast(SceneDataset, data.dataset)
        self.primary_metric = "instance_miou" if dataset.layout.parts else "miou"
        codes = dataset.steps.classes or dataset.settings.classes or self.classes.by_name
        self.ground_code, self._building_code = ground_code(codes, dataset.settings), building_code(codes)

    def refined(self, cloud: Cloud, tiles: Iterable[TileOutputs]) -> Iterable[TileOutputs]:
        """With `data.check_ground`, mark isolated ground on roofs and crowns as outliers, in `cloud`."""
        if not self.dataset.settings.check_ground or self.ground_code is None:
            return tiles
        tiles, codes = list(tiles), np.full(len(cloud.points), NO_CODE, np.int32)
        for rows, outputs in tiles:
            codes[rows] = np.array(self.classes.codes)[outputs.argmax(1)]
        outliers = np.array(cloud.fields.get(OUTLIER_FIELD, np.zeros(len(codes), np.int8)))
        codes[(codes == NO_CODE) & is_bare(cloud.fields)] = self.ground_code  # or a file's border would cut off a patch
        ground = np.flatnonzero((codes == self.ground_code) & (outliers == Outlier.NONE))
        buildings, cell = cloud.points[codes == self._building_code], self.dataset.steps.terrain_cell
        outliers[ground[false_ground(cloud.points[ground], buildings, cell)]] = Outlier.RAISED
        cloud.fields[OUTLIER_FIELD] = outliers
        return tiles

    def decode(self, outputs: np.ndarray, cloud: Cloud) -> dict[str, np.ndarray]:
        """An outlier is never ground, and a ShapeNetPart shape has only the parts of its category."""
        codes = np.array(self.classes.codes)
        among = np.isin(codes, cloud.fields.get(POSSIBLE_CODES, ())[:1])
        possible = np.tile(among if among.any() else ~among, (len(outputs), 1))
        if OUTLIER_FIELD in cloud.fields:
            possible[cloud.fields[OUTLIER_FIELD] > 0] &= codes != self.ground_code
        if len(rows := np.flatnonzero(~possible.all(1) & possible.any(1))):
            kept, outputs = outputs[rows].clip(min=np.finfo(np.float32).tiny) * possible[rows], outputs.copy()
            outputs[rows] = kept / kept.sum(1, keepdims=True)
        return super().decode(outputs, cloud)

    def meter(self) -> "SegmentationMeter":
        return SegmentationMeter(self)


class SegmentationMeter(ConfusionMeter):
    """Adds the figures that SemanticKITTI and ShapeNetPart define in their own way."""

    task: SemanticSegmentation

    def __init__(self, task: SemanticSegmentation) -> None:
        super().__init__(task)
        self._shape_ious: list[tuple[str, float]] = []  # each ShapeNetPart shape's category and mean IoU

    def count(self, truth: np.ndarray, predicted: np.ndarray) -> None:
        super().count(truth, predicted)
        for category, codes in self.task.dataset.layout.parts.items():
            labels = self.classes.labels(np.array(codes))
            if np.isin(truth, labels := labels[labels >= 0]).any():
                true, found = truth[truth >= 0, None] == labels, predicted[truth >= 0, None] == labels
                unions = (true | found).sum(0)  # a part that is in neither counts as right
                ious = np.where(unions, (true & found).sum(0) / unions.clip(1), 1)
                self._shape_ious.append((category, ious.mean()))

    def sum_over(self, world: World) -> None:
        super().sum_over(world)
        self._shape_ious = [shape for share in world.gather(self._shape_ious) for shape in share]

    def compute(self) -> Metrics:
        metrics = super().compute()
        # SemanticKITTI's scorer always divides by its 19 classes. Merged classes are no longer that benchmark.
        is_kitti = self.task.dataset.settings.layout == "semantickitti"
        if is_kitti and len(self.classes.names) == SEMANTICKITTI_CLASSES and metrics["count"]:
            ious, counts = np.array([(row["iou"] or 0, row["count"]) for row in metrics["per_class"].values()]).T
            metrics |= {"miou": float(ious.mean()), "miou_present": float(ious[counts > 0].mean())}
        if self._shape_ious:
            categories, ious = map(np.array, zip(*self._shape_ious, strict=True))
            by_category = [ious[categories == category].mean() for category in np.unique(categories)]
            metrics |= {"instance_miou": float(ious.mean()), "category_miou": float(np.mean(by_category))}
        return metrics

    def pictures(self, cloud: Cloud, targets: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        from sparse_nonlocal.tasks.pictures import segmentation_picture  # late, since matplotlib is slow to import

        picture = segmentation_picture(cloud.points, *self._labels(targets, outputs), self.classes, self._colours)
        return super().pictures(cloud, targets, outputs) | {"val/truth_and_prediction": picture}

    def point_colours(self, cloud: Cloud, targets: np.ndarray, outputs: np.ndarray) -> dict[str, np.ndarray]:
        truth, predicted = self._labels(targets, outputs)
        return {"val/truth": self._colours[truth], "val/prediction": self._colours[predicted]}

    @property
    def _colours(self) -> np.ndarray:
        return class_colours(self.classes.names, self.task.dataset.settings)

    def _labels(self, targets: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The true and the predicted labels. A partial label is the predicted class if it allows that."""
        truth, predicted = np.full(len(targets), IGNORED), outputs.argmax(1)
        for label, members in enumerate(self.task.dataset.label_members(self.task.classes)):
            rows = targets == label
            truth[rows] = np.where(np.isin(predicted[rows], members), predicted[rows], members[0])
        return truth, predicted
