"""The passes between points and rasters, against SciPy and NumPy."""

import numpy as np
import pytest
from scipy import ndimage

from sparse_nonlocal.data.geometry import rasters

SHAPES = [(1, 1), (1, 9), (9, 1), (23, 40)]


@pytest.mark.parametrize("shape", SHAPES)
def test_bilinear_interpolates_like_scipy_also_beyond_the_edge(shape):
    random = np.random.default_rng(0)
    raster, places = random.normal(size=shape), random.uniform(-10, 100, (3, 500))
    expected = ndimage.map_coordinates(raster, places[:2] / 2 - 0.5, order=1, mode="nearest")
    np.testing.assert_allclose(rasters.bilinear(raster, places, 2.0, 0.5), expected, atol=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
def test_spreading_is_the_transpose_of_interpolating(shape):
    random = np.random.default_rng(0)
    raster, places, values = random.normal(size=shape), random.uniform(-5, 45, (2, 500)), random.normal(size=500)
    rasters.spread(sums := np.zeros(shape), places, values)
    interpolated = ndimage.map_coordinates(raster, places, order=1, mode="nearest")
    assert (sums * raster).sum() == pytest.approx(values @ interpolated)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("window", [1, 3, 5, 13, 101])
def test_morphology_is_that_of_scipy(shape, window):
    raster = np.random.default_rng(0).normal(size=shape)
    raster[raster > 0.5] = np.inf
    for given in (raster, raster.T, raster < -1):
        np.testing.assert_array_equal(rasters.eroded(given, window), ndimage.minimum_filter(given, window))
        np.testing.assert_array_equal(rasters.dilated(given, window), ndimage.maximum_filter(given, window))
    np.testing.assert_array_equal(rasters.opened(raster, window), ndimage.grey_opening(raster, window))


@pytest.mark.parametrize("extent", [4, 1_000_000])
@pytest.mark.parametrize("axes", [2, 3])
def test_cells_are_ranked_in_sorted_order_however_far_apart(extent, axes):
    cells = np.random.default_rng(0).integers(-extent, extent, (axes, 200), np.int32).repeat(2, axis=1)
    distinct, expected = np.unique(cells, axis=1, return_inverse=True)
    ranks, count = rasters.rank_cells(cells)
    assert (ranks.tolist(), count) == (expected.ravel().tolist(), distinct.shape[1])


def test_cells_round_down_on_both_sides_of_the_origin():
    points = np.array([[-0.1, 1.0, 7.0], [2.5, -3.0, 7.0]])
    assert rasters.cells_of(points, 2.0, 0.5, 0.0).tolist() == [[-1, 1], [0, -2]]
