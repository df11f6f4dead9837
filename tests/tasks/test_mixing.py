"""Mix3D: two crops of a batch become one sample."""

import numpy as np
import pytest
import torch

from sparse_nonlocal.data.datasets.base import Sampling
from sparse_nonlocal.data.transforms import Rotate, Tilt
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.runtime.world import World
from sparse_nonlocal.tasks.batches import TrainingBatches
from tests.toy_data import dataset_of, task_on

SCENES, CROP_VOXELS = 12, 200


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Each scene is larger than a crop, lies at a height of its own, and has its number as label and as a field."""
    root, random = tmp_path_factory.mktemp("numbered"), np.random.default_rng(0)
    (root / "train").mkdir()
    for number in range(SCENES):
        points, numbers = random.random((1500, 3)) * (8, 8, 0.1) + (0, 0, 5 * number), np.full(1500, number)
        np.savez(root / f"train/{number}", points=points, code=numbers, number=numbers)
    return root


def batches_of(root, mix, transform=None, **options):
    features, sizes = ["height", "number"], {"max_voxels": SCENES * CROP_VOXELS, "crops_per_scene": 1}
    reading = {"label_field": "code", "val_fraction": 0, "test_fraction": 0, "jobs": 1}
    scenes = dataset_of("scenes", root, features=features, mix=mix, **sizes, **reading)
    sampling = Sampling(Voxelizer(0.25, features, {}), [transform or Rotate()], SCENES)
    return TrainingBatches(task_on(scenes), scenes.prepare(["train"]).split("train"), sampling, **options)


def scenes_in_each_sample(batch):
    batch = batch.staged(None)
    samples = batch.coordinates[batch.rows, 0]
    return [batch.targets[samples == sample].unique().tolist() for sample in samples.unique()]


@pytest.mark.parametrize("transform", [Rotate(), Tilt()], ids=["turned", "tilted, for which a crop starts larger"])
def test_merging_keeps_every_point_of_the_unmixed_batch_with_its_label(root, transform):
    (plain,), (merged,) = (batches_of(root, mix, transform)[0] for mix in (0, 1))
    assert torch.equal(merged.targets, plain.targets)
    assert [len(scenes) for scenes in scenes_in_each_sample(merged)] == [2] * 6
    assert len(merged.coordinates.unique(dim=0)) == len(merged.coordinates)
    sums = torch.zeros(len(merged.features)).index_add(0, merged.rows, merged.targets.float())
    torch.testing.assert_close(merged.features[:, -1], sums / merged.rows.bincount())
    assert len(merged.coordinates) < len(plain.coordinates)  # they lie in one place, so some voxels coincide


def test_the_share_of_mixed_crops_is_the_chance(root):
    batches = batches_of(root, 0.75)
    sizes = [len(scenes) for step in range(20) for scenes in scenes_in_each_sample(batches[step][0])]
    assert (sum(sizes), 2 * sizes.count(2) / sum(sizes)) == (20 * SCENES, pytest.approx(0.75, abs=0.1))


@pytest.mark.parametrize(("ranks", "accumulate"), [(1, 4), (1, 12), (4, 1), (2, 3), (12, 1)])
def test_the_same_pairs_are_shared_evenly_among_any_ranks_and_parts(root, ranks, accumulate):
    whole = batches_of(root, 0.6)
    shares = [batches_of(root, 0.6, world=World(rank, ranks), accumulate=accumulate) for rank in range(ranks)]
    for step in range(3):
        of_each_rank = [share[step] for share in shares]
        assert len({len(parts) for parts in of_each_rank}) == 1
        parts = [scenes_in_each_sample(part) for parts in of_each_rank for part in parts]
        assert sorted(sample for part in parts for sample in part) == sorted(scenes_in_each_sample(whole[step][0]))
        assert max(sum(map(len, part)) for part in parts) <= SCENES / ranks / accumulate + 1
