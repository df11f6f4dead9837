"""Inputs that are unlike the training data are corrected or refused, with no key set."""

from pathlib import Path

import laspy
import numpy as np
import pytest

from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.datasets import dataset_for
from sparse_nonlocal.data.datasets.base import TrainingData
from sparse_nonlocal.data.drift.fields import field_corrections
from sparse_nonlocal.data.drift.reference import Reference
from sparse_nonlocal.data.input_stats import extremes, field_stats
from sparse_nonlocal.data.transforms import UPRIGHT
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import Predictor
from tests.commands import TINY, metrics, on_objects, predict, refusal, snl, stored, table
from tests.toy_data import dataset_of, reader, toy_scene, write_las

RELEASED = Path(__file__).parents[1] / "release/runs_cfcfb88/scenes"
POINTS, CODES = toy_scene(np.random.default_rng(1))
INTENSITY, FOOT = np.arange(len(CODES)) % 100, 0.3048


def town(tallest=18, side=60, density=12):
    """Flat ground, with trees on half of it."""
    random = np.random.default_rng(0)
    points = random.uniform(0, 1, (density * side**2, 3)) * (side, side, 0.05)
    in_crown = (points[:, 0] < side / 2) & (random.random(len(points)) < 0.5)
    points[in_crown, 2] = random.uniform(3, tallest, in_crown.sum())
    return points


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """What a model that has learned from `town()` is given of a file, and the findings."""
    root = tmp_path_factory.mktemp("town")
    write_las(root / "train/a.laz", town(), np.full(len(town()), 2), crs="EPSG:2154")
    (example,) = dataset_of("scenes", root, label_field="classification").prepare(["train"]).split("train")
    traits = {name: [value, value] for name, value in example.stats.items()}

    def prepare(points, crs=None, inherited=(), **given):
        settings = dataset_of("scenes", root, **dict(inherited), **given).settings
        known = {name: values for name, values in traits.items() if not (inherited and name == "unit")}
        scenes = dataset_for(settings, {"unit": 1.0}, TrainingData({"ground": [2]}, Reference(known, {}, tuple(given))))
        found = reader(scenes).prepare_file(
            write_las(root / "new.laz", points, np.ones(len(points), int), (0, 0, 0), crs)
        )
        return np.ptp(found.cloud.points, axis=0).round().tolist(), [f.cause for f in found.notes.findings]

    return prepare


@pytest.mark.parametrize("axis", ["x", "y"])
def test_another_up_axis_is_corrected_unless_the_user_insists(prepared, axis):
    points = town() @ UPRIGHT[axis].T
    assert prepared(points) == ([60, 60, 18], ["up_axis"])
    assert prepared(points, crs="EPSG:2154+5720")[0][2] == prepared(points, up_axis="z", unit="m")[0][2] == 60


@pytest.mark.parametrize("axis", ["-y", "-z"])
def test_an_axis_is_never_reversed_unasked(prepared, axis):
    points = town(side=30)
    points[:, 2] = np.where(np.arange(len(points)) % 3, points[:, 2], points[:, 1] % 7 * np.arange(len(points)) % 9)
    with pytest.raises(UserError, match=f"as in data.up_axis={axis}"):
        prepared(points @ UPRIGHT[axis].T)


def test_georeferenced_crowns_without_their_ground_stay_upright(prepared):
    points = town(side=30) * [1, 1, 0] + [150_000, 490_000, 20]
    points[::2, 2] -= np.random.default_rng(1).uniform(0, 15, len(points[::2]))
    assert prepared(points)[1] == []


def test_heavy_noise_is_not_taken_for_feet_or_another_axis(prepared):
    noise = np.random.default_rng(1).uniform((0, 0, -60), (60, 60, 200), (3000, 3))
    assert prepared(np.vstack([town(), noise]))[1] == []


def test_heights_in_metres_under_a_crs_in_feet_are_refused(prepared):
    with pytest.raises(UserError, match="heights may be in metres"):
        prepared(town() / [FOOT, FOOT, 1], crs="EPSG:2263")
    assert prepared(town() / FOOT, crs="EPSG:2263") == ([60, 60, 18], [])


def test_a_surface_that_could_face_either_way_is_refused(prepared):
    bare = town(tallest=3)[town(tallest=3)[:, 2] < 1]
    with pytest.raises(UserError, match=r"up axis seems to be y or -y.*data\.up_axis=y"):
        prepared(bare @ UPRIGHT["y"].T)


@pytest.mark.slow
def test_feet_are_corrected_on_clear_evidence_and_otherwise_refused(prepared):
    assert prepared(town() / FOOT) == ([60, 60, 18], ["unit"])
    with pytest.raises(UserError, match=r"data\.unit=ft or data\.unit=m"):
        prepared(town(tallest=10) / FOOT)
    with pytest.raises(UserError, match=r"data\.z_unit=ft or data\.z_unit=m"):
        prepared(town() / [1, 1, FOOT], crs="EPSG:2154")
    with pytest.raises(UserError, match=r"data\.z_unit=ft or data\.z_unit=m"):  # low, but as rough as feet make it
        prepared(town(tallest=10) / [1, 1, FOOT])
    assert prepared(town() / [1, 1, FOOT], z_unit="ft") == ([60, 60, 18], [])
    assert prepared(town(tallest=60), z_unit="m") == prepared(town(tallest=60), crs="EPSG:2154+5720") == ([60] * 3, [])


def test_a_sparse_or_tall_scene_in_metres_is_not_taken_for_feet(prepared):
    assert prepared(town(density=1)) == ([60, 60, 18], ["density"])
    assert prepared(town(tallest=40)) == ([60, 60, 40], [])


def test_a_files_crs_wins_over_the_training_runs_settings(prepared):
    assert prepared(town(), "EPSG:2154", inherited={"unit": "ft"})[0] == [60, 60, 18]


@pytest.mark.slow
def test_no_real_tile_raises_a_false_alarm(shared_data):
    scenes = dataset_of("scenes", shared_data / "lidarhd", label_field="classification")
    examples = scenes.prepare(["train", "val"]).split("train", "val")
    check = Reference(extremes(example.stats for example in examples), {})
    steps = dataset_for(scenes.settings, {"unit": 1.0}, TrainingData({}, check)).steps
    paths = sorted((shared_data / "airborne").glob("*/*/*"))
    causes = {
        f.cause for path in paths for f in steps.inspect(steps.read_clean(path), steps.georeference(path)).findings
    }
    assert (len(paths) > 80, causes) == (True, {"density"})


@pytest.mark.slow
@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("changed", [14 * INTENSITY, INTENSITY / 99, INTENSITY / 5 - 25], ids=["gain", "unit", "dB"])
def test_intensity_on_another_scale_gives_the_clean_files_answer(scene_run, released, changed):
    checkpoint = (RELEASED if released else scene_run) / "best.pt"
    clean = Predictor(checkpoint).prediction(Cloud(POINTS, {"intensity": INTENSITY}))
    with pytest.warns(UserWarning, match="is corrected: its intensity runs from"):
        found = Predictor(checkpoint).prediction(Cloud(POINTS, {"intensity": changed}))
    np.testing.assert_allclose(found.probabilities, clean.probabilities, atol=0.005)
    with pytest.warns(UserWarning, match="is unlike the training data"):
        insisted = Predictor(checkpoint, data={"field_scale": {"intensity": 1}}).prediction(
            Cloud(POINTS, {"intensity": changed})
        )
    assert np.abs(insisted.probabilities - clean.probabilities).max() > 0.005


@pytest.mark.parametrize(
    ("field", "factor", "correction"),
    [
        ("red", 257, 1 / 257),
        ("red", 1 / 255, 255),
        ("red", 1 / 3, None),
        ("red", 16, 1 / 16),
        ("number_of_returns", 3, None),
    ],
)
def test_only_what_depends_on_the_sensor_is_rescaled(field, factor, correction):
    def traits(values):
        return field_stats(Cloud(POINTS, {field: values}), [field])

    values = 100.0 + INTENSITY
    check = Reference({name: [v, v] for name, v in traits(values).items()}, {field: [values.mean(), values.std()]})
    rescalings, (finding,) = field_corrections(
        check, traits(factor * values), dataset_of("scenes", ".", features=[field]).settings
    )
    assert rescalings == ({field: pytest.approx((correction, 0), rel=1e-4)} if correction else {})
    assert finding.outcome == ("corrected" if correction else "unlike")


def test_an_objects_colour_depth_is_corrected(tmp_path):
    random = np.random.default_rng(0)
    for name in ("a/0", "a/1", "b/0", "b/1"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.savez(tmp_path / name, points=random.normal(size=(50, 3)), red=random.integers(0, 256, 50))
    snl("train", *on_objects(tmp_path), "data.features=[red]", "train.epochs=1", f"output={tmp_path / 'run'}")
    predictor, red = Predictor(tmp_path / "run/best.pt"), random.integers(0, 256, len(POINTS))
    with pytest.warns(UserWarning, match="its red runs from"):
        deep = predictor.classify(Cloud(POINTS, {"red": 257 * red}))
    assert deep == pytest.approx(predictor.classify(Cloud(POINTS, {"red": red})), abs=1e-5)


def test_a_blank_field_counts_as_missing(scene_run):
    with pytest.warns(UserWarning, match="The training mean stands in"):
        blank, missing = (
            Predictor(scene_run / "best.pt").prediction(Cloud(POINTS, {"intensity": np.full(len(POINTS), value)}))
            for value in (0, np.nan)
        )
    np.testing.assert_array_equal(blank.probabilities, missing.probabilities)


@pytest.mark.slow
def test_each_cause_is_told_once_and_each_input_is_listed(scene_run, tmp_path, capsys):
    for name, intensity in {"a": INTENSITY, "b": 14 * INTENSITY, "c": 14 * INTENSITY, "d": 0 * INTENSITY}.items():
        write_las(tmp_path / f"in/{name}.laz", POINTS[10:], CODES[10:], intensity=intensity[10:])
    snl(
        "eval",
        f"checkpoint={scene_run / 'best.pt'}",
        f"data.root={tmp_path / 'in'}",
        "split=all",
        f"output={tmp_path / 'scores'}",
    )
    out, warnings = capsys.readouterr()
    assert (out.count("is corrected"), warnings.count("is unlike"), "2 files corrected" in out) == (1, 1, True)
    found = metrics(tmp_path / "scores")["inputs"]
    assert {name: line.partition(":")[0] for name, (line,) in found.items()} == {
        "b.laz": "corrected",
        "c.laz": "corrected",
        "d.laz": "unlike",
    }
    scores = {row["file"]: row["miou"] for row in table(tmp_path / "scores/files.csv")}
    assert scores["a.laz"] == scores["b.laz"]

    write_las(tmp_path / "in/e.laz", POINTS * [1, 1, 15], CODES)
    words = [f"checkpoint={scene_run / 'best.pt'}", f"input={tmp_path / 'in'}", f"output={tmp_path / 'out'}"]
    assert "data.z_unit=ft" in refusal("predict", *words)
    rows = table(tmp_path / "out/snl-predict.csv")
    assert [row["status"] for row in rows] == ["ok", "corrected", "corrected", "unlike", "refused"]
    assert rows[1]["found_and_done"] == found["b.laz"][0]
    np.testing.assert_array_equal(*(laspy.read(tmp_path / f"out/{name}.laz").classification for name in "ab"))
    predict(scene_run, tmp_path / "in/e.laz", tmp_path / "out", "data.z_unit=m")
    assert [row["status"] for row in table(tmp_path / "out/snl-predict.csv")][3:] == ["unlike", "ok"]


@pytest.mark.slow
def test_training_on_scenes_that_lie_on_their_side_is_refused(tmp_path):
    points = town(side=30)
    write_las(tmp_path / "train/a.laz", points @ UPRIGHT["y"].T, np.where(points[:, 2] > 1, 5, 2))
    words = [*TINY, "data=scenes", f"data.root={tmp_path}", "data.label_field=classification", "train.epochs=1"]
    assert "as in data.up_axis=y" in refusal("train", *words, f"output={tmp_path / 'refused'}")
    snl("train", *words, "data.up_axis=z", f"output={tmp_path / 'insisted'}")
    for name in "bcd":
        write_las(tmp_path / f"train/{name}.laz", points, np.where(points[:, 2] > 1, 5, 2))
    assert "train/a.laz seems to have y up" in refusal(
        "train", *words, "data.test_fraction=0", f"output={tmp_path / 'one'}"
    )


def test_the_models_unit_is_that_of_most_training_files(tmp_path):
    for name, crs in {"a": "EPSG:2263", "b": "EPSG:2154", "c": "EPSG:2154"}.items():
        write_las(tmp_path / f"train/{name}.laz", POINTS, CODES, crs=crs)
    assert dataset_of("scenes", tmp_path, val_fraction=0, test_fraction=0).preparation == {"unit": 1}


def test_the_predictor_tells_every_correction(scene_run):
    predictor = Predictor(scene_run / "best.pt")
    with pytest.warns(UserWarning, match="is corrected") as caught:
        [predictor.segment(Cloud(POINTS, {"intensity": gain * INTENSITY})) for gain in (14, 600)]
    assert len(caught) == 2


def test_a_users_own_table_is_not_replaced(scene_run, scenes, tmp_path):
    (tmp_path / "snl-predict.csv").write_text("precious")
    assert "would be lost" in refusal(
        "predict", f"checkpoint={scene_run / 'best.pt'}", f"input={scenes}", f"output={tmp_path}"
    )


def test_fine_tuning_on_another_scale_standardizes_anew(scene_run, tmp_path):
    write_las(tmp_path / "train/a.laz", POINTS, CODES, intensity=600 * INTENSITY)
    snl(
        "train",
        f"init_from={scene_run / 'best.pt'}",
        f"data.root={tmp_path}",
        "train.epochs=1",
        f"output={tmp_path / 'run'}",
    )
    mean, _ = stored(tmp_path / "run/last.pt")["field_statistics"]["intensity"]
    assert mean == pytest.approx(600 * INTENSITY.mean(), rel=0.01)
