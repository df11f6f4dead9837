import numpy as np
import pytest

from sparse_nonlocal.tasks.confusion import add_to_confusion, class_scores, class_table


def confusion_matrix(truth, predicted, classes):
    add_to_confusion(confusion := np.zeros((classes, classes), int), truth, predicted)
    return confusion


def test_an_absent_class_is_left_out_and_ignored_rows_do_not_count():
    metrics = class_scores(confusion_matrix(np.array([0, 0, 1, 1, -1]), np.array([0, 1, 1, 1, 2]), 3), "abc")
    assert (metrics["miou"], metrics["accuracy"], metrics["count"]) == (pytest.approx(7 / 12), 0.75, 4)
    assert class_table(metrics).splitlines()[-1].split() == ["c", "0", "absent", "absent", "absent"]


def test_a_class_that_is_only_predicted_scores_zero():
    metrics = class_scores(confusion_matrix(np.array([0, 0]), np.array([0, 1]), 2), "ab")
    assert (metrics["miou"], metrics["mean_class_accuracy"]) == (0.25, 0.5)
