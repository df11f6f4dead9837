"""The batches of a training run. Each is a function of the seed and the step alone, so a run resumes exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.targets import instantiate
from sparse_nonlocal.data.cloud import Cloud
from sparse_nonlocal.data.crops import within_budget
from sparse_nonlocal.data.datasets.base import Sampling
from sparse_nonlocal.data.transforms import Transform
from sparse_nonlocal.data.voxelizer import Statistics, Voxelizer, Voxels, collate
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.targets import has_target
from sparse_nonlocal.tasks.task import Task, make_targets
from sparse_nonlocal.utils.integers import ceil_div
from sparse_nonlocal.utils.threads import in_threads

Group = list[int]  # the indices in an epoch of the one or two samples that the network gets as one


class Batch(NamedTuple):
    """A micro-batch, in which `targets[i]` belongs to the row `rows[i]` of the network's output."""

    coordinates: Tensor  # int32 [voxels, 4]: the sample's index, then x, y and z
    features: Tensor  # [voxels, channels]
    rows: Tensor  # [targets]
    targets: Tensor  # [targets, ...]

    def staged(self, device: torch.device) -> "Batch":
        """The batch as the trainer needs it, which is without the rows that have no target."""
        kept = has_target(self.targets)
        return self._replace(rows=self.rows[kept], targets=self.targets[kept])


@dataclass
class TrainingBatches(torch.utils.data.Dataset):
    """Item `step` is this rank's share of that step's samples, as up to `accumulate` micro-batches."""

    task: Task
    examples: list[Any]
    sampling: Sampling
    seed: int = 0
    accumulate: int = 1
    world: World = field(default_factory=World)

    @cached_property
    def sources(self) -> np.ndarray:
        """The index of the example behind each sample of an epoch."""
        counts = self.task.data.dataset.samples_per_epoch(self.examples, self.sampling)
        return np.repeat(np.arange(len(counts)), counts)

    @property
    def steps_per_epoch(self) -> int:
        return ceil_div(len(self.sources), self.sampling.batch_size)

    def __getitem__(self, step: int) -> list[Any]:
        epoch, position = divmod(step, self.steps_per_epoch)
        indices = _shuffled_steps(self.seed, epoch, len(self.sources), self.steps_per_epoch)[position]
        groups = self._groups(step, indices.tolist())  # before they are shared out, so any number of ranks mixes alike
        count = min(self.accumulate, ceil_div(len(groups), self.world.size))
        shares = _split_evenly(groups[self.world.rank :: self.world.size], count)
        return [self._batch(epoch, share) if share else self._filler(epoch, groups[:1]) for share in shares]

    def voxels(self, epoch: int, index: int) -> Voxels:
        """The network's input for one sample."""
        return self._voxelized(epoch, [index])[0]

    def _groups(self, step: int, indices: list[int]) -> list[Group]:
        """The merged pairs come first, so that dealing the groups out gives each rank about as many samples."""
        chances = np.random.default_rng([self.seed, 3, step]).random(len(indices) // 2)
        paired = 2 * np.count_nonzero(chances < self.task.data.dataset.merge_chance)
        return [indices[i : i + 2] for i in range(0, paired, 2)] + [[index] for index in indices[paired:]]

    def _sample(self, epoch: int, group: Group, augment: Sequence[Transform]) -> tuple[Cloud, np.ndarray, int]:
        """The augmented cloud, its targets, and the most voxels that it may have."""
        dataset, sampling = self.task.data.dataset, self.sampling._replace(augment=augment, others=self.examples)
        first, *rest = (
            dataset.sample(self.examples[self.sources[i]], sampling, np.random.default_rng([self.seed, 1, epoch, i]))
            for i in group
        )
        cloud, labels, max_voxels = dataset.merged(first, rest[0], sampling) if rest else first
        return *make_targets(self.task, cloud, labels, seed=[self.seed, 4, epoch, group[0]]), max_voxels

    def _voxelized(self, epoch: int, group: Group) -> tuple[Voxels, np.ndarray]:
        cloud, targets, max_voxels = self._sample(epoch, group, self.sampling.augment)
        return within_budget(self.sampling.voxelizer(cloud), targets, max_voxels)

    def _batch(self, epoch: int, groups: list[Group]) -> Any:
        each = in_threads if self._suits_threads else map
        samples, targets = zip(*each(partial(self._voxelized, epoch), groups), strict=True)
        return as_batch(samples, targets, self.task.per_point)

    @property
    def _suits_threads(self) -> bool:
        """Objects are too small to gain from threads, and a user's code may not be safe in them."""
        is_builtin = all(type(step).__module__.startswith("sparse_nonlocal.") for step in self.sampling.augment)
        return self.task.data.dataset.settings.kind == "scenes" and is_builtin and not self.task.makes_targets()

    def _filler(self, epoch: int, groups: list[Group]) -> Any:
        """Every rank must take part in every pass, if only with a sample that does not count."""
        batch = self._batch(epoch, groups)
        return batch._replace(targets=torch.full(batch.targets.shape, torch.nan))


def as_batch(samples: Sequence[Voxels], targets: Sequence[np.ndarray], per_point: bool) -> Batch:
    """Join some samples, and their targets."""
    rows = np.arange(len(samples))
    if per_point:
        starts = np.cumsum([0, *(len(sample.cells) for sample in samples[:-1])])
        rows = np.concatenate([sample.voxel_of_point + start for sample, start in zip(samples, starts, strict=True)])
    return Batch(*collate(samples), torch.from_numpy(rows), torch.from_numpy(np.concatenate(targets)))


def sampling_of(config: TrainConfig, statistics: Statistics) -> Sampling:
    """The voxelizer, the augmentations and the batch size of a run whose fields have these `statistics`."""
    statistics = statistics | {name: [0.0, 1.0] for name in config.data.standardize}  # already done in each file
    optional = getattr(config.data, "optional_fields", ())
    voxelizer = Voxelizer(config.data.voxel_size, config.data.features, statistics, optional)
    return Sampling(voxelizer, [instantiate(target) for target in config.data.augment], config.batch_size)


def _split_evenly(groups: list[Group], count: int) -> list[list[Group]]:
    if any(len(group) > 1 for group in groups):  # dealt out, or the first micro-batch would get all the pairs
        return [groups[part::count] for part in range(count)]
    return [part.tolist() for part in np.array_split(np.array(groups), count)]


@lru_cache(maxsize=1)
def _shuffled_steps(seed: int, epoch: int, samples: int, steps: int) -> list[np.ndarray]:
    # Sizes differ by one at most, so no epoch ends on a tiny batch that upsets the norms' statistics.
    return np.array_split(np.random.default_rng([seed, 0, epoch]).permutation(samples), steps)
