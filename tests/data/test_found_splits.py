"""Splits that the data states in lists, or in nested folders, are used with no key set."""

import numpy as np
import pytest

from sparse_nonlocal.errors import UserError
from tests.commands import TINY, refusal, snl, table
from tests.data.test_sources import splits
from tests.toy_data import dataset_of, touched, toy_object

FRAMES = [f"{n:06}.xyz" for n in range(10)]


def write_resampled(root):
    """As modelnet40_normal_resampled: a text for each shape, and the lists of both sets. Shapes 4 and 5 are tests."""
    random, sets = np.random.default_rng(0), {"modelnet10": ["cube", "pole"], "modelnet40": ["cube", "plate", "pole"]}
    for name in sets["modelnet40"]:
        (root / name).mkdir(parents=True)
        for number in range(6):
            np.savetxt(root / name / f"{name}_{number:04}.txt", toy_object(name, random), delimiter=",")
    for data, names in sets.items():
        (root / f"{data}_shape_names.txt").write_text("\n".join(names))
        for split, numbers in {"train": range(4), "test": (4, 5)}.items():
            (root / f"{data}_{split}.txt").write_text("".join(f"{name}_{n:04}\n" for name in names for n in numbers))
    return root


@pytest.mark.slow
@pytest.mark.parametrize(("data", "classes"), [("modelnet10", 2), ("modelnet40", 3), ("folder", 3)])
def test_the_lists_of_resampled_modelnet_are_used(tmp_path, capsys, data, classes):
    root = write_resampled(tmp_path / "data")
    words = [*TINY, f"data={data}", f"data.root={root}", "train.epochs=1", f"output={tmp_path / 'run'}"]
    if data == "folder":
        assert "several lists of the test split" in refusal("train", *words)
        for path in root.glob("modelnet10_*"):
            path.unlink()
    snl("train", *words)
    assert "".join(capsys.readouterr()).count("Took the splits from") == 1
    snl("eval", f"checkpoint={tmp_path / 'run/best.pt'}")
    tested = [row["file"][-5] for row in table(tmp_path / "run/eval_test/files.csv")]
    assert sorted(tested) == ["4"] * classes + ["5"] * classes


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test.txt", "000003\n000004\n"),
        ("Testing.lst", "000003.xyz\n000004.xyz\n000099.xyz\n"),
        ("test_files.txt", "data/scans/000003.xyz 1\ndata/scans/000004.xyz 0\n"),
        ("city-test-list.csv", 'file,label\n"000003.xyz",a\n"000004.xyz",b\n'),
    ],
)
def test_a_list_in_the_root_gives_its_split(tmp_path, name, content):
    touched(tmp_path, *FRAMES).joinpath(name).write_text(content)
    found = splits("scenes", tmp_path)
    assert (found["test"], sorted(found["train"] + found["val"])) == (FRAMES[3:5], FRAMES[:3] + FRAMES[5:])


def test_files_in_none_of_the_lists_are_named_and_not_trained_on(tmp_path, warnings):
    touched(tmp_path, *FRAMES[:4])
    for split, name in zip(("train", "val", "test"), FRAMES, strict=False):
        (tmp_path / f"{split}.txt").write_text(name)
    assert splits("scenes", tmp_path) == {"train": FRAMES[:1], "val": FRAMES[1:2], "test": FRAMES[2:3]}
    dataset_of("scenes", tmp_path).catalog.listing.log_skipped()
    assert "1 in none of the lists of splits: 000003.xyz" in warnings[0]


def test_a_list_gives_only_a_split_that_no_folder_does(tmp_path):
    touched(tmp_path, "train/a.xyz", "train/b.xyz", "test/b.xyz")
    for split, line in {"train": "a", "val": "b", "test": "gone"}.items():
        (tmp_path / f"{split}.txt").write_text(line)
    assert splits("scenes", tmp_path) == {"train": ["train/a.xyz"], "val": ["train/b.xyz"], "test": ["test/b.xyz"]}


def test_clouds_and_label_files_with_the_names_of_lists_are_none(tmp_path):
    touched(tmp_path, "site_train.txt", "site_test.xyz", "other.xyz").joinpath("site_test.txt").write_text("2\n6\n")
    assert splits("scenes", tmp_path) == splits("scenes", tmp_path, splits={})


def test_lists_that_cannot_be_followed_are_refused(tmp_path):
    touched(tmp_path, *(f"a/{name}" for name in FRAMES)).joinpath("test.txt").write_text("gone\n")
    with pytest.raises(UserError, match=r"names no cloud.*data\.splits=\{\}"):
        splits("folder", tmp_path)
    assert len(splits("folder", tmp_path, splits={})) == 3
    for split in ("train", "test"):
        (tmp_path / f"{split}.txt").write_text("000001\n")
    with pytest.raises(UserError, match=r"a/000001\.xyz is in both"):
        splits("folder", tmp_path)


@pytest.mark.parametrize(("name", "above"), [("scenes", "site_"), ("folder", "car/scanner_")])
def test_split_folders_count_at_any_depth(tmp_path, name, above):
    expected = {split: [f"{above}{n}/{split}/0.xyz" for n in range(3)] for split in ("train", "val", "test")}
    touched(tmp_path, *(name for names in expected.values() for name in names))
    assert splits(name, tmp_path) == expected
