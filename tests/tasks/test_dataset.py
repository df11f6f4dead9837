from collections import Counter

import h5py
import numpy as np
import pytest

from sparse_nonlocal.errors import UserError
from tests.toy_data import GROUND, NOISE, ROOF, dataset_of, load, toy_scene, write_objects


@pytest.mark.parametrize("layout", ["{name}/{split}/a.xyz", "{split}/{name}/a.xyz", "{name}/{split}/deep/a.XYZ"])
def test_each_layout_gives_classes_and_splits(tmp_path, layout):
    files = [layout.format(name=name, split=split) for name in "ab" for split in ("Train", "validation", "test")]
    for name in [*files, "README.txt", "__MACOSX/a/train/a.xyz", "a/.hidden.xyz"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = {(item.class_name, item.split) for item in dataset_of("folder", tmp_path).catalog.items}
    assert found == {(name, split) for name in "ab" for split in ("train", "val", "test")}


def test_missing_splits_are_stratified_and_seeded(tmp_path):
    write_objects(tmp_path, [("", 30)], ["cube"])
    write_objects(tmp_path, [("", 10)], ["pole"])
    first, again, other = (dataset_of("folder", tmp_path, seed=seed).catalog.items for seed in (0, 0, 1))
    counts = Counter((item.class_name, item.split) for item in first)
    assert [counts[name, split] for name in ("cube", "pole") for split in ("val", "test")] == [3, 3, 1, 1]
    assert first == again != other


def test_objects_are_normalized_unless_their_size_is_kept(tmp_path):
    (tmp_path / "a").mkdir()
    np.savetxt(tmp_path / "a/bar.xyz", [[100, 200, 300], [100, 208, 300]])
    (bar,) = load("folder", tmp_path, up_axis="y").split("train")
    np.testing.assert_allclose(bar.cloud.points, [[0, 0, -1], [0, 0, 1]])
    (bar,) = load("folder", tmp_path, normalize=False).split("train")
    np.testing.assert_allclose(bar.cloud.points, [[0, -4, 0], [0, 4, 0]])


@pytest.mark.slow
def test_every_bad_file_is_named_or_skipped_and_counted(tmp_path):
    write_objects(tmp_path)
    (tmp_path / "cube/train/0.xyz").write_text("")
    (tmp_path / "pole/val/new.ply").write_text("no ply")
    with pytest.raises(UserError, match=r"(?s)2 of 37 files.*0\.xyz.*new\.ply"):
        load("folder", tmp_path, jobs=2)
    dataset = load("folder", tmp_path, skip_bad_files=True)
    assert (dataset.skipped_files, len(dataset.split("train"))) == (2, 20)


def test_hdf5_as_scanobjectnn_lays_it_out(tmp_path):
    for name, count in {"training_objectdataset.h5": 20, "test_objectdataset.h5": 6}.items():
        with h5py.File(tmp_path / name, "w") as file:
            file["data"], file["label"] = np.random.default_rng(0).random((count, 50, 3)), np.arange(count) % 2
            file["mask"] = np.zeros((count, 50))
    dataset = load("folder", tmp_path)
    assert [len(dataset.split(name)) for name in ("train", "val", "test")] == [18, 2, 6]
    assert [example.label for example in dataset.split("test")] == [0, 1] * 3


def test_all_of_modelnet40_is_found(shared_data):
    catalog = dataset_of("folder", shared_data / "modelnet40_1024").catalog
    counts = Counter(item.split for item in catalog.items)
    assert (counts["train"] + counts["val"], counts["test"], len(catalog.classes)) == (9843, 2468, 40)


def test_scenes_with_label_files_as_in_semantic_kitti(tmp_path):
    points, codes = toy_scene(np.random.default_rng(0))
    for name in ("velodyne", "labels"):
        (tmp_path / "train/00" / name).mkdir(parents=True)
    np.column_stack([points, codes]).astype("<f4").tofile(tmp_path / "train/00/velodyne/0.bin")
    (codes + (5 << 16)).astype("<u4").tofile(tmp_path / "train/00/labels/0.label")  # with an instance number
    dataset = load("scenes", tmp_path, classes={"roof": ROOF, "rest": [NOISE, GROUND]})
    (scene,) = dataset.split("train")
    assert dataset.classes == (["roof", "rest"], [ROOF, NOISE])
    np.testing.assert_array_equal(scene.classes.labels(scene.open().row_codes), codes != ROOF)
    with pytest.raises(UserError, match=r"codes \[7\], which are in neither"):
        load("scenes", tmp_path, classes={"roof": ROOF, "ground": GROUND})
