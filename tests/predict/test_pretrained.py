"""The shipped model on a synthetic village, through the commands of docs/airborne.md, and on real validation sites."""

import json
import re
import shlex
from pathlib import Path

import laspy
import numpy as np
import pytest

from scripts.survey.ground import model_codes, smrf_codes
from scripts.survey.references import read_site, site_scores
from sparse_nonlocal import pretrained
from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.data import Cloud, read_cloud
from sparse_nonlocal.predict import Predictor
from tests.commands import metrics, refusal, snl, table
from tests.outside import pdal, pdal_read
from tests.toy_data import write_las

GUIDE = (Path(__file__).parents[2] / "docs/airborne.md").read_text()
FOOT = 1200 / 3937


def terrain(x, y):
    return 300 + 0.15 * x + 2 * np.sin(y / 20)


def village(side=100, density=8.0, hall=14):
    """A slope with a flat-roofed building in its middle and ten trees along one edge. The true codes have no bands."""
    random = np.random.default_rng(0)
    x, y = random.uniform(0, side, (2, int(density * side**2)))
    z, codes = terrain(x, y), np.full(len(x), 2)
    is_roof = (abs(x - side / 2) < hall / 2) & (abs(y - side / 2) < hall / 2)
    z[is_roof], codes[is_roof] = z[is_roof].max() + 6, 6
    from_trunk = np.hypot(x % (side / 10) - side / 20, y - 10)
    is_tree = (from_trunk < 4) & (random.random(len(x)) < 0.7)
    z[is_tree] += (14 - from_trunk[is_tree] ** 2 / 3) * random.uniform(0.5, 1, is_tree.sum())
    codes[is_tree] = 5
    return np.column_stack([x, y, z + random.normal(0, 0.02, len(z))]).round(3), codes


def recalls(found, true):
    return [(found[true == code] == code).mean() for code in np.unique(true)]


@pytest.fixture(scope="module")
def predictor():
    return Predictor("airborne", device="cpu")


def test_the_weights_are_small_and_private():
    path = pretrained.FOLDER / "airborne.pt"
    checkpoint, content = load_checkpoint(path), path.read_bytes()
    assert len(content) <= 10**7
    assert (checkpoint.training, checkpoint.digests, checkpoint.config.data.root) == (None, {}, None)
    assert "/" not in checkpoint.config.model_dump_json()


@pytest.mark.slow
@pytest.mark.parametrize(("side", "density"), [(300, 0.2), (120, 2), (50, 100)])
def test_x_y_and_z_are_enough_at_any_density(predictor, side, density):
    points, codes = village(side, density)
    assert min(recalls(predictor.segment(Cloud(points)), codes)) > 0.9


@pytest.mark.slow
def test_no_speck_of_a_wide_roof_is_ground(predictor):
    points, codes = village(side=260, density=1.5, hall=150)
    found = predictor.segment(Cloud(points))
    assert (np.count_nonzero(found[codes == 6] == 2), min(recalls(found, codes)) > 0.95) == (0, True)


@pytest.mark.slow
def test_noise_is_marked_and_leaves_the_terrain_alone(predictor):
    points, codes = village(side=70)
    low, high = np.flatnonzero(codes == 2)[:40].reshape(2, -1)
    points[low, 2] -= np.linspace(2, 30, len(low))
    points[high[:3], 2] += 80
    result = predictor.prediction(Cloud(points), height_above_ground=True)
    assert (set(result.codes[low]), set(result.codes[high[:3]])) == ({7}, {18})
    np.testing.assert_allclose(result.height_above_ground[low], -np.linspace(2, 30, len(low)), atol=0.15)


@pytest.mark.slow
def test_bands_are_in_metres_and_heights_in_the_files_unit(tmp_path):
    points, codes = village(side=70)
    write_las(tmp_path / "a.las", points / FOOT, 0 * codes, crs="EPSG:2263+6360", offset=(10**6, 2 * 10**5, 0))
    words = "checkpoint=airborne", f"input={tmp_path}/a.las", "height_above_ground=true", "paint=true"
    snl("predict", *words, f"output={tmp_path}/out", "data.vegetation_heights=[7,10]")
    fields = read_cloud(tmp_path / "out/a.las").fields
    found, heights = fields["classification"], fields["heightaboveground"] * FOOT
    assert np.percentile(abs(heights - points[:, 2] + terrain(*points.T[:2])), 99) < 0.15
    is_vegetation = np.isin(found, [3, 4, 5])
    np.testing.assert_array_equal(found[is_vegetation], 3 + np.digitize(heights[is_vegetation], [7, 10]))
    assert len({green for code in (3, 4, 5) for green in fields["green"][found == code]}) == 3


@pytest.mark.slow
@pytest.mark.parametrize("borders", [[55], [30, 48]], ids=["near the eaves", "a tile wholly on the roof"])
def test_heights_have_no_seam_where_a_border_cuts_a_wide_roof(tmp_path, borders):
    x, y = np.random.default_rng(0).uniform(0, [[100], [40]], (2, 16_000))
    heights = np.where((x > 20) & (x < 60), 25 - 0.3 * x, 0)
    points, tile = np.column_stack([x, y, 100 + 0.3 * x + heights]), np.digitize(x, borders)
    for number in np.unique(tile):
        write_las(tmp_path / f"in/{number}.las", points[tile == number], 0 * tile[tile == number], crs="EPSG:25832")
    snl("predict", "checkpoint=airborne", f"input={tmp_path}/in", f"output={tmp_path}/out", "height_above_ground=true")
    for number in np.unique(tile):
        found = laspy.read(tmp_path / f"out/{number}.las").HeightAboveGround
        np.testing.assert_allclose(found, heights[tile == number], atol=1)  # The terrain is unseen for 40 m.


@pytest.mark.parametrize("count", [1, 3, 40])
def test_a_few_points_are_labelled(predictor, count, recwarn):
    result = predictor.prediction(Cloud(village(side=10)[0][:count]), height_above_ground=True)
    assert set(result.codes) <= {1, 2, 3, 4, 5, 6}
    assert np.isnan(result.height_above_ground).all() == (2 not in result.codes)


def test_wrong_requests_are_named(object_run, scene_run, scenes, tmp_path):
    words = f"input={scenes}/test", f"output={tmp_path}"
    assert "The pretrained ones are: airborne" in refusal("predict", "checkpoint=airbourne", *words)
    assert "two heights" in refusal("predict", "checkpoint=airborne", *words, "data.vegetation_heights=[5,1]")
    assert "3, 4 and 5" in refusal(
        "predict", f"checkpoint={scene_run}/best.pt", *words, "data.vegetation_heights=[1,2]"
    )
    assert "ground" in refusal("predict", f"checkpoint={object_run}/best.pt", *words, "height_above_ground=true")


def test_tiles_without_labels_cannot_be_scored(tmp_path):
    points, codes = village(side=20)
    write_las(tmp_path / "raw/a.laz", points, 0 * codes)
    words = "checkpoint=airborne", f"data.root={tmp_path}/raw", f"output={tmp_path}/out"
    assert "has a known label" in refusal("eval", *words)


@pytest.mark.slow
def test_default_results_go_to_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(pretrained.FOLDER.iterdir())
    write_las(Path("airborne/a.laz"), *village(side=40))
    snl("eval", "checkpoint=airborne", "data.root=airborne")
    # Tracing a network of this size takes over a minute, and tests/export covers it.
    monkeypatch.setattr("sparse_nonlocal.export.checkpoints.export_onnx", lambda _, path, *a, **k: path.touch() or 0)
    snl("export", "checkpoint=airborne")
    assert {path.name for path in tmp_path.iterdir()} == {"airborne", "eval_all_airborne", "airborne.onnx"}
    assert set(pretrained.FOLDER.iterdir()) == before


@pytest.mark.slow
def test_the_guide_leads_from_raw_tiles_to_a_terrain_geotiff(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    points, codes = village()
    halves = {"a": points[:, 0] < 50, "b": points[:, 0] >= 50}  # which cuts the building in two
    for name, rows in halves.items():
        write_las(Path(f"tiles/{name}.laz"), points[rows], 0 * codes[rows], crs="EPSG:25832")
        write_las(Path(f"reference/{name}.laz"), points[rows], codes[rows], crs="EPSG:25832")
    for line in "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL)).replace("\\\n", "").splitlines():
        program, *words = shlex.split(line)
        if program == "pdal":
            pdal(*(path for word in words for path in (sorted(Path().glob(word)) if "*" in word else [word])))
        else:
            snl(program.removeprefix("snl-"), *words)
    names = {}
    exec(re.search(r"```python\n(.*?)```", GUIDE, re.DOTALL)[1], names)
    assert 13 < names["tree_heights"].max() < 14.2

    found = np.zeros_like(codes)
    for name, rows in halves.items():
        found[rows] = laspy.read(f"labelled/{name}.laz").classification
    assert min(recalls(found, codes)) > 0.95
    assert {row["status"] for row in table(Path("labelled/snl-predict.csv"))} == {"ok"}
    assert "HeightAboveGround" in pdal_read(Path("labelled/a.laz"))[0]
    assert metrics(Path("checked"))["terrain_rmse"] < 0.05
    snl("train", "init_from=airborne", "data.root=reference", "train.epochs=1", "output=runs/tuned")
    assert load_checkpoint(Path("runs/tuned/best.pt")).classes == ["other", "ground", "vegetation", "building"]

    assert "25832" in json.dumps(json.loads(pdal("info", "--metadata", "terrain.tif"))["metadata"]["srs"])
    cells = pdal_read(Path("terrain.tif"))[0]
    x, y, z = cells["X"] - 600_000, cells["Y"] - 6_000_000, cells["band_1"]
    inner = (abs(x - 50) < 48) & (abs(y - 50) < 48)
    assert (inner.sum() > 9000, abs(z - terrain(x, y))[inner].max() < 0.3) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("site", ["fi_helsinki", "it_dolomites"])
def test_it_beats_smrf_by_a_third_on_real_validation_sites(predictor, shared_data, tmp_path, site):
    pdal("--version")
    tiles = read_site(shared_data / "airborne/val" / site)
    ours = site_scores(tiles, [model_codes(tile, tmp_path, predictor) for tile in tiles])
    smrf = site_scores(tiles, [smrf_codes(tile, tmp_path) for tile in tiles])
    assert [ours[key] < smrf[key] * 2 / 3 for key in ("error", "rmse")] == [True, True]
