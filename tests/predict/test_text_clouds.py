"""Headerless text under a suffix of its own, from training to prediction."""

import numpy as np
import pytest

from sparse_nonlocal.data import read_cloud
from tests.commands import TINY, metrics, on_objects, predict, snl, table
from tests.toy_data import toy_object, toy_scene

COLUMNS = ["data.suffixes=[.dat]", "data.text_fields=[point,y,x,z,label,intensity]"]


def write_scene(path, seed, labelled=True):
    points, codes = toy_scene(np.random.default_rng(seed))
    numbers = np.arange(len(codes))
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.column_stack([numbers, points[:, [1, 0, 2]], *([codes] if labelled else []), numbers % 50]))
    return points, codes


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root, run = tmp_path_factory.mktemp("text"), tmp_path_factory.mktemp("run")
    for seed, split in enumerate(["train", "val", "test"]):
        write_scene(root / split / "a.dat", seed)
    data = ["data=scenes", f"data.root={root}", "data.label_field=label", "data.features=[height,intensity]"]
    snl("train", *TINY, *data, *COLUMNS, "data.voxel_size=0.5", "train.epochs=1", f"output={run}")
    return run


def test_scenes_are_scored_by_the_named_label(run, tmp_path):
    snl("eval", f"checkpoint={run / 'best.pt'}", f"output={tmp_path}")
    assert metrics(tmp_path)["count"] == len(toy_scene(np.random.default_rng(2))[1])


def test_scenes_without_their_label_column_are_labelled(run, tmp_path):
    points, _ = write_scene(tmp_path / "new/b.dat", 3, labelled=False)
    predict(run, tmp_path / "new", tmp_path / "out", "data.suffixes=[.dat]", "format=ply")
    written = read_cloud(tmp_path / "out/b.ply")
    np.testing.assert_array_equal(written.points, points)
    np.testing.assert_array_equal(written.fields["intensity"], np.arange(len(points)) % 50)


@pytest.mark.slow
def test_objects_are_learned_and_classified(tmp_path):
    random = np.random.default_rng(0)
    for name in ("cube", "pole"):
        (folder := tmp_path / "data" / name).mkdir(parents=True)
        for number in range(4):
            points = toy_object(name, random)
            np.savetxt(folder / f"{number}.dat", np.column_stack([np.arange(len(points)), points]))
    columns = ["data.suffixes=[.dat]", "data.text_fields=[point,x,y,z]"]
    snl("train", *on_objects(tmp_path / "data"), *columns, "train.epochs=1", f"output={tmp_path / 'run'}")
    predict(tmp_path / "run", folder, tmp_path / "out", columns[0])
    assert [row["file"] for row in table(tmp_path / "out/predictions.csv")] == [f"{n}.dat" for n in range(4)]
