"""Surfaces through ground points, the `relief` feature and the check of predicted ground, on synthetic terrain."""

import numpy as np
import pytest

from sparse_nonlocal.data.geometry import surfaces
from sparse_nonlocal.data.geometry.ground_check import false_ground, far_below
from sparse_nonlocal.data.geometry.relief import relief_fields
from sparse_nonlocal.data.geometry.surfaces import heights_above

NOTHING = np.zeros((0, 3))


def land(height, side=200, density=2.0, seed=0):
    x, y = np.random.default_rng(seed).uniform(-side / 2, side / 2, (2, int(density * side**2)))
    return np.column_stack([x, y, height(x, y) + 0 * x])


def within(points, half, centre=(0, 0)):
    return (abs(points[:, :2] - centre) < half).all(1)


def relief(points, low=None, around=NOTHING):
    """In metres, from the coarsest level to the finest."""
    low = np.zeros(len(points), bool) if low is None else low
    return np.sinh(2 * np.array(list(relief_fields(points, low, around, 0.5).values())[:7])) / 4


def hills(x, y):
    return 800 + 0.4 * x + 6 * np.sin(x / 25) * np.cos(y / 30)


@pytest.mark.parametrize(("density", "error"), [(8, 0.01), (1, 0.05), (0.2, 0.2)])
def test_heights_are_those_above_the_true_terrain(density, error):
    ground, places = land(hills, density=density), land(hills, side=180, density=0.1, seed=1)
    true = np.random.default_rng(0).uniform(0, 30, len(places))
    assert np.sqrt(np.mean((heights_above(places + true[:, None] * [0, 0, 1], ground, 1) - true) ** 2)) < error


def test_the_terrain_runs_on_under_a_hall_on_a_slope():
    points = land(lambda x, y: 0.2 * x - 0.1 * y, side=300)
    under = within(points, 30)
    assert abs(heights_above(points[under], points[~under], 1)).max() < 0.2


def test_heights_without_ground_nearby_or_at_all():
    points = np.array([[0, 0, 12.0], [1, 1, 15]])
    assert np.isnan(heights_above(points, NOTHING, 1)).all()
    assert heights_above(points, np.array([[9000, 0, 10.0], [20_000, 0, 0]]), 1).tolist() == [2, 5]


def test_tiles_leave_no_seam(monkeypatch):
    points = land(hills, side=600, density=0.3)
    whole = relief(points)
    monkeypatch.setattr(surfaces, "_TILE_SIDE", 100)
    differences = abs(relief(points) - whole)
    assert (differences[0].max() < 1, differences[-1].max() < 0.01) == (True, True)


def test_a_roof_stands_out_at_the_scales_that_are_wider():
    points = land(lambda x, y: 8.0 * ((abs(x) < 12) & (abs(y) < 12)))
    heights = relief(points)
    np.testing.assert_allclose(heights[:2, within(points, 12)], 8, atol=0.01)
    np.testing.assert_allclose(heights[-1, within(points, 5)], 0, atol=0.1)
    np.testing.assert_allclose(heights[-1, ~within(points, 20)], 0, atol=0.1)


def test_a_steep_slope_has_little_relief_and_a_known_outlier_none():
    points = land(lambda x, y: x, side=300)
    low = np.arange(len(points)) == abs(points).sum(1).argmin()
    points[low, 2] -= 30
    assert abs(relief(points, low)[3:, within(points, 60) & ~low]).max() < 0.3


def test_specks_on_a_roof_and_in_a_crown_are_islands():
    points = land(lambda x, y: 0.1 * x)
    points = points[~within(points, 40) | within(points, 3, (10, 10)) | within(points, 1, (-20, 5))]
    on_roof = within(points, 40)
    points[on_roof, 2] = 12
    in_crown = np.arange(len(points)) == abs(points[:, :2] - 70).sum(1).argmin()
    points[in_crown, 2] += 9
    assert on_roof.sum() > 50
    np.testing.assert_array_equal(false_ground(points, NOTHING, 2), on_roof | in_crown)


def test_the_middle_of_a_wide_roof_is_no_ground_but_a_courtyard_is():
    points = land(lambda x, y: 0.02 * x)
    is_building = within(points, 45) & ~within(points, 40)
    in_middle = within(points, 40)
    assert not false_ground(points[~is_building], points[is_building] + (0, 0, 9), 2).any()
    points[within(points, 45), 2] = 9
    np.testing.assert_array_equal(false_ground(points[~is_building], points[is_building], 2), in_middle[~is_building])


def test_the_foot_of_a_wall_is_no_ground_but_the_pavement_under_the_eaves_is():
    points = land(lambda x, y: 0 * x, side=40, density=10)
    ground, roof = points[~within(points, 8)], points[within(points, 9)] + (0, 0, 6)
    wall = np.column_stack([np.full(10, 7.9), np.arange(10) - 5, np.full(10, 0.6)])
    assert np.flatnonzero(false_ground(np.vstack([wall, ground]), roof, 2)).tolist() == list(range(10))


@pytest.mark.parametrize("density", [4, 0.2])
@pytest.mark.parametrize(
    "height",
    [
        pytest.param(lambda x, y: 25 * np.exp(-(x**2 + y**2) / 1200), id="hill"),
        pytest.param(lambda x, y: -np.hypot(x, y), id="peak"),
        pytest.param(lambda x, y: 3 * (x // 6), id="terraces"),
        pytest.param(lambda x, y: 20.0 * (np.hypot(x, y) < 30), id="mesa"),
    ],
)
def test_real_terrain_has_no_islands(height, density):
    points = land(height, density=density)
    assert not false_ground(points, NOTHING, 2)[within(points, 90)].any()


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_ground_on_a_line_has_no_islands(count):
    assert false_ground(np.arange(count)[:, None] * [5.0, 0, 3], NOTHING, 2).tolist() == [False] * count


def test_the_foot_of_a_cliff_is_not_below_the_ground():
    ground = land(lambda x, y: 10.0 * (x > 0))
    assert far_below(np.array([[0.2, 0, 1], [20, 0, 8], [-20, 0, -2], [-20, 0, -0.3]]), ground, 2).tolist() == [
        0,
        1,
        1,
        0,
    ]
