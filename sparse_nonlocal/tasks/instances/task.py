"""Instance segmentation by learned offsets and clustering, after PointGroup (Jiang et al., 2020)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from scipy.special import expit, softmax
from torch import Tensor, nn

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.data.annotations import INSTANCE_FIELD
from sparse_nonlocal.data.classes import IGNORED
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.formats.labelling import INSTANCE
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.tasks.instances.grouping import Votes, group_votes, voxels_of
from sparse_nonlocal.tasks.instances.meter import CONFIDENCE, InstanceMeter
from sparse_nonlocal.tasks.semantic_segmentation import SemanticSegmentation
from sparse_nonlocal.tasks.task import DataInfo, Task, TileOutputs, refuse_options

# The columns of the outputs and of the targets. The outputs go on with the logits of any classes.
MEMBER, OFFSET, RADIUS, VOXELS, OWN_OUTPUTS = 0, slice(1, 4), 4, 5, 6
WEIGHT, LABEL = 6, 7
OFFSET_UNIT, RADIUS_UNIT, VOXELS_UNIT = 8, 8, 200  # in voxels. They keep the outputs of usual objects near 0.
SIZE_WEIGHT = 0.2
FOUND_IDS, FOUND_CONFIDENCE = "_found_instance", "_found_confidence"  # the fields in which `refined` leaves its result


class Instances(Task):
    """Each voxel predicts whether it belongs to an instance and, if so, that instance's centre and size."""

    uses_labels = False
    primary_metric, higher_is_better = "pq", True
    least_steps = 1500
    outputs_turn, independent_of_codes = True, (INSTANCE, CONFIDENCE)

    def __init__(self, data: DataInfo, classifier: SemanticSegmentation | None = None) -> None:
        super().__init__(data)
        self._classifier, self._voxel_size = classifier, data.dataset.settings.voxel_size
        self.num_outputs = OWN_OUTPUTS + len(data.classes.names)

    @property
    def classifier(self) -> SemanticSegmentation | None:
        return self._classifier

    @classmethod
    def for_config(cls, config: TrainConfig) -> type[Task]:
        if not getattr(config.data, "instance_field", None):
            raise UserError(
                "task=instances needs scenes with an instance id at each point. "
                "Name the field that holds the ids, as in data=scenes data.instance_field=object."
            )
        return InstancesWithClasses if config.predicts_classes else Instances

    @classmethod
    def check(cls, config: TrainConfig) -> None:
        SemanticSegmentation.check(config) if cls.uses_labels else refuse_options(config)

    @classmethod
    def from_config(cls, config: TrainConfig, data: DataInfo) -> "Instances":
        return cls(data, SemanticSegmentation.from_config(config, data) if cls.uses_labels else None)

    def targets(self, cloud: Cloud, labels: np.ndarray, random: np.random.Generator) -> tuple[Cloud, np.ndarray]:
        """An instance is measured as far as the cloud shows it, since that is all that the network can see."""
        ids, targets = cloud.fields[INSTANCE_FIELD], np.full((len(cloud.points), LABEL + 1), np.nan)
        targets[:, MEMBER], targets[:, LABEL] = np.sign(ids), np.where(labels == IGNORED, np.nan, labels)
        if not len(rows := np.flatnonzero(ids > 0)):
            return cloud, targets
        points, instances = cloud.points[rows] / self._voxel_size, np.unique(ids[rows], return_inverse=True)[1]
        voxels = voxels_of(points)
        shares = 1 / np.bincount(voxels)[voxels]  # Each voxel counts once, however many points it has.
        sizes = np.bincount(instances, shares)
        centres = np.column_stack([np.bincount(instances, shares * axis) / sizes for axis in points.T])
        offsets = centres[instances] - points
        radii = np.sqrt(np.bincount(instances, shares * np.square(offsets).sum(1)) / sizes).clip(min=1)
        targets[rows, OFFSET] = offsets / OFFSET_UNIT
        targets[rows, RADIUS] = np.log(radii / RADIUS_UNIT)[instances]
        targets[rows, VOXELS] = np.log(sizes.clip(min=1) / VOXELS_UNIT)[instances]
        # The scores count instances, so a point of a small one matters more. The mean weight of all points is 1.
        weights = shares / np.sqrt(sizes)[instances]
        targets[rows, WEIGHT] = weights * len(ids) / weights.sum()
        return cloud, targets

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        is_known, known = ~targets.isnan(), targets.nan_to_num()
        membership = nn.functional.binary_cross_entropy_with_logits(
            outputs[:, MEMBER], known[:, MEMBER], reduction="none"
        )
        sizes = (outputs[:, [RADIUS, VOXELS]] - known[:, [RADIUS, VOXELS]]).abs().sum(1)
        geometry = known[:, WEIGHT] * (_offset_errors(outputs, known) + SIZE_WEIGHT * sizes)
        loss = (membership * is_known[:, MEMBER] + geometry).mean()
        if self._classifier and (rows := is_known[:, LABEL]).any():
            return loss + self._classifier.loss(outputs[rows, OWN_OUTPUTS:], targets[rows, LABEL].long())
        return loss

    def metrics(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        known = targets.nan_to_num()
        return {"offset_error": (known[:, WEIGHT] * _offset_errors(outputs, known)).mean()}

    def refined(self, cloud: Cloud, tiles: Iterable[TileOutputs]) -> Iterable[TileOutputs]:
        """Group the outputs of all tiles at once, so that an instance on a tile's border stays whole."""
        tiles = list(tiles)
        if self._classifier:
            self._classifier.refined(cloud, ((rows, outputs[:, OWN_OUTPUTS:]) for rows, outputs in tiles))
        ids, confidence = np.zeros(len(cloud.points), np.int32), np.full(len(cloud.points), np.nan, np.float32)
        members = [(rows[kept], outputs[kept, :OWN_OUTPUTS]) for rows, outputs in tiles for kept in [_members(outputs)]]
        if any(len(rows) for rows, _ in members):
            rows, outputs = map(np.concatenate, zip(*members, strict=True))
            ids[rows], confidence[rows] = self._grouped(cloud.points[rows] / self._voxel_size, outputs)
        cloud.fields |= {FOUND_IDS: ids, FOUND_CONFIDENCE: confidence}
        return tiles

    def _grouped(self, points: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The instance of each of the `points`, which are in voxels, and that instance's confidence."""
        voxels, sizes = voxels_of(points), np.exp(outputs[:, [RADIUS, VOXELS]].clip(-15, 15), dtype=float)
        masses = 1 / (VOXELS_UNIT * sizes[:, 1]).clip(min=1) / np.bincount(voxels)[voxels]
        votes = Votes(points + OFFSET_UNIT * outputs[:, OFFSET], (RADIUS_UNIT * sizes[:, 0]).clip(min=1), masses)
        ids, quality = group_votes(votes.merged(voxels))
        ids = ids[voxels]
        membership = np.bincount(ids, expit(outputs[:, MEMBER])) / np.bincount(ids).clip(min=1)
        return ids, (np.append(np.nan, quality) * membership)[ids]

    def decode(self, outputs: np.ndarray, cloud: Cloud) -> dict[str, np.ndarray]:
        decoded = self._classifier.decode(softmax(outputs[:, OWN_OUTPUTS:], 1), cloud) if self._classifier else {}
        return decoded | {
            INSTANCE: cloud.fields.get(FOUND_IDS, np.zeros(len(outputs), np.int32)),
            CONFIDENCE: cloud.fields.get(FOUND_CONFIDENCE, np.zeros(len(outputs), np.float32)),
        }

    def meter(self) -> InstanceMeter:
        return InstanceMeter(self)

    def export_metadata(self) -> dict[str, Any]:
        own = ["member_logit", "offset_x", "offset_y", "offset_z", "log_radius", "log_voxels"]
        units = {"offset": OFFSET_UNIT, "radius": RADIUS_UNIT, "voxels": VOXELS_UNIT}
        return {"outputs": [*own, *self.data.classes.names], "output_units": units}


class InstancesWithClasses(Instances):
    """Also predicts each point's class, as semantic segmentation does."""

    uses_labels = True


def _members(outputs: np.ndarray) -> np.ndarray:
    return outputs[:, MEMBER] > 0


def _offset_errors(outputs: Tensor, targets: Tensor) -> Tensor:
    """The distance `[rows]` of each vote from its instance's centre, as a share of that instance's radius."""
    distances = torch.linalg.vector_norm(outputs[:, OFFSET] - targets[:, OFFSET], dim=1)
    return distances * OFFSET_UNIT / (RADIUS_UNIT * targets[:, RADIUS].exp())
