import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml

from sparse_nonlocal.data.auto import sampling
from tests.commands import TINY, refusal, snl
from tests.toy_data import toy_scene, write_las, write_scenes


@pytest.fixture
def inspect(capsys):
    def run(source, *words):
        snl("inspect", f"input={source}", *words)
        captured = capsys.readouterr()
        return re.sub(" +", " ", captured.out + captured.err)

    return run


def test_it_says_what_a_file_holds(inspect, tmp_path):
    points = np.random.default_rng(0).random((8000, 3)) * (40, 20, 0.1)
    points[:2] = [[0, 0, 0], [40, 20, 3]]
    text = inspect(write_las(tmp_path / "a.laz", points, np.repeat([2, 6], [6000, 2000]), crs="EPSG:2154"))
    assert "Points 8,000\n CRS RGF93 v1 / Lambert-93 (in m)" in text
    assert "x 600000.00 to 600040.00, y 6000000.00 to 6000020.00, z 0.00 to 3.00" in text
    assert float(re.search(r"Density (\S+) points to a square m", text)[1]) == pytest.approx(10, rel=0.1)
    assert "intensity uint16 0 99" in text
    assert "2 ground 75.00% 6,000\n 6 building 25.00% 2,000" in text
    assert "None was found" in text


def test_it_recognizes_the_layout(inspect, scenes, objects, tmp_path):
    assert "data=scenes: scenes, for a class at each point\n Splits 2 train, 1 val, 1 test" in inspect(scenes)
    text = inspect(objects)
    assert "data=folder" in text
    assert "plate 7 2 3" in text
    for site in ("north", "south"):  # folders that are no classes
        write_las(tmp_path / site / "a.las", *toy_scene(np.random.default_rng(0)))
    assert "data=scenes" in inspect(tmp_path)
    assert "data=folder" in inspect(tmp_path, "kind=objects")


@pytest.mark.slow
def test_it_recognizes_real_data(inspect, shared_data):
    assert "data=semantickitti" in inspect(shared_data / "semantickitti_sample")
    assert "8,858 train, 985 val, 2,468 test" in inspect(shared_data / "modelnet40_1024")


def test_it_names_each_problem(inspect, tmp_path):
    root, (points, codes) = write_scenes(tmp_path), toy_scene(np.random.default_rng(1))
    shutil.copy(root / "train/a.laz", root / "test/twin.laz")
    (root / "train/cut.laz").write_bytes((root / "train/a.laz").read_bytes()[:-2000])
    (root / "train/notes.docx").write_text("?")
    write_las(root / "val/water.las", points, np.where(codes == 6, 9, codes))
    np.savez(root / "train/holes\x1b[2J.npz", points=np.vstack([points, [[np.nan] * 3] * 4]))
    text = inspect(root).partition("Problems")[2]
    assert "cut.laz: The file is cut short" in text
    assert "in no known format: train/notes.docx" in text
    assert "test/twin.laz (test) = train/a.laz (train)" in text
    assert "4 rows are not finite" in text
    assert "no labels in a field classification for train/holes\\x1b[2J.npz" in text
    assert "Some files lack intensity" in text
    (root / "train/cut.laz").unlink()
    assert "The codes [9] are not in the training split" in inspect(root)


def test_scenes_on_their_side_are_a_problem(inspect, tmp_path):
    points, codes = toy_scene(np.random.default_rng(0), 30_000)
    np.savez(tmp_path / "a.npz", points=points[:, [0, 2, 1]], label=codes)
    assert "up axis seems to be y" in inspect(tmp_path)
    assert "None was found" in inspect(tmp_path, "data.up_axis=y")


def test_a_large_folder_is_sampled(inspect, tmp_path, monkeypatch):
    first, read = write_las(tmp_path / "0.las", *toy_scene(np.random.default_rng(0), 500)), []
    for number in range(1, 300):
        (tmp_path / f"{number}.las").hardlink_to(first)
    original = sampling._read_scene
    monkeypatch.setattr(sampling, "_read_scene", lambda *arguments: read.append(1) or original(*arguments))
    assert "36 of 300 scenes were read" in inspect(tmp_path)
    assert len(read) == 36


@pytest.mark.slow
@pytest.mark.parametrize(("fixture", "option"), [("scenes", "scenes"), ("objects", "folder")])
def test_its_config_gives_the_run_that_the_defaults_give(inspect, request, tmp_path, fixture, option):
    root = shutil.copytree(request.getfixturevalue(fixture), tmp_path / "a: #${b}\n")
    inspect(root, f"output={tmp_path / 'my.yaml'}")
    assert re.search(r"\n  voxel_size: [\d.]+ # At this size", (tmp_path / "my.yaml").read_text())
    for name, words in {
        "file": [f"config={tmp_path / 'my.yaml'}"],
        "plain": [f"data={option}", f"data.root={root}"],
    }.items():
        snl("train", *words, *TINY, "train.steps=1", f"output={tmp_path / name}")
    assert (tmp_path / "file/config.yaml").read_text() == (tmp_path / "plain/config.yaml").read_text()


def test_the_config_keeps_what_the_user_said(inspect, tmp_path):
    points, codes = toy_scene(np.random.default_rng(0))
    np.savetxt(tmp_path / "a.txt", np.column_stack([points, codes, codes]))
    words = [f"input={tmp_path / 'a.txt'}", f"output={tmp_path / 'my.yaml'}"]
    assert "may be in column4 or column5" in refusal("inspect", *words)
    snl("inspect", *words, "data.label_field=column5", "data.voxel_size=0.7")
    data = yaml.safe_load((tmp_path / "my.yaml").read_text())["data"]
    assert (data["label_field"], data["voxel_size"], data["splits"]) == ("column5", 0.7, {"train": ["a.txt"]})
    assert "exists already" in refusal("inspect", *words)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("input=absent", "no file or folder"),
        ("output=a.txt", "ends in .yaml"),
        ("data.voxelsize=1", "data.voxel_size?"),
    ],
)
def test_mistakes_are_named(scenes, word, message):
    assert message in refusal("inspect", f"input={scenes}", word)


@pytest.mark.slow
def test_it_does_not_wait_for_torch(scenes):
    program = "import sys; from sparse_nonlocal.cli.inspection import main; main(); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, f"input={scenes}"], check=True, capture_output=True)


def test_a_file_in_another_unit_is_named_and_text_clouds_raise_no_alarm(inspect, tmp_path):
    for name, scale in {"a": 1, "b": 1, "c": 1, "millimetres": 1000}.items():
        points, codes = toy_scene(np.random.default_rng(0))
        np.savetxt(tmp_path / f"{name}.txt", np.column_stack([scale * points, codes]))
    text = inspect(tmp_path, "data.val_fraction=0", "data.test_fraction=0")
    assert "millimetres.txt has hardly a point within 16 voxels of another" in text
    assert "Passed over" not in text
    assert "no validation split" not in text


def test_the_code_of_a_raw_tile_is_named_at_the_share_that_training_refuses(inspect, tmp_path):
    points, codes = toy_scene(np.random.default_rng(0))
    path = write_las(tmp_path / "a.las", points, np.where(np.arange(len(codes)) % 10 == 5, codes, 1))
    assert "The code 1 has 90.0% of the training labels" in inspect(path)
