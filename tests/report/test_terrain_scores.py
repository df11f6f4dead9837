import laspy
import numpy as np
import pytest

from scripts.survey.references import read_site, site_scores
from sparse_nonlocal.report import terrain
from sparse_nonlocal.report.terrain import ground_scores, terrain_counts
from tests.commands import metrics, predict, snl, table
from tests.toy_data import toy_scene, write_las


def test_the_errors_of_a_case_worked_by_hand():
    # 30 objects of which 3 pass for ground, 70 ground points of which 14 are missed, and 4 squares that are 0.5 m off.
    scores = ground_scores(np.array([27, 3, 14, 56, 4, 1]))
    assert scores == {"type_1_error": 0.2, "type_2_error": 0.1, "ground_error": 0.17, "terrain_rmse": 0.5}
    assert set(ground_scores(np.zeros(6)).values()) == {None}


@pytest.mark.parametrize("tile", [1_000_000, 500])
def test_a_roof_that_is_taken_for_ground_counts_once_for_each_square_metre(monkeypatch, tile):
    monkeypatch.setattr(terrain, "_TILE_SQUARES", tile)
    monkeypatch.setattr(terrain, "_OVERLAP", 12)
    points = np.mgrid[0.25:40:0.5, 0.25:40:0.5, :1].reshape(3, -1).T
    is_roof = (abs(points[:, :2] - 20) < 5).all(1)
    points[:, 2] = 0.3 * points[:, 0] + 4 * is_roof
    assert terrain_counts(points, ~is_roof, np.ones(len(points), bool)) == pytest.approx([1600, 100 * 4**2])
    assert terrain_counts(points, ~is_roof, np.zeros(len(points), bool)).tolist() == [0, 0]


def test_snl_eval_agrees_with_the_scores_of_the_labelled_copy(scene_run, tmp_path, capsys):
    points, codes = toy_scene(np.random.default_rng(5))
    codes[(codes == 6) & (points[:, 0] < np.median(points[codes == 6, 0]))] = 2  # so that the model is wrong
    codes[(points[:, 1] < 1) | (codes == 7)] = 6
    write_las(tmp_path / "site/a.las", points, codes)
    predict(scene_run, tmp_path / "site", tmp_path / "out")
    found = np.asarray(laspy.read(tmp_path / "out/a.las").classification)
    expected = site_scores(read_site(tmp_path / "site"), [found])

    snl("eval", f"checkpoint={scene_run}/best.pt", f"data.root={tmp_path}/site", "split=all", f"output={tmp_path}/eval")
    scores, (row,) = metrics(tmp_path / "eval"), table(tmp_path / "eval/files.csv")
    assert min(expected["type_1"], expected["type_2"]) > 5
    assert [100 * scores[f"type_{kind}_error"] for kind in (1, 2)] == pytest.approx(
        [expected["type_1"], expected["type_2"]]
    )
    assert scores["terrain_rmse"] == pytest.approx(float(row["terrain_rmse"]), abs=1e-3)
    assert scores["terrain_rmse"] == pytest.approx(expected["rmse"], rel=0.03)
    assert f"terrain RMSE {scores['terrain_rmse']:.3f} m" in capsys.readouterr().out
