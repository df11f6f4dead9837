import numpy as np
import pytest
import torch

from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.cache import PreparedCloud
from sparse_nonlocal.data.datasets.base import Sampling
from sparse_nonlocal.data.datasets.objects import ObjectExample
from sparse_nonlocal.data.transforms import Rotate
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.batches import TrainingBatches
from tests.toy_data import dataset_of, task_on


def numbered_objects(batch_size=4, rank=0, ranks=1, **options):
    shape = PreparedCloud(Cloud(np.random.default_rng(0).normal(size=(30, 3))), {})
    examples = [ObjectExample(label, shape) for label in range(11)]
    sampling = Sampling(Voxelizer(0.3, ["xyz"], {}), [Rotate()], batch_size)
    return TrainingBatches(
        task_on(dataset_of("folder", "unused")), examples, sampling, world=World(rank, ranks), **options
    )


@pytest.mark.parametrize(("ranks", "accumulate"), [(1, 1), (2, 1), (3, 2), (8, 1)])
def test_an_epoch_holds_each_object_once_however_it_is_shared(ranks, accumulate):
    shares = [numbered_objects(rank=rank, ranks=ranks, accumulate=accumulate) for rank in range(ranks)]
    labels = torch.cat([batch.staged(None).targets for step in range(3) for share in shares for batch in share[step]])
    assert sorted(labels[labels >= 0].tolist()) == list(range(11))
    assert all(len({len(share[step]) for share in shares}) == 1 for step in range(3))


def test_draws_depend_on_seed_epoch_and_index_alone():
    def drawn(batches, epoch, index):
        return batches.voxels(epoch, index).features.tobytes()

    batches = numbered_objects()
    draws = [drawn(batches, 0, 0), drawn(batches, 1, 0), drawn(batches, 0, 1), drawn(numbered_objects(seed=1), 0, 0)]
    assert len(set(draws)) == 4
    assert drawn(numbered_objects(batch_size=2, rank=1, ranks=2), 1, 0) == draws[1]


def test_crops_keep_to_the_budget_and_to_their_labels(scenes):
    chosen = dataset_of("scenes", scenes, label_field="classification", ignore=[7], voxel_size=0.5, max_voxels=600)
    sampling = Sampling(Voxelizer(0.5, ["height"], {}), [Rotate()], batch_size=3)
    batches = TrainingBatches(task_on(chosen), chosen.prepare(["train"]).split("train"), sampling)
    for step in range(5):
        (batch,) = batches[step]
        assert 150 < batch.coordinates[:, 0].bincount().min() <= batch.coordinates[:, 0].bincount().max() <= 200
        raised, labelled = batch.features[batch.rows, -1] > 1, batch.targets >= 0
        assert torch.equal(raised[labelled], batch.targets[labelled] == 1)
