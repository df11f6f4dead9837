"""Names that the font lacks are replaced, and others are drawn."""

from types import SimpleNamespace

import numpy as np
import pytest

from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.report.presentation import score_plot
from sparse_nonlocal.tasks.pictures import confusion_picture, segmentation_picture

LABELS, COLOURS = np.array([0, 1]), np.array([(255, 0, 0), (0, 0, 255), (0, 0, 0)])
PICTURES = {
    "confusion": lambda names: confusion_picture(np.eye(2, dtype=int), Classes(names, [2, 6])),
    "segmentation": lambda names: segmentation_picture(np.eye(3)[:2], LABELS, LABELS, Classes(names, [2, 6]), COLOURS),
    "scores": lambda names: score_plot([SimpleNamespace(label=name, scores=[1, 2]) for name in names], "mIoU"),
}


@pytest.mark.parametrize("kind", PICTURES)
def test_a_name_is_never_drawn_as_boxes(kind):
    draw, first, second = PICTURES[kind], "code 2", "code 6"
    if kind == "scores":
        first, second = "row 1 of the table", "row 2 of the table"
    picture = draw(["земля", "建物"])
    np.testing.assert_array_equal(picture, draw(["земля", second]))
    assert not np.array_equal(picture, draw([first, second]))
