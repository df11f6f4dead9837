"""The rules for the keys that are `auto`, on synthetic data whose right settings are known."""

import numpy as np
import pytest
import yaml

from sparse_nonlocal.checkpoint.migration import migrate_config
from sparse_nonlocal.config.automatic import automatic_keys
from sparse_nonlocal.config.commands import TrainConfig
from sparse_nonlocal.config.composer import Composer
from sparse_nonlocal.data.auto import Situation, choose, sampling
from sparse_nonlocal.data.auto.geometry import connecting_size
from sparse_nonlocal.data.datasets import dataset_for
from sparse_nonlocal.errors import UserError
from tests.commands import TINY, assert_same_weights, predict, refusal, snl
from tests.toy_data import toy_scene, write_las

NO_SPLITS = ["data.val_fraction=0", "data.test_fraction=0"]


def chosen(root, *words, data="scenes"):
    request = Composer("train", [f"data={data}", f"data.root={root}", *words], migrate_config).compose()[1]
    config = request.resolve(TrainConfig)
    situation = Situation(config, automatic_keys(request.values()), dataset_for(config.data).catalog)
    return {key: choice.value for key, choice in choose(situation).items()}


def transforms(choices):
    return [entry["_target_"].rpartition(".")[2] for entry in choices["data.augment"]]


def write_scene(path, scale=1.0, rows=6000, **fields):
    points, codes = toy_scene(np.random.default_rng(len(str(path.name))), rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = {name: make(codes) for name, make in ({"label": np.array} | fields).items() if make}
    np.savez(path, points=points * scale, **columns)
    return path.parents[1]


def noise(codes):
    return np.random.default_rng(0).integers(256, size=len(codes))


def test_the_connecting_size_of_a_random_plane_is_that_of_a_poisson_process():
    points = np.random.default_rng(0).random((60_000, 3)) * (100, 100, 0)
    # Each of the 8 neighbours in the plane is occupied with the probability 1 - exp(-density * size^2).
    assert connecting_size(points, 6) == pytest.approx((-np.log(1 - 6 / 8) / 6) ** 0.5, rel=0.04)


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_another_unit_changes_only_the_voxel_size(tmp_path, scale):
    plain, scaled = (chosen(write_scene(tmp_path / f"{s}/train/a.npz", s)) for s in (1, scale))
    assert scaled.pop("data.voxel_size") == pytest.approx(scale * plain.pop("data.voxel_size"))
    assert scaled == plain


def test_the_voxel_size_is_in_the_unit_that_was_asked_for(tmp_path):
    points, codes = toy_scene(np.random.default_rng(0), 6000)
    write_las(tmp_path / "train/a.las", points / 0.3048, codes, crs="EPSG:2232")
    feet, metres = (chosen(tmp_path, f"data.voxel_unit={unit}")["data.voxel_size"] for unit in ("auto", "m"))
    assert metres == pytest.approx(0.3048 * feet, rel=0.06)


def test_a_dense_scene_gets_voxels_by_its_extent(tmp_path):
    random = np.random.default_rng(0)
    points = np.vstack([random.random((150_000, 3)) * (0.3, 0.3, 0) + 5, random.random((30_000, 3)) * 10])
    np.savez(tmp_path / "a.npz", points=points, label=np.arange(len(points)) % 2)
    assert chosen(tmp_path)["data.voxel_size"] == pytest.approx(8.8 / 250, rel=0.03)  # 98% lie within 8.8


def test_stray_and_missing_rows_change_nothing(tmp_path):
    points, codes = toy_scene(np.random.default_rng(0), 6000)
    spoiled = np.vstack([points + 100, [[1e9, 0, 0], [np.nan] * 3], np.zeros((500, 3))])
    for name, cloud in {"clean": points, "spoiled": spoiled}.items():
        (tmp_path / name).mkdir()
        np.savez(tmp_path / name / "a.npz", points=cloud, label=np.resize(codes, len(cloud)))
    sizes = [chosen(tmp_path / name)["data.voxel_size"] for name in ("clean", "spoiled")]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.07)


def test_a_large_file_is_read_in_part_and_gives_the_same_size(tmp_path, monkeypatch):
    write_las(tmp_path / "a.laz", *toy_scene(np.random.default_rng(0), 40_000))  # in no spatial order
    whole = chosen(tmp_path)
    monkeypatch.setattr(sampling, "WHOLE_ROWS", 10_000)
    monkeypatch.setattr(sampling, "STRETCH_ROWS", 500)
    monkeypatch.setattr("sparse_nonlocal.data.sources.benchmarks.Layout.read_whole", None)
    assert chosen(tmp_path)["data.voxel_size"] == pytest.approx(whole["data.voxel_size"], rel=0.25)


def test_only_measurements_that_vary_become_features(tmp_path):
    fields = {"intensity": noise, "nir": np.zeros_like, "gps_time": noise, "object": np.array}
    choices = chosen(write_scene(tmp_path / "train/a.npz", **fields, red=noise, green=noise, blue=noise))
    assert choices["data.features"] == ["offset", "height", "intensity", "red", "green", "blue"]
    assert choices["data.optional_fields"] == choices["data.features"][2:]
    assert {"Colour", "DropFields"} <= set(transforms(choices))


def test_colours_that_show_the_labels_are_no_features(tmp_path):
    root = write_scene(tmp_path / "train/a.npz", red=lambda codes: 30 * codes, green=np.ones_like, blue=np.array)
    assert chosen(root)["data.features"] == ["offset", "height"]


def test_with_the_users_augmentations_a_field_must_be_in_every_file(tmp_path):
    write_scene(tmp_path / "train/a.npz", intensity=noise)
    write_scene(tmp_path / "train/b.npz")
    assert "intensity" in chosen(tmp_path, *NO_SPLITS)["data.optional_fields"]
    assert chosen(tmp_path, *NO_SPLITS, "data.augment=[]")["data.features"] == ["offset", "height"]


def test_the_held_out_splits_choose_nothing(tmp_path):
    alone = chosen(write_scene(tmp_path / "train/a.npz"))
    for name in ("val/a", "val/b", "test/a", "test/b"):
        write_scene(tmp_path / f"{name}.npz", 100, intensity=noise)
    assert chosen(tmp_path) == alone


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, "label"),
        ({"label": None, "scalar_Classification": np.array, "material": np.array}, "classification"),
        ({"label": None, "material": np.array, "instance": np.array, "quality": noise}, "material"),
        ({"classification": np.ones_like}, "label"),
    ],
)
def test_the_label_field_is_found(tmp_path, fields, expected):
    assert chosen(write_scene(tmp_path / "train/a.npz", **fields))["data.label_field"] == expected


def test_label_files_come_before_a_field(tmp_path):
    root = write_scene(tmp_path / "train/a.npz")
    np.savetxt(root / "train/a.labels", np.arange(6000) % 3, "%d")
    assert chosen(root)["data.label_field"] is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"classification": np.array}, "may be in label or classification"),
        ({"label": None}, "no label file"),
        ({"label": None, "tree_id": np.array}, "data.instance_field"),
    ],
)
def test_labels_that_are_in_doubt_or_missing_are_refused(tmp_path, fields, message):
    with pytest.raises(UserError, match=message):
        chosen(write_scene(tmp_path / "train/a.npz", **fields))


def test_a_scan_from_nearby_is_scaled_more_than_one_from_the_air(tmp_path):
    random = np.random.default_rng(0)
    radii, angles = np.exp(random.uniform(0, 4, 30_000)), random.uniform(0, 2 * np.pi, 30_000)
    street = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), np.zeros(30_000)])
    write_las(tmp_path / "street/a.las", street, np.arange(30_000) % 2 + 2)
    write_las(tmp_path / "air/a.las", *toy_scene(random, 30_000))
    air, street = (chosen(tmp_path / name) for name in ("air", "street"))
    assert air["data.augment"][2]["high"] < street["data.augment"][2]["high"]
    assert ("Gain" in transforms(air), "Gain" in transforms(street)) == (False, True)


@pytest.mark.parametrize("is_aligned", [False, True])
def test_objects_are_rotated_unless_they_face_one_way(tmp_path, is_aligned):
    random = np.random.default_rng(0)
    for number in range(60):
        extent = np.array([3, 1, 1 + number % 2])[[0, 1, 2] if is_aligned or random.random() < 0.5 else [1, 0, 2]]
        (folder := tmp_path / f"kind{number % 2}").mkdir(exist_ok=True)
        np.save(folder / f"{number}.npy", random.random((200, 3)) * extent)
    assert ("Rotate" in transforms(chosen(tmp_path, data="folder"))) != is_aligned


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], {"model.attention_stages": [3, 4], "optim.name": "muon", "optim.lr": 8e-3}),
        (["data.max_voxels=600000"], {"model.attention_stages": [4], "train.batch_size": None}),
        (["model.widths=[8]", "model.depths=[1]"], {"model.attention_stages": [1]}),
        (["model=ptv3"], {"optim.name": "adamw", "optim.lr": 3e-3}),
        (["loss=dice"], {"train.class_balance": 0, "train.label_smoothing": 0}),
        (["train.class_weights={2:3}"], {"train.class_balance": 0}),
    ],
)
def test_the_rules_follow_the_users_settings(scenes, words, expected):
    assert chosen(scenes, *words).items() >= expected.items()


def test_a_key_that_is_set_is_not_chosen(scenes):
    choices = chosen(scenes, "data.voxel_size=2", "optim.lr=0.5", "train.batch_size=1", "loss=focal")
    assert not choices.keys() & {"data.voxel_size", "optim.lr", "train.batch_size", "loss"}
    assert choices["data.max_voxels"] == 3000


@pytest.mark.slow
def test_a_run_logs_and_stores_its_choices_and_never_chooses_again(scenes, tmp_path, monkeypatch):
    words = [*TINY, "data=scenes", f"data.root={scenes}", "data.voxel_size=auto", "optim=auto", "train.steps=3"]
    snl("train", *words, f"output={tmp_path / 'first'}")
    text = (tmp_path / "first/config.yaml").read_text()
    assert not automatic_keys(config := yaml.safe_load(text))
    assert f"data.voxel_size={config['data']['voxel_size']}: " in (tmp_path / "first/train.log").read_text()
    assert [loss["name"] for loss in config["loss"]] == ["cross_entropy", "lovasz"]

    monkeypatch.setattr("sparse_nonlocal.training.run.choose", None)
    snl("train", f"config={tmp_path / 'first/config.yaml'}", f"output={tmp_path / 'again'}")
    assert_same_weights(tmp_path / "first", tmp_path / "again")
    snl("train", *words, "train.steps=4", "resume=auto", f"output={tmp_path / 'first'}")
    assert yaml.safe_load((tmp_path / "first/config.yaml").read_text())["data"] == config["data"]


@pytest.mark.slow
def test_a_model_with_chosen_fields_labels_a_file_without_them(scenes, tmp_path):
    snl(
        "train",
        *TINY,
        "data=scenes",
        f"data.root={scenes}",
        "train.steps=40",
        "train.validate_every=99",
        f"output={tmp_path / 'run'}",
    )
    points, codes = toy_scene(np.random.default_rng(5))
    np.savetxt(tmp_path / "bare.xyz", points)
    predict(tmp_path / "run", tmp_path / "bare.xyz", tmp_path / "out")
    assert np.mean(np.loadtxt(tmp_path / "out/bare.labels") == codes) > 0.97


def test_a_wrong_key_is_refused_before_any_file_is_read(tmp_path):
    assert "There is no key" in refusal("train", "data=scenes", f"data.root={tmp_path / 'absent'}", "loss.weigth=2")
