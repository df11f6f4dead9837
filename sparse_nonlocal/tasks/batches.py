"""The batches of a training run. Each is a function of the seed and the step alone, so a run resumes exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.targets import instantiate
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.transforms import Transform
from sparse_nonlocal.data.voxelizer import Statistics, Voxelizer, collate
from sparse_nonlocal.experimental.device_transforms import DeviceTransform, deferred, moved, stacked
from sparse_nonlocal.experimental.device_voxelizer import voxelize
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.dataset import IGNORED
from sparse_nonlocal.tasks.task import Drawn, Sample, Sampling, Task
from sparse_nonlocal.utils.integers import ceil_div

Group = list[int]  # the places in an epoch of the one or two samples that the network gets as one


class Batch(NamedTuple):
    """`labels[i]` is scored against the network's output row `rows[i]`."""

    coordinates: Tensor
    features: Tensor
    rows: Tensor
    labels: Tensor

    def labelled(self, _device: torch.device) -> "Batch":
        """Without the labels that are ignored."""
        kept = self.labels != IGNORED
        return self._replace(rows=self.rows[kept], labels=self.labels[kept])


class PointBatch(NamedTuple):
    """A batch whose points are still to be moved and voxelized."""

    points: Tensor
    fields: dict[str, Tensor]
    sample: Tensor  # of each point
    budgets: Tensor
    labels: Tensor
    labels_points: bool
    moves: list[DeviceTransform]
    voxelizer: Voxelizer

    def labelled(self, device: torch.device) -> Batch:
        points, sample, budgets, labels, *fields = (
            tensor.to(device, non_blocking=True)
            for tensor in (self.points, self.sample, self.budgets, self.labels, *self.fields.values())
        )
        cloud = Cloud(points, dict(zip(self.fields, fields, strict=True)))  # type: ignore[arg-type]
        coordinates, features, rows = voxelize(self.voxelizer, moved(cloud, sample, self.moves), sample, budgets)
        rows = rows if self.labels_points else torch.arange(len(labels), device=device)
        return Batch(coordinates, features, rows, labels.where(rows >= 0, IGNORED)).labelled(device)


@dataclass
class TrainingBatches(torch.utils.data.Dataset):
    """Item `step` is this rank's share of that step's samples, as up to `accumulate` batches."""

    task: Task[Any, Any]
    examples: list[Any]
    sampling: Sampling
    seed: int = 0
    accumulate: int = 1
    world: World = field(default_factory=World)
    as_drafts: bool = False

    @cached_property
    def sources(self) -> np.ndarray:
        """The example of each sample of an epoch."""
        counts = [self.task.samples_in(example, self.sampling) for example in self.examples]
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def steps_per_epoch(self) -> int:
        return ceil_div(len(self.sources), self.sampling.batch_size)

    def __getitem__(self, step: int) -> list[Batch | PointBatch]:
        epoch, position = divmod(step, self.steps_per_epoch)
        indices = _shuffled_steps(self.seed, epoch, len(self.sources), self.steps_per_epoch)[position]
        groups = self._groups(step, indices.tolist())  # before they are shared out, so any number of ranks mixes alike
        count = min(self.accumulate, ceil_div(len(groups), self.world.size))
        shares = _split_evenly(groups[self.world.rank :: self.world.size], count)
        return [self._batch(epoch, share) if share else self._filler(epoch, groups[:1]) for share in shares]

    def sample(self, epoch: int, index: int) -> Sample:
        return self._sample(epoch, [index])

    def _groups(self, step: int, indices: list[int]) -> list[Group]:
        """The merged pairs come first, so that dealing the groups out gives each rank about as many samples."""
        chances = np.random.default_rng([self.seed, 3, step]).random(len(indices) // 2)
        paired = 2 * np.count_nonzero(chances < self.task.merge_chance)
        return [indices[i : i + 2] for i in range(0, paired, 2)] + [[index] for index in indices[paired:]]

    def _sample(self, epoch: int, group: Group) -> Sample:
        return self.task.voxelized(self._drawn(epoch, group, self.sampling.augment), self.sampling)

    def _drawn(self, epoch: int, group: Group, augment: Sequence[Transform]) -> Drawn:
        sampling = self.sampling._replace(augment=augment, others=self.examples)
        first, *rest = (
            self.task.draw(self.examples[self.sources[i]], sampling, np.random.default_rng([self.seed, 1, epoch, i]))
            for i in group
        )
        return self.task.merged(first, rest[0], sampling) if rest else first

    def _batch(self, epoch: int, groups: list[Group]) -> Batch | PointBatch:
        if self.as_drafts:
            return self._draft(epoch, groups)
        samples = [self._sample(epoch, group) for group in groups]
        starts = np.cumsum([0, *(sample.outputs for sample in samples[:-1])])
        rows = np.concatenate([sample.rows + start for sample, start in zip(samples, starts, strict=True)])
        labels = np.concatenate([sample.labels for sample in samples])
        return Batch(*collate([sample.voxels for sample in samples]), torch.from_numpy(rows), torch.from_numpy(labels))

    def _draft(self, epoch: int, groups: list[Group]) -> PointBatch:
        augment, at_once = self.sampling.augment, self.task.reads_moved_points(self.sampling)
        moves: list[list[DeviceTransform]] = [[] for _ in groups]
        drawn = [
            self._drawn(epoch, group, augment if at_once else deferred(augment, its_moves))
            for group, its_moves in zip(groups, moves, strict=True)
        ]
        clouds, labels, budgets = zip(*drawn, strict=True)
        names = set.intersection(*(set(cloud.fields) for cloud in clouds))
        return PointBatch(
            points=_joined([cloud.points for cloud in clouds]),
            fields={name: _joined([cloud.fields[name] for cloud in clouds]) for name in names},
            sample=torch.repeat_interleave(torch.tensor([len(cloud.points) for cloud in clouds])),
            budgets=torch.tensor(budgets),
            labels=_joined(labels, np.int64),
            labels_points=self.task.labels_points,
            moves=stacked(moves),
            voxelizer=self.sampling.voxelizer,
        )

    def _filler(self, epoch: int, groups: list[Group]) -> Batch | PointBatch:
        """Every rank must take part in every pass, if only with a sample that does not count."""
        batch = self._batch(epoch, groups)
        return batch._replace(labels=torch.full_like(batch.labels, IGNORED))


def sampling_of(config: TrainConfig, statistics: Statistics) -> Sampling:
    statistics = statistics | {name: [0.0, 1.0] for name in config.data.standardize}  # each file has seen to that
    voxelizer = Voxelizer(config.data.voxel_size, config.data.features, statistics)
    return Sampling(voxelizer, [instantiate(target) for target in config.data.augment], config.batch_size)


def _split_evenly(groups: list[Group], count: int) -> list[list[Group]]:
    if any(len(group) > 1 for group in groups):  # dealt out, or the first part would get all the pairs
        return [groups[part::count] for part in range(count)]
    return [part.tolist() for part in np.array_split(np.array(groups), count)]


def _joined(arrays: Sequence[np.ndarray], dtype: type = np.float64) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays, dtype=dtype))


@lru_cache(maxsize=1)
def _shuffled_steps(seed: int, epoch: int, samples: int, steps: int) -> list[np.ndarray]:
    # Sizes differ by one at most, so no epoch ends on a tiny batch that upsets the norms' statistics.
    return np.array_split(np.random.default_rng([seed, 0, epoch]).permutation(samples), steps)
