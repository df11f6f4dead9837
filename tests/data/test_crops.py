import threading
from functools import partial

import numpy as np
import pytest
import torch

from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.crops import _in_order, random_crop, rows_around, within_budget
from sparse_nonlocal.data.datasets.base import Sampling
from sparse_nonlocal.data.transforms import Colour, Elastic, Rotate
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.tasks.batches import TrainingBatches
from tests.toy_data import dataset_of, task_on


def scenes_of(root, clouds, **changes):
    for code, points in enumerate(clouds):
        (root / "train").mkdir(exist_ok=True)
        np.savez(root / f"train/{code}", points=points, code=np.full(len(points), code))
    scenes = dataset_of("scenes", root, label_field="code", features=[], val_fraction=0, test_fraction=0, **changes)
    return scenes, scenes.prepare(["train"]).split("train")


@pytest.mark.parametrize("extent", [(600, 10, 0), (10, 600, 0)], ids=["east-west", "north-south"])
def test_a_crop_is_the_nearest_points_and_reads_few_others(tmp_path, extent):
    _, (example,) = scenes_of(tmp_path, [np.random.default_rng(0).random((60_000, 3)) * extent])
    scene = example.open()
    points = scene.cloud.points
    for seed in range(5):
        centre = points[np.random.default_rng(seed).integers(len(points))]
        crop, distances = random_crop(scene, 0.25, 1000, np.random.default_rng(seed)), np.abs(points - centre).max(1)
        np.testing.assert_array_equal(np.abs(crop.points).max(1), np.sort(distances)[: len(crop.points)])
        assert len(rows_around(scene, centre, 5, 0.25)) < 1800  # what 10 m of it hold, and a block on each side


def test_equally_near_points_come_in_the_order_of_x_and_then_of_their_rows(tmp_path):
    random = np.random.default_rng(0)
    _, (example,) = scenes_of(tmp_path, [random.permutation(np.mgrid[:60, :60, :3].reshape(3, -1).T * 0.25)])
    scene = example.open()
    offsets = scene.cloud.points - scene.cloud.points[np.random.default_rng(1).integers(len(scene.codes))]
    expected = offsets[np.lexsort((offsets[:, 0], np.abs(offsets[:, :2]).max(1)))][:5000]
    np.testing.assert_array_equal(random_crop(scene, 0.25, 5000, np.random.default_rng(1)).points, expected)


@pytest.mark.parametrize("outlier", [0, 1e5], ids=["small buckets", "one large bucket"])
def test_rounded_coordinates_are_ordered_as_lexsort_orders_them(outlier):
    random = np.random.default_rng(0)
    distances, x = random.integers(300, size=(2, 20_000)) / 100
    distances[0] += outlier
    x[0] += outlier
    rows, chosen = random.permutation(len(x)), np.arange(0, len(x), 2)
    expected = rows[chosen][np.lexsort((rows[chosen], x[chosen], distances[chosen]))]
    np.testing.assert_array_equal(_in_order(distances, x, rows, chosen), expected)


def test_only_builtin_augmentations_run_in_threads_and_those_change_no_batch(tmp_path, request):
    def own(cloud, _):
        seen.add(threading.get_ident())
        return cloud

    def batch(threads, *augment):
        torch.set_num_threads(threads)
        return TrainingBatches(task_on(scenes), examples, Sampling(Voxelizer(0.25, ["xyz"], {}), augment, 4))[0]

    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    seen, clouds = set(), np.random.default_rng(0).random((2, 5000, 3)) * (20, 20, 0)
    scenes, examples = scenes_of(tmp_path, clouds, max_voxels=2000)
    torch.testing.assert_close([batch(3, Rotate()), batch(3, Rotate(), own)], [batch(1, Rotate())] * 2, rtol=0, atol=0)
    assert seen == {threading.get_ident()}


def test_a_scene_that_just_fits_is_taken_whole(tmp_path):
    points = np.mgrid[:8:0.125, :8:0.125, :1].reshape(3, -1).T  # fills 1,024 voxels, and more once it is turned
    scenes, (example,) = scenes_of(tmp_path, [points], max_voxels=1024)
    (batch,) = TrainingBatches(task_on(scenes), [example], Sampling(Voxelizer(0.25, [], {}), [Rotate()], 1))[0]
    assert (len(batch.targets), len(batch.features) > 1024) == (len(points), True)


def test_overlaid_crops_hold_both_scenes_within_the_budget(tmp_path):
    clouds = np.random.default_rng(0).random((2, 5000, 3)) * (20, 20, 0)
    scenes, (first, second) = scenes_of(tmp_path, clouds, max_voxels=500, mix=1, mix_mode="overlay")
    sample = scenes.sample(first, Sampling(Voxelizer(0.25, [], {}), [], 1, [second]), np.random.default_rng(0))
    voxels, labels = within_budget(Voxelizer(0.25, [], {})(sample.cloud), sample.labels, sample.max_voxels)
    assert (len(voxels.cells), labels.mean()) == (500, pytest.approx(0.5, abs=0.2))


def test_elastic_moves_neighbours_alike_and_far_points_apart():
    points = np.random.default_rng(0).uniform(0, 100, (2000, 3))
    bent = Elastic(spacing=2, distance=0.3)(Cloud(np.vstack([points, points + 0.05])), np.random.default_rng(1)).points
    moves, beside = bent[:2000] - points, bent[2000:] - points - 0.05
    assert moves.std() == pytest.approx(0.3, rel=0.25)
    assert np.abs(moves - beside).max() < 0.06


@pytest.mark.parametrize("white", [1, 65535])
def test_colour_changes_any_depth_alike(white):
    colours = np.random.default_rng(0).random((3, 500))
    cloud = Cloud(np.zeros((500, 3)), dict(zip(("red", "green", "blue"), white * colours, strict=True)))
    changed = np.array(list(Colour()(cloud, np.random.default_rng(1)).fields.values())) / white
    assert 0.01 < np.abs(changed - colours).mean() < 0.2
    assert np.corrcoef(changed[0], colours[0])[0, 1] > 0.99
    assert np.ptp(Colour(drop=1)(cloud, np.random.default_rng(1)).fields["red"]) == 0
