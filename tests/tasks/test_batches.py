import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch

from sparse_nonlocal.data import Cloud, transforms
from sparse_nonlocal.data.objects import Object
from sparse_nonlocal.data.transforms import Rotate, Shift, Tilt
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.batches import TrainingBatches
from sparse_nonlocal.tasks.objects import LabelledObject
from sparse_nonlocal.tasks.task import Sampling
from tests.toy_data import task


def numbered_objects(batch_size=4, rank=0, ranks=1, **options):
    shape = Object(Cloud(np.random.default_rng(0).normal(size=(30, 3))), {})
    examples = [LabelledObject(label, shape) for label in range(11)]
    sampling = Sampling(Voxelizer(0.3, ["xyz"], {}), [Rotate()], batch_size)
    return TrainingBatches(task("folder", "unused"), examples, sampling, world=World(rank, ranks), **options)


@pytest.mark.parametrize(("ranks", "accumulate"), [(1, 1), (2, 1), (3, 2), (8, 1)])
def test_an_epoch_holds_each_object_once_however_it_is_shared(ranks, accumulate):
    shares = [numbered_objects(rank=rank, ranks=ranks, accumulate=accumulate) for rank in range(ranks)]
    labels = torch.cat([batch.labels for step in range(3) for share in shares for batch in share[step]])
    assert sorted(labels[labels >= 0].tolist()) == list(range(11))
    assert all(len({len(share[step]) for share in shares}) == 1 for step in range(3))


def test_draws_depend_on_seed_epoch_and_index_alone():
    def drawn(batches, epoch, index):
        return batches.sample(epoch, index)[0].features.tobytes()

    batches = numbered_objects()
    draws = [drawn(batches, 0, 0), drawn(batches, 1, 0), drawn(batches, 0, 1), drawn(numbered_objects(seed=1), 0, 0)]
    assert len(set(draws)) == 4
    assert drawn(numbered_objects(batch_size=2, rank=1, ranks=2), 1, 0) == draws[1]


def test_crops_keep_to_the_budget_and_to_their_labels(scenes):
    chosen = task("scenes", scenes, label_field="classification", ignore=[7], voxel_size=0.5, max_voxels=600)
    sampling = Sampling(Voxelizer(0.5, ["height"], {}), [Rotate()], batch_size=3)
    batches = TrainingBatches(chosen, chosen.prepare(["train"]).split("train"), sampling)
    for step in range(5):
        (batch,) = batches[step]
        assert 150 < batch.coordinates[:, 0].bincount().min() <= batch.coordinates[:, 0].bincount().max() <= 200
        raised, labelled = batch.features[batch.rows, -1] > 1, batch.labels >= 0
        assert torch.equal(raised[labelled], batch.labels[labelled] == 1)


def assert_drafts_give_the_same(batches, deferred_moves):
    for step in range(3):
        (expected,), (draft,) = batches[step], pickle.loads(pickle.dumps(replace(batches, as_drafts=True)[step]))
        assert len(draft.moves) == deferred_moves
        torch.testing.assert_close(draft.labelled(torch.device("cpu")), expected.labelled(None), rtol=1e-4, atol=1e-4)


def squashed(cloud, _):
    return Cloud(np.tanh(cloud.points), cloud.fields)


EVERY_AUGMENTATION = [getattr(transforms, name)() for name in transforms.__all__]


@pytest.mark.parametrize(
    ("augment", "deferred_moves"),
    [([], 0), (EVERY_AUGMENTATION, 7), (EVERY_AUGMENTATION[::-1], 7), ([Rotate(), squashed, Shift()], 1)],
    ids=["none", "all", "all reversed", "a user's"],
)
def test_objects_voxelized_on_the_device_are_those_of_the_host(augment, deferred_moves):
    random, names = np.random.default_rng(0), ["red", "green", "blue", "intensity", "nx", "ny", "nz"]
    clouds = [Cloud(random.normal(size=(n, 3)), {name: random.random(n) for name in names}) for n in (1, 300, 90) * 3]
    clouds[1].fields["intensity"][::2] = np.nan
    voxelizer = Voxelizer(0.5, ["xyz", "offset", "moments", *names], {"intensity": [0.5, 2]})
    examples = [LabelledObject(label, Object(cloud, {})) for label, cloud in enumerate(clouds)]
    batches = TrainingBatches(task("folder", "unused"), examples, Sampling(voxelizer, augment, 3))
    assert_drafts_give_the_same(batches, deferred_moves)


@pytest.mark.parametrize(
    ("transform", "mix", "deferred_moves"),
    [(Rotate(), {}, 1), (Rotate(), {"mix": 1}, 0), (Rotate(), {"mix": 1, "mix_mode": "overlay"}, 0), (Tilt(), {}, 0)],
)
def test_crops_voxelized_on_the_device_are_those_of_the_host(scenes, transform, mix, deferred_moves):
    chosen = task("scenes", scenes, label_field="classification", ignore=[7], voxel_size=0.5, max_voxels=600, **mix)
    sampling = Sampling(Voxelizer(0.5, ["offset", "height"], {}), [transform], batch_size=3)
    assert_drafts_give_the_same(
        TrainingBatches(chosen, chosen.prepare(["train"]).split("train"), sampling), deferred_moves
    )
