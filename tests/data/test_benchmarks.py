"""Each benchmark's layout, on a small synthetic imitation. SemanticKITTI has real scans too."""

import json

import numpy as np
import pytest
from plyfile import PlyData, PlyElement

from sparse_nonlocal.checkpoint.format import load_checkpoint
from sparse_nonlocal.data import read_cloud
from sparse_nonlocal.data.classes import Classes
from sparse_nonlocal.data.datasets import dataset_for
from sparse_nonlocal.data.sources.benchmarks.nuscenes import VALIDATION_SCENES
from sparse_nonlocal.errors import UserError
from tests.commands import TINY, metrics, predict, refusal, snl
from tests.toy_data import dataset_of, reader, task_on, touched, toy_scene

POINTS, _ = toy_scene(np.random.default_rng(0), rows=400)
POINTS = (POINTS / 10).round(3)
RAISED = POINTS[:, 2] > 0.1
COLOURS = np.where(RAISED[:, None], [200, 0, 0], [0, 0, 200])


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def trained(name, root, *words):
    """The run's folder, and each split's files and count of points by class."""
    run = root.parent / "run"
    snl("train", *TINY, f"data={name}", f"data.root={root}", "train.epochs=1", f"output={run}", *words)
    scenes = dataset_for(load_checkpoint(run / "best.pt").config.data)
    dataset = scenes.prepare(["train", "val", "test"])
    counts = dict(zip(dataset.classes.names, dataset.class_counts("train").tolist(), strict=True))
    return run, {item.name: item.split for item in scenes.catalog.items}, {name: n for name, n in counts.items() if n}


@pytest.mark.slow
def test_semantickitti(tmp_path, capsys):
    for sequence in ("00", "08", "11"):
        folder = tmp_path / "data/dataset/sequences" / sequence
        np.column_stack([POINTS, RAISED]).astype("<f4").tofile(made(folder / "velodyne/000000.bin"))
        if sequence != "11":
            np.where(RAISED, 252 + (7 << 16), 60).astype("<u4").tofile(made(folder / "labels/000000.label"))
    run, splits, counts = trained("semantickitti", tmp_path / "data")
    assert (list(splits.values()), counts) == (["train", "val"], {"car": RAISED.sum(), "road": (~RAISED).sum()})
    assert "1 whose labels are not published" in capsys.readouterr().err
    predict(run, tmp_path / "data/dataset/sequences/11", tmp_path / "out")
    codes = np.fromfile(tmp_path / "out/sequences/11/predictions/000000.label", "<u4")
    assert len(codes) == len(POINTS)
    assert set(codes) <= {10, 11, 15, 18, 20, 30, 31, 32, 40, 44, 48, 49, 50, 51, 70, 71, 72, 80, 81}
    predict(run, tmp_path / "data/dataset/sequences/08", tmp_path / "data/dataset")  # as its kit may have them
    snl("eval", f"checkpoint={run / 'best.pt'}", "split=val")
    assert "snl-predict" not in capsys.readouterr().err


def test_semantickitti_tells_where_a_point_lies_from_the_scanner(tmp_path):
    path = made(tmp_path / "sequences/00/velodyne/000000.bin")
    np.array([[2, -6, 3, 0.5]], "<f4").tofile(path)
    features = ["sensor_range", "sensor_y", "sensor_z", "intensity"]
    fields = dataset_of("scenes", tmp_path, layout="semantickitti", features=features).steps.read(path).fields
    assert [fields[name].item() for name in features] == pytest.approx([np.log(8), -1.81845, 1.81845, 0.5], abs=1e-5)


@pytest.mark.slow
def test_real_semantickitti_scans_are_scored_as_their_predictions_are(shared_data, tmp_path):
    root = shared_data / "semantickitti_sample"
    words = ["data=semantickitti", f"data.root={root}", "attention=none", "train.epochs=2"]
    snl("train", *TINY, *words, f"output={tmp_path}")
    predict(tmp_path, root / "sequences/08", tmp_path / "out")
    found, truth = (
        np.concatenate([np.fromfile(path, "<u4") & 0xFFFF for path in sorted(folder.glob("*.label"))])
        for folder in (tmp_path / "out/sequences/08/predictions", root / "sequences/08/labels")
    )
    assert metrics(tmp_path)["count"] == np.isin(truth, [0, 1, 52, 99], invert=True).sum()
    assert metrics(tmp_path)["per_class"]["road"]["accuracy"] == pytest.approx(
        (found[np.isin(truth, [40, 60])] == 40).mean()
    )


@pytest.mark.slow
def test_nuscenes(tmp_path):
    root = tmp_path / "data"
    for version, numbers in {"v1.0-trainval": [1, 3], "v1.0-test": [77]}.items():
        rows = [
            {"token": f"d{n}", "sample_token": f"s{n}", "filename": f"samples/LIDAR_TOP/{n}.pcd.bin"} for n in numbers
        ]
        tables = {
            "scene": [{"token": f"c{n}", "name": f"scene-{n:04}"} for n in numbers],
            "sample": [{"token": f"s{n}", "scene_token": f"c{n}"} for n in numbers],
            "sample_data": [*rows, {"token": "other", "sample_token": "s1", "filename": "sweeps/LIDAR_TOP/1.pcd.bin"}],
        }
        for name, table in tables.items():
            made(root / version / f"{name}.json").write_text(json.dumps(table))
        for row in rows:
            np.column_stack([POINTS, RAISED, RAISED]).astype("<f4").tofile(made(root / row["filename"]))
    for number in (1, 3):
        np.where(RAISED, 16, 24).astype("u1").tofile(made(root / f"lidarseg/v1.0-trainval/d{number}_lidarseg.bin"))
    run, splits, counts = trained("nuscenes", root)
    assert (list(splits.values()), counts) == (
        ["train", "val"],
        {"bus": RAISED.sum(), "driveable_surface": (~RAISED).sum()},
    )
    predict(run, root, tmp_path / "out")
    codes = np.fromfile(tmp_path / "out/lidarseg/test/d77_lidarseg.bin", "u1")
    assert (len(codes), set(codes) <= set(range(1, 17))) == (len(POINTS), True)
    assert json.loads((tmp_path / "out/test/submission.json").read_text())["meta"]["use_lidar"] is True
    assert len(VALIDATION_SCENES["v1.0-trainval"]) == 150


@pytest.mark.slow
@pytest.mark.parametrize(("words", "held_out"), [([], 5), (["data.splits={test:[Area_2]}"], 2)])
def test_s3dis(tmp_path, words, held_out):
    rows = np.column_stack([POINTS, COLOURS])
    for area in (2, 5):
        room = tmp_path / f"data/Area_{area}/office_1"
        for name, part in {
            "office_1": rows,
            "Annotations/stairs_1": rows[RAISED],
            "Annotations/floor_1": rows[~RAISED],
        }.items():
            np.savetxt(made(room / f"{name}.txt"), part, "%.3f")
        floor = room / "Annotations/floor_1.txt"
        floor.write_text(floor.read_text().replace(" ", "\x00", 1))
        (room.parent / f"Area_{area}_alignmentAngle.txt").write_text("office_1 0")
    run, splits, counts = trained("s3dis", tmp_path / "data", *words)
    assert [name for name, split in splits.items() if split == "test"] == [f"Area_{held_out}/office_1/office_1.txt"]
    assert counts == {"floor": (~RAISED).sum(), "clutter": RAISED.sum()}
    predict(run, tmp_path / "data/Area_5", tmp_path / "out")
    assert len(np.loadtxt(tmp_path / "out/office_1/office_1.labels")) == len(POINTS)


@pytest.mark.slow
def test_scannet(tmp_path):
    root, names = tmp_path / "data", "x,y,z,red,green,blue,label"
    vertices = np.rec.fromarrays(
        [*POINTS.T, *COLOURS.T.astype("u1"), np.where(RAISED, 39, 2).astype("u2")], names=names
    )
    vertices.label[np.flatnonzero(RAISED)[0]] = 40
    for scan in ("scans/scene0000_00", "scans/scene0011_00", "scans_test/scene0707_00"):
        for suffix in (".ply", ".labels.ply")[: 1 if "test" in scan else 2]:
            PlyData([PlyElement.describe(vertices, "vertex")]).write(
                made(root / scan / f"{scan[-12:]}_vh_clean_2{suffix}")
            )
    assert "scannetv2_val.txt" in refusal("train", "data=scannet", f"data.root={root}", f"output={tmp_path / 'none'}")
    (root / "scannetv2_val.txt").write_text("scene0011_00\nscene0011_01\n")
    run, splits, counts = trained("scannet", root)
    assert (list(splits.values()), counts) == (
        ["train", "val"],
        {"floor": (~RAISED).sum(), "otherfurniture": RAISED.sum() - 1},
    )
    predict(run, root / "scans_test", tmp_path / "out")
    assert len(np.loadtxt(tmp_path / "out/scene0707_00.txt", int)) == len(POINTS)


@pytest.mark.slow
def test_pointcept(tmp_path):
    root, segment = tmp_path / "data", np.where(RAISED, 3, -1 + (POINTS[:, 0] > 1))
    for scene in ("train/a", "val/b", "test/c"):
        labels = {} if "test" in scene else {"segment20": segment[:, None], "segment200": segment + 100}
        for name, array in {"coord": POINTS, "color": COLOURS, **labels}.items():
            np.save(made(root / scene / name), array)
    assert "segment20 or segment200" in refusal(
        "train", "data=pointcept", f"data.root={root}", f"output={tmp_path / 'none'}"
    )
    run, splits, counts = trained("pointcept", root, "data.label_field=segment20")
    assert (list(splits.values()), counts) == (["train", "val"], {"0": (segment == 0).sum(), "3": RAISED.sum()})
    predict(run, root / "test", tmp_path / "out")
    assert set(np.load(tmp_path / "out/test/c_pred.npy")) <= {0, 3}


@pytest.mark.slow
def test_shapenetpart(tmp_path):
    root, shapes = tmp_path / "data", {"02773838": 4, "03797390": 36}
    made(root / "synsetoffset2category.txt").write_text("Bag\t02773838\nMug\t03797390\n")
    for split in ("train", "val", "test"):
        names = [f"shape_data/{synset}/{split}" for synset in shapes]
        made(root / f"train_test_split/shuffled_{split}_file_list.json").write_text(json.dumps(names))
        for synset, first in shapes.items():
            np.savetxt(
                made(root / synset / f"{split}.txt"), np.column_stack([POINTS / 2, COLOURS / 200, first + RAISED])
            )
    run, splits, counts = trained("shapenetpart", root)
    assert (splits["02773838/val.txt"], list(counts)) == ("val", ["bag_1", "bag_2", "mug_1", "mug_2"])
    snl("eval", f"checkpoint={run / 'best.pt'}")
    predict(run, root, tmp_path / "out")
    ious = []
    for synset, first in shapes.items():
        found = np.loadtxt(tmp_path / f"out/{synset}/test.labels") - first
        assert set(found) <= {0, 1}
        ious += [
            ((found == part) & (part == RAISED)).sum() / ((found == part) | (part == RAISED)).sum() for part in (0, 1)
        ]
    assert metrics(run / "eval_test")["instance_miou"] == pytest.approx(np.mean(ious))


def benchmark(layout, root, **changes):
    return dataset_of("scenes", root, layout=layout, val_fraction=0, test_fraction=0, **changes)


def listed(layout, root, **changes):
    return {item.name: item.split for item in benchmark(layout, root, **changes).catalog.items}


def write_damaged_room(room):
    """With each fault that S3DIS's download is known for. Returns the room's own file."""
    rows = np.column_stack([POINTS, COLOURS])
    files = {"copy_Room_1": rows, "Annotations/ceiling_1": rows[RAISED], "Annotations/floor_1": rows[~RAISED]}
    for name, part in files.items():
        np.savetxt(path := made(room / f"{name}.txt"), part, "%.3f")
        text = path.read_bytes()
        for sound, damaged in [(b" ", b"\x00"), (b".000", b".0\x100"), (b"6", b"\x16")]:
            text = text.replace(sound, damaged, 3)
        path.write_bytes(text)
    return room / "copy_Room_1.txt"


def test_s3dis_is_read_in_spite_of_the_faults_of_its_download(tmp_path):
    room = write_damaged_room(tmp_path / "Area_6/copyRoom_1")
    scenes = benchmark("s3dis", tmp_path, features=["blue"])
    assert [item.name for item in scenes.catalog.items] == ["Area_6/copyRoom_1/copy_Room_1.txt"]
    cloud, codes = scenes.layout.read_labelled(room, scenes.layout.companions(room))
    np.testing.assert_array_equal(cloud.points, POINTS)
    np.testing.assert_array_equal([cloud.fields["blue"], codes], [COLOURS[:, 2], np.where(RAISED, 0, 1)])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["s3dis", "pointcept"])
def test_labelled_copies_and_error_maps_are_of_the_scene_as_its_layout_reads_it(tmp_path, name):
    root, arrays = tmp_path / "data", {"coord": POINTS, "color": COLOURS, "segment": RAISED.astype(int)}
    for area in ("Area_1", "Area_5"):
        write_damaged_room(root / area / "copyRoom_1")
        for part, array in arrays.items():
            np.save(made(root / area / "scene" / part), array)
    run, _, _ = trained(name, root, "data.splits={test:[Area_5]}")
    snl("eval", f"checkpoint={run / 'best.pt'}", "errors=true")
    (errors,) = (run / "eval_test").rglob("*.ply")
    np.testing.assert_array_equal(read_cloud(errors).points, POINTS)
    for suffix, white in {"ply": 255, "laz": 65535}.items():
        predict(run, root / "Area_5", tmp_path / suffix, f"format={suffix}")
        (copy,) = (tmp_path / suffix).rglob(f"*.{suffix}")
        np.testing.assert_allclose(read_cloud(copy).fields["red"] / white, COLOURS[:, 0] / 255, atol=0.005)


@pytest.mark.parametrize(
    ("layout", "scene", "belongings"),
    [
        ("semantickitti", "sequences/00/velodyne/0.bin", ["../labels/0.label", "../voxels/0.bin", "../poses.txt"]),
        ("s3dis", "Area_1/WC_1/WC_1.txt", ["Annotations/wall_1.txt", "../Area_1_alignmentAngle.txt", "Icon\r"]),
        ("scannet", "scans/scene0_0/scene0_0_vh_clean_2.ply", ["scene0_0_vh_clean.ply", "scene0_0.txt"]),
        ("nuscenes", "samples/LIDAR_TOP/0.pcd.bin", ["../CAM_BACK/0.jpg", "../../sweeps/LIDAR_TOP/1.pcd.bin"]),
        ("shapenetpart", "02773838/0.txt", ["../synsetoffset2category.txt"]),
        ("pointcept", "train/a/coord.npy", ["color.npy", "segment20.npy", "instance.npy"]),
    ],
)
def test_a_benchmark_names_the_files_that_are_not_its_own(tmp_path, warnings, layout, scene, belongings):
    touched(touched(tmp_path, scene, "mine/a.laz", "mine/.snl-predict/entry").joinpath(scene).parent, *belongings)
    listing = reader(benchmark(layout, tmp_path)).list_inputs(tmp_path)
    listing.log_skipped()
    assert listing.files == [tmp_path / scene]
    assert warnings[0].splitlines()[1:] == [f"  1 not among the scenes of data={layout}: mine/a.laz"]


def test_two_versions_of_a_benchmark_are_not_merged(tmp_path):
    touched(tmp_path, *(f"Stanford3dDataset_v1.2{end}/Area_1/WC_1/WC_1.txt" for end in ("", "_Aligned_Version")))
    with pytest.raises(UserError, match="are the same scene"):
        listed("s3dis", tmp_path)


def test_a_scene_that_the_lists_lack_is_passed_over(tmp_path, warnings):
    touched(tmp_path, "02773838/a.txt", "02773838/b.txt", "samples/LIDAR_TOP/a.pcd.bin", "samples/LIDAR_TOP/b.pcd.bin")
    tables = {
        "train_test_split/shuffled_train_file_list": [],
        "train_test_split/shuffled_val_file_list": ["shape_data/02773838/a"],
        "train_test_split/shuffled_test_file_list": [],
        "v1.0-mini/scene": [{"token": "c", "name": "scene-0103"}],
        "v1.0-mini/sample": [{"token": "s", "scene_token": "c"}],
        "v1.0-mini/sample_data": [{"token": "d", "sample_token": "s", "filename": "samples/LIDAR_TOP/a.pcd.bin"}],
    }
    for name, table in tables.items():
        made(tmp_path / f"{name}.json").write_text(json.dumps(table))
    for layout, name in {"shapenetpart": "02773838/{}.txt", "nuscenes": "samples/LIDAR_TOP/{}.pcd.bin"}.items():
        assert listed(layout, tmp_path) == {name.format("a"): "val"}
        benchmark(layout, tmp_path).catalog.listing.log_skipped()
        assert f"1 in none of the download's lists: {name.format('b')}" in warnings[-1]
    result = benchmark("nuscenes", tmp_path).layout.submission(tmp_path / "samples/LIDAR_TOP/a.pcd.bin")
    assert result.as_posix() == "lidarseg/mini_val/d_lidarseg.bin"


def test_pointcept_takes_splits_from_any_depth_and_guesses_none(tmp_path):
    deep = {"training/drive_1/0/coord.npy": "train", "validation/drive_2/0/coord.npy": "val"}
    assert listed("pointcept", touched(tmp_path, *deep)) == deep
    touched(tmp_path, "val_grid1mm_chunk6x6_stride3x3/a_0/coord.npy")
    with pytest.raises(UserError, match=r"a_0/coord\.npy is in no train, val or test folder"):
        listed("pointcept", tmp_path)
    assert listed("pointcept", tmp_path, splits={"train": "training", "val": "validation"}) == deep


def test_pointcept_takes_the_first_of_several_labels_a_point(tmp_path):
    np.save(made(tmp_path / "train/a/coord"), POINTS)
    np.save(tmp_path / "train/a/segment", np.column_stack([RAISED, np.full((len(POINTS), 2), 9)]))
    counts = benchmark("pointcept", tmp_path).prepare(["train"]).class_counts("train")
    assert counts.tolist() == [(~RAISED).sum(), RAISED.sum()]
    with pytest.raises(UserError, match="Use data=pointcept"):
        listed("folders", tmp_path)


def test_part_scores_average_over_shapes_and_over_categories(tmp_path):
    dataset = benchmark("shapenetpart", tmp_path, voxel_unit="m")
    dataset.layout.parts = {"mug": [0, 1, 2], "cap": [3, 4]}
    meter = task_on(dataset, Classes(list("abcde"), list(range(5)))).meter()
    for truth, predicted in [([0, 0, 1], [0, 1, 1]), ([3, 4], [3, 4]), ([3, 3], [4, 4])]:  # 2/3, 1 and 0
        meter.count(np.array(truth), np.array(predicted))
    assert [meter.compute()[f"{kind}_miou"] for kind in ("instance", "category")] == pytest.approx([5 / 9, 7 / 12])
