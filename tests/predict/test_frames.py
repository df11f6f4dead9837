"""A scene in any CRS reaches the network in true, upright metres, and comes back in its own coordinates."""

import itertools
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest

from sparse_nonlocal.data import Cloud
from sparse_nonlocal.data.frames import group_by_frame, read_georeference
from sparse_nonlocal.errors import UserError
from sparse_nonlocal.predict import Predictor
from tests.commands import predict, table
from tests.data.formats.test_crs import geotiff
from tests.toy_data import dataset_of, reader, toy_object, toy_scene, write_las

POINTS, CODES = toy_scene(np.random.default_rng(1))
RAW = np.ones_like(CODES)
GEOGRAPHIC, GEOCENTRIC, MERCATOR = "EPSG:4326", "EPSG:4978", "EPSG:3857"


def placed(points, crs, longitude=9.3, latitude=45.2):
    """Metres east and north of a place, laid out along geodesics, which involve no projection."""
    x, y, z = points.T
    start = np.full_like(x, longitude), np.full_like(x, latitude)
    longitudes, latitudes, _ = pyproj.Geod(ellps="WGS84").fwd(*start, np.degrees(np.arctan2(x, y)), np.hypot(x, y))
    moved = pyproj.Transformer.from_crs("EPSG:4979", crs, always_xy=True).transform(longitudes, latitudes, z)
    return np.column_stack(moved if crs == GEOCENTRIC else [*moved[:2], z])


def write(path, points, crs, codes=RAW, scales=None, records=None, **place):
    points = placed(points, crs, **place)
    header = laspy.LasHeader(point_format=6)
    header.vlrs.extend(records) if records else header.add_crs(pyproj.CRS(crs))
    header.scales = np.array(scales or ([1e-9, 1e-9, 1e-4] if pyproj.CRS(crs).is_geographic else [1e-4] * 3))
    header.offsets = (points.min(0) + points.max(0)) / 2
    las = laspy.LasData(header)
    las.xyz, las.classification, las.intensity = points, codes[: len(points)], np.arange(len(points)) % 100
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


def seen(path, **settings):
    return dataset_of("scenes", path.parent, voxel_unit="m", **settings).steps.read_clean(path).points


def assert_same_shape(points, expected=POINTS, tolerance=0.003):
    np.testing.assert_allclose(points[:, 2], expected[:, 2], atol=tolerance)
    for row in (0, 1, 2):
        lengths = (np.linalg.norm(of - of[row], axis=1) for of in (points, expected))
        np.testing.assert_allclose(*lengths, atol=tolerance)


@pytest.mark.parametrize(
    ("crs", "options"),
    [
        (GEOCENTRIC, {}),
        (GEOCENTRIC, {"longitude": -70.6, "latitude": -33.4}),
        (GEOCENTRIC, {"latitude": 89.9999}),
        (GEOCENTRIC, {"records": geotiff({1024: 3})}),
        (GEOGRAPHIC, {}),
        (GEOGRAPHIC, {"records": geotiff({1024: 2, 2048: 4326})}),
        ("EPSG:4807", {"longitude": 2.4, "latitude": 48.8, "scales": [1e-9, 1e-9, 1e-4]}),  # grads, from Paris
        (MERCATOR, {"latitude": 69.6}),
        (MERCATOR, {"records": geotiff({3072: 3857})}),
        ("EPSG:6933", {}),  # equal areas, but not equal lengths
        ("EPSG:3413", {"longitude": -45, "latitude": 61}),
        ("+proj=merc +datum=WGS84 +units=ft", {}),
    ],
)
def test_the_network_gets_true_upright_metres(tmp_path, crs, options):
    in_feet = [1, 1, 1 / 0.3048] if "=ft" in crs else 1
    assert_same_shape(seen(write(tmp_path / "a.laz", POINTS * in_feet, crs, **options)))


def test_a_crs_that_only_a_citation_states_counts(tmp_path):
    text = f"ESRI PE String = {pyproj.CRS(MERCATOR).to_wkt('WKT1_ESRI')}|".encode()
    records = [*geotiff({1024: 1, 3072: 32767, 3076: 9001}), laspy.VLR("LASF_Projection", 34737, "", text)]
    assert_same_shape(seen(write(tmp_path / "a.laz", POINTS, MERCATOR, records=records)))


def test_depths_are_turned_into_heights(tmp_path):
    assert_same_shape(seen(write_las(tmp_path / "a.laz", POINTS * [1, 1, -1], RAW, crs="EPSG:26910+6357")))


@pytest.mark.parametrize(
    ("crs", "offset", "settings"),
    [
        ("EPSG:32632", (500_000, 5_000_000, 0), {}),
        ("EPSG:2154", (0, 0, 0), {}),  # shifted, so that it seems to lie where this CRS stretches by 40%
        (GEOGRAPHIC, (500_000, 5_000_000, 0), {}),
        (GEOCENTRIC, (500_000, 5_000_000, 0), {}),
        (GEOGRAPHIC, (0, 0, 0), {"reproject": False}),
    ],
)
def test_true_lengths_are_left_as_they_are(tmp_path, crs, offset, settings):
    found = seen(write_las(tmp_path / "a.laz", POINTS, RAW, offset, crs), **settings)
    np.testing.assert_allclose(found, POINTS + offset, atol=1e-6, rtol=0)


def test_lengths_under_a_geographic_crs_are_refused(scene_run, tmp_path):
    with pytest.raises(UserError, match=r"CRS.*data\.reproject=false"):
        Predictor(scene_run / "best.pt").segment(write_las(tmp_path / "a.laz", POINTS, RAW, (0, 0, 0), GEOGRAPHIC))


@pytest.mark.slow
@pytest.mark.parametrize("crs", [GEOCENTRIC, GEOGRAPHIC, MERCATOR])
def test_the_copy_has_the_labels_of_its_twin_in_its_own_coordinates(scene_run, tmp_path, crs):
    twin = Predictor(scene_run / "best.pt").segment(Cloud(POINTS, {"intensity": np.arange(len(RAW)) % 100}))
    source = laspy.read(write(tmp_path / "in/a.laz", POINTS, crs, longitude=9, latitude=45))
    predict(scene_run, tmp_path / "in", tmp_path / "out")
    copy = laspy.read(tmp_path / "out/a.laz")
    assert (copy.classification == twin).mean() > 0.995
    np.testing.assert_array_equal(copy.xyz, source.xyz)
    assert copy.header.parse_crs() == pyproj.CRS(crs)
    assert "local projection" in str(table(tmp_path / "out/snl-predict.csv"))


@pytest.mark.parametrize(
    ("crs", "longitude"), [(GEOCENTRIC, 9.5), (GEOGRAPHIC, 9.5), (MERCATOR, 9.5), (GEOGRAPHIC, 180)]
)
def test_adjacent_files_share_a_frame_and_far_ones_do_not(tmp_path, crs, longitude):
    """Alone, the files on each side of this meridian would take another origin."""
    centred, scenes = POINTS - [10, 0, 0], reader(dataset_of("scenes", tmp_path, voxel_unit="m"))
    sides = {"west": centred[:, 0] < -0.1, "east": centred[:, 0] > 0.1}
    tiles = [write(tmp_path / f"{name}.laz", centred[rows], crs, longitude=longitude) for name, rows in sides.items()]
    far = write(tmp_path / "far.laz", centred, crs, longitude=longitude - 30)
    assert len({read_georeference(tile, scenes.dataset.settings).frame for tile in tiles}) == 2
    assert list(group_by_frame([*tiles, far], scenes.dataset.settings).values()) == [tiles, [far]]
    surveys = scenes.surveys([*tiles, far], all_tiles=False)
    assert [surveys[path].neighbours(path) for path in (*tiles, far)] == [tiles[1:], tiles[:1], []]
    west, east = (scenes.prepare_file(tile, surveys[tile]).cloud.points for tile in tiles)
    np.testing.assert_array_equal(np.unique(west, axis=0), np.unique(east, axis=0))
    np.testing.assert_allclose(np.ptp(west, axis=0), np.ptp(POINTS, axis=0), atol=0.3)


def test_adjacent_files_share_a_frame_where_the_distortion_crosses_the_limit(tmp_path):
    """Albers for the USA stretches by 1% near 48.42 degrees north."""
    steps = dataset_of("scenes", tmp_path, voxel_unit="m").steps
    shifts = [[0, north, 0] for north in range(-15_000, 15_001, 5000)]
    tiles = [
        write(tmp_path / f"{shift[1]}.laz", POINTS[:50] + shift, "EPSG:5070", longitude=-100, latitude=48.42)
        for shift in shifts
    ]
    far = write(tmp_path / "far.laz", POINTS, "EPSG:5070", longitude=-100, latitude=45)
    assert {steps.georeference(tile).frame is None for tile in tiles} == {True, False}
    (frame, members), rest = group_by_frame([*tiles, far], steps.settings).items()
    assert (members, rest) == (tiles, (None, [far]))
    points = np.vstack([replace(steps, frame=frame).read_clean(tile).points for tile in tiles])
    assert_same_shape(points, np.vstack([POINTS[:50] + shift for shift in shifts]), tolerance=0.05)


def test_latitude_in_x_is_named(tmp_path):
    las = laspy.read(write(tmp_path / "a.laz", POINTS, GEOGRAPHIC, longitude=-122.3))
    swapped = las.xyz[:, [1, 0, 2]]
    las.header.offsets = las.points.offsets = swapped[0]
    las.xyz = swapped
    las.write(tmp_path / "a.laz")
    with pytest.raises(UserError, match=r"a\.laz: .*latitude in x"):
        seen(tmp_path / "a.laz")


@pytest.mark.slow
def test_training_tiles_share_their_terrain(tmp_path):
    """The middle one of nine files is all roof, so only the others show the ground."""
    heights = {}
    for crs in ("EPSG:32632", GEOCENTRIC):
        for x, y in itertools.product((-1, 0, 1), repeat=2):
            tile = POINTS * [1, 1, 0] + [22 * x - 10, 22 * y, 8 * (x == y == 0)]
            write(tmp_path / f"{crs[5:]}/train/{x}{y}.laz", tile, crs, CODES, longitude=9.5)
        scenes = dataset_of("scenes", tmp_path / crs[5:], label_field="classification", val_fraction=0, test_fraction=0)
        roof = next(scene for item, scene in scenes.prepare(["train"]).examples.items() if item.name.endswith("00.laz"))
        heights[crs] = np.median(roof.open().cloud.fields["_height_terrain"])
    assert heights[GEOCENTRIC] == pytest.approx(heights["EPSG:32632"], abs=0.01)
    assert heights[GEOCENTRIC] > 2


def test_geocentric_normals_are_turned_too(tmp_path):
    path, up = write(tmp_path / "a.laz", POINTS, GEOCENTRIC), np.array([[0, 0, 0], [0, 0, 1.0]])
    normal, points = np.diff(placed(up, GEOCENTRIC), axis=0)[0], laspy.read(path).xyz
    cloud = Cloud(
        points, {name: np.full(len(points), value) for name, value in zip(("nx", "ny", "nz"), normal, strict=True)}
    )
    found = read_georeference(path, dataset_of("scenes", tmp_path).settings).project(cloud)
    np.testing.assert_allclose(found.fields["nz"], 1, atol=1e-6)


@pytest.mark.parametrize("crs", [GEOCENTRIC, GEOGRAPHIC])
def test_an_object_is_upright_too(objects, tmp_path, crs):
    pole, objects = toy_object("pole", np.random.default_rng(0)) - 1000, reader(dataset_of("folder", objects))
    found = objects.prepare_file(write(tmp_path / "a.laz", pole, crs, longitude=9, latitude=45))
    np.testing.assert_allclose(found.cloud.points, objects.prepare_cloud(Cloud(pole)).cloud.points, atol=1e-3)
    assert [finding.cause for finding in found.notes.findings] == ["reproject"]


@pytest.mark.parametrize("damage", [(',UNIT["foot', '],UNIT["foot'), ("0.3048", "0,3048")])
def test_a_broken_crs_is_read_once_its_unit_is_named(tmp_path, damage):
    text = pyproj.CRS("EPSG:2992").to_wkt("WKT1_GDAL").replace(*damage)
    las = laspy.read(write_las(tmp_path / "a.laz", POINTS / 0.3048, RAW))
    las.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", text.encode()))
    las.write(tmp_path / "a.laz")
    with pytest.raises(UserError, match="broken WKT"):
        seen(tmp_path / "a.laz")
    assert_same_shape(seen(tmp_path / "a.laz", unit="ft"))


@pytest.mark.parametrize("damage", [("0.9996", "0,9996"), ("Transverse_Mercator", "Our_Own")])
def test_a_projection_that_proj_cannot_compute_is_left_as_it_is(tmp_path, damage):
    text = pyproj.CRS("EPSG:32632").to_wkt("WKT1_GDAL").replace(*damage)
    records = [laspy.VLR("LASF_Projection", 2112, "", text.encode())]
    path = write(tmp_path / "a.laz", POINTS, "EPSG:32632", records=records)
    np.testing.assert_array_equal(seen(path), laspy.read(path).xyz)


UTM = POINTS + np.array([500_000, 5_000_000, 0])
SLOPE = POINTS + POINTS[:, :1] * [0, 0, 1]
COARSE = {
    "z is .* 1 by float32 or few": lambda path: write_las(
        path / "a.laz", np.c_[SLOPE[:, :2], SLOPE[:, 2].round()], RAW
    ),
    "y is .* steps of 1 by": lambda path: np.savetxt(path / "a.xyz", UTM, "%.3f %.0f %.3f"),
    "x is .* steps of 1 by": lambda path: np.savetxt(path / "a.xyz", POINTS, "%.0f %.3f %.3f"),
    "y is .* 0.5 by float32": lambda path: np.save(path / "a.npy", UTM.astype(np.float32)),
    "steps of 1 by float32 or few decimals": lambda path: np.savetxt(path / "a.xyz", UTM, "%.0f %.0f %.2f"),
    "y is .* by float32": lambda path: write_las(
        path / "a.laz", UTM.astype(np.float32) - [5e5, 5e6, 0], RAW, (5e5, 5e6, 0)
    ),
    "z is .* 1 by the scale": lambda path: write(path / "a.laz", POINTS, "EPSG:32632", scales=[0.01, 0.01, 1]),
    "y is .* 1e-05 by the scale": lambda path: write(path / "a.laz", POINTS, GEOGRAPHIC, scales=[1e-5, 1e-5, 0.01]),
}


@pytest.mark.parametrize("message", COARSE)
def test_coarse_coordinates_are_refused_unless_the_user_insists(tmp_path, message):
    COARSE[message](tmp_path)
    (path,) = tmp_path.iterdir()
    with pytest.raises(UserError, match=message):
        reader(dataset_of("scenes", tmp_path, voxel_unit="m")).prepare_file(path)
    assert (
        len(reader(dataset_of("scenes", tmp_path, voxel_unit="m", allow_coarse=True)).prepare_file(path).cloud.points)
        > 100
    )


@pytest.mark.parametrize(
    "points",
    [
        np.array([(500_000 + x / 2, 5_000_000 + y / 2, x % 3) for x in range(40) for y in range(40)]),
        np.array([(x / 2, y / 2, x // 3) for x in range(40) for y in range(40)]),
        np.unique((POINTS[:, [1, 0, 0]] * [0.25, 0.25, 3]).round(), axis=0),
        np.unique(POINTS.round(), axis=0),
        (POINTS + 1000).astype(np.float32),
        UTM.round(1),
    ],
    ids=[
        "a raster",
        "a raster of whole metres",
        "a tall voxel grid",
        "a voxel grid",
        "float32 near the origin",
        "decimetres",
    ],
)
def test_grids_and_fine_rounding_pass(tmp_path, points):
    np.save(tmp_path / "a.npy", points)
    assert (
        len(reader(dataset_of("scenes", tmp_path, voxel_unit="m")).prepare_file(tmp_path / "a.npy").cloud.points) > 100
    )
