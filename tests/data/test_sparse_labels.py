import re
import shlex
from pathlib import Path

import laspy
import numpy as np
import pytest

from sparse_nonlocal.data.datasets.base import Sampling
from sparse_nonlocal.data.transforms import Rotate
from sparse_nonlocal.data.voxelizer import Voxelizer
from sparse_nonlocal.tasks.batches import TrainingBatches
from tests.commands import metrics, on_scenes, predict, refusal, snl, stored
from tests.toy_data import GROUND, ROOF, dataset_of, load, task_on, toy_scene, write_las

READING = {"label_field": "classification", "val_fraction": 0, "test_fraction": 0, "features": []}


def batches_of(root, **changes):
    dataset = dataset_of("scenes", root, max_voxels=400, **READING | changes)
    sampling = Sampling(Voxelizer(0.25, ["offset"], {}), [Rotate()], 1)
    return TrainingBatches(task_on(dataset), dataset.prepare(["train"]).split("train"), sampling)


@pytest.fixture
def corner(tmp_path):
    """A wide scene with 20 labels in one corner, and one without any."""
    points = np.random.default_rng(0).random((20_000, 3)) * (60, 60, 0.1)
    codes = np.zeros(len(points), int)
    codes[np.argsort(points[:, :2].max(1))[:20]] = [GROUND, ROOF] * 10
    write_las(tmp_path / "train/corner.las", points, codes)
    write_las(tmp_path / "train/bare.las", points + 500, 0 * codes)
    return tmp_path


def test_every_crop_has_labels(corner):
    def with_labels(batches):
        return [bool((batches[step][0].targets >= 0).any()) for step in range(20)]

    at_labels = batches_of(corner)
    assert all(with_labels(at_labels))
    assert at_labels.steps_per_epoch == 20
    assert sum(with_labels(batches_of(corner, crop_at_labels=False))) < 5


def test_a_lone_label_lies_anywhere_in_its_voxel(tmp_path):
    points = np.random.default_rng(0).random((5000, 3)) * (60, 60, 0.1)
    write_las(tmp_path / "train/a.las", points, np.where(np.arange(5000) == 7, ROOF, 0))
    batches = batches_of(tmp_path)
    offsets = [batch.features[batch.rows[batch.targets >= 0][0], 1:] for step in range(30) for batch in batches[step]]
    assert np.ptp(offsets, axis=0).min() > 1.5  # of the 2 that a voxel spans


def test_crops_of_a_wholly_labelled_scene_are_the_same_either_way(scenes):
    first, second = (batches_of(scenes, crop_at_labels=value)[3][0] for value in (True, False))
    np.testing.assert_array_equal(first.coordinates, second.coordinates)


def test_label_fraction_hides_only_training_labels_and_nests(scenes):
    def labels(split, **changes):
        prepared = load("scenes", scenes, **READING | changes)
        shown = np.concatenate([example.original_labels()[0] for example in prepared.split(split)])
        np.testing.assert_array_equal(prepared.class_counts(split), np.bincount(shown[shown >= 0], minlength=2))
        return shown

    whole, some, few = (labels("train", label_fraction=fraction) for fraction in (1, 0.1, 0.01))
    assert np.count_nonzero(some >= 0) == pytest.approx(600, abs=75)
    assert np.count_nonzero(few >= 0) == pytest.approx(60, abs=25)
    np.testing.assert_array_equal(few[few >= 0], some[few >= 0])
    np.testing.assert_array_equal(some[some >= 0], whole[some >= 0])
    assert (few != labels("train", label_fraction=0.01, seed=1)).any()
    np.testing.assert_array_equal(labels("val", label_fraction=0.01), labels("val"))


@pytest.mark.slow
def test_a_few_labels_are_enough_and_scores_count_all(scenes, tmp_path):
    words = [*on_scenes(scenes), "data.label_fraction=0.01", "train.epochs=20", "train.validate_every=20"]
    snl("train", *words, f"output={tmp_path}")
    assert metrics(tmp_path)["miou"] > 0.95
    snl("eval", f"checkpoint={tmp_path / 'best.pt'}", "split=train")
    assert metrics(tmp_path / "eval_train")["count"] == 2 * 2990


@pytest.mark.slow
def test_the_code_of_a_raw_tile_is_not_learned_unasked(tmp_path):
    points, codes = toy_scene(np.random.default_rng(0))
    write_las(tmp_path / "raw/a.las", points, np.where(np.arange(len(codes)) % 10 == 5, codes, 1))
    words = [*on_scenes(tmp_path / "raw"), "train.steps=1"]
    assert "The code 1 has 90.0% of the training labels" in refusal("train", *words)
    fine_tuning = ["init_from=airborne", f"data.root={tmp_path / 'raw'}", "train.steps=1"]
    assert "give data.classes without it" in refusal("train", *fine_tuning)

    snl("train", *words, "data.ignore=[1]", f"output={tmp_path / 'ignored'}")
    assert stored(tmp_path / "ignored/last.pt")["codes"] == [GROUND, ROOF]
    snl("train", *fine_tuning, "data.classes={ground:[2],roof:[6]}", f"output={tmp_path / 'tuned'}")
    assert stored(tmp_path / "tuned/last.pt")["config"]["data"]["crop_at_labels"]
    snl("train", *words, "data.classes={rest:[1],ground:[2],roof:[6]}", f"output={tmp_path / 'named'}")
    snl("train", f"config={tmp_path / 'named/config.yaml'}", f"output={tmp_path / 'again'}")


@pytest.mark.slow
def test_a_shared_model_is_fine_tuned_with_the_augmentation_of_the_new_data(scenes, tmp_path):
    def augmentation(run):
        return [entry["_target_"].rpartition(".")[2] for entry in stored(run / "last.pt")["config"]["data"]["augment"]]

    words = [f"data.root={scenes}", "train.steps=1", "device=cpu"]
    snl("train", "init_from=airborne", *words, f"output={tmp_path / 'shared'}")
    assert augmentation(tmp_path / "shared")[:3] == ["Rotate", "Mirror", "Scale"]
    assert "Thin" not in augmentation(tmp_path / "shared")
    mirror = "data.augment=[{_target_:sparse_nonlocal.data.transforms.Mirror}]"
    snl("train", "init_from=airborne", *words, mirror, f"output={tmp_path / 'own'}")
    snl("train", f"init_from={tmp_path / 'own/last.pt'}", *words, f"output={tmp_path / 'again'}")
    assert augmentation(tmp_path / "again") == ["Mirror"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "rates"),
    [
        ([], (4e-4, {"head": 0.01})),
        (["optim.lr=0.002"], (0.002, None)),
        (["optim=muon"], (0.008, None)),
        (["attention=global_context"], (0.008, None)),
    ],
)
def test_only_a_wholly_pretrained_network_is_fine_tuned_gently(scenes, tmp_path, words, rates):
    snl("train", "init_from=airborne", f"data.root={scenes}", "train.steps=1", *words, f"output={tmp_path}")
    optim = stored(tmp_path / "last.pt")["config"]["optim"]
    assert (optim["lr"], optim["rates"]) == rates


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "kept"),
    [
        ("{roof:[2],lawn:[6]}", (False, [])),
        ("{Ground:[2],roof:[6]}", (True, [])),
        ("{ground:[2],plants:[5,4,3],roof:[6]}", (True, [0.5, 2])),
    ],
)
def test_the_checks_of_the_ground_are_inherited_only_with_its_class(scenes, tmp_path, classes, kept):
    words = [f"data.root={scenes}", f"data.classes={classes}", "train.steps=1", f"output={tmp_path}"]
    snl("train", "init_from=airborne", *words)
    data = stored(tmp_path / "last.pt")["config"]["data"]
    assert (data["check_ground"], data["vegetation_heights"]) == kept


@pytest.mark.slow
def test_a_run_says_which_labels_are_predictions_or_held_out(scenes, scene_run, tmp_path, capsys):
    snl("train", *on_scenes(scenes), "train.steps=1", f"output={tmp_path / 'first'}")
    first = "".join(capsys.readouterr())
    assert "2 train, 1 val, and 1 held out as test" in first
    assert "snl-predict wrote" not in first
    predict(scene_run, scenes, tmp_path / "labelled")
    snl("train", *on_scenes(tmp_path / "labelled"), "train.steps=1", f"output={tmp_path / 'second'}")
    assert "snl-predict wrote the labels of train/a.laz" in capsys.readouterr().err


def test_a_misspelt_label_field_of_las_files_names_its_key(scenes):
    assert "Set data.label_field." in refusal("train", *on_scenes(scenes), "data.label_field=clasification")


@pytest.mark.slow
def test_the_guide_leads_from_a_few_labels_to_a_labelled_survey(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "docs/few-labels.md").read_text()
    monkeypatch.chdir(tmp_path)
    (points, codes), (others, truth) = (toy_scene(np.random.default_rng(seed)) for seed in (0, 1))
    write_las(Path("few/a.laz"), points, np.where(np.arange(len(codes)) % 30 == 15, codes, 1))
    write_las(Path("survey/a.laz"), others, np.ones_like(truth))
    for line in "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)).replace("\\\n", "").splitlines():
        program, *words = shlex.split(line)
        snl(program.removeprefix("snl-"), *words, *(["train.steps=40"] if program == "snl-train" else []))
    found = np.array(laspy.read("labelled/a.laz").classification)
    assert min(np.mean(found[truth == code] == code) for code in (GROUND, ROOF)) > 0.9
    assert Path("labelled/snl-label-next.csv").exists()
