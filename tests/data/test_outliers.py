"""Low outliers, on synthetic terrain whose true surface is known."""

import numpy as np
import pytest

from sparse_nonlocal.data.geometry.height import heights_v1
from sparse_nonlocal.data.geometry.low_outliers import low_outliers

VOXEL = 0.25


def terrain(random, density=25, side=40):
    return np.column_stack([random.uniform(0, side, (density * side**2, 2)), random.normal(0, 0.03, density * side**2)])


def heights(points):
    return VOXEL * np.sinh(list(heights_v1(points, VOXEL, low_outliers(points, VOXEL)).values()))


@pytest.mark.parametrize(("density", "slope"), [(25, 0), (25, 0.5), (3, 0.1)])
@pytest.mark.parametrize(("clumps", "size", "depths"), [(40, 1, (2, 2)), (60, 1, (2, 25)), (4, 15, (3, 25))])
def test_outliers_are_found_and_leave_the_ground_as_it_was(density, slope, clumps, size, depths):
    random = np.random.default_rng(0)
    ground = terrain(random, density)
    centres = np.column_stack([random.uniform(2, 38, (clumps, 2)), -random.uniform(*depths, clumps)])
    points = np.vstack([ground, centres.repeat(size, 0) + random.normal(0, 0.15, (clumps * size, 3))])
    points[:, 2] += slope * points[:, 0]
    found = low_outliers(points, VOXEL)
    assert not found[: len(ground)].any()
    assert found[len(ground) :].all()
    np.testing.assert_allclose(heights(points)[:, : len(ground)], heights(points[: len(ground)]), atol=1e-5)


@pytest.mark.parametrize("rows", [500, 2000])
def test_outliers_that_hide_one_another_are_found(rows):
    random = np.random.default_rng(0)
    points = terrain(random)
    in_crown = (points[:, 0] < 20) & (random.random(len(points)) < 0.7)
    points[in_crown, 2] = random.uniform(0.5, 12, in_crown.sum())
    found = low_outliers(np.vstack([points, random.uniform((0, 0, -10), (40, 40, -2), (rows, 3))]), VOXEL)
    assert (found[: len(points)].sum(), found[len(points) :].sum()) == (0, rows)


@pytest.mark.parametrize(
    "depth",
    [
        pytest.param(lambda x, y: 3.0 * (np.maximum(abs(x), abs(y)) < 0.8), id="shaft"),
        pytest.param(lambda x, y: 2.0 * (np.hypot(x, y) < 2), id="pit"),
        pytest.param(lambda x, y: (3 - 1.5 * np.hypot(x, y)).clip(0), id="crater"),
        pytest.param(lambda x, y: 2.0 * ((abs(x + y / 2) < 0.4) & (abs(y) < 12)), id="trench"),
        pytest.param(lambda x, y: (2 - 2 * abs(x)).clip(0), id="ditch"),
    ],
)
def test_real_hollows_stay(depth):
    points = terrain(np.random.default_rng(1))
    hollow = depth(*(points[:, :2].T - 20.3))
    points[:, 2] -= hollow
    assert not low_outliers(points, VOXEL).any()
    assert np.abs(np.median(heights(points)[0, hollow > 0.9 * hollow.max()])) < 0.3


def test_rare_ground_under_a_canopy_stays():
    random = np.random.default_rng(2)
    points = terrain(random, density=8)
    canopy = random.random(len(points)) > 0.015  # a return from the ground in every eighth square metre
    points[canopy, 2] += 20 - random.exponential(3, canopy.sum()).clip(max=17)
    assert low_outliers(points, VOXEL)[~canopy].mean() < 0.02


@pytest.mark.parametrize("rows", [1, 2, 10])
def test_a_few_points_are_no_outliers(rows):
    assert not low_outliers(np.random.default_rng(3).uniform(0, 10, (rows, 3)), VOXEL).any()
