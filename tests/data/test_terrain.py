"""The terrain under wide roofs and on hills, on synthetic scenes whose true ground is known."""

import numpy as np
import pytest

from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.crops import within_budget
from sparse_nonlocal.data.datasets.base import Sampling
from sparse_nonlocal.data.geometry import terrain
from sparse_nonlocal.data.geometry.height import HEIGHT_FIELDS
from sparse_nonlocal.data.geometry.high_outliers import high_outliers
from sparse_nonlocal.data.transforms import Thin, Tilt
from sparse_nonlocal.data.voxelizer import Voxelizer
from tests.toy_data import dataset_of, reader, write_las

VOXEL = 0.25


def places(side, density=2):
    return np.random.default_rng(0).uniform(-side / 2, side / 2, (2, int(density * side**2)))


def in_metres(cloud):
    return VOXEL * np.sinh(cloud.fields[HEIGHT_FIELDS[-1]])


def heights(points, **changes):
    prepared = reader(dataset_of("scenes", ".", voxel_unit="m", **changes)).prepare_cloud(
        Cloud(np.column_stack(points))
    )
    return in_metres(prepared.cloud)[prepared.merged_into]


@pytest.mark.parametrize(("width", "height", "angle"), [(30, 8, 0), (60, 4, 0.8), (100, 6, 0.4), (150, 8, 0)])
def test_a_wide_roof_stands_above_the_terrain(width, height, angle):
    x, y = places(width + 50)
    turned = (x + 1j * y) * np.exp(1j * angle)
    expected = height * (np.maximum(abs(turned.real), abs(turned.imag)) < width / 2)
    unseen_rise = 0.02 * width / 2  # of the land under the roof
    assert np.mean(abs(heights([x, y, 0.02 * x + expected]) - expected) < 0.3 + unseen_rise) > 0.99


def test_version_1_stays_as_it_was_learned():
    x, y = places(80)
    is_roof = np.maximum(abs(x), abs(y)) < 25
    assert np.median(heights([x, y, 8.0 * is_roof], height_version=1)[is_roof]) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("voxel_size", [0.1, 0.3, 0.5])
def test_the_terrain_reaches_as_far_at_any_voxel_size(voxel_size):
    x, y = places(170, density=1)
    expected = 5.0 * (np.maximum(abs(x), abs(y)) < 75)
    assert np.mean(abs(heights([x, y, expected], voxel_size=voxel_size) * voxel_size / VOXEL - expected) < 1) > 0.99


def test_points_on_the_walls_do_not_lead_the_terrain_onto_a_roof():
    x, y = places(100)
    inside = 40 - np.maximum(abs(x), abs(y))
    z = 5 * np.where(inside > 0.7, 1, (inside > 0) * np.random.default_rng(1).random(len(x)))
    found = heights([x, y, z])
    assert (found[inside > 0.7].min() > 2, np.median(found[inside > 0.7])) == (True, pytest.approx(5, abs=0.1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("surface", "share"),
    [
        pytest.param(lambda x, y: 25 * np.exp(-(x**2 + y**2) / 1200), 0.99, id="hill"),
        pytest.param(lambda x, y: (30 - 0.6 * np.hypot(x, y)).clip(0), 0.99, id="cone"),
        pytest.param(lambda x, y: (30 - 0.6 * np.hypot(x, y)).clip(0, 10), 0.99, id="flat hilltop"),
        pytest.param(lambda x, y: 2 * (x // 14), 0.9, id="terraces"),
        pytest.param(lambda x, y: 2 * ((75 - np.hypot(x, y)).clip(0) // 15), 0.9, id="terraced hill"),
        pytest.param(lambda x, y: 12.0 * (x > 0), 0.95, id="cliff"),
        pytest.param(lambda x, y: -10.0 * (np.hypot(x, y) < 25), 0.95, id="quarry"),
    ],
)
def test_bare_land_is_terrain(surface, share):
    x, y = places(140)
    assert np.mean(abs(heights([x, y, surface(x, y)])) < 0.3) > share


def test_a_roof_across_the_terrains_own_tiles(monkeypatch):
    monkeypatch.setattr(terrain, "_TILE_SIDE", 16)
    monkeypatch.setattr(terrain, "_ROWS_AT_ONCE", 1000)
    x, y = places(90)
    expected = 8.0 * (np.maximum(abs(x), abs(y)) < 35)
    assert np.mean(abs(heights([x, y, expected]) - expected) < 0.3) > 0.99


@pytest.fixture(scope="module")
def tiled_roof(tmp_path_factory):
    """Nine tiles of 50 m. The middle one, and 40 m around it, is all roof."""
    root, (x, y) = tmp_path_factory.mktemp("roof"), places(150)
    is_roof, tile = np.maximum(abs(x), abs(y)) < 65, (x + 75) // 50 * 3 + (y + 75) // 50
    points, codes = np.column_stack([x, y, 8.0 * is_roof]), np.where(is_roof, 6, 2)
    for number in range(9):
        write_las(root / f"train/{number}.laz", points[tile == number], codes[tile == number])
    return dataset_of(
        "scenes", root, label_field="classification", features=["height"], val_fraction=0, test_fraction=0
    )


def test_prediction_takes_the_terrain_from_other_files(tiled_roof):
    paths, runner = [tiled_roof.path_of(item.name) for item in tiled_roof.catalog.items], reader(tiled_roof)
    survey = runner.surveys(paths, False)[paths[4]]
    together, alone = runner.prepare_file(paths[4], survey), runner.prepare_file(paths[4])
    np.testing.assert_allclose(in_metres(together.cloud)[together.merged_into], 8, atol=0.1)
    np.testing.assert_allclose(in_metres(alone.cloud), 0, atol=0.1)


@pytest.mark.parametrize("augment", [[], [Tilt(slope=1)], [Thin(keep=0.2)]], ids=["plain", "tilted", "thinned"])
def test_training_crops_keep_the_terrain_of_the_whole_survey(tiled_roof, augment):
    middle = tiled_roof.prepare(["train"]).split("train")[4]
    voxelizer = Voxelizer(VOXEL, ["height"], {})
    crop, labels, budget = tiled_roof.sample(middle, Sampling(voxelizer, augment, 100), np.random.default_rng(0))
    voxels, _ = within_budget(voxelizer(crop), labels, budget)
    np.testing.assert_allclose(VOXEL * np.sinh(voxels.features[:, 1:]) - [0, 0, 0, 8], 0, atol=0.1)


def test_a_tile_is_prepared_again_when_its_neighbour_changes(tmp_path):
    x, y = places(20)

    def height_of_the_first(z_of_the_second):
        write_las(tmp_path / "train/b.laz", np.column_stack([x + 20, y, 0 * x + z_of_the_second]), np.full(len(x), 2))
        scenes = dataset_of("scenes", tmp_path, label_field="classification", val_fraction=0, test_fraction=0)
        first = scenes.prepare(["train"]).split("train")[0]
        return first.source.path, scenes.digests["train/a.laz"]

    write_las(tmp_path / "train/a.laz", np.column_stack([x, y, 0 * x]), np.full(len(x), 6))
    (before, digest), (after, same_digest) = height_of_the_first(0), height_of_the_first(-8)
    assert (before != after, digest == same_digest) == (True, True)


def test_a_cloud_is_an_outlier_and_a_tower_s_roof_and_a_wire_as_high_are_not():
    x, y = places(200)
    is_roof = (abs(x - 70) < 15) & (abs(y - 70) < 15)
    wire = np.column_stack([np.arange(-100, 100, 0.25), np.full(800, -80), np.full(800, 120)])
    cloud = np.random.default_rng(1).normal((0, 0, 200), (5, 5, 4), (3000, 3))
    points = np.vstack([np.column_stack([x, y, (120 + 0.2 * x) * is_roof]), wire, cloud])
    found = high_outliers(points, points[:, 2], terrain.cell_size(VOXEL), per_cell=8)
    assert np.flatnonzero(found).tolist() == list(range(len(points) - len(cloud), len(points)))


def test_birds_are_outliers_and_wires_and_treetops_are_not():
    random, (x, y) = np.random.default_rng(1), places(100)
    wire = np.column_stack([np.arange(-25, 25), np.zeros(50), np.full(50, 30)])
    tree = random.normal((30, 30, 14), (1, 1, 4), (40, 3))
    birds = np.vstack(
        [random.uniform((-50, -50, 60), (50, 50, 200), (2000, 3)), random.normal((-40, 40, 25), 0.5, (12, 3))]
    )
    points = np.vstack([np.column_stack([x, y, 0 * x]), wire, tree, birds])
    found = high_outliers(points, points[:, 2], terrain.cell_size(VOXEL), per_cell=8)
    assert np.flatnonzero(found).tolist() == list(range(len(points) - len(birds), len(points)))
