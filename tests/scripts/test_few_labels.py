import laspy
import numpy as np
import pytest

from scripts import defaults_study
from scripts.few_labels import loop
from tests.commands import snl
from tests.toy_data import write_las


def test_the_simulated_user_labels_only_the_points_nearest_to_each_place(tmp_path):
    points, codes = np.arange(100)[:, None] * np.ones(3), np.tile([2, 6], 50)
    for name in ("train/a.las", "train/b.las", "val/c.las"):
        write_las(tmp_path / "halves" / name, points, codes)
    loop.write_labels(tmp_path / "halves", [("a.las", 50)], tmp_path / "few")
    first, second = (np.array(laspy.read(tmp_path / f"few/train/{name}.las").classification) for name in "ab")
    assert np.flatnonzero(first).tolist() == [48, 49, 50, 51, 52]
    np.testing.assert_array_equal(first[48:53], codes[48:53])
    assert not second.any()


@pytest.mark.slow
@pytest.mark.parametrize(("arm", "voxel_size"), [("old", "0.25"), ("new", "auto"), ("recipe", "0.2")])
def test_each_arm_of_the_defaults_study_has_its_own_settings(arm, voxel_size, tmp_path, capsys):
    snl("train", *defaults_study.Run("streets", arm, 0).settings(tmp_path), "--cfg", "job")
    assert f"voxel_size: {voxel_size}\n" in capsys.readouterr().out
