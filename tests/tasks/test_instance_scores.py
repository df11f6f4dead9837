"""Each expected score is worked out by hand. A scene is a string with a letter for each row's instance."""

import numpy as np
import pytest

from sparse_nonlocal.tasks.instances.scores import average_precision, instance_scores, joined, match


def ids_of(text):
    return np.array([{".": 0, "?": -1}.get(letter, ord(letter)) for letter in text])


def matched(truth, predicted, confidences=None, true_labels=None, labels=None):
    ranks = np.array([(confidences or {}).get(letter, 1.0) for letter in predicted])
    of_true, of_found = (np.array(list(text or "0" * len(truth)), int) for text in (true_labels, labels))
    return match(ids_of(truth), of_true, ids_of(predicted), of_found, ranks, classes=3 if labels else 1)


def test_matches_misses_and_false_instances():
    # x has an IoU of 1 with a, y one of 5/8 with b, and z exactly 1/2 with c, which is no match. w is on nothing.
    truth, predicted = "aaaabbbbbbbbcccc...", "xxxxyyyyy...zz..www"
    scores = instance_scores(matched(truth, predicted, {"x": 0.9, "w": 0.8, "y": 0.7, "z": 0.6}), [])
    ap50 = (1 + 2 / 3) / 3
    expected = {"precision": 2 / 4, "recall": 2 / 3, "f1": 4 / 7, "ap50": ap50, "ap": (3 * ap50 + 7 / 3) / 10}
    expected |= {"pq": 1.625 / 3.5, "sq": 1.625 / 2, "rq": 2 / 3.5, "true_instances": 3, "predicted_instances": 4}
    assert scores == pytest.approx(expected)


def test_one_prediction_over_two_objects_matches_at_most_the_larger():
    assert instance_scores(matched("aaabbb", "xxxxxx"), [])["f1"] == 0
    assert instance_scores(matched("aaaabb", "xxxxxx"), [])["pq"] == pytest.approx((4 / 6) / 1.5)


def test_unscored_rows_count_for_nothing():
    scores = instance_scores(matched("aaa??.???", "xxxxxyyyy"), [])
    assert (scores["predicted_instances"], scores["pq"]) == (1, 1)


def test_classes_must_agree_and_a_class_without_instances_is_one_segment():
    scene = matched("aaabbb....", "xxxyyy....", None, "1112220000", "1111110002")
    scores = instance_scores(scene, ["ground", "car", "tree"])
    assert [row["pq"] for row in scores["per_class"].values()] == pytest.approx([3 / 4, 1 / 1.5, 0])
    assert [row["ap50"] for row in scores["per_class"].values()] == [None, 0.5, 0]
    assert (scores["f1"], scores["ap50"]) == (0.5, 0.25)
    assert scores["pq"] == pytest.approx((3 / 4 + 1 / 1.5) / 3)


def test_scenes_are_pooled_and_empty_ones_give_no_score():
    scenes = [matched("aa", "xx"), matched("aabb", "...."), matched("..", "..")]
    assert instance_scores(joined(scenes, 1), [])["recall"] == pytest.approx(1 / 3)
    assert {instance_scores(scenes[2], [])[key] for key in ("precision", "recall", "f1", "ap", "pq")} == {None}


def test_average_precision_takes_the_best_precision_at_any_higher_recall():
    is_match = np.array([0, 1, 1, 0, 1], bool)
    assert average_precision(is_match, np.arange(5, 0, -1.0), 4) == pytest.approx((2 / 3 + 2 / 3 + 3 / 5) / 4)
