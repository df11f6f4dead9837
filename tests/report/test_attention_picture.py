import numpy as np
import pytest

from sparse_nonlocal.predict.attention_picture import attention_picture

POINTS = np.random.default_rng(0).random((500, 3))


def test_one_heavy_voxel_leaves_the_others_their_colours():
    weights = np.linspace(0.1, 1, len(POINTS))
    heavy = np.append(weights[:-1], 1000)
    assert np.array_equal(attention_picture(POINTS, heavy, 0), attention_picture(POINTS, weights, 0))


@pytest.mark.parametrize("others", [0, np.nan])
def test_a_small_patch_stands_out(others):
    nothing = np.full(len(POINTS), others, float)
    patch = np.append(nothing[:-5], [0.1, 0.1, 0.2, 0.3, 0.3])
    plots = np.s_[:, :400]  # without the colour bar
    assert (attention_picture(POINTS, patch, 0)[plots] != attention_picture(POINTS, nothing, 0)[plots]).any()
