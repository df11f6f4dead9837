import shutil

import numpy as np
import pytest

import sparse_nonlocal
from sparse_nonlocal.config.commands import InspectConfig
from sparse_nonlocal.data import Cloud, read_cloud
from sparse_nonlocal.data.annotations import known_values
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.inspection.recognition import recognize
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.tasks.regression.meter import error_sums, regression_scores
from sparse_nonlocal.tasks.regression.trend import STATISTICS, fit_trend, log_lengths
from sparse_nonlocal.utils.spreadsheet import write_csv
from tests.commands import TINY, metrics, on_domes, predict, refusal, snl, stored, table
from tests.toy_data import toy_domes, write_boxes, write_las

NAN = float("nan")


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    root = tmp_path_factory.mktemp("boxes")
    rows = write_boxes(root, 61)
    write_csv(root / "sizes.csv", [["file", "volume", "height"], *rows[:59], [*rows[59][:2], ""]])
    return root


def on_boxes(root):
    return [*TINY, "data=folder", "task=regression", f"data.root={root}", "data.voxel_size=0.3", "optim.lr=0.01"]


@pytest.fixture(scope="module")
def box_run(boxes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("box_run")
    snl("train", *on_boxes(boxes), "train.epochs=20", "train.validate_every=10", f"output={folder}")
    return folder


@pytest.mark.parametrize("offset", [0, 1e9])
def test_scores_pool_files_as_worked_out_by_hand(offset):
    files = [([1, 2, NAN], [2, 2, 50]), ([3, 6], [1, 6]), ([NAN], [0])]
    sums = np.array([error_sums(np.array(true) + offset, np.array(found) + offset) for true, found in files])
    expected = {"mae": 3 / 4, "rmse": (5 / 4) ** 0.5, "r2": 1 - 5 / 14, "bias": -1 / 4, "count": 4}
    assert regression_scores(sums) == pytest.approx(expected)


def test_r2_is_undefined_for_equal_values():
    assert regression_scores(error_sums(np.full(7, 0.1), np.zeros(7))[None])["r2"] is None


@pytest.mark.parametrize(
    ("values", "expected"),
    [([3, -9999, np.inf, -3.4e38], [3, NAN, NAN, NAN]), ([-990, -999, -9999], [-990, -999, NAN]), ([-9999], [NAN])],
)
def test_no_data_codes_are_missing_unless_they_lie_among_the_values(values, expected):
    np.testing.assert_array_equal(known_values(np.array(values)), expected)


@pytest.mark.slow
def test_points_are_scored_and_written_in_their_own_units(domes, tmp_path):
    run = tmp_path / "run"
    snl(
        "train",
        *on_domes(domes),
        "data.target_field=[depth,speed]",
        "train.steps=150",
        "train.validate_every=99",
        f"output={run}",
    )
    assert stored(run / "best.pt")["config"]["data"]["augment"] == []
    snl("eval", f"checkpoint={run / 'best.pt'}")
    predict(run, domes / "test", tmp_path / "found")
    clouds = [read_cloud(path) for path in (tmp_path / "found").glob("*.laz")]
    for name, scores in metrics(run / "eval_test")["per_target"].items():
        true, found = (np.concatenate([c.fields[key] for c in clouds]) for key in (name, f"predicted_{name}"))
        true, errors = true[true > -9999], (found - true)[true > -9999]
        expected = {
            "mae": abs(errors).mean(),
            "rmse": np.mean(errors**2) ** 0.5,
            "r2": 1 - np.mean(errors**2) / true.var(),
        }
        assert {key: scores[key] for key in expected} == pytest.approx(expected, rel=1e-3)
        assert (scores["count"], scores["r2"] > 0.9) == (len(true), True)
    assert (run / "eval_test" / "scatter.png").stat().st_size > 10_000

    snl("view", f"checkpoint={run / 'best.pt'}", f"input={domes / 'val' / '4.laz'}", f"output={tmp_path / 'a.html'}")
    assert '"error of depth"' in (tmp_path / "a.html").read_text()


@pytest.mark.slow
def test_a_large_offset_costs_a_target_no_digits(tmp_path):
    found = {}
    for offset in (0, 1.7e9):
        root, run = tmp_path / f"data{offset}", tmp_path / f"run{offset}"
        for seed, split in enumerate(["train", "val"]):
            points, codes, _ = toy_domes(np.random.default_rng(seed))
            write_las(root / split / "a.laz", points, codes, stamp=offset + 50 * points[:, 2].astype(float))
        snl("train", *on_domes(root), "data.target_field=stamp", "train.steps=3", f"output={run}")
        predict(run, root / "val", run / "found")
        found[offset] = read_cloud(run / "found/a.laz").fields["predicted_stamp"] - offset, metrics(run)["mae"]
    np.testing.assert_allclose(found[1.7e9][0], found[0][0], atol=1e-2)
    assert found[1.7e9][1] == pytest.approx(found[0][1], rel=1e-3)


@pytest.mark.slow
def test_the_table_of_targets_is_not_taken_for_a_cloud(box_run, boxes, tmp_path):
    predict(box_run, boxes, tmp_path / "found")
    assert len(table(tmp_path / "found" / "predictions.csv")) == 61
    snl("inspect", f"input={boxes}", f"output={tmp_path / 'boxes.yaml'}")
    snl("train", f"config={tmp_path / 'boxes.yaml'}", *TINY, "train.steps=1", f"output={tmp_path / 'run'}")
    assert list(metrics(tmp_path / "run")["per_target"]) == ["volume", "height"]


def test_an_index_beside_labelled_scenes_is_no_table_of_targets(tmp_path):
    for name in "ab":
        write_las(tmp_path / f"tiles/{name}.laz", *toy_domes(np.random.default_rng(0))[:2])
    write_csv(tmp_path / "tiles/index.csv", [["file", "year"], ["a.laz", 2020], ["b.laz", 2021]])
    situation = recognize(
        InspectConfig(input=str(tmp_path / "tiles"), kind="auto", data={}, output=None, overwrite=False)
    )[1]
    assert situation.config.data.kind == "scenes"


@pytest.mark.slow
def test_a_volume_is_learned_though_objects_are_normalized(box_run, boxes, tmp_path):
    config = stored(box_run / "best.pt")["config"]["data"]
    assert [entry["_target_"].rpartition(".")[2] for entry in config["augment"]] == ["Shift"]
    rows = write_boxes(tmp_path / "new", 30, seed=1)
    predict(box_run, tmp_path / "new", tmp_path / "found")
    found = {row["file"]: float(row["predicted_volume"]) for row in table(tmp_path / "found" / "predictions.csv")}
    errors = np.array([found[name] - volume for name, volume, _ in rows])
    assert np.mean(errors**2) < 0.1 * np.var([volume for _, volume, _ in rows])

    # These files have the names of the training files, so the run's own table must not be used for them.
    words = [f"checkpoint={box_run / 'best.pt'}", f"data.root={tmp_path / 'new'}", "split=all"]
    assert "data.target_table" in refusal("eval", *words)
    write_csv(tmp_path / "new" / "true.csv", [["Height", "File", "Volume"], *([h, name, v] for name, v, h in rows)])
    snl("eval", *words, f"output={tmp_path / 'scores'}")
    assert metrics(tmp_path / "scores")["per_target"]["volume"]["mae"] == pytest.approx(abs(errors).mean(), rel=1e-4)
    listed = {row["file"]: float(row["predicted_volume"]) for row in table(tmp_path / "scores" / "files.csv")}
    assert listed == pytest.approx(found, rel=1e-4)

    with pytest.warns(UserWarning, match="same unit"):
        Predictor(box_run / "best.pt").predict(Cloud(read_cloud(boxes / "box0.xyz").points / 1000))


@pytest.mark.slow
def test_a_shared_checkpoint_names_no_table_and_a_report_gives_the_run_s_score(box_run, boxes, tmp_path):
    snl("export", f"checkpoint={box_run / 'best.pt'}", f"output={tmp_path / 'shared.pt'}")
    own, shared = (
        Predictor(path).predict(boxes / "box0.xyz") for path in (box_run / "best.pt", tmp_path / "shared.pt")
    )
    assert own == shared
    snl("report", f"runs={box_run}", "split=val", f"output={tmp_path / 'report'}")
    score = float(table(tmp_path / "report" / "report.csv")[0]["mean"])
    assert score == pytest.approx(metrics(box_run)["normalized_rmse"], rel=1e-4)


@pytest.mark.slow
def test_an_edited_table_stops_a_resume_and_fine_tuning_standardizes_anew(boxes, box_run, tmp_path):
    root = shutil.copytree(boxes, tmp_path / "boxes")
    snl("train", *on_boxes(root), "train.epochs=1", f"output={tmp_path / 'run'}")
    rows = [[row["file"], float(row["volume"]) / 1000, row["height"]] for row in table(root / "sizes.csv")]
    write_csv(root / "sizes.csv", [["file", "volume", "height"], *rows])
    assert "the values of box" in refusal("train", "resume=auto", "train.epochs=2", f"output={tmp_path / 'run'}")

    snl(
        "train",
        f"init_from={box_run / 'best.pt'}",
        f"data.root={root}",
        "train.epochs=1",
        f"output={tmp_path / 'tuned'}",
    )
    before, after = (stored(run / "best.pt")["field_statistics"] for run in (box_run, tmp_path / "tuned"))
    assert after["target.volume"] == pytest.approx(np.array(before["target.volume"]) / 1000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "names"), [(float, ["value"]), (lambda size: {"a": size, "b": NAN if size > 9 else 1}, ["a", "b"])]
)
def test_live_objects_have_numbers_as_labels(tmp_path, label, names):
    random = np.random.default_rng(0)
    pairs = [(random.random((80, 3)) * size, label(size)) for size in range(1, 13)]
    data = {"train": [*pairs, (pairs[0][0], None)], "val": pairs[:4]}
    run = sparse_nonlocal.train(
        *TINY, "task=regression", "train.epochs=1", "data.test_fraction=0", data=data, output=tmp_path / "run"
    )
    assert list(run.scores["per_target"]) == names
    assert stored(run.checkpoint)["field_statistics"][f"target.{names[0]}"] == pytest.approx([6.5, np.arange(12).std()])
    with pytest.raises(UserError, match="task=regression"):
        sparse_nonlocal.train(*TINY, data=pairs, output=tmp_path / "classes")


@pytest.mark.slow
def test_neither_a_target_nor_a_colour_scale_of_it_becomes_a_feature(tmp_path):
    points, codes, _ = toy_domes(np.random.default_rng(0), 20_000)
    (tmp_path / "in").mkdir()
    colours = np.round(points[:, :1] / 16 * [60, 30, 0])
    columns = np.column_stack([points, colours, points[:, 0] * 1.1, np.random.default_rng(0).random(len(codes))])
    np.savetxt(tmp_path / "in" / "a.txt", columns, header="x y z red green blue depth intensity", comments="")
    words = [
        *TINY,
        "data=scenes",
        f"data.root={tmp_path / 'in'}",
        "data.target_field=[depth,Intensity]",
        "train.steps=1",
    ]
    snl("train", *words, f"output={tmp_path / 'run'}")
    assert stored(tmp_path / "run" / "best.pt")["config"]["data"]["features"] == ["offset", "height"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["data.label_field=depth"], "task=regression"),
        (["task=regression"], "data.target_field=biomass"),
        (["data.target_field=mass"], "Set data.target_field"),
        (["data.target_field=depth", "loss=dice"], "computes its own loss"),
        (["data.target_field=depth", "data.features=[depth]"], "cannot be one of the features"),
    ],
)
def test_mistakes_are_named(tmp_path, words, message):
    points, codes, _ = toy_domes(np.random.default_rng(0))
    write_las(tmp_path / "in" / "a.laz", points, codes, depth=points[:, 2])
    assert message in refusal("train", *on_domes(tmp_path / "in"), *words, f"output={tmp_path / 'run'}")


def test_objects_with_a_table_and_no_classes_are_pointed_to_regression(boxes, tmp_path):
    assert "task=regression" in refusal("train", "data=folder", f"data.root={boxes}", f"output={tmp_path}")


def test_a_trend_finds_a_power_law_a_line_or_nothing():
    random = np.random.default_rng(0)
    lengths, new = random.normal(0, 0.5, (60, STATISTICS)), random.normal(0, 1, STATISTICS)
    power_law = fit_trend(lengths, np.append(NAN, 7 * np.exp(2 * lengths[1:, 0] + lengths[1:, 2])))
    assert power_law.values(np.zeros(1), new) == pytest.approx(7 * np.exp(2 * new[0] + new[2]), rel=1e-3)
    line = fit_trend(lengths, 3 * lengths[:, 1] - 1)
    assert line.values(np.zeros(1), new) == pytest.approx(3 * new[1] - 1, abs=1e-3)
    noise = fit_trend(lengths, values := random.normal(0, 1, 60))
    assert np.abs(noise.weights).max() < 0.2
    assert noise.deviation == pytest.approx(values.std(), rel=0.05)
    for trend in (power_law, line, noise):
        assert trend.values(np.array([trend.standardized(5.0, new)]), new) == pytest.approx(5)


def test_the_lengths_of_a_trend_ignore_position_and_heading_and_undo_normalization():
    corners = np.mgrid[-3:4:6, -4:5:8, -12:13:24].reshape(3, -1).T / 13  # a box of radius 1
    turned = corners @ [[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]] + 5
    lengths = log_lengths(Cloud(turned, {"log_radius": np.full(8, np.log(13))}), is_normalized=True)
    assert np.exp(lengths) == pytest.approx(np.array([13, 5, 12, 12, 12, 3, 4]) + 0.13)
