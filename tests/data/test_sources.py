"""Which files of a folder are taken, and which split each gets."""

from collections import defaultdict

import h5py
import numpy as np
import pytest

from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict.destinations import find_inputs
from tests.commands import metrics, on_scenes, predict, snl
from tests.toy_data import dataset_of, load, reader, touched, toy_scene, write_las


def splits(name, root, **changes):
    found = defaultdict(list)
    for item in dataset_of(name, root, **changes).catalog.items:
        found[item.split].append(item.name)
    return found


def test_inputs_that_are_passed_over_are_counted_and_named(tmp_path, warnings):
    touched(tmp_path, "a.xyz", "a.txt", "note-01.txt", "licence plate.txt", "b.abc", "lost.labels", ".hidden.xyz")
    touched(tmp_path, "out/a.xyz", "out/.snl-predict/entry")
    assert list(
        find_inputs(tmp_path, tmp_path / "out", reader(dataset_of("folder", tmp_path)).list_inputs).values()
    ) == [tmp_path.joinpath("a.xyz").relative_to(tmp_path)]
    assert warnings[0].splitlines() == [
        f"Passed over files in {tmp_path}: 5.",
        "  2 named like a README, a licence or notes: licence plate.txt, note-01.txt",
        "  1 in no known format: b.abc",
        "  1 named like another cloud's labels: a.txt",
        "  1 with labels of no cloud: lost.labels",
    ]


def test_a_runs_folder_is_no_class_and_a_vanished_class_is_named(tmp_path, warnings):
    touched(tmp_path, "a/0.xyz", "b/0.xyz", "c/0.abc", "run/last.pt", "run/eval_test/confusion.csv")
    assert load("folder", tmp_path).classes.names == ["a", "b"]
    assert ("c/0.abc" in warnings[0], "2 among the results of an snl command" in warnings[0]) == (True, True)


@pytest.mark.parametrize(("cloud", "labels"), [("s.npy", "s.txt"), ("s.txt", "s.npy")])
def test_a_cloud_and_its_labels_may_both_have_either_suffix(tmp_path, warnings, cloud, labels):
    points, codes = toy_scene(np.random.default_rng(0), 300)
    for name, array in {cloud: points, labels: codes}.items():
        (np.save if name.endswith("npy") else np.savetxt)(tmp_path / name, array)
    assert load("scenes", tmp_path).class_counts("train").tolist() == np.unique(codes, return_counts=True)[1].tolist()
    assert warnings == []


def test_hdf5_versions_in_folders_side_by_side_are_refused(tmp_path):
    for folder in ("main_split", "main_split_nobg"):
        (tmp_path / folder).mkdir()
        with h5py.File(tmp_path / folder / "training_objectdataset.h5", "w") as file:
            file["data"], file["label"] = np.ones((2, 5, 3)), [0, 1]
    with pytest.raises(UserError, match="several data sets, in main_split, main_split_nobg"):
        load("folder", tmp_path)


@pytest.mark.parametrize(
    ("split_by", "group"),
    [("name", lambda name: name[:-4]), ("folder", lambda name: name[:10]), (r"drive_(\d)", lambda name: name[8])],
)
def test_a_drawn_split_keeps_groups_together(tmp_path, split_by, group):
    touched(
        tmp_path,
        *(f"a/drive_{d}{side}/{n}.{s}" for d in range(8) for side in "lr" for n in "01" for s in ("xyz", "ply")),
    )
    for name in ("folder", "scenes"):
        groups = [set(map(group, names)) for names in splits(name, tmp_path, split_by=split_by).values()]
        assert (len(groups), sum(map(len, groups))) == (3, len(set.union(*groups)))


def test_splits_by_names_patterns_and_lists(tmp_path, warnings):
    names = ["a/0.xyz", "a/1.xyz", "b/c/2.xyz", "night_3.xyz", "train/4.xyz"]
    touched(tmp_path, *names).joinpath("test.txt").write_bytes(b"\xef\xbb\xbf# held out\r\n.\\a\\0.xyz\r\n\r\n1\r\n")
    given = {"val": ["c", "night_*"], "test": "@test.txt"}
    assert splits("scenes", tmp_path, splits=given) == {"test": names[:2], "val": names[2:4], "train": names[4:]}
    dataset_of("scenes", tmp_path, splits={"train": ["a"]}).catalog.listing.log_skipped()
    assert "3 in none of data.splits: b/c/2.xyz" in warnings[0]
    for wrong, message in [({"val": "d"}, "matches no cloud"), ({"val": "a", "test": "a/0"}, "in both val and test")]:
        with pytest.raises(UserError, match=message):
            splits("scenes", tmp_path, splits=wrong)


def test_files_beside_hdf5_files_are_named_or_chosen(tmp_path, warnings):
    touched(tmp_path, "a/0.xyz", "b/0.xyz").joinpath("train_files.txt").write_text("data/train0.h5")
    for name in ("train0.h5", "train1.h5"):
        with h5py.File(tmp_path / name, "w") as file:
            file["data"], file["label"] = np.random.default_rng(0).random((2, 5, 3)), [0, 1]
    assert len(load("folder", tmp_path).examples) == 2
    assert [line.rpartition(": ")[2] for line in warnings[0].splitlines()] == ["3.", "train1.h5", "a/0.xyz, b/0.xyz"]
    assert load("folder", tmp_path, suffixes=[".xyz"]).classes.names == ["a", "b"]


def test_too_few_groups_for_a_split_are_explained(tmp_path, warnings):
    assert set(splits("scenes", touched(tmp_path, "a/0.xyz", "b/0.xyz"), split_by="folder")) == {"train", "test"}
    assert "too few groups (2) to draw val from" in warnings[0]


@pytest.mark.slow
@pytest.mark.parametrize("word", ["data.splits={val:[@val.txt]}", r"data.split_by=drive_\d"])
def test_a_run_with_lists_or_groups_scores_every_file_of_another_folder(tmp_path, word):
    points, codes = toy_scene(np.random.default_rng(0), 500)
    for name in ("data/drive_1", "data/drive_2", "data/drive_3", "other/a", "other/b"):
        write_las(tmp_path / f"{name}.laz", points, codes)
    (tmp_path / "other/val.txt").write_text("drive_1\n")
    if "@" in word:
        (tmp_path / "data/val.txt").write_text("drive_1\n")
    snl("train", *on_scenes(tmp_path / "data"), word, "train.epochs=1", f"output={tmp_path / 'run'}")
    snl("eval", f"checkpoint={tmp_path / 'run/best.pt'}", f"data.root={tmp_path / 'other'}", "split=all")
    assert metrics(tmp_path / "run/eval_all")["count"] == 2 * np.count_nonzero(codes != 7)


def test_predicting_reads_only_the_suffixes_that_it_is_given(scene_run, tmp_path):
    for name in ("a.laz", "b.las"):
        write_las(tmp_path / "in" / name, *toy_scene(np.random.default_rng(0), 300))
    predict(scene_run, tmp_path / "in", tmp_path / "out", "data.suffixes=[.las]")
    assert [path.name for path in (tmp_path / "out").glob("*.la?")] == ["b.las"]


def folders_of(found):
    return {split: {name.rpartition("/")[0] for name in names} for split, names in found.items()}


@pytest.mark.parametrize(("name", "above"), [("scenes", [""]), ("scenes", ["train/"]), ("folder", ["car/", "van/"])])
@pytest.mark.parametrize("drives", [3, 10])
def test_by_default_no_folder_lies_in_two_drawn_splits(tmp_path, caplog, name, above, drives):
    touched(tmp_path, *(f"{top}drive_{d}/{n}.xyz" for top in above for d in range(drives) for n in range(10)))
    with caplog.at_level("INFO", "sparse_nonlocal"):
        folders = folders_of(splits(name, tmp_path))
    counts = {"train": drives - 2, "val": 1, "test": 1}
    assert {split: len(found) for split, found in folders.items()} == {s: n * len(above) for s, n in counts.items()}
    assert [message.partition(",")[0] for message in caplog.messages] == ["Drew test and val as whole folders"]


@pytest.mark.parametrize(
    ("name", "folders"), [("scenes", [""]), ("scenes", ["a/", "b/"]), ("folder", ["a/", "b/", "c/"])]
)
def test_with_too_few_folders_files_are_drawn(tmp_path, name, folders):
    touched(tmp_path, *(f"{folder}{n}.{s}" for folder in folders for n in range(10) for s in ("xyz", "ply")))
    assert splits(name, tmp_path) == splits(name, tmp_path, split_by="name")


def test_each_class_is_in_every_split_though_only_some_have_enough_folders(tmp_path):
    touched(tmp_path, *(f"{folder}/{n}.xyz" for folder in ("a/0", "a/1", "a/2", "b/0", "c") for n in range(5)))
    for folders in folders_of(splits("folder", tmp_path)).values():
        assert sorted(folder[0] for folder in folders) == ["a", "b", "c"]


def test_a_folder_with_most_of_the_files_is_trained_on(tmp_path):
    touched(tmp_path, "a/0.xyz", "b/0.xyz", *(f"long/{n}.xyz" for n in range(10)))
    assert all(folders_of(splits("scenes", tmp_path, seed=seed))["train"] == {"long"} for seed in range(8))
