"""Sites with their own label schemes, partial labels, and fields that only some files have."""

import math
from collections import Counter
from functools import partial

import numpy as np
import pytest
import torch

from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.datasets.base import Sampling
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.tasks.batches import TrainingBatches
from sparse_nonlocal.tasks.losses import Criterion, as_summed, cross_entropy, dice, focal, lovasz
from tests.commands import TINY, metrics, refusal, snl
from tests.toy_data import dataset_of, task_on, toy_scene, write_las

MEMBERS = [[0], [1], [2], [2, 1]]
PROBABILITIES = torch.tensor([[0.5, 0.3, 0.2], [0.1, 0.6, 0.3]])
CLASSES = {"ground": [2], "tree": [5], "building": [6]}
ALL_TRAIN = {"label_field": "classification", "classes": CLASSES, "val_fraction": 0, "test_fraction": 0}


def test_the_loss_of_a_set_is_that_of_its_summed_probability():
    criterion = Criterion(torch.tensor([1.0, 5, 3]), [(1, partial(cross_entropy, smoothing=0))], MEMBERS)
    expected = -(3 * math.log(0.3 + 0.2) + 1 * math.log(0.1)) / 4
    assert criterion(PROBABILITIES.log(), torch.tensor([3, 0])).item() == pytest.approx(expected)
    assert criterion.weight(torch.tensor([3, 0])) == 4
    assert criterion.is_right(PROBABILITIES.log(), torch.tensor([3, 3])).tolist() == [False, True]


@pytest.mark.parametrize(
    "term",
    [
        partial(cross_entropy, smoothing=0.1),
        partial(focal, gamma=2),
        as_summed(lovasz),
        as_summed(partial(dice, smooth=1)),
    ],
)
def test_no_loss_prefers_one_class_of_a_set(term):
    criterion, logits = Criterion(torch.ones(3), [(1, term)], MEMBERS), PROBABILITIES.log().requires_grad_()
    other_way = torch.tensor([[0.5, 0.01, 0.49], [0.1, 0.6, 0.3]]).log()
    loss = criterion(logits, torch.tensor([3, 0]))
    torch.testing.assert_close(loss, criterion(other_way, torch.tensor([3, 0])))
    assert torch.autograd.grad(loss, logits)[0][0].sign().tolist() == [1, -1, -1]


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_cross_entropy_is_torchs(smoothing):
    logits, labels, weights = torch.randn(9, 3), torch.arange(9) % 3, torch.tensor([1.0, 5, 3])
    expected = torch.nn.functional.cross_entropy(logits, labels, weights, reduction="sum", label_smoothing=smoothing)
    torch.testing.assert_close(cross_entropy(logits, labels, weights, smoothing), expected)


def test_each_site_reads_its_codes_in_its_own_way(tmp_path):
    points, codes = toy_scene(np.random.default_rng(0))[0], np.resize([2, 5, 6, 7], 3000)
    for name in ("north/a.las", "north_east/a.las", "south/a.las"):
        write_las(tmp_path / name, points, codes)
    sites = {"north*": {5: ["building", "tree"], 6: []}, "north_east": {6: "ground", 7: "tree"}}
    prepared = dataset_of("scenes", tmp_path, site_codes=sites, **ALL_TRAIN).prepare(["train"])
    labels = [example.original_labels()[0][:4].tolist() for example in prepared.split("train")]
    assert labels == [[0, 3, -1, -1], [0, 3, 0, 1], [0, 1, 2, -1]]
    assert (prepared.classes.names, (prepared.class_counts("train") / 750).tolist()) == (list(CLASSES), [4, 2, 3])


def test_points_just_above_the_ground_are_unlabelled_unless_they_are_building(tmp_path):
    points = np.random.default_rng(0).uniform(0, 20, (4000, 3)) * (1, 1, 0)
    points[:, 2] = 0.3 * points[:, 0] + np.resize([0, 0.1, 0.1, 0.5], 4000)
    write_las(tmp_path / "a.las", points, np.resize([2, 5, 6, 5], 4000))
    (example,) = dataset_of("scenes", tmp_path, ground_tolerance=0.25, **ALL_TRAIN).prepare(["train"]).split("train")
    np.testing.assert_array_equal(example.original_labels()[0], np.resize([0, -1, 2, 1], 4000))


@pytest.mark.parametrize(("balance", "expected"), [(0, [4, 36]), (0.5, [10, 30]), (1, [20, 20])])
def test_sites_are_drawn_in_balance(tmp_path, balance, expected):
    for name, length in {"small/a": 20, "large/a": 120, "large/b": 60}.items():
        points = np.mgrid[:length, :20, :1].reshape(3, -1).T.astype(float)
        write_las(tmp_path / f"{name}.las", points, np.full(len(points), 2))
    scenes = dataset_of("scenes", tmp_path, voxel_size=1, max_voxels=100, site_balance=balance, **ALL_TRAIN)
    examples = scenes.prepare(["train"]).split("train")
    sources = TrainingBatches(task_on(scenes), examples, Sampling(Voxelizer(1, [], {}), [], 1)).sources
    assert Counter(examples[index].name[:5] for index in sources) == dict(
        zip(["small", "large"], expected, strict=True)
    )


def test_a_missing_optional_field_is_told_from_its_mean():
    cloud = Cloud(np.eye(3) * 5, {"heat": np.array([10, np.nan, 14])})
    voxelizer = Voxelizer(1, ["heat"], {"heat": [10, 2]}, ["heat"])
    assert voxelizer.channel_names == ["one", "heat", "has_heat"]
    assert voxelizer(cloud).features.tolist() == [[1, 0, 1], [1, 0, 0], [1, 2, 1]]


def with_tree(random):
    points, codes = toy_scene(random)
    is_tree = (points[:, 0] < 2) & (codes == 2) & (random.random(len(codes)) < 0.8)
    points[is_tree, 2] = random.uniform(7, 10, is_tree.sum())
    return points, np.where(is_tree, 5, codes)


def on_sites(root):
    data = ["data=scenes", f"data.root={root}", "data.label_field=classification", "data.voxel_size=0.5"]
    return [*TINY, *data, "data.classes={ground:2,tree:5,building:6}", "data.max_voxels=1500", "optim.lr=0.02"]


@pytest.mark.slow
def test_a_class_that_no_site_labels_alone_is_learned_from_two_schemes(tmp_path, recwarn):
    """The north joins trees with buildings, and the south joins them with the ground.

    Both label the same points. A network that could tell the sites apart would satisfy each without learning trees.
    """
    random = np.random.default_rng(0)
    scenes = {split: with_tree(random) for split in ("train", "val")}
    for name, code in {"train/north/a": 1, "train/south/a": 8, "val/north/a": 1}.items():
        points, codes = scenes[name.partition("/")[0]]
        write_las(
            tmp_path / f"data/{name}.las", points, np.where(np.isin(codes, [5, 6 if code == 1 else 2]), code, codes)
        )
    sites = "data.site_codes={north:{1:[building,tree]},south:{8:[ground,tree]}}"
    fields = ["data.features=[relief,intensity]", "data.optional_fields=[intensity]", "data.test_fraction=0"]
    augment = "data.augment=[{_target_:sparse_nonlocal.data.transforms.DropFields,chance:0.5}]"
    training = ["train.epochs=50", "train.validate_every=50", "train.label_smoothing=0", f"output={tmp_path}/run"]
    snl("train", *on_sites(tmp_path / "data"), sites, *fields, augment, *training)
    assert metrics(tmp_path / "run")["accuracy"] > 0.98

    (points, codes), predictor = with_tree(random), Predictor(tmp_path / "run/best.pt")
    found = predictor.segment(Cloud(points))
    assert all((found[codes == code] == code).mean() > 0.9 for code in (2, 5, 6))
    np.testing.assert_array_equal(predictor.segment(Cloud(points, {"intensity": np.zeros(len(points))})), found)
    assert not [warning for warning in recwarn if "intensity" in str(warning.message)]


def test_a_partial_label_is_right_for_any_of_its_classes(scene_run, tmp_path):
    points, codes = toy_scene(np.random.default_rng(0))
    write_las(tmp_path / "data/a.las", points, np.ones_like(codes))
    words = f"checkpoint={scene_run}/best.pt", f"data.root={tmp_path}/data", "split=all", "merge={roof:6,land:2}"
    for name, allowed in {"both": "[wire,roof,land]", "roof": "[wire,roof]"}.items():
        classes = "data.classes={wire:14,roof:6,land:2}", f"data.site_codes={{a:{{1:{allowed}}}}}"
        snl("eval", *words, *classes, f"output={tmp_path / name}")
    assert metrics(tmp_path / "both")["accuracy"] == 1
    assert metrics(tmp_path / "roof")["accuracy"] == pytest.approx((codes == 6).mean(), abs=0.01)
    assert metrics(tmp_path / "roof")["per_class"]["wire"]["count"] == pytest.approx((codes != 6).sum(), abs=30)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("data.site_codes={norht:{1:tree}}", "'norht' matches no file"),
        ("data.site_codes={train:{1:bush}}", "'bush', which data.classes must list"),
        ("data.optional_fields=[red]", "optional_fields names 'red'"),
        ("data.vegetation_heights=[0.5,2]", "unless data.classes joins the codes 3, 4 and 5"),
    ],
)
def test_mistakes_are_named(scenes, tmp_path, setting, message):
    assert message in refusal("train", *on_sites(scenes), setting, f"output={tmp_path}")
