import numpy as np
import pytest

from sparse_nonlocal.report.suspects import find_suspects
from tests.commands import snl, table
from tests.toy_data import GROUND, ROOF, toy_scene, write_las


def test_places_are_apart_in_space_or_in_their_classes():
    places = np.array([[0, 0, 0], [1, 0, 0], [3, 0, 0], [20, 0, 0], [1, 0, 0]], float)
    labels = np.array([[0, 1], [0, 1], [0, 1], [0, 1], [0, 2]])
    found = find_suspects("a", np.arange(10, 15), places, labels, np.array([1, 1, 0.7, 0.9, 0.8]), list("xyz"))
    assert [tuple(suspect[1:5]) for suspect in found] == [(11, "x", "y", 3), (13, "x", "y", 1), (14, "x", "z", 1)]
    assert found[0].confidence == pytest.approx(0.9)


@pytest.mark.slow
def test_a_patch_of_wrong_labels_heads_the_list(scene_run, tmp_path):
    points, codes = toy_scene(np.random.default_rng(3))
    patch = (points[:, :2] < 2).all(1) & (codes == GROUND)
    write_las(tmp_path / "site/=a.las", points, np.where(patch, ROOF, codes))
    words = [f"checkpoint={scene_run / 'best.pt'}", f"data.root={tmp_path / 'site'}", "split=all"]
    snl("eval", *words, f"output={tmp_path / 'scores'}")
    first, *others = table(tmp_path / "scores/suspects.csv")
    assert (first["file"], first["label"], first["predicted"]) == ("'=a.las", "6", "2")
    assert int(first["points"]) == pytest.approx(patch.sum(), abs=3)
    row = int(first["row"])
    assert patch[row]
    np.testing.assert_allclose([float(first[axis]) for axis in "xyz"], points[row] + (600_000, 6_000_000, 0), 0, 1e-3)
    assert sum(int(other["points"]) for other in others) < 10
