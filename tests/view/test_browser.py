"""What the pages of snl-view show in a browser."""

import laspy
import numpy as np
import pyproj
import pytest

from sparse_nonlocal.predict import Predictor
from tests.commands import metrics, predict, snl
from tests.toy_data import GROUND, ROOF, toy_scene, write_las

pytestmark = pytest.mark.slow
BROWN, RED, BACKGROUND = (0xB5, 0x8A, 0x55), (0xD8, 0x41, 0x2F), (0x2E, 0x34, 0x3D)


def from_above(viewer):
    viewer.press("#shading")
    viewer.press("#top")


def test_classes_are_drawn_where_they_lie_and_can_be_hidden(view, tmp_path):
    points = np.random.default_rng(0).uniform(0, 1, (20_000, 3)) * (40, 40, 0.1)
    codes = np.where((points[:, :2] > 20).all(1), ROOF, GROUND)  # in the north-east
    viewer = view(write_las(tmp_path / "a.laz", points, codes))
    from_above(viewer)
    assert viewer.legend == {"2 ground": sum(codes == GROUND), "6 building": sum(codes == ROOF)}
    roof, ground = viewer.where(RED), viewer.where(BROWN)
    assert len(roof) / len(ground) == pytest.approx(1 / 3, abs=0.04)
    assert (np.sign(roof.mean(0) - ground.mean(0)) == [-1, 1]).all()

    viewer.press("text=6 building")
    assert (len(viewer.where(RED)), viewer.drawn) == (0, sum(codes == GROUND))
    viewer.choose("intensity")
    assert (viewer.pixels()[tuple(roof.mean(0).astype(int))] == BACKGROUND).all()
    assert viewer.pick(*roof.mean(0)) == {}
    viewer.press("text=Show all")
    assert viewer.drawn == len(points)


def test_millimetres_survive_at_utm_coordinates(view, tmp_path):
    """Stripes of 5 mm, where float32 has steps of 500 mm."""
    points = np.stack(np.meshgrid(np.arange(40), np.arange(40), 0), -1).reshape(-1, 3) / 1000
    codes = np.where(np.round(points[:, 1] * 1000) // 5 % 2, ROOF, GROUND)
    viewer = view(source := write_las(tmp_path / "a.las", points, codes, offset=(654_321, 6_543_210, 300)))
    from_above(viewer)
    red = viewer.where(RED)
    assert np.count_nonzero(np.diff(np.unique(red[:, 0])) > 15) == 3
    picked = viewer.pick(*red[len(red) // 3])
    exact = laspy.read(source).xyz[int(picked["row"])]
    assert [float(picked[axis]) for axis in "xyz"] == exact.round(3).tolist()


def test_degrees_are_drawn_in_true_proportions(view, tmp_path):
    square = np.random.default_rng(0).uniform(0, 100, (5000, 2)) + np.array([500_000, 6_650_000])  # at 60 degrees north
    header = laspy.LasHeader(point_format=6)
    header.add_crs(pyproj.CRS(4326))
    header.scales, header.offsets = np.array([1e-8, 1e-8, 0.01]), np.array([15.0, 60, 0])
    las = laspy.LasData(header)
    las.x, las.y = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform(*square.T)
    las.z = np.zeros(5000)
    las.write(tmp_path / "a.las")
    from_above(viewer := view(tmp_path / "a.las"))
    height, width = np.ptp(np.argwhere((viewer.pixels() != BACKGROUND).any(2)), axis=0)
    assert width / height == pytest.approx(1, abs=0.03)


def test_results_agree_with_the_other_commands(view, scene_run, scenes, tmp_path):
    snl("eval", checkpoint := f"checkpoint={scene_run / 'best.pt'}", f"output={tmp_path / 'scores'}")
    scores, source = metrics(tmp_path / "scores"), scenes / "test/d.laz"
    viewer = view(source, checkpoint, "attention_point=20")
    assert viewer.layers[:4] == ["prediction", "truth", "errors", "confidence"]
    result = Predictor(scene_run / "best.pt").prediction(source)
    counts = {int(name.split()[0]): count for name, count in viewer.legend.items()}
    assert counts == dict(zip(*np.unique(result.codes, return_counts=True), strict=True))
    viewer.choose("errors")
    assert viewer.legend["right"] == round(scores["accuracy"] * scores["count"])
    assert viewer.legend["not scored"] == len(result.codes) - scores["count"]

    viewer.choose(next(name for name in viewer.layers if name.startswith("attention")))
    viewer.press("#top")
    picked = viewer.pick(*viewer.where((255, 0x20, 0x20)).mean(0))
    row, points = int(picked["row"]), laspy.read(source).xyz
    assert np.linalg.norm((points[row] - points[20])[:2]) < 1
    assert float(picked["confidence"]) == pytest.approx(result.confidence[row], abs=1e-6)


def test_neither_a_raw_tile_nor_a_prediction_counts_as_truth(view, scene_run, scenes, tmp_path):
    points, codes = toy_scene(np.random.default_rng(1))
    assert "errors" not in view(write_las(tmp_path / "raw.laz", points, 0 * codes + 1), "checkpoint=airborne").layers
    predict(scene_run, scenes / "test/d.laz", tmp_path / "out")
    viewer = view(tmp_path / "out/d.laz", f"checkpoint={scene_run / 'best.pt'}")
    assert "errors" not in viewer.layers
    assert "written by snl-predict" in viewer.page.inner_text("#notes")


def test_an_object_gets_its_likeliest_classes(view, object_run, objects):
    source = min(objects.rglob("test/0.xyz"))
    name, probability = next(iter(Predictor(object_run / "best.pt").classify(source).items()))
    viewer = view(source, f"checkpoint={object_run / 'best.pt'}")
    assert f"Prediction: {name} ({probability:.1%})" in viewer.page.inner_text("#notes")
    assert viewer.layers[0].startswith("attention")


def test_names_stay_text(view, tmp_path):
    field, name = "</script><img/src=x/onerror=alert(1)>", "<!--$title<b>&amp;ü.csv"
    rows = np.random.default_rng(0).random((50, 4))
    np.savetxt(tmp_path / name, rows, delimiter=",", header=f"x,y,z,{field}", comments="")
    viewer = view(tmp_path / name)
    assert (viewer.page.title(), viewer.page.inner_text("h1"), viewer.layers) == (name, name, ["height", field])


def test_a_large_cloud_is_thinned_and_says_so(view, tmp_path):
    points = np.random.default_rng(0).random((5000, 3)) + 100
    points[:3], points[3:20] = np.nan, 0
    np.save(tmp_path / "a.npy", points)
    np.savetxt(tmp_path / "a.labels", np.arange(5000) % 2, "%d")
    viewer = view(tmp_path / "a.npy", "max_points=1000")
    notes = viewer.page.inner_text("#notes")
    assert "20 rows are not shown" in notes
    assert "a random 1,000 of its 4,980 points" in notes
    assert (viewer.drawn, viewer.legend) == (1000, {"0": 2500, "1": 2500})


@pytest.mark.parametrize("top", [1, 255, 65_535])
def test_colours_of_any_depth(view, tmp_path, top):
    points = np.random.default_rng(0).random((200, 3))
    colours = np.where(points[:, :1] > 0.5, [top, 0, 0], [0, top / 5, top])
    np.savetxt(tmp_path / "a.csv", np.hstack([points, colours]), delimiter=",", header="x,y,z,r,g,b", comments="")
    viewer = view(tmp_path / "a.csv")
    assert len(viewer.where((255, 0, 0))) > 100 < len(viewer.where((0, 51, 255)))


def test_a_single_point(view, tmp_path):
    (tmp_path / "a.xyz").write_text("1 2 3\n")
    viewer = view(tmp_path / "a.xyz")
    assert viewer.pick(250, 260) == {"row": "0", "x": "1", "y": "2", "z": "3", "height": "3"}
