import pickle

import numpy as np
import pytest
import torch

from sparse_nonlocal.data import Cloud, transforms
from sparse_nonlocal.data.cache import PreparedCloud
from sparse_nonlocal.data.datasets.base import Sampling
from sparse_nonlocal.data.datasets.objects import ObjectExample
from sparse_nonlocal.data.transforms import Rotate, Shift, Tilt
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.experimental.device_batches import DeviceBatches
from sparse_nonlocal.tasks.batches import TrainingBatches
from tests.toy_data import dataset_of, task_on


def assert_same_on_the_device(batches, deferred):
    for step in range(3):
        (expected,), (on_device,) = (
            batches[step],
            pickle.loads(pickle.dumps(DeviceBatches(batches.task, batches.examples, batches.sampling)[step])),
        )
        assert len(on_device.transforms) == deferred
        torch.testing.assert_close(on_device.staged(torch.device("cpu")), expected.staged(None), rtol=1e-4, atol=1e-4)


def squashed(cloud, _):
    return Cloud(np.tanh(cloud.points), cloud.fields)


EVERY_AUGMENTATION = [getattr(transforms, name)() for name in transforms.__all__]


@pytest.mark.parametrize(
    ("augment", "deferred"),
    [([], 0), (EVERY_AUGMENTATION, 8), (EVERY_AUGMENTATION[::-1], 8), ([Rotate(), squashed, Shift()], 1)],
    ids=["none", "all", "all reversed", "a user's"],
)
def test_objects_voxelized_on_the_device_are_those_of_the_host(augment, deferred):
    random, names = np.random.default_rng(0), ["red", "green", "blue", "intensity", "nx", "ny", "nz"]
    clouds = [Cloud(random.normal(size=(n, 3)), {name: random.random(n) for name in names}) for n in (1, 300, 90) * 3]
    clouds[1].fields["intensity"][::2] = np.nan
    voxelizer = Voxelizer(0.5, ["xyz", "offset", "moments", *names], {"intensity": [0.5, 2]})
    examples = [ObjectExample(label, PreparedCloud(cloud, {})) for label, cloud in enumerate(clouds)]
    batches = TrainingBatches(task_on(dataset_of("folder", "unused")), examples, Sampling(voxelizer, augment, 3))
    assert_same_on_the_device(batches, deferred)


@pytest.mark.parametrize(
    ("transform", "mix", "deferred"),
    [(Rotate(), {}, 1), (Rotate(), {"mix": 1}, 0), (Rotate(), {"mix": 1, "mix_mode": "overlay"}, 0), (Tilt(), {}, 0)],
)
def test_crops_voxelized_on_the_device_are_those_of_the_host(scenes, transform, mix, deferred):
    chosen = dataset_of(
        "scenes", scenes, label_field="classification", ignore=[7], voxel_size=0.5, max_voxels=600, **mix
    )
    sampling = Sampling(Voxelizer(0.5, ["offset", "height"], {}), [transform], batch_size=3)
    assert_same_on_the_device(
        TrainingBatches(task_on(chosen), chosen.prepare(["train"]).split("train"), sampling), deferred
    )
