"""The augmentations for airborne LiDAR, on a synthetic village."""

import numpy as np
import pytest

from sparse_nonlocal.config.reading import reading_settings
from sparse_nonlocal.data import Cloud, landscapes
from sparse_nonlocal.data.cloud import CODE_FIELD
from sparse_nonlocal.data.crops import with_new_terrain
from sparse_nonlocal.data.geometry.ground import OUTLIER_FIELD
from sparse_nonlocal.data.transforms import DropFields, RangeNoise, Thin
from sparse_nonlocal.errors import UserError

LANDFORMS = [landscapes.Cliff, landscapes.Embankment, landscapes.Hills, landscapes.Quarry, landscapes.Terraces]


def village():
    """Level ground, two houses with flat roofs, and a wood in which pulses have two returns."""
    points = np.random.default_rng(0).uniform(-50, 50, (20_000, 3)) * (1, 1, 0)
    codes = np.where((abs(abs(points[:, 0]) - 20) < 6) & (abs(points[:, 1]) < 6), 6, 2)
    points[codes == 6, 2] = 6
    wood = points[:, 1] > 20
    numbers = np.append(1 + wood, np.ones(wood.sum()))
    fields = {"return_number": numbers, "number_of_returns": np.append(1 + wood, np.full(wood.sum(), 2))}
    fields[CODE_FIELD] = np.append(codes, np.full(wood.sum(), 5))
    return Cloud(np.vstack([points, points[wood] + (0, 0, 15)]), fields)


def variants(transform, cloud, count=12):
    return [transform(cloud, np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize("kind", LANDFORMS)
def test_a_landform_keeps_trees_and_roofs_whole_and_above_the_ground(kind):
    cloud, reliefs = village(), []
    codes, (x, y, _) = cloud.fields[CODE_FIELD], cloud.points.T
    for changed in variants(kind(), cloud):
        z = changed.points[:, 2]
        np.testing.assert_array_equal(changed.points[:, :2], cloud.points[:, :2])
        np.testing.assert_allclose(z[codes == 5] - z[(codes == 2) & (y > 20)], 15, atol=1e-3)
        assert [np.ptp(z[(codes == 6) & side]) for side in (x < 0, x > 0)] == [0, 0]
        reliefs.append(np.ptp(z[codes == 2]))
    assert max(reliefs) > 5


@pytest.mark.parametrize("name", landscapes.__all__)
def test_the_input_is_unchanged_and_a_tiny_crop_is_taken(name):
    cloud, kind = village(), getattr(landscapes, name)
    variants(kind(), cloud, 3)
    np.testing.assert_array_equal(cloud.points, village().points)
    np.testing.assert_equal(cloud.fields, village().fields)
    assert kind(chance=0)(cloud, np.random.default_rng(0)) is cloud
    for rows in [0], [-1], [0, -1]:
        assert all(
            np.isfinite(c.points).all() and len(c.points) for c in variants(kind(), cloud.select(np.array(rows)))
        )


def test_a_wide_roof_is_a_building_with_single_returns():
    widths = []
    for changed in variants(landscapes.WideRoof(), village()):
        new = changed.select((changed.fields[CODE_FIELD] == 6) & (changed.points[:, 2] != 6))
        if len(new.points):
            assert (new.points[:, 2].min() > 0.8, set(new.fields["number_of_returns"])) == (True, {1})
            widths.append(np.ptp(new.points[:, :2], axis=0).min())
        assert not changed.points[changed.fields[CODE_FIELD] == 2, 2].any()
    assert max(widths) > 40


def test_storeys_raise_only_roofs_and_leave_the_feet_of_walls():
    cloud, tops, steps = village(), [], []
    is_building = cloud.fields[CODE_FIELD] == 6
    cloud.points[feet := np.flatnonzero(is_building)[:10], 2] = 0.2
    is_building[feet] = False
    for changed in variants(landscapes.Storeys(), cloud):
        np.testing.assert_array_equal(changed.points[~is_building], cloud.points[~is_building])
        roofs = changed.points[is_building, 2]
        assert roofs.min() >= 6.5
        tops.append(roofs.min())
        steps.append(np.ptp(roofs))
    assert (max(tops) > 20, max(steps) > 3) == (True, True)


def test_added_noise_does_not_drag_a_crops_terrain_down():
    settings = reading_settings({}).model_copy(update={"voxel_size": 0.5})
    cloud = village()
    cloud.fields[OUTLIER_FIELD] = np.zeros(len(cloud.points), np.int8)
    for noisy in variants(landscapes.LowNoise(), cloud, 4):
        heights = with_new_terrain(noisy, settings, 2.0).fields["_height_terrain"][noisy.fields[CODE_FIELD] == 2]
        assert np.mean(np.sinh(heights) * 0.5 > 1) < 0.01


def test_a_dense_canopy_hides_only_the_ground_under_trees():
    def counts(cloud):
        codes, y = cloud.fields[CODE_FIELD], cloud.points[:, 1]
        return np.array([(codes == 5).sum(), (y < 18).sum(), ((codes == 2) & (y > 20)).sum()])

    shares = np.array([counts(cloud) for cloud in variants(landscapes.DenseCanopy(), village())]) / counts(village())
    assert ((shares[:, :2] == 1).all(), shares[:, 2].max() < 0.55, shares[:, 2].min() < 0.05) == (True, True, True)


def test_low_noise_lies_under_the_ground_and_is_not_ground():
    count = len(village().points)
    for changed in variants(landscapes.LowNoise(depth=10), village()):
        assert set(changed.fields[CODE_FIELD][count:]) == {1}
        assert -13 <= changed.points[count:, 2].min() <= changed.points[count:, 2].max() <= -1


def test_thinning_stops_at_the_density():
    densities = [len(cloud.points) / 100**2 for cloud in variants(Thin(keep=0.001, density=0.5), village(), 50)]
    assert 0.48 < min(densities) < 0.6
    assert len(Thin(density=10)(village(), np.random.default_rng(0)).points) == len(village().points)


def test_range_noise_moves_only_the_heights():
    moves = np.array([(c.points - village().points).std(0) for c in variants(RangeNoise(0.2), village(), 30)])
    assert (moves[:, :2].any(), 0.15 < moves[:, 2].max() < 0.205) == (False, True)


def test_dropped_fields_are_blank():
    fields = DropFields(["return_number"])(village(), np.random.default_rng(0)).fields
    assert (np.isnan(fields["return_number"]).all(), np.isnan(fields["number_of_returns"]).any()) == (True, False)
    with pytest.raises(UserError, match="'intensity', which is not in"):
        DropFields()(village(), np.random.default_rng(0))
