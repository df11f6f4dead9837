import json

import numpy as np
import pytest
from scipy.spatial import KDTree

import sparse_nonlocal
from sparse_nonlocal.data import Cloud, read_cloud
from sparse_nonlocal.data.annotations import INSTANCE_FIELD, instance_numbers
from sparse_nonlocal.data.crops import mixed
from sparse_nonlocal.data.instance_transforms import PasteInstances
from sparse_nonlocal.predict import Predictor
from sparse_nonlocal.tasks.instances import grouping
from sparse_nonlocal.tasks.instances.grouping import Votes, group_votes
from tests.commands import metrics, on_domes, on_scenes, predict, refusal, snl, stored, table
from tests.toy_data import toy_domes, write_las

NAN = float("nan")


def noisy_votes(centres, radii, counts):
    truth = np.repeat(np.arange(len(counts)), counts)
    radii, noise = np.array(radii, float)[truth], np.random.default_rng(0).normal(0, 0.08, (len(truth), 3))
    return Votes(np.array(centres)[truth] + noise * radii[:, None], radii, 1 / np.array(counts)[truth]), truth


def test_instances_of_very_different_sizes_are_separated_and_stray_votes_are_none():
    centres = [(0, 0, 0), (4, 0, 0), (50, 0, 0), (50, 0, 45), (500, 0, 0)]
    votes, truth = noisy_votes(centres, [2, 2, 40, 40, 10], [20, 20, 5000, 5000, 5])
    votes.masses[truth == 4] = 1 / 300
    ids, quality = group_votes(votes)
    assert len(set(zip(truth, ids, strict=True))) == len(set(ids)) == 5
    assert not ids[truth == 4].any()
    assert quality == pytest.approx(np.exp(-0.08 * (8 / np.pi) ** 0.5), abs=0.03)  # the mean length of such noise


def test_two_halves_are_one_instance_and_two_wholes_are_two():
    votes, _ = noisy_votes([(0, 0, 0), (8, 0, 0)], [10, 10], [200, 200])
    assert len(group_votes(votes)[1]) == 2
    assert len(group_votes(votes._replace(masses=votes.masses / 2))[1]) == 1


def test_grouping_compares_a_few_bins_of_each_instance_however_many_votes_it_has(monkeypatch):
    sizes = []
    monkeypatch.setattr(grouping, "KDTree", lambda points: sizes.append(len(points)) or KDTree(points))
    votes, _ = noisy_votes(np.mgrid[:2000:100, :2000:100, :1].reshape(3, -1).T, [30] * 400, [500] * 400)
    assert len(group_votes(votes)[1]) == 400
    assert max(sizes) < 400 * 60


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([0, 2**40 + 1, 7, 2**40, -1], [0, 3, 1, 2, 0]),
        ([NAN, 5.0, 1.8e308], [0, 1, 0]),
        ([NAN, 5.0, 0], [NAN, 1, 0]),
        ([NAN, NAN], [NAN, NAN]),
    ],
)
def test_ids_are_numbered_and_missing_ones_follow_the_file(ids, expected):
    np.testing.assert_array_equal(instance_numbers(np.array(ids)), expected)


def test_mixed_crops_share_no_instance():
    crop = Cloud(np.zeros((4, 3)), {INSTANCE_FIELD: np.array([0, 1, 2, NAN])})
    np.testing.assert_array_equal(mixed(crop, crop).fields[INSTANCE_FIELD], [0, 1, 2, NAN, 0, 3, 4, NAN])


def test_pasted_instances_stand_on_a_sloping_floor_beside_others():
    points, _, ids = toy_domes(np.random.default_rng(0), 6000)
    slope = np.array([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]])
    cloud = PasteInstances(most=9)(Cloud(points @ slope, {INSTANCE_FIELD: ids / 1}), np.random.default_rng(0))
    level, found = cloud.points @ slope.T, cloud.fields[INSTANCE_FIELD]
    assert np.count_nonzero(found <= ids.max()) == len(ids)
    copies = np.unique(found[found > ids.max()])
    assert len(copies) > 3
    for copy in copies:
        assert level[found == copy, 2].min() == pytest.approx(1.2, abs=0.25)
        others = KDTree(level[(found > 0) & (found != copy), :2])
        assert others.query(level[found == copy, :2])[0].min() < 0.7


@pytest.mark.slow
def test_touching_objects_are_separated_and_eval_scores_what_predict_writes(instance_run, domes, tmp_path):
    snl("eval", f"checkpoint={instance_run / 'best.pt'}", f"output={tmp_path / 'scores'}")
    predict(instance_run, domes / "test", tmp_path / "found")
    ious, predictions = [], 0
    for path in (tmp_path / "found").glob("*.laz"):
        true, found = (read_cloud(path).fields[name] for name in ("object", "instance"))
        pairs = [(true == a, found == b) for a in set(true) - {0} for b in set(found) - {0}]
        ious += [iou for a, b in pairs if (iou := (a & b).sum() / (a | b).sum()) > 0.5]
        predictions += len(set(found) - {0})
    scores = metrics(tmp_path / "scores")
    assert scores["f1"] == pytest.approx(2 * len(ious) / (16 + predictions))
    assert scores["per_class"]["6"]["pq"] == pytest.approx(2 * sum(ious) / (16 + predictions))
    assert scores["f1"] > 0.9  # Connected components would find pairs, and so at most half of the domes.
    assert scores["per_class"]["2"]["pq"] > 0.9
    assert [row["true_instances"] for row in table(tmp_path / "scores" / "files.csv")] == ["8", "8"]

    own = [f"checkpoint={instance_run / 'best.pt'}", f"data.root={tmp_path / 'found'}", "split=all"]
    assert "written by snl-predict" in refusal("eval", *own)
    assert "cannot average" in refusal("eval", *own, "votes=2")


@pytest.mark.slow
def test_without_classes_the_ids_may_be_in_classification_and_are_left_there(domes, tmp_path):
    for split in ("train", "val"):
        points, _, ids = toy_domes(np.random.default_rng(0))
        write_las(tmp_path / "trees" / split / "a.laz", points, np.where(ids == 10, 7, ids))  # which is no noise here
    snl(
        "train",
        *on_domes(tmp_path / "trees"),
        "data.instance_field=classification",
        "train.steps=60",
        f"output={tmp_path / 'run'}",
    )
    assert stored(tmp_path / "run" / "best.pt")["classes"] == []
    assert metrics(tmp_path / "run")["true_instances"] == 8
    predict(tmp_path / "run", tmp_path / "trees" / "val", tmp_path / "found", "confidence=true")
    fields = read_cloud(tmp_path / "found" / "a.laz").fields
    np.testing.assert_array_equal(fields["classification"], np.where(ids == 10, 7, ids))
    assert np.mean((fields["instance"] > 0) == (ids > 0)) > 0.9
    assert (np.isnan(fields["instance_confidence"]) == (fields["instance"] == 0)).all()
    words = [f"checkpoint={tmp_path / 'run' / 'best.pt'}", f"data.root={tmp_path / 'found'}", "split=all"]
    assert "written by snl-predict" in refusal("eval", *words, "data.instance_field=instance")


@pytest.mark.slow
def test_live_scenes_choose_a_voxel_size_for_their_instances(tmp_path):
    def scene(seed):
        points, _, ids = toy_domes(np.random.default_rng(seed), 60_000, width=8)
        return Cloud(points, {"part": ids}), None

    words = ["data=scenes", "data.instance_field=part", "train.steps=1", "model.widths=[8]", "model.depths=[1]"]
    run = sparse_nonlocal.train(*words, data={"train": [scene(0)], "val": [scene(1)]}, output=tmp_path)
    assert stored(run.checkpoint)["config"]["data"]["voxel_size"] == pytest.approx(3.2 / 26, rel=0.1)
    assert run.scores["true_instances"] == 2
    assert Predictor(run).predict(Cloud(scene(2)[0].points))["instance"].shape == (60_000,)


@pytest.mark.slow
def test_reports_pages_and_fine_tuning_for_another_task(instance_run, domes, scenes, tmp_path):
    snl("report", f"runs={instance_run}", "split=val", f"output={tmp_path / 'report'}")
    assert float(table(tmp_path / "report" / "report.csv")[0]["mean"]) == pytest.approx(
        100 * metrics(instance_run)["pq"]
    )
    snl(
        "view",
        f"checkpoint={instance_run / 'best.pt'}",
        f"input={domes / 'val' / '4.laz'}",
        f"output={tmp_path / 'a.html'}",
    )
    page = (tmp_path / "a.html").read_text()
    assert all(json.dumps(layer) in page for layer in ("instances", "true instances", "prediction"))
    assert f"Instances found: {metrics(instance_run)['predicted_instances']}." in page

    words = [f"init_from={instance_run / 'best.pt'}", f"data.root={scenes}", "data.ignore=[7]", "train.steps=2"]
    assert "Set data.instance_field" in refusal("train", *words, f"output={tmp_path / 'no_ids'}")
    snl("train", *words, "task=semantic_segmentation", f"output={tmp_path / 'semantic'}")
    assert "miou" in metrics(tmp_path / "semantic")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["task=instances"], "data.instance_field=object"),
        (["data.instance_field=tree"], "Set data.instance_field"),
        (["data.instance_field=intensity"], "cannot be one of the features"),
        (["data.instance_field=Classification"], "must name different fields"),
        (["data.instance_field=user_data"], "No point of the training files belongs to an instance"),
        (["data.instance_field=user_data", "task=semantic_segmentation"], "Set task=instances"),
    ],
)
def test_mistakes_are_named(scenes, tmp_path, words, message):
    assert message in refusal("train", *on_scenes(scenes), *words, f"output={tmp_path}")
